/* SORT and SORT_RO. */
#include "broker/commands/arguments.h"
#include "broker/commands/commands.h"
#include "broker/core/cold.h"
#include "store/base/number.h"
#include "store/base/slot.h"
#include "store/keyspace/list_changes.h"
#include "store/keyspace/string_changes.h"
#include "store/types/dictionary.h"
#include "store/types/zset.h"

/* The argument of BY or GET: `#`, `prefix*suffix` or `prefix*suffix->field`. */
struct pattern {
    enum { PATTERN_NOTHING, PATTERN_ELEMENT, PATTERN_STRING, PATTERN_FIELD } kind;
    struct slice prefix, suffix, field;
};

static const struct pattern the_element = {.kind = PATTERN_ELEMENT};

struct item {
    struct slice element;
    union {
        double score;
        struct slice weight; /* for ALPHA */
    };
};

struct sort {
    struct call *call;
    struct pattern by, *gets;
    size_t get_count;
    bool unsorted, descending, alphabetic;
    int64_t offset, limit;
    const struct slice *destination;

    struct buffer items;
    struct buffer name; /* of the key that a pattern last led to */
};

static struct pattern parse_pattern(struct slice text)
{
    const char *star = memchr(text.data, '*', text.size), *end = text.data + text.size;
    if (!star)
        return slice_equal(text, SLICE("#")) ? the_element : (struct pattern){0};
    struct pattern pattern = {.kind = PATTERN_STRING,
                              .prefix = {text.data, star - text.data},
                              .suffix = {star + 1, end - star - 1}};
    const char *arrow = memmem(pattern.suffix.data, pattern.suffix.size, "->", 2);
    if (arrow && arrow + 2 < end) {
        pattern.kind = PATTERN_FIELD;
        pattern.suffix.size = arrow - pattern.suffix.data;
        pattern.field = (struct slice){arrow + 2, end - arrow - 2};
    }
    return pattern;
}

/* What the pattern gives for an element. Its data is NULL if, and only if, there is nothing. */
static struct slice follow(struct sort *sort, const struct pattern *pattern, struct slice element)
{
    if (pattern->kind == PATTERN_NOTHING)
        return (struct slice){0};
    if (pattern->kind == PATTERN_ELEMENT)
        return element.size ? element : SLICE("");
    buffer_clear(&sort->name);
    char *out =
        buffer_reserve(&sort->name, pattern->prefix.size + element.size + pattern->suffix.size + 1);
    buffer_commit(&sort->name, slice_write(slice_write(slice_write(out, pattern->prefix), element),
                                           pattern->suffix));
    struct key *key = call_read(sort->call, buffer_slice(&sort->name));
    struct dictionary_entry entry;
    if (key && key->type == TYPE_STRING && pattern->kind == PATTERN_STRING)
        entry.value = string_of(key);
    else if (!key || key->type != TYPE_HASH || pattern->kind != PATTERN_FIELD ||
             !dictionary_find(key->value, pattern->field, &entry))
        return (struct slice){0};
    return entry.value.size ? entry.value : SLICE("");
}

/* Arguments. */

/* How many arguments an option takes; -1 if it is not one. */
static int option_arity(struct slice option)
{
    if (slice_is(option, "asc") || slice_is(option, "desc") || slice_is(option, "alpha"))
        return 0;
    if (slice_is(option, "by") || slice_is(option, "get") || slice_is(option, "store"))
        return 1;
    return slice_is(option, "limit") ? 2 : -1;
}

/* Where a pattern leads depends on the data, so it takes the right to read every key. */
static bool may_follow_pattern(struct call *call, const char *option)
{
    if (permissions_allow_call_on_any_key(call->client->permissions, call->entry, call->argv,
                                          call->argc))
        return true;
    reply_errorf(call, "ERR %s option of SORT denied due to insufficient ACL permissions.", option);
    return false;
}

static bool has_hash_tag(struct slice text)
{
    const char *open = memchr(text.data, '{', text.size);
    const char *close = open ? memchr(open, '}', (size_t)(text.data + text.size - open)) : NULL;
    return close && close > open + 1;
}

