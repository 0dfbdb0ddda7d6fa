/* The sorted-set commands that work on single members. */
#include "broker/commands/zset.h"

#include <math.h>

#include "broker/commands/commands.h"
#include "broker/commands/sample.h"
#include "broker/commands/scan.h"
#include "store/base/number.h"

void zset_drop_span(struct call *call, struct key *key, struct span span, const char *event)
{
    if (span.count < zset_size(zset_of(key))) {
        zset_remove_ranks(call->database, key, span.first, span.count);
        key_changed(call->database, key, EVENT_ZSET, event);
        return;
    }
    /* One effect, instead of one for each member. */
    database_announce(call->database, key_name(key), EVENT_ZSET, event);
    key_delete(call->database, key, EVENT_GENERIC, "del");
}

void zset_store_result(struct call *call, struct zset *result, const char *event)
{
    reply_integer(call, (int64_t)zset_size(result));
    struct key *old = database_find(call->database, call->argv[1]);
    if (zset_size(result) == 0) {
        zset_free(result);
        if (old)
            key_delete(call->database, old, EVENT_GENERIC, "del");
        return;
    }
    struct key *key = key_overwrite(call->database, old, call->argv[1], TYPE_ZSET);
    zset_adopt(call->database, key, result);
    key_changed(call->database, key, EVENT_ZSET, event);
}

enum add_option {
    ADD_ONLY_NEW = 1 << 0,
    ADD_ONLY_EXISTING = 1 << 1,
    ADD_ONLY_GREATER = 1 << 2,
    ADD_ONLY_LESS = 1 << 3,
    ADD_COUNTS_CHANGED = 1 << 4,
    ADD_INCREMENTS = 1 << 5,
};

static unsigned add_option_named(struct slice word)
{
    return slice_is(word, "nx")     ? ADD_ONLY_NEW
           : slice_is(word, "xx")   ? ADD_ONLY_EXISTING
           : slice_is(word, "gt")   ? ADD_ONLY_GREATER
           : slice_is(word, "lt")   ? ADD_ONLY_LESS
           : slice_is(word, "ch")   ? ADD_COUNTS_CHANGED
           : slice_is(word, "incr") ? ADD_INCREMENTS
                                    : 0;
}

/* `words` is the number of arguments after the options. */
static const char *add_objection(unsigned options, size_t words)
{
    unsigned conditions = options & (ADD_ONLY_NEW | ADD_ONLY_GREATER | ADD_ONLY_LESS);
    if (words == 0 || words % 2)
        return ERR_SYNTAX;
    if ((options & ADD_ONLY_NEW) && (options & ADD_ONLY_EXISTING))
        return "ERR XX and NX options at the same time are not compatible";
    if (conditions & (conditions - 1))
        return "ERR GT, LT, and/or NX options at the same time are not compatible";
    if ((options & ADD_INCREMENTS) && words > 2)
        return "ERR INCR option supports a single increment-element pair";
    return NULL;
}

enum add_outcome { OUTCOME_SKIPPED, OUTCOME_NAN, OUTCOME_SAME, OUTCOME_CHANGED, OUTCOME_ADDED };

/* An increment in `*score` becomes the resulting score. */
static enum add_outcome add_one(struct database *database, struct key *key, struct slice member,
                                double *score, unsigned options)
{
    struct zset_place place;
    bool found = zset_find(zset_of(key), member, &place);
    if (options & (found ? ADD_ONLY_NEW : ADD_ONLY_EXISTING))
        return OUTCOME_SKIPPED;
    if (found) {
        if (options & ADD_INCREMENTS)
            *score += place.score;
        if (isnan(*score))
            return OUTCOME_NAN;
        if (((options & ADD_ONLY_GREATER) && *score <= place.score) ||
            ((options & ADD_ONLY_LESS) && *score >= place.score))
            return OUTCOME_SKIPPED;
        if (*score == place.score)
            return OUTCOME_SAME;
    }
    zset_put(database, key, &place, *score);
    return found ? OUTCOME_CHANGED : OUTCOME_ADDED;
}

static void add(struct call *call, unsigned options)
{
    size_t first = 2;
    for (unsigned option; first < call->argc && (option = add_option_named(call->argv[first]));
         first++)
        options |= option;
    const char *objection = add_objection(options, call->argc - first);
    if (objection)
        return reply_error(call, objection);
    size_t count = (call->argc - first) / 2;
    double *scores = arena_alloc(call->scratch, count * sizeof *scores);
    for (size_t i = 0; i < count; i++)
        if (!call_double(call, first + 2 * i, &scores[i], NULL))
            return;
    struct key *key;
    if (!call_find(call, 1, TYPE_ZSET, &key))
        return;
    if (!key && !(options & ADD_ONLY_EXISTING))
        key = key_create(call->database, call->argv[1], TYPE_ZSET);

    enum add_outcome outcome = OUTCOME_SKIPPED;
    int64_t added = 0, changed = 0;
    for (size_t i = 0; key && i < count; i++) {
        outcome = add_one(call->database, key, call->argv[first + 2 * i + 1], &scores[i], options);
        added += outcome == OUTCOME_ADDED;
        changed += outcome == OUTCOME_CHANGED;
    }
    if (!(options & ADD_INCREMENTS))
        reply_integer(call, options & ADD_COUNTS_CHANGED ? added + changed : added);
    else if (outcome == OUTCOME_NAN)
        reply_error(call, "ERR resulting score is not a number (NaN)");
    else if (outcome == OUTCOME_SKIPPED)
        reply_null(call);
    else
        reply_double(call, scores[0]);
    if (added || changed)
        key_changed(call->database, key, EVENT_ZSET, options & ADD_INCREMENTS ? "zincr" : "zadd");
}

