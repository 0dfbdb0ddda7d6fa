#include "broker/delivery/policies.h"

#include "broker/core/blocking.h"
#include "broker/delivery/alarms.h"
#include "broker/delivery/background.h"
#include "broker/delivery/dead_letters.h"
#include "store/keyspace/alarm.h"
#include "store/types/agenda.h"
#include "store/types/timeline.h"

/* One ring does this much: entries, and groups looked at. */
enum { STEP_WORK = 256 };
#define STEP_BYTES (128 * KIB)

enum { RETRY_RECORD_BYTES = 64, AFTER_FULL_DISK_MS = 1000, AFTER_BAD_BLOCK_MS = 10000 };

/* Some of a group's entries, in order of time. */
struct batch {
    struct stream_id ids[STEP_WORK];
    uint32_t deliveries[STEP_WORK];
    size_t count;
};

void readers_wake_by(struct database *database, struct key *key, int64_t due_ms)
{
    struct stream *stream = key->value;
    if (!stream->wake_ms || due_ms < stream->wake_ms)
        stream->wake_ms = MAX_OF(due_ms, 1);
    key_alarm_by(database, key, due_ms);
}

/* A reader that still finds nothing asks again. */
static void wake_readers(struct broker *broker, struct database *database, struct key *key)
{
    struct stream *stream = key->value;
    if (stream->wake_ms > broker->keyspace.now_ms) {
        key_alarm_by(database, key, stream->wake_ms);
    } else if (stream->wake_ms) {
        stream->wake_ms = 0;
        blocking_key_changed(broker->blocking, database, key);
    }
}

static void collect(struct batch *batch, struct pending_list *list, struct btree *timeline,
                    int64_t from_ms, int64_t until_ms)
{
    struct timeline_walk walk;
    batch->count = 0;
    for (const struct pending *entry =
             timeline_walk_start(&walk, list, timeline, from_ms, until_ms);
         entry && batch->count < STEP_WORK; entry = timeline_walk_next(&walk)) {
        batch->ids[batch->count] = entry->id;
        batch->deliveries[batch->count++] = entry->deliveries;
    }
}

/* Nobody could acknowledge during the last pause, so workers get that time back. */
static int64_t end_of_grace_ms(const struct broker *broker, int64_t timeout_ms)
{
    const struct pause *pause = &broker->pause;
    return (pause->ended_us + broker->unix_offset_us) / 1000 +
           MIN_OF(pause->lasted_us / 1000, timeout_ms);
}

static int64_t next_timeout_ms(const struct broker *broker, struct group *group)
{
    int64_t timeout_ms = group->policy->terms.timeout_ms;
    int64_t oldest_ms = timeline_first_ms(&group->pending.delivered);
    if (!timeout_ms || oldest_ms == INT64_MAX)
        return INT64_MAX;
    return MAX_OF(MAX_OF(oldest_ms, broker_started_ms(broker)) + timeout_ms,
                  end_of_grace_ms(broker, timeout_ms));
}

/* This and the next return when they have more to do, and add what they did to `*work`. */
static int64_t fail_overdue(struct broker *broker, const struct group_place *place, size_t *work)
{
    struct group *group = place->group;
    int64_t now_ms = broker->keyspace.now_ms, due_ms = next_timeout_ms(broker, group);
    if (due_ms > now_ms)
        return due_ms;
    /* What is left of a full disk is for the workers. */
    size_t bytes = key_name(place->key).size + (size_t)STEP_WORK * RETRY_RECORD_BYTES;
    if (!space_is_ample(&broker->storage.space, &broker->log, bytes) &&
        space_request(&broker->storage, SPACE_FOR_POP, bytes) != SPACE_GRANTED)
        return now_ms + AFTER_FULL_DISK_MS;
    struct batch batch;
    collect(&batch, &group->pending, &group->pending.delivered, 0,
            now_ms - group->policy->terms.timeout_ms);
    for (size_t i = 0; i < batch.count; i++)
        group_fail(place, batch.ids[i], batch.deliveries[i], now_ms);
    *work += batch.count;
    return next_timeout_ms(broker, group);
}