/* In a cluster, a pattern needs the sorted key's hash tag before its star. */
static bool stays_in_slot(struct call *call, struct slice text, const char *option)
{
    struct pattern pattern = parse_pattern(text);
    if (!call->broker->router || pattern.kind == PATTERN_ELEMENT ||
        ((pattern.kind == PATTERN_NOTHING || has_hash_tag(pattern.prefix)) &&
         slot_of(text) == slot_of(call->argv[1])))
        return true;
    reply_errorf(call,
                 "ERR %s option of SORT denied in Cluster mode when keys formed by the pattern may "
                 "be in different slots.",
                 option);
    return false;
}

static bool read_option(struct sort *sort, size_t index)
{
    struct call *call = sort->call;
    struct slice option = call->argv[index];
    if (slice_is(option, "limit"))
        return call_integer(call, index + 1, &sort->offset, NULL) &&
               call_integer(call, index + 2, &sort->limit, NULL);
    if (slice_is(option, "by")) {
        sort->by = parse_pattern(call->argv[index + 1]);
        bool leads_to_keys = sort->by.kind == PATTERN_STRING || sort->by.kind == PATTERN_FIELD;
        sort->unsorted |= !leads_to_keys;
        return !leads_to_keys ||
               (stays_in_slot(call, call->argv[index + 1], "BY") && may_follow_pattern(call, "BY"));
    }
    if (slice_is(option, "get")) {
        sort->gets[sort->get_count++] = parse_pattern(call->argv[index + 1]);
        return stays_in_slot(call, call->argv[index + 1], "GET") &&
               (sort->get_count > 1 || may_follow_pattern(call, "GET"));
    }
    if (slice_is(option, "store")) {
        sort->destination = &call->argv[index + 1];
    } else if (slice_is(option, "alpha")) {
        sort->alphabetic = true;
    } else {
        sort->descending = slice_is(option, "desc");
    }
    return true;
}

static bool read_options(struct sort *sort)
{
    struct call *call = sort->call;
    bool may_store = call->entry->command.flags & COMMAND_WRITE;
    sort->gets = arena_alloc(call->scratch, call->argc / 2 * sizeof *sort->gets);
    for (size_t i = 2; i < call->argc; i++) {
        int arity = option_arity(call->argv[i]);
        if (arity < 0 || i + arity >= call->argc ||
            (!may_store && slice_is(call->argv[i], "store"))) {
            reply_error(call, ERR_SYNTAX);
            return false;
        }
        if (!read_option(sort, i))
            return false;
        i += arity;
    }
    if (sort->get_count == 0)
        sort->gets[sort->get_count++] = the_element;
    return true;
}

static void find_keys(const struct slice *argv, size_t argc, struct buffer *indexes)
{
    size_t destination = 0;
    for (size_t i = 2; i + 1 < argc; i += 1 + MAX_OF(option_arity(argv[i]), 0))
        if (slice_is(argv[i], "store"))
            destination = i + 1;
    *BUFFER_PUSH(indexes, size_t) = 1;
    if (destination)
        *BUFFER_PUSH(indexes, size_t) = destination;
}

/* Loading. */

static void add_item(struct sort *sort, struct slice element)
{
    *BUFFER_PUSH(&sort->items, struct item) = (struct item){.element = element};
}

static void add_member(const struct dictionary_entry *entry, void *sort)
{
    add_item(sort, entry->name);
}

static uint64_t length_of(const struct key *key)
{
    if (key->type == TYPE_LIST)
        return list_of(key)->length;
    return key->type == TYPE_SET ? dictionary_count(key->value) : zset_size(key->value);
}

