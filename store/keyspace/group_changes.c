#include "store/keyspace/group_changes.h"

#include <assert.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/keyspace/policy_changes.h"
#include "store/keyspace/reclaim.h"
#include "store/keyspace/value.h"

/* The first number of every effect here is the group's; the second is the consumer's, if it has
 * one. */
static const struct effect create_effect, destroy_effect, set_id_effect, create_consumer_effect,
    delete_consumer_effect, deliver_effect, redeliver_effect, claim_effect, acknowledge_effect,
    consumer_times_effect, release_effect;

static void record(const struct group_place *place, const struct effect *effect,
                   const uint64_t *numbers)
{
    effect_record(place->database, place->key, effect, numbers, NULL);
}

struct group_place group_place_of(struct database *database, struct key *key,
                                  const struct operands *operands)
{
    struct stream *stream = key->value;
    struct group *group = roster_find_number(&stream->groups, operands->numbers[0]);
    return (struct group_place){database, key, group};
}

static struct consumer *consumer_of(const struct group_place *place,
                                    const struct operands *operands)
{
    return place->group ? roster_find_number(&place->group->pending.consumers, operands->numbers[1])
                        : NULL;
}

static bool is_time(uint64_t number)
{
    return number <= INT64_MAX;
}

static bool can_add(struct roster *roster, struct slice name, uint64_t number)
{
    return !roster_find(roster, name) && number == roster_next_number(roster);
}

struct group *group_create(struct database *database, struct key *key, struct slice name,
                           struct stream_id last_id, uint64_t entries_read)
{
    struct stream *stream = key->value;
    uint64_t numbers[] = {roster_next_number(&stream->groups), last_id.ms, last_id.sequence,
                          entries_read};
    effect_record(database, key, &create_effect, numbers, &name);
    return stream_add_group(stream, name, (uint32_t)numbers[0], last_id, entries_read);
}

static bool replay_create(struct database *database, struct key *key,
                          const struct operands *operands)
{
    struct stream *stream = key->value;
    if (!can_add(&stream->groups, operands->strings[0], operands->numbers[0]))
        return false;
    group_create(database, key, operands->strings[0], operands_id(operands, 1),
                 operands->numbers[3]);
    return true;
}

static void free_pending(void *list)
{
    pending_close(list);
    free(list);
}

void group_destroy(const struct group_place *place)
{
    struct stream *stream = place->key->value;
    record(place, &destroy_effect, (uint64_t[]){place->group->member.number});
    stream_drop_policy(stream, place->group);
    struct pending_list *list = memory_alloc(sizeof *list);
    *list = place->group->pending;
    keyspace_dispose(place->database->keyspace, free_pending, list,
                     pending_allocations(list) > MANY_ALLOCATIONS);
    roster_remove(&stream->groups, &place->group->member);
}

static bool replay_destroy(struct database *database, struct key *key,
                           const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    if (!place.group)
        return false;
    group_destroy(&place);
    return true;
}

void group_set_id(const struct group_place *place, struct stream_id last_id, uint64_t entries_read)
{
    struct group *group = place->group;
    record(place, &set_id_effect,
           (uint64_t[]){group->member.number, last_id.ms, last_id.sequence, entries_read});
    group->last_id = last_id;
    group->entries_read = entries_read;
}

static bool replay_set_id(struct database *database, struct key *key,
                          const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    if (!place.group)
        return false;
    group_set_id(&place, operands_id(operands, 1), operands->numbers[3]);
    return true;
}

struct consumer *group_create_consumer(const struct group_place *place, struct slice name,
                                       int64_t now_ms)
{
    struct pending_list *pending = &place->group->pending;
    uint64_t numbers[] = {place->group->member.number, roster_next_number(&pending->consumers),
                          (uint64_t)now_ms};
    effect_record(place->database, place->key, &create_consumer_effect, numbers, &name);
    return pending_add_consumer(pending, name, roster_next_number(&pending->consumers), now_ms);
}

static bool replay_create_consumer(struct database *database, struct key *key,
                                   const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    if (!place.group || !is_time(operands->numbers[2]) ||
        !can_add(&place.group->pending.consumers, operands->strings[0], operands->numbers[1]))
        return false;
    group_create_consumer(&place, operands->strings[0], (int64_t)operands->numbers[2]);
    return true;
}

void group_make_transient(const struct group_place *place, struct consumer *consumer)
{
    record(place, &group_transient_effect,
           (uint64_t[]){place->group->member.number, consumer->member.number});
    consumer->is_transient = true;
}

static bool replay_transient(struct database *database, struct key *key,
                             const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    struct consumer *consumer = consumer_of(&place, operands);
    if (!consumer)
        return false;
    group_make_transient(&place, consumer);
    return true;
}