static void zadd(struct call *call)
{
    add(call, 0);
}

static void zincrby(struct call *call)
{
    add(call, ADD_INCREMENTS);
}

static void zrem(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_ZSET, &key))
        return;
    int64_t removed = 0;
    for (size_t i = 2; key && i < call->argc; i++)
        removed += zset_remove(call->database, key, call->argv[i]);
    reply_integer(call, removed);
    if (removed)
        key_changed(call->database, key, EVENT_ZSET, "zrem");
}

static void zcard(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_ZSET, &key))
        reply_integer(call, key ? (int64_t)zset_size(zset_of(key)) : 0);
}

static void reply_score_of(struct call *call, const struct key *key, struct slice member)
{
    struct zset_place place;
    if (key && zset_find(zset_of(key), member, &place))
        reply_double(call, place.score);
    else
        reply_null(call);
}

static void zscore(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_ZSET, &key))
        reply_score_of(call, key, call->argv[2]);
}

static void zmscore(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_ZSET, &key))
        return;
    reply_array(call, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++)
        reply_score_of(call, key, call->argv[i]);
}

static void reply_rank(struct call *call, bool from_highest)
{
    bool with_score = call->argc == 4;
    if (call->argc > 4)
        return reply_wrong_arity(call);
    if (with_score && !slice_is(call->argv[3], "withscore"))
        return reply_error(call, ERR_SYNTAX);
    struct key *key;
    if (!call_find(call, 1, TYPE_ZSET, &key))
        return;
    struct zset_place place;
    if (!key || !zset_find(zset_of(key), call->argv[2], &place))
        return with_score ? reply_null_array(call) : reply_null(call);

    uint64_t rank = zset_rank(zset_of(key), &place);
    if (with_score)
        reply_array(call, 2);
    reply_integer(call, (int64_t)(from_highest ? zset_size(zset_of(key)) - 1 - rank : rank));
    if (with_score)
        reply_double(call, place.score);
}

static void zrank(struct call *call)
{
    reply_rank(call, false);
}

static void zrevrank(struct call *call)
{
    reply_rank(call, true);
}

static size_t count_members(const struct key *key)
{
    return zset_size(zset_of(key));
}

static struct sample draw_member(const struct key *key, struct random *random)
{
    struct zset_cursor cursor;
    zset_seek(zset_of(key), random_below(random, count_members(key)), &cursor);
    return (struct sample){cursor.entry.member, .score = cursor.entry.score};
}

/* Highest first, as Redis gives a whole set. */
static void list_members(const struct key *key, struct sample *samples)
{
    struct zset_cursor cursor;
    for (bool more = zset_seek(zset_of(key), count_members(key) - 1, &cursor); more;
         more = zset_previous(&cursor))
        *samples++ = (struct sample){cursor.entry.member, .score = cursor.entry.score};
}

static void zrandmember(struct call *call)
{
    static const struct sample_source source = {TYPE_ZSET, "withscores", count_members, draw_member,
                                                list_members};
    sample_collection(call, &source);
}

static void offer_member(struct zset_entry entry, void *context)
{
    struct scan *scan = context;
    if (!scan_offer(scan, entry.member))
        return;
    scan_add(scan, entry.member);
    if (!scan->with_values)
        return;
    char *score = arena_alloc(scan->call->scratch, NUMBER_DOUBLE_MAX_BYTES);
    scan_add(scan, (struct slice){score, number_write_double(score, entry.score) - score});
}

static uint64_t scan_members(struct scan *scan, struct key *key, uint64_t cursor)
{
    return zset_scan(zset_of(key), cursor, offer_member, scan);
}

static void zscan(struct call *call)
{
    scan_collection(call, TYPE_ZSET, scan_members);
}

enum {
    ADDS = COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST,
    LOOKS_UP = COMMAND_READONLY | COMMAND_FAST,
};

const struct command zset_commands[] = {
    {"zadd", zadd, -4, ADDS, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key [NX|XX] [GT|LT] [CH] [INCR] score member [score member ...]",
     .summary = "Adds members to a sorted set, or changes their scores."},
    {"zincrby", zincrby, 4, ADDS, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key increment member", .summary = "Adds to a member's score, which starts at 0."},
    {"zrem", zrem, -3, COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES, CATEGORY_SORTED_SET,
     KEYS_BETWEEN(1, 1), .syntax = "key member [member ...]",
     .summary = "Removes members from a sorted set."},
    {"zcard", zcard, 2, LOOKS_UP, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1), .syntax = "key",
     .summary = "Counts the members of a sorted set."},
    {"zscore", zscore, 3, LOOKS_UP, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1), .syntax = "key member",
     .summary = "Gives a member's score."},
    {"zmscore", zmscore, -3, LOOKS_UP, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key member [member ...]", .summary = "Gives the scores of several members."},
    {"zrank", zrank, -3, LOOKS_UP, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key member [WITHSCORE]", .summary = "Says how many members lie below one."},
    {"zrevrank", zrevrank, -3, LOOKS_UP, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key member [WITHSCORE]", .summary = "Says how many members lie above one."},
    {"zrandmember", zrandmember, -2, COMMAND_READONLY, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key [count [WITHSCORES]]",
     .summary = "Picks members of a sorted set at random; a negative count allows repeats."},
    {"zscan", zscan, -3, COMMAND_READONLY, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key cursor [MATCH pattern] [COUNT count] [NOSCORES]",
     .summary = "Walks through a sorted set, a few members at a time."},
    {0},
};