/* Adds `count` elements of a list or a sorted set, which it must have, from `index` on. */
static void add_run(struct sort *sort, struct key *key, uint64_t index, uint64_t count,
                    bool backwards)
{
    if (key->type == TYPE_LIST) {
        struct sequence_cursor cursor;
        for (bool more = sequence_seek(list_of(key), index, &cursor); more;
             more = --count > 0 &&
                    sequence_step_from(&cursor, backwards ? SEQUENCE_TAIL : SEQUENCE_HEAD))
            add_item(sort, cursor.element);
    } else {
        struct zset_cursor cursor;
        for (bool more = zset_seek(key->value, index, &cursor); more && count-- > 0;
             more = backwards ? zset_previous(&cursor) : zset_next(&cursor))
            add_item(sort, cursor.entry.member);
    }
}

/* Ordering. */

static inline int compare_items(const struct sort *sort, const struct item *a, const struct item *b)
{
    if (sort->alphabetic && (!a->weight.data || !b->weight.data))
        return !b->weight.data - !a->weight.data;
    if (sort->alphabetic)
        return slice_compare(a->weight, b->weight);
    if (a->score != b->score)
        return a->score < b->score ? -1 : 1;
    return slice_compare(a->element, b->element);
}

/* Stable, and faster than qsort, which cannot inline the comparison. `spare` has room for
 * half of the items. */
static void merge_sort(const struct sort *sort, struct item *items, size_t count,
                       struct item *spare)
{
    if (count < 2)
        return;
    size_t half = count / 2;
    merge_sort(sort, items, half, spare);
    merge_sort(sort, items + half, count - half, spare);
    memcpy(spare, items, half * sizeof *items);
    const struct item *left = spare, *right = items + half, *end = items + count;
    for (struct item *out = items; left < spare + half; out++) {
        int order = right < end ? compare_items(sort, right, left) : 0;
        *out = (sort->descending ? order > 0 : order < 0) ? *right++ : *left++;
    }
}

/* Returns false if a weight is not a number. One that is missing counts as 0. */
static bool order_items(struct sort *sort)
{
    struct item *items = buffer_begin(&sort->items);
    size_t count = BUFFER_COUNT(&sort->items, struct item);
    bool all_numbers = true;
    for (size_t i = 0; i < count; i++) {
        struct slice weight = follow(sort, &sort->by, items[i].element);
        if (sort->alphabetic)
            items[i].weight = weight;
        else if (weight.data)
            all_numbers &= number_parse_double(weight, &items[i].score);
    }
    if (all_numbers)
        merge_sort(sort, items, count, arena_alloc(sort->call->scratch, count / 2 * sizeof *items));
    return all_numbers;
}

/* What LIMIT asks for. */
static struct span selected_span(const struct sort *sort, uint64_t length)
{
    uint64_t first = MIN_OF((uint64_t)MAX_OF(sort->offset, 0), length);
    return (struct span){first, MIN_OF((uint64_t)sort->limit, length - first)}; /* -1 is all */
}

static bool load_list(const struct sort *sort, struct sequence *list)
{
    struct span span =
        sort->unsorted ? selected_span(sort, list->length) : (struct span){0, list->length};
    uint64_t first = sort->descending ? list->length - span.first - span.count : span.first;
    return call_load_range(sort->call, list, first, span.count);
}

/* Leaves in `items` those that LIMIT asks for, in order. Returns false as order_items does. */
static bool select_items(struct sort *sort, struct key *key)
{
    uint64_t length = length_of(key);
    struct span span = selected_span(sort, length);
    uint64_t first = span.first, count = span.count;
    if (key->type != TYPE_SET && sort->unsorted) {
        if (count > 0)
            add_run(sort, key, sort->descending ? length - 1 - first : first, count,
                    sort->descending);
        return true;
    }

    if (key->type == TYPE_SET)
        dictionary_each(key->value, add_member, sort);
    else
        add_run(sort, key, 0, length, false);
    /* A set has no order of its own, and what is stored or given to a script must have one. */
    bool in_script = sort->call->encoder != sort->call->client->encoder;
    if (sort->unsorted && (sort->destination || in_script)) {
        sort->unsorted = false;
        sort->alphabetic = true;
        sort->by = the_element;
    }
    if (!sort->unsorted && !order_items(sort))
        return false;
    sort->items.end = (first + count) * sizeof(struct item);
    buffer_consume(&sort->items, first * sizeof(struct item));
    return true;
}

