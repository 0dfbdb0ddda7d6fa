/* The list commands that push, read and edit. Those that pop are in list_pop.c. */
#include "broker/commands/list.h"

#include "broker/commands/arguments.h"
#include "broker/commands/commands.h"
#include "broker/core/cold.h"
#include "store/keyspace/returned_jobs.h"

static void reply_length(struct call *call, const struct key *key)
{
    reply_integer(call, key ? (int64_t)list_of(key)->length : 0);
}

enum if_missing { CREATE_IF_MISSING, SKIP_IF_MISSING };

static void push(struct call *call, enum sequence_end end, enum if_missing if_missing)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_LIST, &key))
        return;
    if (key || if_missing == CREATE_IF_MISSING) {
        key =
            list_push_all(call->database, key, call->argv[1], end, call->argv + 2, call->argc - 2);
        call->broker->stats.jobs_pushed += call->argc - 2;
    }
    reply_length(call, key);
}

static void lpush(struct call *call)
{
    push(call, SEQUENCE_HEAD, CREATE_IF_MISSING);
}

static void rpush(struct call *call)
{
    push(call, SEQUENCE_TAIL, CREATE_IF_MISSING);
}

static void lpushx(struct call *call)
{
    push(call, SEQUENCE_HEAD, SKIP_IF_MISSING);
}

static void rpushx(struct call *call)
{
    push(call, SEQUENCE_TAIL, SKIP_IF_MISSING);
}

static void llen(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_LIST, &key))
        reply_length(call, key);
}

/* The element at an index that may count from the end, or an empty span. */
static struct span span_at(const struct key *key, int64_t index)
{
    return index_range_within((struct index_range){index, index}, list_of(key)->length);
}

static void reply_elements(struct call *call, const struct key *key, struct span span)
{
    struct sequence_cursor cursor;
    for (uint64_t i = 0; i < span.count; i++) {
        if (i == 0)
            sequence_seek(list_of(key), span.first, &cursor);
        else
            sequence_next(&cursor);
        reply_bulk(call, cursor.element);
    }
}

static void lindex(struct call *call)
{
    struct key *key;
    int64_t index;
    if (!call_find(call, 1, TYPE_LIST, &key) || (key && !call_integer(call, 2, &index, NULL)))
        return;
    struct span span = key ? span_at(key, index) : (struct span){0};
    if (span.count == 0)
        reply_null(call);
    else if (call_load_range(call, list_of(key), span.first, 1))
        reply_elements(call, key, span);
}

static void lset(struct call *call)
{
    struct key *key;
    int64_t index;
    if (!call_find(call, 1, TYPE_LIST, &key) || (key && !call_integer(call, 2, &index, NULL)))
        return;
    struct span span = key ? span_at(key, index) : (struct span){0};
    if (span.count == 0) {
        reply_error(call, key ? "ERR index out of range" : ERR_NO_SUCH_KEY);
        return;
    }
    /* An element that outgrows its block is put in front of its successor. */
    if (!call_load_range(call, list_of(key), span.first, 2))
        return;
    struct sequence_cursor old;
    sequence_seek(list_of(key), span.first, &old);
    if (!slice_equal(old.element, call->argv[3]))
        list_note_taken(call->database, key, old.element, SEQUENCE_TAIL, 1);
    list_replace(call->database, key, span.first, call->argv[3]);
    key_changed(call->database, key, EVENT_LIST, "lset");
    reply_ok(call);
}

/* Reads "key start stop". */
static bool find_span(struct call *call, struct key **key, struct span *span)
{
    struct index_range range;
    if (!call_index_range(call, 2, &range) || !call_find(call, 1, TYPE_LIST, key))
        return false;
    *span = *key ? index_range_within(range, list_of(*key)->length) : (struct span){0};
    return true;
}

static void lrange(struct call *call)
{
    struct key *key;
    struct span span;
    if (!find_span(call, &key, &span))
        return;
    if (span.count)
        call_read_ahead(call, list_of(key), span.first, span.count, false);
    if (span.count && !call_load_range(call, list_of(key), span.first, span.count))
        return;
    reply_array(call, span.count);
    reply_elements(call, key, span);
}

/* Blocks that go whole are not read. */
static bool load_cuts(struct call *call, struct sequence *list, struct span kept)
{
    if (LIKELY(!call_may_read_disk(call)))
        return true;
    struct cold_blocks cold = call_survey(call);
    uint64_t end = kept.first + kept.count;
    if (kept.first > 0)
        sequence_survey(list, kept.first, 1, &cold);
    if (end > 0 && end < list->length)
        sequence_survey(list, end - 1, 1, &cold);
    return call_load(call, &cold);
}

