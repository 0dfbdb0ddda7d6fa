/* What a stream remembers of its idempotent producers: for each, the latest of the ids that it gave
 * to its messages, and the entries that those became. */
#pragma once

#include "store/base/chain.h"
#include "store/ds/btree.h"
#include "store/ds/table.h"
#include "store/types/stream_id.h"

struct idempotence {
    uint64_t duration_seconds; /* counted from the time in the entry's id */
    uint64_t max_ids;          /* for each producer */
};

enum { IDEMPOTENCE_MOST_SECONDS = 86400, IDEMPOTENCE_MOST_IDS = 10000 };

static inline bool idempotence_is_valid(struct idempotence limits)
{
    return limits.duration_seconds > 0 && limits.duration_seconds <= IDEMPOTENCE_MOST_SECONDS &&
           limits.max_ids > 0 && limits.max_ids <= IDEMPOTENCE_MOST_IDS;
}

static inline bool idempotence_equal(struct idempotence a, struct idempotence b)
{
    return a.duration_seconds == b.duration_seconds && a.max_ids == b.max_ids;
}

struct message_name {
    struct slice producer, id;
};

struct producer {
    struct table messages;
    struct chain by_serial; /* the same messages; never empty */
    struct table_node node;
};

struct produced {
    struct stream_id entry;
    uint64_t serial; /* counts up through a stream's life; effects name a message by it */
    struct producer *producer;
    struct link link;
    struct table_node node;
};

struct producer_counts {
    uint64_t next_serial, added, duplicates;
};

struct producers {
    struct idempotence limits;
    struct producer_counts counts;
    struct table by_name;
    struct btree by_serial; /* every message */
    struct btree by_age;    /* the first message of each producer */
};

struct producers *producers_new(struct idempotence limits, struct producer_counts counts);

/* These three take NULL. */
void producers_free(struct producers *producers);
size_t producers_footprint(struct producers *producers, size_t samples);

static inline uint64_t producers_id_count(const struct producers *producers)
{
    return producers ? producers->by_serial.weight : 0;
}

static inline struct message_name produced_name(const struct produced *message)
{
    return (struct message_name){table_key(&message->producer->node), table_key(&message->node)};
}

/* Each of these returns NULL if there is no such message. */
struct produced *producers_find(struct producers *producers, struct message_name name);
struct produced *producers_first_from(struct producers *producers, uint64_t serial);
struct produced *producers_last_before(struct producers *producers, uint64_t serial);
struct produced *producers_next_to_expire(struct producers *producers);
struct produced *producer_first(const struct producer *producer);

/* `name` must be unused, and `serial` must lie above or below all the others. */
struct produced *producers_add(struct producers *producers, struct message_name name,
                               uint64_t serial, struct stream_id entry);

/* A producer goes with its last message. */
void producers_remove(struct producers *producers, struct produced *message);
