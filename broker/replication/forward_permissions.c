/* The permissions themselves cross, since the leader has not seen the token, and its user of the
 * same name may have other rules.
 *
 *     | UNRESTRICTED |
 *     | USER  | name | count | each selector's rules |
 *     | TOKEN | subject | count | each grant's right and pattern | the user that bounds it | */
#include "broker/replication/forward_wire.h"

#include "broker/resp/words.h"
#include "store/base/memory.h"
#include "store/base/varint.h"
#include "store/ds/glob.h"

enum { UNRESTRICTED, USER, TOKEN };

static void put_user(struct buffer *out, const struct permissions *user)
{
    forward_put_number(out, user ? USER : UNRESTRICTED);
    if (!user)
        return;
    forward_put_string(out, slice_of(user->name ? user->name : ""));
    forward_put_number(out, permissions_selector_count(user));
    for (size_t i = 0; i < permissions_selector_count(user); i++) {
        struct buffer rules = {0};
        selector_describe(permissions_selector(user, i), &rules);
        forward_put_string(out, buffer_slice(&rules));
        buffer_close(&rules);
    }
}

void forward_put_permissions(struct buffer *out, const struct permissions *permissions)
{
    if (!permissions_are_token(permissions))
        return put_user(out, permissions);
    forward_put_number(out, TOKEN);
    forward_put_string(out, slice_of(permissions->name ? permissions->name : ""));
    forward_put_number(out, grants_count(&permissions->names));
    for (size_t i = 0; i < grants_count(&permissions->names); i++) {
        forward_put_number(out, grants_at(&permissions->names, i)->rights);
        forward_put_string(out, grants_at(&permissions->names, i)->pattern);
    }
    put_user(out, permissions->bound);
}

/* A selector with a rule that this node does not know allows nothing. */
static void add_selector(struct permissions *user, const struct command_table *commands,
                         struct slice rules)
{
    struct selector *selector = BUFFER_PUSH(&user->selectors, struct selector);
    *selector = (struct selector){0};
    for (struct slice rule; (rule = words_take(&rules)).size;)
        if (!selector_apply(selector, commands, rule, &(struct error){0}))
            return permissions_drop_selectors(user, permissions_selector_count(user) - 1);
}

static bool take_user(struct slice *body, uint64_t kind, const struct command_table *commands,
                      struct permissions **user)
{
    struct slice name, rules;
    uint64_t count;
    if (kind != USER || !varint_take_bytes(body, &name) || !varint_take(body, &count))
        return kind == UNRESTRICTED;
    *user = permissions_for_user(name, NULL);
    for (; count > 0 && varint_take_bytes(body, &rules); count--)
        add_selector(*user, commands, rules);
    return count == 0;
}

bool forward_take_permissions(struct slice *body, const struct command_table *commands,
                              struct permissions **permissions)
{
    *permissions = NULL;
    struct slice subject, pattern;
    uint64_t kind, count, rights;
    if (!varint_take(body, &kind))
        return false;
    if (kind != TOKEN)
        return take_user(body, kind, commands, permissions);
    if (!varint_take_bytes(body, &subject) || !varint_take(body, &count))
        return false;
    struct permissions *token = *permissions = permissions_new(NULL);
    token->name = subject.size ? memory_text(subject) : NULL;
    for (; count > 0; count--) {
        if (!varint_take(body, &rights) || !varint_take_bytes(body, &pattern) ||
            pattern.size > GLOB_MAX_BYTES)
            return false;
        grants_add(&token->names, (unsigned)rights, pattern);
    }
    return varint_take(body, &kind) && take_user(body, kind, commands, &token->bound);
}