/* Shortens the batch to a step's bytes. If its blocks must be loaded first, says when to try again.
 */
static bool load_batch(struct broker *broker, const struct group_place *place, struct batch *batch)
{
    struct stream *stream = place->key->value;
    struct bodies *bodies = &place->group->pending.bodies;
    struct cold_blocks cold = background_survey();
    size_t count = 0;
    for (; count < batch->count && cold.seen_bytes < STEP_BYTES; count++) {
        size_t held_bytes = bodies_size(bodies, batch->ids[count]);
        cold.seen_bytes += held_bytes;
        if (!held_bytes)
            stream_survey_id(stream, batch->ids[count], &cold);
    }
    batch->count = count;
    int64_t wait_ms = 1;
    for (size_t i = 0; i < BUFFER_COUNT(&cold.pages, struct page *); i++)
        if (((struct page **)buffer_begin(&cold.pages))[i]->load_failed)
            wait_ms = AFTER_BAD_BLOCK_MS;
    if (background_load(broker, place->database, place->key, &cold))
        return true;
    place->group->policy->next_try_ms = broker->keyspace.now_ms + wait_ms;
    return false;
}

/* The policy may have changed since they were given up on. Returns whether any had to go back. */
static bool reprieve(struct broker *broker, const struct group_place *place, struct batch *batch)
{
    struct group *group = place->group;
    bool any = false;
    for (size_t i = 0; i < batch->count; i++) {
        struct btree_cursor cursor;
        if (!policy_is_spent(group->policy, batch->deliveries[i]) &&
            pending_find(&group->pending, batch->ids[i], &cursor)->delivered_ms == DUE_SPENT) {
            group_fail(place, batch->ids[i], batch->deliveries[i], broker->keyspace.now_ms);
            any = true;
        }
    }
    return any;
}

static int64_t move_given_up(struct broker *broker, const struct group_place *place, size_t *work)
{
    struct policy *policy = place->group->policy;
    struct pending_list *list = &place->group->pending;
    int64_t now_ms = broker->keyspace.now_ms;
    if (policy->next_try_ms > now_ms)
        return policy->next_try_ms;
    struct batch batch;
    collect(&batch, list, &list->released, DUE_SPENT,
            policy->terms.max_deliveries ? DUE_NEVER : DUE_SPENT);
    *work += batch.count;
    if (batch.count == 0) {
        policy->obstacle = NULL;
        return INT64_MAX;
    }
    /* Like any writer, this waits for the spilling that it outruns. */
    if (backlog_is_behind(&broker->keyspace.backlog))
        return now_ms + 1;
    if (!reprieve(broker, place, &batch) && dead_letters_can_move(broker, place) &&
        load_batch(broker, place, &batch))
        dead_letters_move(broker, place, batch.ids, batch.count);
    return MAX_OF(policy->next_try_ms, now_ms);
}

static void attend_groups(struct broker *broker, struct database *database, struct key *key)
{
    struct btree *agenda = &((struct stream *)key->value)->agenda;
    struct btree_cursor cursor;
    struct group_place place = {database, key, NULL};
    for (size_t work = 0; (place.group = agenda_first(agenda, &cursor)); work++) {
        int64_t attend_ms = place.group->policy->attend_ms;
        if (attend_ms == INT64_MAX)
            return;
        if (attend_ms > broker->keyspace.now_ms || work >= STEP_WORK)
            return key_alarm_by(database, key, attend_ms);
        struct pending_list *list = &place.group->pending;
        work += timeline_put_lost_back(list, STEP_WORK);
        int64_t timeout_ms =
            list->has_lost_aside ? broker->keyspace.now_ms : fail_overdue(broker, &place, &work);
        int64_t move_ms = move_given_up(broker, &place, &work);
        /* One with more to do goes behind the others that are due. */
        agenda_move(agenda, place.group,
                    MAX_OF(MIN_OF(timeout_ms, move_ms), broker->keyspace.now_ms));
    }
}

void policies_attend(struct broker *broker, struct database *database, struct key *stream)
{
    attend_groups(broker, database, stream);
    wake_readers(broker, database, stream);
}