void group_delete_consumer(const struct group_place *place, struct consumer *consumer)
{
    record(place, &delete_consumer_effect,
           (uint64_t[]){place->group->member.number, consumer->member.number});
    pending_remove_consumer(&place->group->pending, consumer);
}

static bool replay_delete_consumer(struct database *database, struct key *key,
                                   const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    struct consumer *consumer = consumer_of(&place, operands);
    if (!consumer)
        return false;
    group_delete_consumer(&place, consumer);
    return true;
}

void group_set_consumer_times(const struct group_place *place, struct consumer *consumer,
                              int64_t seen_ms, int64_t active_ms)
{
    record(place, &consumer_times_effect,
           (uint64_t[]){place->group->member.number, consumer->member.number, (uint64_t)seen_ms,
                        (uint64_t)active_ms});
    consumer->seen_ms = seen_ms;
    consumer->active_ms = active_ms;
}

static bool replay_consumer_times(struct database *database, struct key *key,
                                  const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    struct consumer *consumer = consumer_of(&place, operands);
    int64_t active_ms = (int64_t)operands->numbers[3];
    if (!consumer || !is_time(operands->numbers[2]) || active_ms < CONSUMER_NEVER_ACTIVE)
        return false;
    group_set_consumer_times(&place, consumer, (int64_t)operands->numbers[2], active_ms);
    return true;
}

void group_deliver(const struct group_place *place, struct consumer *consumer,
                   struct stream_range range, bool no_ack, int64_t now_ms)
{
    assert(range.count > 0);
    struct group *group = place->group;
    uint64_t count = range.count;
    struct stream_id first = entry_id(range.cursor.element), last = first;
    record(place, &deliver_effect,
           (uint64_t[]){group->member.number, consumer->member.number, first.ms, first.sequence,
                        count, (uint64_t)now_ms, no_ack});
    while (range.count) {
        struct stream_id ids[PENDING_BATCH];
        size_t taken = 0;
        while (range.count && taken < PENDING_BATCH)
            ids[taken++] = last = entry_id(stream_range_take(&range));
        if (!no_ack)
            pending_assign_batch(&group->pending, consumer, ids, taken, now_ms);
    }
    group->entries_read = stream_entries_read_after(place->key->value, group, first, last, count);
    group->last_id = last;
    consumer->seen_ms = now_ms;
    if (!no_ack) {
        consumer->active_ms = now_ms;
        policy_note_delivery(place, now_ms);
    }
}

static bool replay_deliver(struct database *database, struct key *key,
                           const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    struct consumer *consumer = consumer_of(&place, operands);
    uint64_t count = operands->numbers[4], now_ms = operands->numbers[5];
    if (!consumer || count == 0 || !is_time(now_ms) || operands->numbers[6] > 1)
        return false;
    struct stream_range range = stream_range_after(key->value, place.group->last_id, count);
    if (range.count != count ||
        !stream_id_equal(entry_id(range.cursor.element), operands_id(operands, 2)))
        return false;
    group_deliver(&place, consumer, range, operands->numbers[6], (int64_t)now_ms);
    return true;
}

void group_redeliver(const struct group_place *place, struct consumer *consumer,
                     struct stream_id from, uint64_t count, int64_t now_ms)
{
    record(place, &redeliver_effect,
           (uint64_t[]){place->group->member.number, consumer->member.number, from.ms,
                        from.sequence, count, (uint64_t)now_ms});
    struct sequence_cursor cursor = {0};
    struct pending_walk walk;
    struct pending *entry = pending_walk_start(&walk, &place->group->pending, consumer, from);
    for (; entry && count; entry = pending_walk_next(&walk), count--)
        if (stream_has_pending_fields(place->key->value, place->group, entry->id, &cursor))
            pending_redeliver(&place->group->pending, &walk.cursor, now_ms);
    consumer->seen_ms = now_ms;
}

static bool replay_redeliver(struct database *database, struct key *key,
                             const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    struct consumer *consumer = consumer_of(&place, operands);
    uint64_t count = operands->numbers[4], now_ms = operands->numbers[5];
    if (!consumer || count > consumer->pending_count || !is_time(now_ms))
        return false;
    group_redeliver(&place, consumer, operands_id(operands, 2), count, (int64_t)now_ms);
    return true;
}

void group_claim(const struct group_place *place, struct consumer *consumer, struct stream_id id,
                 int64_t delivered_ms, uint32_t deliveries, int64_t now_ms)
{
    record(place, &claim_effect,
           (uint64_t[]){place->group->member.number, consumer->member.number, id.ms, id.sequence,
                        (uint64_t)delivered_ms, deliveries, (uint64_t)now_ms});
    pending_assign(&place->group->pending, consumer, id, delivered_ms, deliveries);
    consumer->seen_ms = consumer->active_ms = now_ms;
    policy_note_delivery(place, delivered_ms);
}

