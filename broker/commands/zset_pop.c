/* The sorted-set commands that take members from an end, and their blocking forms. */
#include "broker/commands/commands.h"
#include "broker/commands/zset.h"
#include "broker/core/blocking.h"
#include "broker/core/refund.h"

enum end { LOWEST, HIGHEST };

static const char *const end_words[] = {[LOWEST] = "min", [HIGHEST] = "max"};

/* A member that has been added again keeps its newer score. */
static bool put_back(struct database *database, struct slice name, struct slice member,
                     uint64_t score_bits)
{
    struct key *key = database_find(database, name);
    if (!key)
        key = key_create(database, name, TYPE_ZSET);
    if (key->type != TYPE_ZSET)
        return false;
    struct zset_place place;
    if (!zset_find(zset_of(key), member, &place)) {
        zset_put(database, key, &place, zset_score_from_bits(score_bits));
        key_changed(database, key, EVENT_ZSET, "zadd");
    }
    return true;
}

/* Replies with `count` members, which the set must hold, and removes them. May delete `key`. */
static void hand_out(struct call *call, struct key *key, enum end end, uint64_t count,
                     enum entry_form form)
{
    struct span span = {end == LOWEST ? 0 : zset_size(zset_of(key)) - count, count};
    struct zset_cursor cursor;
    for (uint64_t i = 0; i < count; i++) {
        zset_walk(zset_of(key), span, end == HIGHEST, i, &cursor);
        reply_zset_entry(call, cursor.entry, form);
        if (call->entry->command.flags & COMMAND_BLOCKING)
            refund_note(call, put_back, key_name(key), cursor.entry.member,
                        zset_score_bits(cursor.entry.score));
    }
    zset_drop_span(call, key, span, end == LOWEST ? "zpopmin" : "zpopmax");
}

/* `key` may be NULL. */
static void hand_out_up_to(struct call *call, struct key *key, enum end end, uint64_t most,
                           enum entry_form form)
{
    uint64_t count = key ? MIN_OF(most, zset_size(zset_of(key))) : 0;
    reply_zset_array(call, count, form);
    if (count)
        hand_out(call, key, end, count, form);
}

static void pop(struct call *call, enum end end)
{
    if (call->argc > 3)
        return reply_error(call, ERR_SYNTAX);
    bool has_count = call->argc == 3;
    int64_t count = 1;
    struct key *key;
    if ((!has_count || call_integer_in(call, 2, 0, INT64_MAX, &count, ERR_NOT_POSITIVE)) &&
        call_find(call, 1, TYPE_ZSET, &key))
        hand_out_up_to(call, key, end, (uint64_t)count,
                       has_count ? entry_form_for(call, true) : ENTRY_FLAT);
}

static void zpopmin(struct call *call)
{
    pop(call, LOWEST);
}

static void zpopmax(struct call *call)
{
    pop(call, HIGHEST);
}

/* The first of the keys that exists, or NULL if the call has been answered or blocked instead.
 * `timeout_at` is 0 for a command that does not wait. */
static struct key *find_or_wait(struct call *call, size_t first_key, size_t key_count,
                                size_t timeout_at)
{
    struct wait wait = {WAIT_TO_TAKE, TYPE_ZSET, first_key, key_count, .timeout_ms = 0};
    if (timeout_at && !call_timeout_seconds(call, timeout_at, &wait.timeout_ms))
        return NULL;
    struct key *key = NULL;
    for (size_t i = 0; !key && i < key_count; i++)
        if (!call_find(call, first_key + i, TYPE_ZSET, &key))
            return NULL;
    if (!key && !(timeout_at && call_block(call, &wait)))
        reply_null_array(call);
    return key;
}

static void blocking_pop(struct call *call, enum end end)
{
    struct key *key = find_or_wait(call, 1, call->argc - 2, call->argc - 1);
    if (!key)
        return;
    reply_array(call, 3);
    reply_bulk(call, key_name(key));
    hand_out(call, key, end, 1, ENTRY_FLAT);
}

static void bzpopmin(struct call *call)
{
    blocking_pop(call, LOWEST);
}

static void bzpopmax(struct call *call)
{
    blocking_pop(call, HIGHEST);
}

static void multi_pop(struct call *call, size_t timeout_at)
{
    struct multi_pop request;
    if (!call_multi_pop(call, timeout_at + 1, end_words, &request))
        return;
    struct key *key = find_or_wait(call, request.first_key, request.key_count, timeout_at);
    if (!key)
        return;
    reply_array(call, 2);
    reply_bulk(call, key_name(key));
    hand_out_up_to(call, key, request.choice, request.count, ENTRY_PAIR);
}

static void zmpop(struct call *call)
{
    multi_pop(call, 0);
}

static void bzmpop(struct call *call)
{
    multi_pop(call, 1);
}

enum { TAKES = COMMAND_WRITE | COMMAND_FAST };

const struct command zset_pop_commands[] = {
    {"zpopmin", zpopmin, -2, TAKES, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key [count]", .summary = "Takes the members with the lowest scores."},
    {"zpopmax", zpopmax, -2, TAKES, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "key [count]", .summary = "Takes the members with the highest scores."},
    {"zmpop", zmpop, -4, COMMAND_WRITE, CATEGORY_SORTED_SET,
     .syntax = "numkeys key [key ...] MIN|MAX [COUNT count]",
     .summary = "Takes members from the first of several sorted sets that has any.",
     .key_count_at = 1},
    {"bzpopmin", bzpopmin, -3, TAKES | COMMAND_BLOCKING, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, -2),
     .syntax = "key [key ...] timeout",
     .summary = "Takes the lowest member of the first sorted set that has one, or waits for one."},
    {"bzpopmax", bzpopmax, -3, TAKES | COMMAND_BLOCKING, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, -2),
     .syntax = "key [key ...] timeout",
     .summary = "Takes the highest member of the first sorted set that has one, or waits for one."},
    {"bzmpop", bzmpop, -5, COMMAND_WRITE | COMMAND_BLOCKING, CATEGORY_SORTED_SET,
     .syntax = "timeout numkeys key [key ...] MIN|MAX [COUNT count]",
     .summary = "Does what ZMPOP does, waiting while all the sorted sets are empty.",
     .key_count_at = 2},
    {0},
};