static void trim_end(struct call *call, struct key *key, enum sequence_end end, uint64_t count)
{
    if (count == 0)
        return;
    returned_jobs_forget_trimmed(call->database, key, end, count);
    list_drop(call->database, key, end, count);
}

static void ltrim(struct call *call)
{
    struct key *key;
    struct span kept;
    if (!find_span(call, &key, &kept) || (key && !load_cuts(call, list_of(key), kept)))
        return;
    if (key) {
        uint64_t after = list_of(key)->length - kept.first - kept.count;
        trim_end(call, key, SEQUENCE_HEAD, kept.first);
        trim_end(call, key, SEQUENCE_TAIL, after);
        key_changed(call->database, key, EVENT_LIST, "ltrim");
    }
    reply_ok(call);
}

/* A walk from one end of a list that stops at each element equal to `wanted`. */
struct search {
    struct call *call;
    struct sequence *list; /* NULL if there is none */
    struct slice wanted;
    enum sequence_end from;
    uint64_t limit; /* how many elements it may look at; 0 for all */
    uint64_t looked_at;
    struct sequence_cursor cursor;
    bool interrupted; /* the command has been refused or postponed */
};

static struct search search_for(struct call *call, const struct key *key, struct slice wanted,
                                enum sequence_end from)
{
    return (struct search){
        .call = call, .list = key ? list_of(key) : NULL, .wanted = wanted, .from = from};
}

static bool load_next_block(struct search *search)
{
    bool backward = search->from == SEQUENCE_TAIL;
    uint64_t index = backward ? search->list->length - 1 - search->looked_at : search->looked_at;
    search->interrupted = !call_load_range(search->call, search->list, index, 1);
    if (search->call->postponed)
        sequence_read_ahead(search->list, index, backward);
    return !search->interrupted;
}

static bool search_next(struct search *search)
{
    if (!search->list || search->interrupted)
        return false;
    uint64_t length = search->list->length;
    uint64_t limit = search->limit ? MIN_OF(search->limit, length) : length;
    while (search->looked_at < limit) {
        const struct sequence_cursor *at = &search->cursor;
        if (at->index == (search->from == SEQUENCE_HEAD ? at->block_last : at->block_first) &&
            !load_next_block(search))
            return false;
        if (search->looked_at++ == 0)
            sequence_seek_end(search->list, search->from, &search->cursor);
        else
            sequence_scan_from(&search->cursor, search->from);
        if (slice_equal(search->cursor.element, search->wanted))
            return true;
    }
    return false;
}

static void linsert(struct call *call)
{
    static const char *const sides[] = {"before", "after"};
    unsigned after;
    struct key *key;
    if (!call_either(call, 2, sides, &after) || !call_find(call, 1, TYPE_LIST, &key))
        return;
    struct search pivot = search_for(call, key, call->argv[3], SEQUENCE_HEAD);
    if (!search_next(&pivot)) {
        if (!pivot.interrupted)
            reply_integer(call, key ? -1 : 0);
        return;
    }
    if (!call_load_range(call, pivot.list, pivot.cursor.index + after, 1))
        return;
    list_insert(call->database, key, pivot.cursor.index + after, call->argv[4]);
    key_changed(call->database, key, EVENT_LIST, "linsert");
    reply_length(call, key);
}

static void lrem(struct call *call)
{
    int64_t count;
    struct key *key;
    if (!call_integer_in(call, 2, -INT64_MAX, INT64_MAX, &count, NULL) ||
        !call_find(call, 1, TYPE_LIST, &key))
        return;
    struct search search =
        search_for(call, key, call->argv[3], count < 0 ? SEQUENCE_TAIL : SEQUENCE_HEAD);
    int64_t most = count == 0 ? INT64_MAX : count < 0 ? -count : count, found = 0;
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (; found < most && search_next(&search); found++) {
        lowest = MIN_OF(lowest, search.cursor.index);
        highest = MAX_OF(highest, search.cursor.index);
    }
    if (search.interrupted)
        return;
    if (found) {
        list_note_taken(call->database, key, call->argv[3], search.from, (uint64_t)found);
        list_remove_alike(call->database, key, lowest, highest - lowest + 1);
        key_changed(call->database, key, EVENT_LIST, "lrem");
    }
    reply_integer(call, found);
}

struct lpos_options {
    int64_t rank;
    int64_t count; /* negative if not given; 0 for all */
    int64_t max_length;
};

static bool read_rank(struct call *call, size_t index, int64_t *rank)
{
    if (!call_integer_in(call, index, -INT64_MAX, INT64_MAX, rank, NULL))
        return false;
    if (*rank == 0)
        reply_error(call, "ERR RANK can't be zero: use 1 to start from the first match, 2 from the "
                          "second ... or use negative to start from the end of the list");
    return *rank != 0;
}