static bool replay_claim(struct database *database, struct key *key,
                         const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    struct consumer *consumer = consumer_of(&place, operands);
    const uint64_t *numbers = operands->numbers;
    if (!consumer || !is_time(numbers[4]) || numbers[5] > UINT32_MAX || !is_time(numbers[6]))
        return false;
    group_claim(&place, consumer, operands_id(operands, 2), (int64_t)numbers[4],
                (uint32_t)numbers[5], (int64_t)numbers[6]);
    return true;
}

void group_release(const struct group_place *place, struct stream_id id, uint32_t deliveries)
{
    struct pending_list *pending = &place->group->pending;
    record(place, &release_effect,
           (uint64_t[]){place->group->member.number, id.ms, id.sequence, deliveries});
    pending_assign(pending, &pending->nobody, id, 0, deliveries);
}

static bool replay_release(struct database *database, struct key *key,
                           const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    if (!place.group || operands->numbers[3] > UINT32_MAX)
        return false;
    group_release(&place, operands_id(operands, 1), (uint32_t)operands->numbers[3]);
    return true;
}

static void acknowledge_run(const struct group_place *place, struct btree_cursor *cursor,
                            uint64_t count)
{
    const struct pending *first = cursor->item;
    record(place, &acknowledge_effect,
           (uint64_t[]){place->group->member.number, first->id.ms, first->id.sequence, count});
    pending_remove(&place->group->pending, cursor, count);
}

uint64_t group_acknowledge(const struct group_place *place, const struct stream_id *ids,
                           size_t count)
{
    uint64_t acknowledged = 0;
    for (size_t i = 0; i < count;) {
        struct btree_cursor cursor;
        if (!pending_find(&place->group->pending, ids[i], &cursor)) {
            i++;
            continue;
        }
        size_t run = pending_match(&cursor, ids + i, count - i);
        acknowledge_run(place, &cursor, run);
        acknowledged += run;
        i += run;
    }
    return acknowledged;
}

static bool replay_acknowledge(struct database *database, struct key *key,
                               const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    struct btree_cursor cursor;
    uint64_t count = operands->numbers[3];
    if (!place.group || !pending_find(&place.group->pending, operands_id(operands, 1), &cursor) ||
        count > pending_count(&place.group->pending) - btree_rank(&cursor))
        return false;
    acknowledge_run(&place, &cursor, count);
    return true;
}

/* Code, numbers, strings, flags. */
static const struct effect create_effect = {
    48, 4, 1, EFFECT_METADATA, TYPE_STREAM, "group-create", replay_create};
static const struct effect destroy_effect = {
    49, 1, 0, EFFECT_METADATA | EFFECT_WAKES, TYPE_STREAM, "group-destroy", replay_destroy};
static const struct effect set_id_effect = {
    50, 4, 0, EFFECT_METADATA | EFFECT_WAKES, TYPE_STREAM, "group-set-id", replay_set_id};
static const struct effect create_consumer_effect = {
    51, 3, 1, EFFECT_METADATA, TYPE_STREAM, "group-create-consumer", replay_create_consumer};
static const struct effect delete_consumer_effect = {
    52, 2, 0, EFFECT_METADATA, TYPE_STREAM, "group-delete-consumer", replay_delete_consumer};
static const struct effect deliver_effect = {
    53, 7, 0, EFFECT_METADATA, TYPE_STREAM, "group-deliver", replay_deliver};
static const struct effect redeliver_effect = {
    54, 6, 0, EFFECT_METADATA, TYPE_STREAM, "group-redeliver", replay_redeliver};
static const struct effect claim_effect = {
    55, 7, 0, EFFECT_METADATA | EFFECT_WAKES, TYPE_STREAM, "group-claim", replay_claim};
static const struct effect acknowledge_effect = {
    56, 4, 0, EFFECT_METADATA, TYPE_STREAM, "group-acknowledge", replay_acknowledge};
static const struct effect consumer_times_effect = {
    57, 4, 0, EFFECT_METADATA, TYPE_STREAM, "group-consumer-times", replay_consumer_times};
static const struct effect release_effect = {
    58, 4, 0, EFFECT_METADATA | EFFECT_WAKES, TYPE_STREAM, "group-release", replay_release};
const struct effect group_transient_effect = {
    59, 2, 0, EFFECT_METADATA, TYPE_STREAM, "group-transient", replay_transient};

const struct effect *const group_effects[] = {
    &create_effect,
    &destroy_effect,
    &set_id_effect,
    &create_consumer_effect,
    &delete_consumer_effect,
    &deliver_effect,
    &redeliver_effect,
    &claim_effect,
    &acknowledge_effect,
    &consumer_times_effect,
    &release_effect,
    &group_transient_effect,
    NULL,
};
