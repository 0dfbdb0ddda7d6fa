/* The entries that a group has delivered and that wait for an acknowledgement, and who holds each.
 *
 * They lie in one tree, in id order. Neighbours with the same consumer form a span, and a consumer
 * keeps only the first id of each of its spans, so a batch costs it one id:
 *
 *     entries   1 ann* | 2 ann | 3 ann | 4 bob* | 5 bob | 6 ann*        (* starts a span)
 *     ann       1, 6
 *     bob       4 */
#pragma once

#include "store/types/bodies.h"
#include "store/types/roster.h"
#include "store/types/stream_id.h"

enum { CONSUMER_NEVER_ACTIVE = -1, NOBODY_NUMBER = INT32_MAX };

#define PENDING_TIME_MAX_MS ((INT64_C(1) << 47) - 1) /* in the year 6429 */

struct consumer {
    struct member member;
    int64_t seen_ms;   /* when it last tried to read or claim */
    int64_t active_ms; /* when it last took an entry */
    uint64_t pending_count;
    struct btree spans; /* of struct stream_id */
    bool is_transient;  /* it is to go with the client that holds it, which is */
    uint64_t holder_id; /* not saved, so 0 after a restart */
};

struct pending {
    struct stream_id id;
    int64_t delivered_ms : 48; /* for one that is released, when it is due to go out again */
    uint64_t turn : 16;        /* see timeline.h */
    uint32_t deliveries;       /* stops at UINT32_MAX */
    uint32_t consumer_number : 31;
    uint32_t starts_span : 1; /* exactly when the entry before, if any, has another consumer */
};

struct pending_list {
    struct btree entries;    /* of struct pending */
    struct roster consumers; /* of struct consumer */
    struct consumer nobody;  /* holds the entries that have been released; not in the roster */
    struct btree delivered, released; /* see timeline.h */
    bool has_lost_aside;              /* likewise: there may be, from `lost_from` on */
    struct stream_id lost_from;
    struct bodies bodies; /* each goes with its entry, and counts before the stream's own */
};

void pending_init(struct pending_list *list);
void pending_close(struct pending_list *list);

static inline uint64_t pending_count(const struct pending_list *list)
{
    return list->entries.weight;
}

static inline bool pending_is_released(const struct pending *entry)
{
    return entry->consumer_number == NOBODY_NUMBER;
}

/* As clients see it: a released entry has been idle since 1970. */
static inline int64_t pending_delivered_ms(const struct pending *entry)
{
    return pending_is_released(entry) ? 0 : entry->delivered_ms;
}

/* As clients see it. Redis marks an entry as beyond retrying with the largest count there is. */
static inline int64_t pending_deliveries(const struct pending *entry)
{
    return entry->deliveries == UINT32_MAX ? INT64_MAX : entry->deliveries;
}

/* What `deliveries` becomes when the entry is handed out again. */
static inline uint32_t pending_next_deliveries(const struct pending *entry)
{
    return entry->deliveries + (entry->deliveries < UINT32_MAX);
}

/* `name` and `number` must be unused. */
struct consumer *pending_add_consumer(struct pending_list *list, struct slice name, uint32_t number,
                                      int64_t now_ms);

/* Its entries go with it. */
void pending_remove_consumer(struct pending_list *list, struct consumer *consumer);

struct consumer *pending_consumer(struct pending_list *list, const struct pending *entry);

/* To the first entry at or after `id`. */
struct pending *pending_seek(struct pending_list *list, struct stream_id id,
                             struct btree_cursor *cursor);

/* NULL if `id` is not pending. */
struct pending *pending_find(struct pending_list *list, struct stream_id id,
                             struct btree_cursor *cursor);

/* How many of `ids`, from the first on, are the entries that follow one another from the cursor. */
size_t pending_match(const struct btree_cursor *cursor, const struct stream_id *ids, size_t count);

/* Makes `id` pending with `consumer`, whether or not it was pending before. */
void pending_assign(struct pending_list *list, struct consumer *consumer, struct stream_id id,
                    int64_t delivered_ms, uint32_t deliveries);

/* Counts another delivery of the cursor's entry to the same consumer. */
void pending_redeliver(struct pending_list *list, struct btree_cursor *cursor, int64_t now_ms);

enum { PENDING_BATCH = 128 };

/* As pending_assign, as a first delivery, for 1 to PENDING_BATCH rising ids. */
void pending_assign_batch(struct pending_list *list, struct consumer *consumer,
                          const struct stream_id *ids, size_t count, int64_t delivered_ms);

/* Adds at most PENDING_BATCH entries from a checkpoint. Returns false, changing nothing,
 * unless their consumers exist and their ids rise from the last there is. */
bool pending_restore(struct pending_list *list, struct pending *entries, size_t count);

/* Removes `count` entries from the cursor on. There must be that many. */
void pending_remove(struct pending_list *list, struct btree_cursor *cursor, uint64_t count);

/* About how much memory it takes, judging the consumers from the first `samples`. */
size_t pending_footprint(struct pending_list *list, size_t samples);

/* About how many frees pending_close makes. */
uint64_t pending_allocations(const struct pending_list *list);

/* A pass over the entries in id order. Assigning or removing any entry invalidates it. */
struct pending_walk {
    struct pending_list *list;
    struct consumer *consumer;
    struct btree_cursor cursor;
};

/* To the first entry at or after `from` that `consumer` holds, or anyone if that is NULL.
 * Both return NULL at the end. */
struct pending *pending_walk_start(struct pending_walk *walk, struct pending_list *list,
                                   struct consumer *consumer, struct stream_id from);
struct pending *pending_walk_next(struct pending_walk *walk);
