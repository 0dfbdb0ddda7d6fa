/* What the sorted-set commands share. */
#pragma once

#include "broker/commands/arguments.h"
#include "store/keyspace/zset_changes.h"

/* How a reply lays out each member. */
enum entry_form {
    ENTRY_MEMBER,
    ENTRY_FLAT, /* the member, then its score */
    ENTRY_PAIR, /* an array of the two */
};

static inline enum entry_form entry_form_for(const struct call *call, bool with_scores)
{
    return !with_scores ? ENTRY_MEMBER : call_is_resp3(call) ? ENTRY_PAIR : ENTRY_FLAT;
}

/* Begins an array of `count` members. */
static inline void reply_zset_array(struct call *call, uint64_t count, enum entry_form form)
{
    reply_array(call, form == ENTRY_FLAT ? count * 2 : count);
}

static inline void reply_zset_entry(struct call *call, struct zset_entry entry,
                                    enum entry_form form)
{
    if (form == ENTRY_PAIR)
        reply_array(call, 2);
    reply_bulk(call, entry.member);
    if (form != ENTRY_MEMBER)
        reply_double(call, entry.score);
}

/* Takes `cursor` to member number `step` of `span`. Call for each step in turn, from 0. */
static inline void zset_walk(struct zset *zset, struct span span, bool downward, uint64_t step,
                             struct zset_cursor *cursor)
{
    if (step == 0)
        zset_seek(zset, downward ? span.first + span.count - 1 : span.first, cursor);
    else if (downward)
        zset_previous(cursor);
    else
        zset_next(cursor);
}

/* Removes the members in `span`, which is not empty, and announces `event`. May delete `key`. */
void zset_drop_span(struct call *call, struct key *key, struct span span, const char *event);

/* Gives `result` to the key named by the first argument, or deletes that key if it is empty.
 * Replies with its size. */
void zset_store_result(struct call *call, struct zset *result, const char *event);
