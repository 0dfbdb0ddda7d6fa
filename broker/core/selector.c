#include "broker/core/selector.h"

#include "broker/core/absent_commands.h"
#include "broker/core/category.h"
#include "broker/resp/words.h"
#include "store/ds/glob.h"

#define ERR_UNKNOWN_NAME "Unknown command or category name in ACL"

enum { RULE_MAX_BYTES = GLOB_MAX_BYTES, BOTH_RIGHTS = RIGHT_READ | RIGHT_WRITE };

/* A rule for one of Redis's commands also covers weir's ways to do the same, which the gateway's
 * operations use. A rule for a write covers its short form. */
static const struct {
    const char *name, *kin;
} families[] = {
    {"subscribe", "weir.join weir.presence"},
    {"xread", "weir.follow weir.unfollow"},
    {"xreadgroup", "weir.consume weir.take weir.release"},
    {"brpop", "weir.lease weir.extend weir.ack"},
    {"weir.policy", "weir.policy_ro"},
    {"weir.retain", "weir.retain_ro"},
};

void selector_copy(struct selector *copy, const struct selector *selector)
{
    grants_copy(&copy->keys, &selector->keys);
    grants_copy(&copy->channels, &selector->channels);
    memcpy(copy->commands, selector->commands, sizeof copy->commands);
    copy->began_with_all = selector->began_with_all;
    buffer_append(&copy->command_rules, buffer_slice(&selector->command_rules));
    buffer_append(&copy->first_arguments, buffer_slice(&selector->first_arguments));
}

void selector_close(struct selector *selector)
{
    grants_clear(&selector->keys);
    grants_clear(&selector->channels);
    buffer_close(&selector->command_rules);
    buffer_close(&selector->first_arguments);
}

/* Commands. */

/* Whether a rule, after its sign, is about `name` or one of its subcommands or first arguments. */
static bool is_about(struct slice rule, struct slice name)
{
    return rule.size > name.size && memcmp(rule.data + 1, name.data, name.size) == 0 &&
           (rule.size == name.size + 1 || rule.data[name.size + 1] == '|');
}

static void drop_rules_about(struct buffer *rules, struct slice name)
{
    struct buffer kept = {0};
    for (struct slice rest = buffer_slice(rules), rule; (rule = words_take(&rest)).size;)
        if (!is_about(rule, name))
            buffer_printf(&kept, " %.*s", (int)rule.size, rule.data);
    buffer_close(rules);
    *rules = kept;
}

static void note_rule(struct buffer *rules, struct slice rule)
{
    drop_rules_about(rules, slice_skip(rule, 1));
    buffer_printf(rules, " %.*s", (int)rule.size, rule.data);
}

static void set_command(struct selector *selector, const struct command_entry *entry, bool allowed)
{
    selector->commands[entry->index] = allowed;
    drop_rules_about(&selector->first_arguments, slice_of(entry->full_name));
    for (size_t i = 0; i < entry->subcommand_count; i++)
        set_command(selector, &entry->subcommands[i], allowed);
}

static void set_kin(struct selector *selector, const struct command_table *table, struct slice name,
                    bool allowed)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        struct slice rest = slice_of(slice_is(name, families[i].name) ? families[i].kin : "");
        for (struct slice kin; (kin = words_take(&rest)).size;)
            if (command_find(table, kin))
                set_command(selector, command_find(table, kin), allowed);
    }
}

static void set_members(struct selector *selector, const struct command_entry *entry,
                        size_t category, bool allowed)
{
    if (category_includes(category, &entry->command))
        set_command(selector, entry, allowed);
    for (size_t i = 0; i < entry->subcommand_count; i++)
        set_members(selector, &entry->subcommands[i], category, allowed);
}

static bool set_category(struct selector *selector, const struct command_table *table,
                         struct slice name, bool allowed)
{
    size_t category = category_find(name);
    if (category == CATEGORY_COUNT)
        return absent_category_is_known(name);
    struct command_entry **entries = buffer_begin(&table->entries);
    for (size_t i = 0; i < BUFFER_COUNT(&table->entries, struct command_entry *); i++)
        set_members(selector, entries[i], category, allowed);
    return true;
}

