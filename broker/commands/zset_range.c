/* The sorted-set commands that work on a range. Each kind of range comes down to a span of ranks.
 */
#include <math.h>
#include <stdlib.h>

#include "broker/commands/commands.h"
#include "broker/commands/zset.h"
#include "store/base/number.h"

enum range_kind { BY_RANK, BY_SCORE, BY_NAME };

/* One end of a range of scores or names. */
struct bound {
    bool is_excluded;
    enum { AT_VALUE, BELOW_ALL, ABOVE_ALL } where;
    double score;
    struct slice name;
};

struct member_range {
    enum range_kind kind;
    bool is_reversed; /* ranks count from the highest, and the upper bound is given first */
    struct index_range ranks;
    struct bound min, max;
};

/* Redis is more lenient here than with a score: it takes all that strtod does, and "" as 0. */
static bool parse_score_bound(struct call *call, struct slice text, struct bound *bound)
{
    *bound = (struct bound){.is_excluded = text.size > 0 && text.data[0] == '('};
    text = slice_skip(text, bound->is_excluded);
    if (number_parse_double(text, &bound->score))
        return true;
    char *copy = arena_alloc(call->scratch, text.size + 1), *end;
    *slice_write(copy, text) = '\0';
    bound->score = strtod(copy, &end);
    return end == copy + text.size && !isnan(bound->score);
}

static bool parse_name_bound(struct slice text, struct bound *bound)
{
    if (text.size == 0)
        return false;
    char mark = text.data[0];
    if (mark == '-' || mark == '+') {
        *bound = (struct bound){.where = mark == '-' ? BELOW_ALL : ABOVE_ALL};
        return text.size == 1;
    }
    *bound = (struct bound){.is_excluded = mark == '(', .name = slice_skip(text, 1)};
    return mark == '(' || mark == '[';
}

/* Reads the two arguments from `index` on, as the kind and direction of `range` ask. */
static bool parse_ends(struct call *call, size_t index, struct member_range *range)
{
    if (range->kind == BY_RANK)
        return call_index_range(call, index, &range->ranks);
    struct slice min = call->argv[index + range->is_reversed];
    struct slice max = call->argv[index + !range->is_reversed];
    if (range->kind == BY_SCORE) {
        if (parse_score_bound(call, min, &range->min) && parse_score_bound(call, max, &range->max))
            return true;
        reply_error(call, "ERR min or max is not a float");
    } else {
        if (parse_name_bound(min, &range->min) && parse_name_bound(max, &range->max))
            return true;
        reply_error(call, "ERR min or max not valid string range item");
    }
    return false;
}

static uint64_t rank_of_bound(struct zset *zset, enum range_kind kind, const struct bound *bound,
                              enum zset_side side)
{
    if (bound->where != AT_VALUE)
        return bound->where == BELOW_ALL ? 0 : zset_size(zset);
    return kind == BY_SCORE ? zset_rank_of_score(zset, bound->score, side)
                            : zset_rank_of_name(zset, bound->name, side);
}

/* `key` may be NULL. */
static struct span range_within(const struct member_range *range, const struct key *key)
{
    if (!key)
        return (struct span){0};
    struct zset *zset = zset_of(key);
    if (range->kind == BY_RANK) {
        struct span span = index_range_within(range->ranks, zset_size(zset));
        if (range->is_reversed)
            span.first = zset_size(zset) - span.first - span.count;
        return span;
    }
    uint64_t first = rank_of_bound(zset, range->kind, &range->min,
                                   range->min.is_excluded ? ZSET_AFTER : ZSET_BEFORE);
    uint64_t end = rank_of_bound(zset, range->kind, &range->max,
                                 range->max.is_excluded ? ZSET_BEFORE : ZSET_AFTER);
    return (struct span){first, end > first ? end - first : 0};
}

/* For a command of the form `key min max`. */
static bool find_span(struct call *call, enum range_kind kind, struct key **key, struct span *span)
{
    struct member_range range = {.kind = kind};
    if (!parse_ends(call, 2, &range) || !call_find(call, 1, TYPE_ZSET, key))
        return false;
    *span = range_within(&range, *key);
    return true;
}

