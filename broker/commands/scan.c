#include "broker/commands/scan.h"

#include "store/base/number.h"
#include "store/ds/glob.h"
#include "store/types/dictionary.h"

enum { DEFAULT_COUNT = 10, STEPS_PER_COUNT = 10 };

bool scan_offer(struct scan *scan, struct slice name)
{
    scan->offered++;
    return !scan->glob || glob_matches(scan->glob, name);
}

/* Redis is lenient here: spaces and a sign may come before the digits. */
static bool parse_cursor(struct call *call, size_t index, uint64_t *cursor)
{
    struct slice text = call->argv[index];
    while (text.size > 0 && text.data[0] == ' ')
        text = slice_skip(text, 1);
    bool has_minus = text.size > 0 && text.data[0] == '-';
    if (has_minus || (text.size > 0 && text.data[0] == '+'))
        text = slice_skip(text, 1);
    return (number_parse_unsigned(text, cursor) && !(has_minus && *cursor)) ||
           refuse(call, "ERR invalid cursor");
}

static bool parse_options(struct scan *scan, const struct key *key)
{
    struct call *call = scan->call;
    size_t pattern_at = 0;
    for (size_t i = key ? 3 : 2; i < call->argc; i++) {
        struct slice option = call->argv[i];
        bool has_argument = i + 1 < call->argc;
        if (has_argument && slice_is(option, "count")) {
            int64_t count;
            if (!call_integer(call, ++i, &count, NULL))
                return false;
            if (count < 1)
                return refuse(call, ERR_SYNTAX);
            scan->count = count;
        } else if (has_argument && slice_is(option, "match")) {
            pattern_at = ++i;
        } else if (has_argument && !key && !scan->describe && slice_is(option, "type")) {
            scan->type = &call->argv[++i];
        } else if (slice_is(option, "novalues")) {
            if (!key || key->type != TYPE_HASH)
                return refuse(call, "ERR NOVALUES option can only be used in HSCAN");
            scan->with_values = false;
        } else if (key && key->type == TYPE_ZSET && slice_is(option, "noscores")) {
            scan->with_values = false;
        } else {
            return refuse(call, ERR_SYNTAX);
        }
    }
    /* A lone star lets the empty name through too, which as a glob it would not. */
    if (!pattern_at || slice_equal(call->argv[pattern_at], SLICE("*")))
        return true;
    scan->glob = call_glob(call, pattern_at);
    return scan->glob != NULL;
}

static void reply_page(const struct scan *scan, uint64_t cursor)
{
    struct call *call = scan->call;
    char digits[NUMBER_MAX_DIGITS];
    reply_array(call, 2);
    reply_bulk(call, (struct slice){digits, number_write_unsigned(digits, cursor) - digits});
    if (!scan->describe)
        return reply_bulks(call, AGGREGATE_ARRAY, &scan->found);
    const struct slice *names = buffer_begin(&scan->found);
    size_t count = BUFFER_COUNT(&scan->found, struct slice);
    reply_array(call, count);
    for (size_t i = 0; i < count; i++)
        scan->describe(call, names[i]);
}

static void run(struct scan scan, struct key *key, uint64_t cursor, scan_step *step)
{
    scan.with_values = key && key->type != TYPE_SET;
    scan.count = DEFAULT_COUNT;
    if (!parse_options(&scan, key))
        return;
    uint64_t steps = 0;
    do
        cursor = step(&scan, key, cursor);
    while (cursor && scan.offered < scan.count && ++steps / STEPS_PER_COUNT < scan.count);
    reply_page(&scan, cursor);
    buffer_close(&scan.found);
    if (scan.glob)
        glob_free(scan.glob);
}

void scan_keyspace(struct call *call, scan_step *step)
{
    scan_names(call, step, NULL);
}

void scan_names(struct call *call, scan_step *step,
                void (*describe)(struct call *call, struct slice name))
{
    uint64_t cursor;
    if (parse_cursor(call, 1, &cursor))
        run((struct scan){call, .describe = describe}, NULL, cursor, step);
}

void scan_collection(struct call *call, enum value_type type, scan_step *step)
{
    uint64_t cursor;
    struct key *key;
    if (!parse_cursor(call, 2, &cursor) || !call_find(call, 1, type, &key))
        return;
    if (key)
        run((struct scan){.call = call}, key, cursor, step);
    else
        reply_page(&(struct scan){.call = call}, 0);
}

static void offer_entry(const struct dictionary_entry *entry, void *context)
{
    struct scan *scan = context;
    if (!scan_offer(scan, entry->name))
        return;
    scan_add(scan, entry->name);
    if (scan->with_values)
        scan_add(scan, entry->value);
}

uint64_t scan_dictionary(struct scan *scan, struct key *key, uint64_t cursor)
{
    return dictionary_scan(key->value, cursor, offer_entry, scan);
}