/* Results. */

static size_t result_count(const struct sort *sort)
{
    return BUFFER_COUNT(&sort->items, struct item) * sort->get_count;
}

static struct slice result_at(struct sort *sort, size_t index)
{
    const struct item *items = buffer_begin(&sort->items);
    return follow(sort, &sort->gets[index % sort->get_count],
                  items[index / sort->get_count].element);
}

static void reply_results(struct sort *sort)
{
    size_t count = result_count(sort);
    reply_array(sort->call, count);
    for (size_t i = 0; i < count; i++) {
        struct slice result = result_at(sort, i);
        if (result.data)
            reply_bulk(sort->call, result);
        else
            reply_null(sort->call);
    }
}

/* They may lie in the key that they are to replace. Returns false if they alone would outgrow
 * maxmemory, as a few GETs of a large value can. */
static bool copy_results(struct sort *sort, struct buffer *results)
{
    size_t limit = (size_t)sort->call->broker->config->maxmemory_bytes, bytes = 0;
    for (size_t i = 0; i < result_count(sort); i++) {
        struct slice result = result_at(sort, i);
        bytes += sizeof result + result.size;
        if (limit && bytes > limit)
            return false;
        *BUFFER_PUSH(results, struct slice) = arena_copy(sort->call->scratch, result);
    }
    return true;
}

static void store(struct call *call, struct slice name, const struct slice *elements, size_t count)
{
    struct key *key = database_find(call->database, name);
    if (count > 0) {
        key = key_overwrite(call->database, key, name, TYPE_LIST);
        for (size_t i = 0; i < count; i++)
            list_push(call->database, key, SEQUENCE_TAIL, elements[i]);
        key_changed(call->database, key, EVENT_LIST, "sortstore");
    } else if (key) {
        key_delete(call->database, key, EVENT_GENERIC, "del");
    }
    reply_integer(call, (int64_t)count);
}

static void store_results(struct sort *sort)
{
    struct buffer results = {0};
    if (copy_results(sort, &results))
        store(sort->call, *sort->destination, buffer_begin(&results), result_count(sort));
    else
        reply_error(sort->call, "OOM the result of SORT is larger than 'maxmemory'.");
    buffer_close(&results);
}

static void run_sort(struct call *call)
{
    struct sort sort = {.call = call, .by = the_element, .limit = -1};
    if (!read_options(&sort))
        return;
    struct key *key = call_read(call, call->argv[1]);
    if (key && key->type != TYPE_LIST && key->type != TYPE_SET && key->type != TYPE_ZSET)
        return reply_error(call, ERR_WRONG_TYPE);
    if (key && key->type == TYPE_LIST && !load_list(&sort, list_of(key)))
        return;
    call_end_loading(call);
    if (key && !select_items(&sort, key))
        reply_error(call, "ERR One or more scores can't be converted into double");
    else if (sort.destination)
        store_results(&sort);
    else
        reply_results(&sort);
    buffer_close(&sort.items);
    buffer_close(&sort.name);
}

enum { SORTABLE = CATEGORY_LIST | CATEGORY_SET | CATEGORY_SORTED_SET | CATEGORY_DANGEROUS };

#define SYNTAX "key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC | DESC] [ALPHA]"

const struct command sort_commands[] = {
    {"sort", run_sort, -2, COMMAND_WRITE | COMMAND_GROWS | COMMAND_COPIES | COMMAND_UNDECLARED_KEYS,
     SORTABLE, KEYS_BETWEEN(1, 1), .syntax = SYNTAX " [STORE destination]",
     .summary = "Sorts a list, set or sorted set, by its elements or by keys that they name.",
     .find_keys = find_keys},
    {"sort_ro", run_sort, -2, COMMAND_READONLY | COMMAND_UNDECLARED_KEYS, SORTABLE,
     KEYS_BETWEEN(1, 1), .syntax = SYNTAX, .summary = "Sorts as SORT does, but cannot store."},
    {0},
};