static bool set_named(struct selector *selector, const struct command_table *table,
                      struct slice rule, struct error *error)
{
    bool allowed = rule.data[0] == '+';
    struct slice name = slice_skip(rule, 1);
    const struct command_entry *entry = command_find_full(table, name);
    if (entry) {
        set_command(selector, entry, allowed);
        set_kin(selector, table, name, allowed);
        return true;
    }
    if (absent_command_is_known(name))
        return true;
    const char *bar = memrchr(name.data, '|', name.size);
    struct slice outer = {name.data, bar ? (size_t)(bar - name.data) : 0};
    entry = allowed ? command_find_full(table, outer) : NULL;
    if (!entry)
        return error_set(error, ERR_UNKNOWN_NAME);
    if (memchr(outer.data, '|', outer.size))
        return error_set(error, "Allowing first-arg of a subcommand is not supported");
    if (outer.size + 1 == name.size)
        return error_set(error, ERR_RULE_SYNTAX);
    if (entry->subcommands)
        return error_set(error, ERR_UNKNOWN_NAME);
    note_rule(&selector->first_arguments, rule);
    return true;
}

static bool apply_command_rule(struct selector *selector, const struct command_table *table,
                               struct slice given, struct error *error)
{
    char lower[RULE_MAX_BYTES] = {0};
    for (size_t i = 0; i < given.size; i++)
        lower[i] = ascii_lower(given.data[i]);
    struct slice rule = {lower, given.size};
    if (rule.size > 1 && rule.data[1] == '@') {
        if (!set_category(selector, table, slice_skip(rule, 2), rule.data[0] == '+'))
            return error_set(error, ERR_UNKNOWN_NAME);
    } else if (!set_named(selector, table, rule, error)) {
        return false;
    }
    note_rule(&selector->command_rules, rule);
    return true;
}

static void set_all_commands(struct selector *selector, bool allowed)
{
    memset(selector->commands, allowed, sizeof selector->commands);
    selector->began_with_all = allowed;
    buffer_close(&selector->command_rules);
    buffer_close(&selector->first_arguments);
}

bool selector_allows_command(const struct selector *selector, const struct command_entry *entry,
                             const struct slice *argv, size_t argc)
{
    if (selector->commands[entry->index])
        return true;
    struct slice rest = buffer_slice(&selector->first_arguments);
    for (struct slice rule; argc > 1 && (rule = words_take(&rest)).size;) {
        struct slice name = slice_of(entry->full_name);
        if (!is_about(rule, name))
            continue;
        struct slice wanted = slice_skip(rule, name.size + strlen("+|"));
        if (wanted.size == argv[1].size && strncasecmp(wanted.data, argv[1].data, wanted.size) == 0)
            return true;
    }
    return false;
}

bool selector_allows_everything(const struct selector *selector)
{
    return selector->keys.covers_all && selector->channels.covers_all &&
           !memchr(selector->commands, false, sizeof selector->commands);
}

/* Keys and channels. */

static bool refuse_after_all(const char *what, const char *list, struct error *error)
{
    return error_set(error,
                     "Adding a pattern after the * pattern (or the 'all%s' flag) is not valid and "
                     "does not have any effect. Try 'reset%s' to start with an empty list of %s",
                     what, what, list);
}

static bool add_key_pattern(struct selector *selector, struct slice rule, struct error *error)
{
    if (selector->keys.covers_all)
        return refuse_after_all("keys", "patterns", error);
    unsigned rights = rule.data[0] == '~' ? BOTH_RIGHTS : 0;
    size_t at = rights ? 0 : 1;
    for (; at < rule.size && rule.data[at] != '~'; at++) {
        char letter = ascii_lower(rule.data[at]);
        unsigned right = letter == 'r' ? RIGHT_READ : RIGHT_WRITE;
        if ((letter != 'r' && letter != 'w') || (rights & right))
            return error_set(error, ERR_RULE_SYNTAX);
        rights |= right;
    }
    if (!rights)
        return error_set(error, ERR_RULE_SYNTAX);
    grants_add(&selector->keys, rights, slice_skip(rule, MIN_OF(at + 1, rule.size)));
    return true;
}