static bool read_lpos_option(struct call *call, size_t index, struct lpos_options *options)
{
    struct slice name = index + 1 < call->argc ? call->argv[index] : SLICE("");
    if (slice_is(name, "rank"))
        return read_rank(call, index + 1, &options->rank);
    if (slice_is(name, "count"))
        return call_integer_in(call, index + 1, 0, INT64_MAX, &options->count,
                               "ERR COUNT can't be negative");
    if (slice_is(name, "maxlen"))
        return call_integer_in(call, index + 1, 0, INT64_MAX, &options->max_length,
                               "ERR MAXLEN can't be negative");
    return refuse(call, ERR_SYNTAX);
}

static void reply_positions(struct call *call, struct search *search, uint64_t most)
{
    enum { BYTES_PER_POSITION = 24 }; /* here and in the reply */
    struct buffer positions = {0};
    size_t count = 0;
    while (count < most && search_next(search)) {
        *BUFFER_PUSH(&positions, uint64_t) = search->cursor.index;
        search->interrupted = !call_fits(call, ++count * BYTES_PER_POSITION);
    }
    if (!search->interrupted) {
        const uint64_t *each = buffer_begin(&positions);
        reply_array(call, count);
        for (size_t i = 0; i < count; i++)
            reply_integer(call, (int64_t)each[i]);
    }
    buffer_close(&positions);
}

static void lpos(struct call *call)
{
    struct lpos_options options = {.rank = 1, .count = -1};
    for (size_t i = 3; i < call->argc; i += 2)
        if (!read_lpos_option(call, i, &options))
            return;
    struct key *key;
    if (!call_find(call, 1, TYPE_LIST, &key))
        return;

    bool backwards = options.rank < 0;
    struct search search =
        search_for(call, key, call->argv[2], backwards ? SEQUENCE_TAIL : SEQUENCE_HEAD);
    search.limit = (uint64_t)options.max_length;
    int64_t to_skip = (backwards ? -options.rank : options.rank) - 1;
    while (to_skip > 0 && search_next(&search))
        to_skip--;

    if (options.count >= 0)
        reply_positions(call, &search, options.count ? (uint64_t)options.count : UINT64_MAX);
    else if (search_next(&search))
        reply_integer(call, (int64_t)search.cursor.index);
    else if (!search.interrupted)
        reply_null(call);
}

enum { ADDS = COMMAND_WRITE | COMMAND_GROWS };

enum { PUSHES = ADDS | COMMAND_FAST | COMMAND_BULK | COMMAND_ONLY_ADDS };

const struct command list_commands[] = {
    {"lpush", lpush, -3, PUSHES, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key element [element ...]",
     .summary = "Adds elements at the head of a list, creating it if need be."},
    {"rpush", rpush, -3, PUSHES, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key element [element ...]",
     .summary = "Adds elements at the tail of a list, creating it if need be."},
    {"lpushx", lpushx, -3, PUSHES, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key element [element ...]",
     .summary = "Adds elements at the head of a list that already exists."},
    {"rpushx", rpushx, -3, PUSHES, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key element [element ...]",
     .summary = "Adds elements at the tail of a list that already exists."},
    {"llen", llen, 2, COMMAND_READONLY | COMMAND_FAST, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key", .summary = "Counts the elements of a list."},
    {"lindex", lindex, 3, COMMAND_READONLY, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key index", .summary = "Reads the element at an index; -1 is the last."},
    {"lrange", lrange, 4, COMMAND_READONLY, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key start stop",
     .summary = "Reads the elements between two indexes, both included."},
    {"lpos", lpos, -3, COMMAND_READONLY, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key element [RANK rank] [COUNT count] [MAXLEN length]",
     .summary = "Finds where a value occurs in a list."},
    {"lset", lset, 4, ADDS, CATEGORY_LIST, KEYS_BETWEEN(1, 1), .syntax = "key index element",
     .summary = "Overwrites the element at an index."},
    {"linsert", linsert, 5, ADDS | COMMAND_BULK, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key BEFORE|AFTER pivot element",
     .summary = "Puts an element beside the first one that equals the pivot."},
    {"lrem", lrem, 4, COMMAND_WRITE | COMMAND_DELETES, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key count element",
     .summary =
         "Removes copies of a value: from the tail if count is negative, and all if it is 0."},
    {"ltrim", ltrim, 4, COMMAND_WRITE | COMMAND_DELETES, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key start stop", .summary = "Keeps only the elements between two indexes."},
    {0},
};
