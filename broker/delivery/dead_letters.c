#include "broker/delivery/dead_letters.h"

#include <inttypes.h>

#include "broker/core/call.h"
#include "broker/core/eviction.h"
#include "broker/core/router.h"
#include "store/keyspace/stream_changes.h"
#include "store/types/dead_letter.h"
#include "store/types/timeline.h"

enum { RETRY_MS = 1000, RECORD_ALLOWANCE_BYTES = 256 };

#define QUOTED(broker, name) \
    SLICE_FORMAT(logger_user_data((broker)->logger, name), QUOTED_MAX_BYTES)

/* Logs it, unless it is the one that already stands. Is false, for a check to return. */
static bool meet_obstacle(struct broker *broker, const struct group_place *place,
                          const char *obstacle)
{
    struct policy *policy = place->group->policy;
    if (policy->obstacle != obstacle)
        logger_write(broker->logger, LEVEL_WARNING,
                     "Dead letters of group '%.*s' of stream '%.*s' stay pending, and cannot go to "
                     "'%.*s' while %s",
                     QUOTED(broker, place->group->member.name),
                     QUOTED(broker, key_name(place->key)),
                     QUOTED(broker, policy->terms.dead_letter_key), obstacle);
    policy->obstacle = obstacle;
    policy->next_try_ms = broker->keyspace.now_ms + RETRY_MS;
    return false;
}

static bool has_room(struct broker *broker, const struct group_place *place, size_t bytes)
{
    if (broker_is_out_of_memory(broker))
        return meet_obstacle(broker, place, "memory is past maxmemory");
    bytes += key_name(place->key).size + place->group->policy->terms.dead_letter_key.size +
             RECORD_ALLOWANCE_BYTES;
    return space_is_ample(&broker->storage.space, &broker->log, bytes) ||
           space_request(&broker->storage, SPACE_FOR_PUSH, bytes) == SPACE_GRANTED ||
           meet_obstacle(broker, place, "the disk is too full");
}

/* `*target` is NULL if it has yet to be created. */
static bool find_target(struct broker *broker, const struct group_place *place, struct key **target)
{
    struct slice name = place->group->policy->terms.dead_letter_key;
    if (slice_equal(name, key_name(place->key))) /* after a RENAME */
        return meet_obstacle(broker, place, "the dead-letter key is the stream itself");
    if (!name_is_served(broker, name)) /* the policy is older than the cluster */
        return meet_obstacle(broker, place, "this shard does not serve the dead-letter key's slot");
    *target = database_peek(place->database, name);
    if (*target && (*target)->type != TYPE_STREAM)
        return meet_obstacle(broker, place, "the dead-letter key holds another type");
    if (*target && stream_id_equal(((struct stream *)(*target)->value)->last_id, STREAM_ID_MAX))
        return meet_obstacle(broker, place, "the dead-letter stream has no ids left");
    return true;
}

bool dead_letters_can_move(struct broker *broker, const struct group_place *place)
{
    const struct policy *policy = place->group->policy;
    struct key *target;
    return policy && policy->terms.max_deliveries && find_target(broker, place, &target) &&
           has_room(broker, place, 0);
}

static struct stream_id next_id(const struct stream *stream, int64_t now_ms)
{
    struct stream_id id = stream->last_id;
    stream_id_increment(&id);
    return id.ms < (uint64_t)now_ms ? (struct stream_id){(uint64_t)now_ms, 0} : id;
}

static bool append(struct broker *broker, const struct group_place *place, struct slice letter)
{
    struct policy *policy = place->group->policy;
    struct key *target = NULL;
    if (!find_target(broker, place, &target) || !has_room(broker, place, letter.size))
        return false;
    if (!target)
        target = stream_create(place->database, policy->terms.dead_letter_key);
    stream_append(place->database, target, next_id(target->value, broker->keyspace.now_ms), letter);
    key_changed(place->database, target, EVENT_STREAM, "xadd");
    policy->obstacle = NULL;
    policy->next_try_ms = 0;
    return true;
}

static void leave_pending(struct broker *broker, const struct group_place *place,
                          struct stream_id id)
{
    logger_write(broker->logger, LEVEL_WARNING,
                 "Entry %" PRIu64 "-%" PRIu64
                 " of stream '%.*s' stays pending: it is too large for a dead letter",
                 id.ms, id.sequence, QUOTED(broker, key_name(place->key)));
    timeline_set_aside(&place->group->pending, id);
}

void dead_letters_move(struct broker *broker, const struct group_place *place,
                       const struct stream_id *ids, size_t count)
{
    struct group *group = place->group;
    struct sequence_cursor in_stream = {0};
    struct arena scratch = {0};
    uint64_t moved = 0;
    for (size_t i = 0; i < count; i++, arena_reset(&scratch)) {
        struct btree_cursor cursor;
        const struct pending *entry = pending_find(&group->pending, ids[i], &cursor);
        if (!entry || !pending_is_released(entry) || entry->delivered_ms < DUE_SPENT)
            continue;
        struct slice fields =
            stream_pending_fields(place->key->value, group, ids[i], &in_stream, &scratch);
        if (fields.data) { /* or else it was deleted before there was a policy */
            struct dead_letter_origin origin = {key_name(place->key), group->member.name, ids[i]};
            fields = dead_letter_pack(fields, &origin, pending_deliveries(entry), &scratch);
            if (fields.size > ENTRY_FIELDS_MAX_BYTES) {
                leave_pending(broker, place, ids[i]);
                continue;
            }
            if (!append(broker, place, fields))
                break;
            moved++;
        }
        group_acknowledge(place, &ids[i], 1);
    }
    arena_close(&scratch);
    if (moved)
        group_set_dead_lettered(place, group->policy->dead_lettered + moved);
    broker->stats.entries_dead_lettered += moved;
}