static bool add_channel_pattern(struct selector *selector, struct slice rule, struct error *error)
{
    if (selector->channels.covers_all)
        return refuse_after_all("channels", "channels", error);
    grants_add(&selector->channels, BOTH_RIGHTS, slice_skip(rule, 1));
    return true;
}

static void reset_grants(struct grants *grants, bool covers_all)
{
    grants_clear(grants);
    grants->covers_all = covers_all;
}

static bool apply_keyword(struct selector *selector, struct slice rule)
{
    if (slice_is(rule, "allkeys") || slice_is(rule, "~*"))
        reset_grants(&selector->keys, true);
    else if (slice_is(rule, "resetkeys"))
        reset_grants(&selector->keys, false);
    else if (slice_is(rule, "allchannels") || slice_is(rule, "&*"))
        reset_grants(&selector->channels, true);
    else if (slice_is(rule, "resetchannels"))
        reset_grants(&selector->channels, false);
    else if (slice_is(rule, "allcommands") || slice_is(rule, "+@all"))
        set_all_commands(selector, true);
    else if (slice_is(rule, "nocommands") || slice_is(rule, "-@all"))
        set_all_commands(selector, false);
    else
        return false;
    return true;
}

bool selector_apply(struct selector *selector, const struct command_table *table, struct slice rule,
                    struct error *error)
{
    if (apply_keyword(selector, rule))
        return true;
    if (rule.size > RULE_MAX_BYTES)
        return error_set(error, "A rule is limited to %d bytes", RULE_MAX_BYTES);
    switch (rule.size && words_is_one(rule) ? rule.data[0] : '\0') {
    case '~':
    case '%':
        return add_key_pattern(selector, rule, error);
    case '&':
        return add_channel_pattern(selector, rule, error);
    case '+':
    case '-':
        return apply_command_rule(selector, table, rule, error);
    default:
        return error_set(error, ERR_RULE_SYNTAX);
    }
}

/* Descriptions. */

static void describe_grants(const struct grants *grants, const char *mark, struct buffer *out)
{
    static const char *const limits[] = {
        [RIGHT_READ] = "%R", [RIGHT_WRITE] = "%W", [BOTH_RIGHTS] = ""};
    if (grants->covers_all)
        buffer_printf(out, "%s*", mark);
    for (size_t i = 0; i < grants_count(grants); i++) {
        const struct grant *grant = grants_at(grants, i);
        /* Read again, a bare ~* would drop the other patterns, and cover the empty name too. */
        bool is_star = grant->rights == BOTH_RIGHTS && slice_is(grant->pattern, "*");
        buffer_printf(out, "%s%s%s%s", i ? " " : "", is_star ? "%RW" : limits[grant->rights], mark,
                      grant->pattern.data);
    }
}

void selector_describe_keys(const struct selector *selector, struct buffer *out)
{
    describe_grants(&selector->keys, "~", out);
}

void selector_describe_channels(const struct selector *selector, struct buffer *out)
{
    describe_grants(&selector->channels, "&", out);
}

void selector_describe_commands(const struct selector *selector, struct buffer *out)
{
    buffer_append(out, selector->began_with_all ? SLICE("+@all") : SLICE("-@all"));
    buffer_append(out, buffer_slice(&selector->command_rules));
}

static void end_grants(const struct grants *grants, struct buffer *out)
{
    if (grants->covers_all || grants_count(grants))
        buffer_append(out, SLICE(" "));
}

void selector_describe(const struct selector *selector, struct buffer *out)
{
    selector_describe_keys(selector, out);
    end_grants(&selector->keys, out);
    if (!selector->channels.covers_all)
        buffer_append(out, SLICE("resetchannels "));
    selector_describe_channels(selector, out);
    end_grants(&selector->channels, out);
    selector_describe_commands(selector, out);
}
