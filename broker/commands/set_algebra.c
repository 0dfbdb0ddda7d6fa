/* Intersections, unions and differences. Time grows no faster than the sizes of the sets. */
#include <stdlib.h>

#include "broker/commands/commands.h"
#include "broker/commands/set.h"
#include "store/keyspace/set_changes.h"

struct operand {
    struct dictionary *set;
    size_t argument;
};

/* The sets that a command names, each once and in the order named. */
struct operand_list {
    struct operand *items;
    size_t count;
    bool lacks_any, lacks_first; /* of the keys */
    bool repeats_first;
};

static int compare_sizes(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

static int by_argument(const void *left, const void *right)
{
    const struct operand *a = left, *b = right;
    return compare_sizes(a->argument, b->argument);
}

static int by_identity(const void *left, const void *right)
{
    const struct operand *a = left, *b = right;
    int order = compare_sizes((uintptr_t)a->set, (uintptr_t)b->set);
    return order ? order : by_argument(a, b);
}

static int by_count(const void *left, const void *right)
{
    const struct operand *a = left, *b = right;
    int order = compare_sizes(dictionary_count(a->set), dictionary_count(b->set));
    return order ? order : by_argument(a, b);
}

static void drop_repeats(struct operand_list *list)
{
    qsort(list->items, list->count, sizeof *list->items, by_identity);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (kept == 0 || list->items[i].set != list->items[kept - 1].set)
            list->items[kept++] = list->items[i];
    list->count = kept;
    qsort(list->items, list->count, sizeof *list->items, by_argument);
}

static bool find_operands(struct call *call, size_t first, size_t end, struct operand_list *list)
{
    *list = (struct operand_list){
        .items = arena_alloc(call->scratch, (end - first) * sizeof(struct operand))};
    for (size_t i = first; i < end; i++) {
        struct key *key = call_read(call, call->argv[i]);
        if (key && key->type != TYPE_SET)
            return refuse(call, ERR_WRONG_TYPE);
        list->lacks_any |= !key;
        list->lacks_first |= !key && i == first;
        if (key && list->count > 0 && list->items[0].set == set_of(key))
            list->repeats_first = true;
        else if (key)
            list->items[list->count++] = (struct operand){set_of(key), i};
    }
    if (list->count > 2)
        drop_repeats(list);
    return true;
}

static void add_if_absent(const struct dictionary_entry *entry, void *context)
{
    struct dictionary **set = context;
    if (!dictionary_shares(*set, entry))
        *set = dictionary_add(*set, entry->name, entry->value);
}

static struct dictionary *unite(const struct operand *operands, size_t count)
{
    struct dictionary *result = dictionary_new(DICTIONARY_INTEGERS);
    for (size_t i = 0; i < count; i++)
        dictionary_each(operands[i].set, add_if_absent, &result);
    return result;
}

struct selection {
    bool is_for_storing;
    struct buffer members; /* then of struct dictionary_member, and otherwise of struct slice */
};

/* Passes the members of one set that are in all of some others, or in none. */
struct filter {
    const struct operand *others;
    size_t other_count;
    bool in_all;
    uint64_t passed;
    struct selection *selected; /* NULL to count them only */
};

static void filter_member(const struct dictionary_entry *entry, void *context)
{
    struct filter *filter = context;
    for (size_t i = 0; i < filter->other_count; i++)
        if (dictionary_shares(filter->others[i].set, entry) != filter->in_all)
            return;
    filter->passed++;
    struct selection *selected = filter->selected;
    if (selected && selected->is_for_storing)
        *BUFFER_PUSH(&selected->members, struct dictionary_member) =
            (struct dictionary_member){entry->name, entry->node};
    else if (selected)
        *BUFFER_PUSH(&selected->members, struct slice) = entry->name;
}

/* Members that wait for a filter, so that their searches miss the caches side by side. */
struct batch {
    struct filter *filter;
    size_t count;
    struct dictionary_entry entries[DICTIONARY_BATCH];
};

static void filter_batch(struct batch *batch)
{
    dictionary_prefetch(batch->filter->others[0].set, batch->entries, batch->count);
    for (size_t i = 0; i < batch->count; i++)
        filter_member(&batch->entries[i], batch->filter);
    batch->count = 0;
}

static void add_to_batch(const struct dictionary_entry *entry, void *context)
{
    struct batch *batch = context;
    batch->entries[batch->count++] = *entry;
    if (batch->count == DICTIONARY_BATCH)
        filter_batch(batch);
}

static void filter_set(const struct dictionary *set, struct filter *filter)
{
    if (filter->other_count == 0 || dictionary_layout(set) != DICTIONARY_TABLE)
        return dictionary_each(set, filter_member, filter);
    struct batch batch = {.filter = filter};
    dictionary_each(set, add_to_batch, &batch);
    filter_batch(&batch);
}

/* Puts the smallest set first, and gives the filter of the rest. */
static struct filter intersection_filter(struct operand_list *list, struct selection *selected)
{
    qsort(list->items, list->count, sizeof *list->items, by_count);
    return (struct filter){list->items + 1, list->count - 1, .in_all = true, .selected = selected};
}

typedef void selector(struct operand_list *list, struct selection *selected);

static void intersect(struct operand_list *list, struct selection *selected)
{
    if (list->lacks_any)
        return;
    struct filter filter = intersection_filter(list, selected);
    filter_set(list->items[0].set, &filter);
}

static void subtract(struct operand_list *list, struct selection *selected)
{
    enum { MUCH_SMALLER = 8 };
    if (list->lacks_first || list->repeats_first)
        return;
    const struct dictionary *first = list->items[0].set;
    struct operand *others = list->items + 1;
    size_t count = list->count - 1, small = 0;
    qsort(others, count, sizeof *others, by_count);
    while (small < count &&
           dictionary_count(others[small].set) < dictionary_count(first) / MUCH_SMALLER)
        small++;

    /* Seeking every member in each of many small sets would be quadratic, so they become one. */
    struct dictionary *merged = small > 1 ? unite(others, small) : NULL;
    if (merged) {
        others += small - 1;
        count -= small - 1;
        others->set = merged;
    }
    filter_set(first, &(struct filter){others, count, .selected = selected});
    if (merged)
        dictionary_free(merged);
}

/* Takes over `result`, and makes it the value of the first argument. */
static void store(struct call *call, struct dictionary *result)
{
    struct database *database = call->database;
    struct key *old = call_lookup(call, call->argv[1]);
    size_t count = dictionary_count(result);
    if (count > 0) {
        struct key *key = key_overwrite(database, old, call->argv[1], TYPE_SET);
        set_adopt(database, key, result);
        key_changed(database, key, EVENT_SET, call->entry->command.name);
    } else {
        dictionary_free(result);
        if (old)
            key_delete(database, old, EVENT_GENERIC, "del");
    }
    reply_integer(call, count);
}

static void run_selection(struct call *call, struct operand_list *list, selector *select,
                          bool stores)
{
    struct selection selected = {.is_for_storing = stores};
    select(list, &selected);
    if (stores)
        store(call,
              dictionary_of_members(buffer_begin(&selected.members),
                                    BUFFER_COUNT(&selected.members, struct dictionary_member)));
    else
        reply_bulks(call, AGGREGATE_SET, &selected.members);
    buffer_close(&selected.members);
}

static void find_and_select(struct call *call, selector *select, bool stores)
{
    struct operand_list list;
    if (find_operands(call, stores ? 2 : 1, call->argc, &list))
        run_selection(call, &list, select, stores);
}

static void sinter(struct call *call)
{
    find_and_select(call, intersect, false);
}

static void sinterstore(struct call *call)
{
    find_and_select(call, intersect, true);
}

static void sdiff(struct call *call)
{
    find_and_select(call, subtract, false);
}

static void sdiffstore(struct call *call)
{
    find_and_select(call, subtract, true);
}

/* With few sets, leaving out what an earlier one has is quicker than building the union. */
enum { FEW_SETS = 4 };

static void unite_few(struct operand_list *list, struct selection *selected)
{
    for (size_t i = 0; i < list->count; i++)
        filter_set(list->items[i].set, &(struct filter){list->items, i, .selected = selected});
}

static bool are_all_integers(const struct operand_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (dictionary_layout(list->items[i].set) != DICTIONARY_INTEGERS)
            return false;
    return true;
}

static void sunion(struct call *call)
{
    struct operand_list list;
    if (!find_operands(call, 1, call->argc, &list))
        return;
    /* Only a set that is built puts integers in order. */
    if (list.count <= FEW_SETS && !are_all_integers(&list))
        return run_selection(call, &list, unite_few, false);
    struct dictionary *result = unite(list.items, list.count);
    reply_members(call, result);
    dictionary_free(result);
}

static void sunionstore(struct call *call)
{
    struct operand_list list;
    if (!find_operands(call, 2, call->argc, &list))
        return;
    if (list.count <= FEW_SETS)
        run_selection(call, &list, unite_few, true);
    else
        store(call, unite(list.items, list.count));
}

static void sintercard(struct call *call)
{
    int64_t key_count, limit = 0;
    if (!call_integer_in(call, 1, 1, INT64_MAX, &key_count, "ERR numkeys should be greater than 0"))
        return;
    if ((size_t)key_count > call->argc - 2)
        return reply_error(call, "ERR Number of keys can't be greater than number of args");
    size_t end = 2 + key_count;
    for (size_t i = end; i < call->argc; i += 2) {
        if (i + 1 == call->argc || !slice_is(call->argv[i], "limit"))
            return reply_error(call, ERR_SYNTAX);
        if (!call_integer_in(call, i + 1, 0, INT64_MAX, &limit, "ERR LIMIT can't be negative"))
            return;
    }
    struct operand_list list;
    if (!find_operands(call, 2, end, &list))
        return;
    if (list.lacks_any)
        return reply_integer(call, 0);

    struct filter filter = intersection_filter(&list, NULL);
    uint64_t most = limit ? limit : INT64_MAX, cursor = 0;
    if (most >= dictionary_count(list.items[0].set)) {
        filter_set(list.items[0].set, &filter);
        return reply_integer(call, filter.passed);
    }
    do
        cursor = dictionary_scan(list.items[0].set, cursor, filter_member, &filter);
    while (cursor && filter.passed < most);
    reply_integer(call, MIN_OF(filter.passed, most));
}

#define READS COMMAND_READONLY, CATEGORY_SET, KEYS_BETWEEN(1, -1), .syntax = "key [key ...]"
#define STORES                                                                         \
    COMMAND_WRITE | COMMAND_GROWS | COMMAND_COPIES, CATEGORY_SET, KEYS_BETWEEN(1, -1), \
        .syntax = "destination key [key ...]"

const struct command set_algebra_commands[] = {
    {"sinter", sinter, -2, READS, .summary = "Reads the members that all the sets have."},
    {"sunion", sunion, -2, READS, .summary = "Reads the members that any of the sets has."},
    {"sdiff", sdiff, -2, READS, .summary = "Reads the members that only the first set has."},
    {"sinterstore", sinterstore, -3, STORES, .summary = "Replaces a key with what SINTER gives."},
    {"sunionstore", sunionstore, -3, STORES, .summary = "Replaces a key with what SUNION gives."},
    {"sdiffstore", sdiffstore, -3, STORES, .summary = "Replaces a key with what SDIFF gives."},
    {"sintercard", sintercard, -3, COMMAND_READONLY, CATEGORY_SET, .key_count_at = 1,
     .syntax = "numkeys key [key ...] [LIMIT limit]",
     .summary = "Counts the members that all the sets have, up to a limit."},
    {0},
};
