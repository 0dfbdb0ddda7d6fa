/* The changes to a stream's consumer groups. Each records its effect, and then makes the change.
 * None of them touches the stream's entries, so cursors into those stay valid. */
#pragma once

#include "store/keyspace/effect.h"
#include "store/types/stream.h"

/* The id that is logged as the number at `index` and the next. */
static inline struct stream_id operands_id(const struct operands *operands, size_t index)
{
    return (struct stream_id){operands->numbers[index], operands->numbers[index + 1]};
}

/* A group, and where it lives. */
struct group_place {
    struct database *database;
    struct key *key;
    struct group *group;
};

/* For replaying an effect whose first number is a group's. `group` is NULL if there is none. */
struct group_place group_place_of(struct database *database, struct key *key,
                                  const struct operands *operands);

/* `name` must be unused. */
struct group *group_create(struct database *database, struct key *key, struct slice name,
                           struct stream_id last_id, uint64_t entries_read);
void group_destroy(const struct group_place *place);
void group_set_id(const struct group_place *place, struct stream_id last_id, uint64_t entries_read);

/* `name` must be unused. */
struct consumer *group_create_consumer(const struct group_place *place, struct slice name,
                                       int64_t now_ms);

/* A checkpoint holds this effect too. */
extern const struct effect group_transient_effect;
void group_make_transient(const struct group_place *place, struct consumer *consumer);

/* Its pending entries go with it. */
void group_delete_consumer(const struct group_place *place, struct consumer *consumer);

void group_set_consumer_times(const struct group_place *place, struct consumer *consumer,
                              int64_t seen_ms, int64_t active_ms);

/* The one change that records nothing: a poll that finds no work is not worth a sync. */
static inline void group_see_consumer(struct consumer *consumer, int64_t now_ms)
{
    consumer->seen_ms = now_ms;
}

/* Moves the group past `range`: one or more entries, from the first after its last id. Unless
 * `no_ack`, they become pending with `consumer`. */
void group_deliver(const struct group_place *place, struct consumer *consumer,
                   struct stream_range range, bool no_ack, int64_t now_ms);

/* Counts another delivery of the first `count` entries that `consumer` holds at or after `from`,
 * except for those whose fields are gone. */
void group_redeliver(const struct group_place *place, struct consumer *consumer,
                     struct stream_id from, uint64_t count, int64_t now_ms);

/* Makes `id` pending with `consumer`, whether or not it was pending before. */
void group_claim(const struct group_place *place, struct consumer *consumer, struct stream_id id,
                 int64_t delivered_ms, uint32_t deliveries, int64_t now_ms);

/* Makes `id` pending with nobody, whether or not it was pending before. */
void group_release(const struct group_place *place, struct stream_id id, uint32_t deliveries);

/* Removes those of `ids` that are pending, and returns how many. Ids that follow one another in the
 * pending list take one effect between them. */
uint64_t group_acknowledge(const struct group_place *place, const struct stream_id *ids,
                           size_t count);