static void count_range(struct call *call, enum range_kind kind)
{
    struct key *key;
    struct span span;
    if (find_span(call, kind, &key, &span))
        reply_integer(call, (int64_t)span.count);
}

static void zcount(struct call *call)
{
    count_range(call, BY_SCORE);
}

static void zlexcount(struct call *call)
{
    count_range(call, BY_NAME);
}

static void remove_range(struct call *call, enum range_kind kind)
{
    struct key *key;
    struct span span;
    if (!find_span(call, kind, &key, &span))
        return;
    reply_integer(call, (int64_t)span.count);
    if (span.count)
        zset_drop_span(call, key, span, call->entry->command.name);
}

static void zremrangebyrank(struct call *call)
{
    remove_range(call, BY_RANK);
}

static void zremrangebyscore(struct call *call)
{
    remove_range(call, BY_SCORE);
}

static void zremrangebylex(struct call *call)
{
    remove_range(call, BY_NAME);
}

enum { NO_LIMIT = -1 };

/* key start stop [option ...] */
struct query {
    struct member_range range;
    bool takes_kind; /* BYSCORE, BYLEX and REV are options */
    bool stores;
    bool with_scores;
    int64_t offset, limit;
};

static const char *query_objection(const struct query *query)
{
    if (query->limit != NO_LIMIT && query->range.kind == BY_RANK)
        return "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or "
               "BYLEX";
    if (query->with_scores && query->range.kind == BY_NAME)
        return "ERR syntax error, WITHSCORES not supported in combination with BYLEX";
    return NULL;
}

static bool parse_options(struct call *call, size_t index, struct query *query)
{
    struct member_range *range = &query->range;
    query->limit = NO_LIMIT;
    for (; index < call->argc; index++) {
        struct slice word = call->argv[index];
        bool kind_is_open = query->takes_kind && range->kind == BY_RANK;
        if (!query->stores && slice_is(word, "withscores")) {
            query->with_scores = true;
        } else if (slice_is(word, "limit") && index + 2 < call->argc) {
            if (!call_integer(call, ++index, &query->offset, NULL) ||
                !call_integer(call, ++index, &query->limit, NULL))
                return false;
        } else if (query->takes_kind && !range->is_reversed && slice_is(word, "rev")) {
            range->is_reversed = true;
        } else if (kind_is_open && slice_is(word, "byscore")) {
            range->kind = BY_SCORE;
        } else if (kind_is_open && slice_is(word, "bylex")) {
            range->kind = BY_NAME;
        } else {
            break;
        }
    }
    const char *objection = index < call->argc ? ERR_SYNTAX : query_objection(query);
    if (objection)
        reply_error(call, objection);
    return !objection;
}

/* A negative offset leaves nothing, and a negative limit is none. */
static struct span apply_limit(struct span span, const struct query *query)
{
    if ((uint64_t)query->offset >= span.count)
        return (struct span){0};
    uint64_t rest = span.count - (uint64_t)query->offset;
    uint64_t count = MIN_OF(rest, (uint64_t)query->limit);
    uint64_t skipped_below = query->range.is_reversed ? rest - count : (uint64_t)query->offset;
    return (struct span){span.first + skipped_below, count};
}

static bool run_query(struct call *call, struct query *query, struct key **key, struct span *span)
{
    size_t key_at = query->stores ? 2 : 1;
    if (!parse_options(call, key_at + 3, query) || !parse_ends(call, key_at + 1, &query->range))
        return false;
    *key = call_read(call, call->argv[key_at]);
    if (*key && (*key)->type != TYPE_ZSET)
        return refuse(call, ERR_WRONG_TYPE);
    *span = range_within(&query->range, *key);
    if (query->range.kind != BY_RANK)
        *span = apply_limit(*span, query);
    return true;
}

static void reply_range(struct call *call, struct query *query)
{
    struct key *key;
    struct span span;
    if (!run_query(call, query, &key, &span))
        return;
    enum entry_form form = entry_form_for(call, query->with_scores);
    reply_zset_array(call, span.count, form);
    struct zset_cursor cursor;
    for (uint64_t i = 0; i < span.count; i++) {
        zset_walk(zset_of(key), span, query->range.is_reversed, i, &cursor);
        reply_zset_entry(call, cursor.entry, form);
    }
}

