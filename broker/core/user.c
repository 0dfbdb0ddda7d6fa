#include "broker/core/user.h"

#include <sodium.h>
#include <stdlib.h>

#include "broker/core/secrets.h"
#include "broker/resp/words.h"

enum { NAME_MAX_BYTES = 256, SHOWN_RULE_BYTES = 256, RULES_MAX = 4096 };

static struct selector *add_selector(struct user *user, struct rule_context context)
{
    struct selector *selector = BUFFER_PUSH(&user->rules->selectors, struct selector);
    *selector = (struct selector){.channels.covers_all = context.grants_all_channels};
    return selector;
}

struct user *user_new(struct slice name, struct rule_context context)
{
    struct user *user = TABLE_ENTRY_NEW(struct user, node, name);
    user->rules = permissions_for_user(name, NULL);
    add_selector(user, context);
    return user;
}

struct user *user_copy(const struct user *user)
{
    struct user *copy = TABLE_ENTRY_NEW(struct user, node, table_key(&user->node));
    copy->is_enabled = user->is_enabled;
    copy->takes_any_password = user->takes_any_password;
    copy->skips_sanitizing = user->skips_sanitizing;
    buffer_append(&copy->passwords, buffer_slice(&user->passwords));
    copy->rules = permissions_for_user(table_key(&user->node), user->rules);
    return copy;
}

void user_free(struct user *user)
{
    buffer_close(&user->passwords);
    permissions_unref(user->rules);
    free(user);
}

bool user_check_name(struct slice name, struct error *error)
{
    if (!words_is_one(name))
        return error_set(error, "Usernames can't contain spaces or null characters");
    return (name.size > 0 && name.size <= NAME_MAX_BYTES) ||
           error_set(error, "Usernames must be 1 to %d bytes long", NAME_MAX_BYTES);
}

struct permissions *user_permissions(const struct user *user)
{
    return selector_allows_everything(permissions_selector(user->rules, 0)) ? NULL : user->rules;
}

/* Passwords. */

static struct password_hash hash_of(struct slice password)
{
    uint8_t digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(digest, (const uint8_t *)password.data, password.size);
    struct password_hash hash;
    sodium_bin2hex(hash.digits, sizeof hash.digits, digest, sizeof digest);
    return hash;
}

static bool parse_hash(struct slice text, struct password_hash *hash)
{
    if (text.size != PASSWORD_HASH_DIGITS)
        return false;
    *slice_write(hash->digits, text) = '\0';
    return strspn(hash->digits, "0123456789abcdef") == PASSWORD_HASH_DIGITS;
}

static struct password_hash *find_hash(const struct user *user, const struct password_hash *hash)
{
    struct password_hash *hashes = buffer_begin(&user->passwords), *found = NULL;
    for (size_t i = 0; i < user_password_count(user); i++)
        if (sodium_memcmp(hashes[i].digits, hash->digits, PASSWORD_HASH_DIGITS) == 0)
            found = &hashes[i];
    return found;
}

const struct password_hash *user_password(const struct user *user, size_t index)
{
    return (const struct password_hash *)buffer_begin(&user->passwords) + index;
}

bool user_has_password(const struct user *user, struct slice password)
{
    struct password_hash hash = hash_of(password);
    return find_hash(user, &hash) != NULL;
}

static void clear_passwords(struct user *user, bool takes_any)
{
    buffer_close(&user->passwords);
    user->takes_any_password = takes_any;
}

void user_set_password(struct user *user, struct slice password)
{
    clear_passwords(user, password.size == 0);
    if (password.size)
        *BUFFER_PUSH(&user->passwords, struct password_hash) = hash_of(password);
}

static bool begins_with_one_of(struct slice rule, const char *marks)
{
    return rule.size && rule.data[0] && strchr(marks, rule.data[0]);
}

static bool apply_password_rule(struct user *user, struct slice rule, struct error *error)
{
    struct password_hash hash;
    if (begins_with_one_of(rule, "><"))
        hash = hash_of(slice_skip(rule, 1));
    else if (!parse_hash(slice_skip(rule, 1), &hash))
        return error_set(error, "The password hash must be exactly 64 characters and contain only "
                                "lowercase hexadecimal characters");
    struct password_hash *found = find_hash(user, &hash);
    if (begins_with_one_of(rule, ">#")) {
        if (!found)
            *BUFFER_PUSH(&user->passwords, struct password_hash) = hash;
        user->takes_any_password = false;
        return true;
    }
    if (!found)
        return error_set(error,
                         "The password you are trying to remove from the user does not exist");
    user->passwords.end -= sizeof hash;
    memmove(found, found + 1, (size_t)(user->passwords.data + user->passwords.end - (char *)found));
    return true;
}

