#include "store/keyspace/producer_changes.h"

#include "store/keyspace/alarm.h"
#include "store/keyspace/reclaim.h"
#include "store/keyspace/value.h"

static const struct effect forget_effect;

static struct producers *producers_of(const struct key *key)
{
    return ((struct stream *)key->value)->producers;
}

static void destroy(void *producers)
{
    producers_free(producers);
}

void producers_set_limits(struct database *database, struct key *key, struct idempotence limits)
{
    struct stream *stream = key->value;
    struct producers *old = stream->producers;
    if (old && idempotence_equal(old->limits, limits))
        return;
    effect_record(database, key, &producer_limits_effect,
                  (uint64_t[]){limits.duration_seconds, limits.max_ids}, NULL);
    stream->producers = producers_new(limits, old ? old->counts : (struct producer_counts){0});
    keyspace_dispose(database->keyspace, destroy, old, producers_id_count(old) > MANY_ALLOCATIONS);
}

static bool replay_limits(struct database *database, struct key *key,
                          const struct operands *operands)
{
    struct idempotence limits = {operands->numbers[0], operands->numbers[1]};
    if (!idempotence_is_valid(limits))
        return false;
    producers_set_limits(database, key, limits);
    return true;
}

static void set_counts(struct database *database, struct key *key, struct producer_counts counts)
{
    effect_record(database, key, &producer_counts_effect,
                  (uint64_t[]){counts.next_serial, counts.added, counts.duplicates}, NULL);
    producers_of(key)->counts = counts;
}

void producers_set_counts(struct database *database, struct key *key, uint64_t added,
                          uint64_t duplicates)
{
    set_counts(database, key,
               (struct producer_counts){producers_of(key)->counts.next_serial, added, duplicates});
}

static bool replay_counts(struct database *database, struct key *key,
                          const struct operands *operands)
{
    const uint64_t *numbers = operands->numbers;
    if (!producers_of(key) || numbers[0] < producers_of(key)->counts.next_serial ||
        numbers[0] > INT64_MAX)
        return false;
    set_counts(database, key, (struct producer_counts){numbers[0], numbers[1], numbers[2]});
    return true;
}

/* The first whole second past its time, so that a busy stream logs one batch a second. */
static int64_t expiry_ms(const struct producers *producers, const struct produced *message)
{
    uint64_t seconds = message->entry.ms / 1000 + producers->limits.duration_seconds + 1;
    return (int64_t)MIN_OF(seconds, (uint64_t)INT64_MAX / 1000) * 1000;
}

static void remember(struct database *database, struct key *key, struct message_name name,
                     uint64_t serial, struct stream_id entry)
{
    struct producers *producers = producers_of(key);
    effect_record(database, key, &producer_remember_effect,
                  (uint64_t[]){serial, entry.ms, entry.sequence},
                  (struct slice[]){name.producer, name.id});
    /* Those in a checkpoint come after its counts, which include them. */
    if (serial == producers->counts.next_serial) {
        producers->counts.next_serial++;
        producers->counts.added++;
    }
    key_alarm_by(database, key,
                 expiry_ms(producers, producers_add(producers, name, serial, entry)));
}

static bool replay_remember(struct database *database, struct key *key,
                            const struct operands *operands)
{
    struct producers *producers = producers_of(key);
    const uint64_t *numbers = operands->numbers;
    struct message_name name = {operands->strings[0], operands->strings[1]};
    if (!producers || name.producer.size == 0 || name.id.size == 0 ||
        producers_find(producers, name) || numbers[0] > producers->counts.next_serial ||
        (numbers[0] < producers->counts.next_serial &&
         producers_last_before(producers, numbers[0] + 1)))
        return false;
    remember(database, key, name, numbers[0], (struct stream_id){numbers[1], numbers[2]});
    return true;
}

static void forget(struct database *database, struct key *key, struct produced *message)
{
    effect_record(database, key, &forget_effect, &message->serial, NULL);
    producers_remove(producers_of(key), message);
}

/* A checkpoint lacks the messages that were forgotten while it was being written. */
static bool replay_forget(struct database *database, struct key *key,
                          const struct operands *operands)
{
    struct producers *producers = producers_of(key);
    uint64_t serial = operands->numbers[0];
    if (!producers || serial >= producers->counts.next_serial)
        return false;
    struct produced *message = producers_first_from(producers, serial);
    if (message && message->serial == serial)
        forget(database, key, message);
    return true;
}

void producers_remember(struct database *database, struct key *key, struct message_name name,
                        struct stream_id entry)
{
    struct producers *producers = producers_of(key);
    struct produced *namesake = producers_find(producers, name);
    if (namesake)
        forget(database, key, namesake);
    uint64_t serial = producers->counts.next_serial;
    remember(database, key, name, serial, entry);
    struct producer *producer = producers_first_from(producers, serial)->producer;
    if (producer->messages.count > producers->limits.max_ids)
        forget(database, key, producer_first(producer));
}

void producers_expire(struct database *database, struct key *key, size_t most)
{
    struct producers *producers = producers_of(key);
    for (struct produced *message; (message = producers_next_to_expire(producers)); most--) {
        int64_t due_ms = expiry_ms(producers, message);
        if (most == 0 || due_ms > database->keyspace->now_ms)
            return key_alarm_by(database, key, due_ms);
        forget(database, key, message);
    }
}

void producers_copy(struct database *database, struct key *key, struct stream *source)
{
    struct producers *original = source->producers;
    if (!original)
        return;
    producers_set_limits(database, key, original->limits);
    for (const struct produced *message = producers_first_from(original, 0); message;
         message = producers_first_from(original, message->serial + 1))
        producers_remember(database, key, produced_name(message), message->entry);
    producers_set_counts(database, key, original->counts.added, original->counts.duplicates);
}

/* Code, numbers, strings, flags. */
const struct effect producer_limits_effect = {
    38, 2, 0, EFFECT_METADATA, TYPE_STREAM, "producer-limits", replay_limits};
const struct effect producer_counts_effect = {
    39, 3, 0, EFFECT_METADATA, TYPE_STREAM, "producer-counts", replay_counts};
const struct effect producer_remember_effect = {
    40, 3, 2, EFFECT_METADATA, TYPE_STREAM, "producer-remember", replay_remember};
static const struct effect forget_effect = {
    41, 1, 0, EFFECT_METADATA, TYPE_STREAM, "producer-forget", replay_forget};

const struct effect *const producer_effects[] = {
    &producer_limits_effect,
    &producer_counts_effect,
    &producer_remember_effect,
    &forget_effect,
    NULL,
};