static void zrange(struct call *call)
{
    reply_range(call, &(struct query){.takes_kind = true});
}

static void zrevrange(struct call *call)
{
    reply_range(call, &(struct query){.range = {BY_RANK, .is_reversed = true}});
}

static void zrangebyscore(struct call *call)
{
    reply_range(call, &(struct query){.range.kind = BY_SCORE});
}

static void zrevrangebyscore(struct call *call)
{
    reply_range(call, &(struct query){.range = {BY_SCORE, .is_reversed = true}});
}

static void zrangebylex(struct call *call)
{
    reply_range(call, &(struct query){.range.kind = BY_NAME});
}

static void zrevrangebylex(struct call *call)
{
    reply_range(call, &(struct query){.range = {BY_NAME, .is_reversed = true}});
}

static void zrangestore(struct call *call)
{
    struct key *key;
    struct span span;
    if (!run_query(call, &(struct query){.takes_kind = true, .stores = true}, &key, &span))
        return;
    struct zset *result = key ? zset_copy(zset_of(key), span.first, span.count) : zset_new();
    zset_store_result(call, result, "zrangestore");
}

const struct command zset_range_commands[] = {
    {"zcount", zcount, 4, COMMAND_READONLY | COMMAND_FAST, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key min max", .summary = "Counts the members between two scores."},
    {"zlexcount", zlexcount, 4, COMMAND_READONLY | COMMAND_FAST, CATEGORY_SORTED_SET,
     KEYS_BETWEEN(1, 1), .syntax = "key min max",
     .summary = "Counts the members between two names, where all scores are equal."},
    {"zrange", zrange, -4, COMMAND_READONLY, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
     .summary = "Gives the members between two ranks, scores or names."},
    {"zrangestore", zrangestore, -5, COMMAND_WRITE | COMMAND_GROWS | COMMAND_COPIES,
     CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 2),
     .syntax = "destination source start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count]",
     .summary = "Stores what ZRANGE would give."},
    {"zrevrange", zrevrange, -4, COMMAND_READONLY, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key start stop [WITHSCORES]", .summary = "Does what ZRANGE does with REV."},
    {"zrangebyscore", zrangebyscore, -4, COMMAND_READONLY, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key min max [WITHSCORES] [LIMIT offset count]",
     .summary = "Does what ZRANGE does with BYSCORE."},
    {"zrevrangebyscore", zrevrangebyscore, -4, COMMAND_READONLY, CATEGORY_SORTED_SET,
     KEYS_BETWEEN(1, 1), .syntax = "key max min [WITHSCORES] [LIMIT offset count]",
     .summary = "Does what ZRANGE does with BYSCORE REV."},
    {"zrangebylex", zrangebylex, -4, COMMAND_READONLY, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key min max [LIMIT offset count]", .summary = "Does what ZRANGE does with BYLEX."},
    {"zrevrangebylex", zrevrangebylex, -4, COMMAND_READONLY, CATEGORY_SORTED_SET,
     KEYS_BETWEEN(1, 1), .syntax = "key max min [LIMIT offset count]",
     .summary = "Does what ZRANGE does with BYLEX REV."},
    {"zremrangebyrank", zremrangebyrank, 4, COMMAND_WRITE | COMMAND_DELETES, CATEGORY_SORTED_SET,
     KEYS_BETWEEN(1, 1), .syntax = "key start stop",
     .summary = "Removes the members between two ranks."},
    {"zremrangebyscore", zremrangebyscore, 4, COMMAND_WRITE | COMMAND_DELETES, CATEGORY_SORTED_SET,
     KEYS_BETWEEN(1, 1), .syntax = "key min max",
     .summary = "Removes the members between two scores."},
    {"zremrangebylex", zremrangebylex, 4, COMMAND_WRITE | COMMAND_DELETES, CATEGORY_SORTED_SET,
     KEYS_BETWEEN(1, 1), .syntax = "key min max",
     .summary = "Removes the members between two names, where all scores are equal."},
    {0},
};