/* Rules. */

static bool ends_selector(struct slice rule)
{
    return rule.size && rule.data[rule.size - 1] == ')';
}

static bool apply_selector(struct user *user, struct rule_context context, struct slice text,
                           struct error *error)
{
    struct selector *selector = add_selector(user, context);
    struct slice rest = {text.data + 1, text.size - 2};
    for (struct slice rule; (rule = words_take(&rest)).size;) {
        if (ends_selector(rule)) /* it could not be read back from a file */
            return error_set(error, ERR_RULE_SYNTAX);
        if (!selector_apply(selector, context.commands, rule, error))
            return false;
    }
    return true;
}

static bool apply_keyword(struct user *user, struct rule_context context, struct slice rule)
{
    if (slice_is(rule, "on") || slice_is(rule, "off")) {
        user->is_enabled = slice_is(rule, "on");
    } else if (slice_is(rule, "nopass") || slice_is(rule, "resetpass")) {
        clear_passwords(user, slice_is(rule, "nopass"));
    } else if (slice_is(rule, "sanitize-payload") || slice_is(rule, "skip-sanitize-payload")) {
        user->skips_sanitizing = slice_is(rule, "skip-sanitize-payload");
    } else if (slice_is(rule, "clearselectors")) {
        permissions_drop_selectors(user->rules, 1);
    } else if (slice_is(rule, "reset")) {
        user->is_enabled = user->skips_sanitizing = false;
        clear_passwords(user, false);
        permissions_drop_selectors(user->rules, 0);
        add_selector(user, context);
    } else {
        return rule.size == 0;
    }
    return true;
}

static bool apply_rule(struct user *user, struct rule_context context, struct slice rule,
                       struct error *error)
{
    if (apply_keyword(user, context, rule))
        return true;
    if (begins_with_one_of(rule, "><#!"))
        return apply_password_rule(user, rule, error);
    if (begins_with_one_of(rule, "("))
        return apply_selector(user, context, rule, error);
    return selector_apply(permissions_selector(user->rules, 0), context.commands, rule, error);
}

/* A word that is no rule at all may be a password that has lost its mark. */
static struct slice shown(struct slice rule)
{
    bool is_safe = begins_with_one_of(rule, "+-~%&(");
    for (size_t i = 0; is_safe && i < rule.size; i++)
        is_safe = !begins_with_one_of(slice_skip(rule, i), "><#!");
    return is_safe ? rule : SLICE(REDACTED);
}

/* A selector may be spread over several words. Returns how many that took, or 0 if it never ends.
 */
static size_t join_rule(const struct slice *rules, size_t count, struct buffer *rule)
{
    buffer_clear(rule);
    for (size_t i = 0; i < count; i++) {
        buffer_append(rule, i ? SLICE(" ") : SLICE(""));
        buffer_append(rule, rules[i]);
        if (!begins_with_one_of(rules[0], "(") || ends_selector(rules[i]))
            return i + 1;
    }
    return 0;
}

bool user_apply(struct user *user, struct rule_context context, const struct slice *rules,
                size_t count, struct error *error)
{
    if (count > RULES_MAX)
        return error_set(error, "A user is limited to %d rules at a time", RULES_MAX);
    struct buffer rule = {0};
    bool applied = true;
    for (size_t at = 0, taken; applied && at < count; at += taken) {
        taken = join_rule(rules + at, count - at, &rule);
        if (!taken)
            applied = error_set(error, "Unmatched parenthesis in acl selector starting at '%.*s'.",
                                SLICE_FORMAT(shown(rules[at]), SHOWN_RULE_BYTES));
        else if (!apply_rule(user, context, buffer_slice(&rule), error))
            applied = error_wrap(error, "Error in ACL SETUSER modifier '%.*s'",
                                 SLICE_FORMAT(shown(buffer_slice(&rule)), SHOWN_RULE_BYTES));
    }
    buffer_close(&rule);
    return applied;
}

void user_describe(const struct user *user, bool with_passwords, struct buffer *out)
{
    buffer_printf(out, "user %s %s %s%ssanitize-payload ", user_name(user),
                  user->is_enabled ? "on" : "off", user->takes_any_password ? "nopass " : "",
                  user->skips_sanitizing ? "skip-" : "");
    for (size_t i = 0; with_passwords && i < user_password_count(user); i++)
        buffer_printf(out, "#%s ", user_password(user, i)->digits);
    selector_describe(permissions_selector(user->rules, 0), out);
    for (size_t i = 1; i < permissions_selector_count(user->rules); i++) {
        buffer_append(out, SLICE(" ("));
        selector_describe(permissions_selector(user->rules, i), out);
        buffer_append(out, SLICE(")"));
    }
}
