#include "tests/unit/support/digest.h"

#include "store/base/bytes.h"
#include "store/keyspace/string_changes.h"
#include "store/keyspace/value.h"
#include "store/types/dictionary.h"
#include "store/types/schedule.h"
#include "store/types/stream.h"
#include "store/types/zset.h"
#include "tests/unit/support/test.h"

static uint64_t mix(uint64_t hash, uint64_t number)
{
    return random_next(&(struct random){hash ^ number}) + hash;
}

static uint64_t mix_bytes(uint64_t hash, struct slice bytes)
{
    return mix(hash, (uint64_t)bytes.size << 32 | checksum(0, bytes));
}

static uint64_t mix_id(uint64_t hash, struct stream_id id)
{
    return mix(mix(hash, id.ms), id.sequence);
}

static uint64_t mix_sequence(uint64_t hash, struct sequence *sequence)
{
    struct sequence_cursor at;
    for (bool more = sequence_seek(sequence, 0, &at); more; more = sequence_next(&at))
        hash = mix_bytes(hash, at.element);
    return mix(mix(hash, sequence->length), sequence->bytes);
}

static uint64_t mix_holdings(uint64_t hash, struct pending_list *list, struct consumer *consumer)
{
    struct arena scratch = {0};
    struct pending_walk walk;
    for (struct pending *at = pending_walk_start(&walk, list, consumer, STREAM_ID_ZERO); at;
         at = pending_walk_next(&walk), arena_reset(&scratch)) {
        hash = mix(mix(mix_id(hash, at->id), (uint64_t)at->delivered_ms), at->deliveries);
        if (bodies_has(&list->bodies, at->id))
            hash = mix_bytes(hash, bodies_read(&list->bodies, at->id, &scratch));
    }
    arena_close(&scratch);
    return mix(hash, consumer->pending_count);
}

static uint64_t mix_policy(uint64_t hash, const struct policy *policy)
{
    const struct policy_terms *terms = &policy->terms;
    hash = mix(mix(hash, (uint64_t)terms->timeout_ms), terms->max_deliveries);
    hash = mix(mix(hash, (uint64_t)terms->backoff_base_ms), (uint64_t)terms->backoff_max_ms);
    return mix(mix_bytes(hash, terms->dead_letter_key), policy->dead_lettered);
}

static uint64_t mix_producers(uint64_t hash, struct producers *producers)
{
    hash = mix(mix(hash, producers->limits.duration_seconds), producers->limits.max_ids);
    hash = mix(mix(hash, producers->counts.added), producers->counts.duplicates);
    for (const struct produced *at = producers_first_from(producers, 0); at;
         at = producers_first_from(producers, at->serial + 1)) {
        struct message_name name = produced_name(at);
        hash =
            mix_id(mix_bytes(mix_bytes(mix(hash, at->serial), name.producer), name.id), at->entry);
    }
    return mix(hash, producers->counts.next_serial);
}

/* A consumer's `seen_ms` is left out: a read that finds nothing moves it without being logged. */
static uint64_t mix_group(uint64_t hash, struct group *group)
{
    hash = mix(mix_id(mix_bytes(hash, group->member.name), group->last_id), group->entries_read);
    struct btree_cursor cursor;
    for (struct consumer *consumer = roster_first(&group->pending.consumers, &cursor); consumer;
         consumer = roster_next(&cursor)) {
        hash = mix(mix_bytes(hash, consumer->member.name), (uint64_t)consumer->active_ms);
        hash = mix(mix_holdings(hash, &group->pending, consumer), consumer->is_transient);
    }
    hash = mix_holdings(hash, &group->pending, &group->pending.nobody);
    return mix(group->policy ? mix_policy(hash, group->policy) : hash, group->pending.bodies.count);
}

static bool can_time_out(const struct group *group)
{
    return group->policy && group->policy->terms.timeout_ms &&
           pending_count(&group->pending) > group->pending.nobody.pending_count;
}

static uint64_t mix_stream(uint64_t hash, struct stream *stream)
{
    hash = mix_id(mix_id(mix(hash, stream->entries_added), stream->first_id), stream->last_id);
    hash = mix_id(mix_id(hash, stream->max_deleted_id), stream->max_trimmed_id);
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor)) {
        hash = mix_group(hash, group);
        assert_true(stream->alarm_ms || !can_time_out(group));
    }
    hash = mix(mix(hash, stream->retention.max_age_ms), stream->retention.max_bytes);
    if (stream->producers)
        hash = mix_producers(hash, stream->producers);
    assert_true(stream->alarm_ms || producers_id_count(stream->producers) == 0);
    return mix_sequence(hash, &stream->entries);
}

static uint64_t mix_zset(uint64_t hash, struct zset *zset)
{
    struct zset_cursor at;
    for (bool more = zset_seek(zset, 0, &at); more; more = zset_next(&at))
        hash = mix(mix_bytes(hash, at.entry.member), zset_score_bits(at.entry.score));
    return hash;
}

static uint64_t mix_schedule(uint64_t hash, struct schedule *schedule)
{
    struct parcel at;
    for (uint64_t rank = 0; schedule_at(schedule, rank, &at); rank++) {
        hash = mix(mix(mix(mix(hash, at.state), at.serial), (uint64_t)at.due), at.verb);
        hash = mix_bytes(mix_bytes(mix_bytes(hash, at.id), at.body), at.error);
        hash = mix(mix(mix(hash, at.deliveries), at.max_deliveries), at.first_serial);
        hash = mix_bytes(hash, at.dead_letter);
    }
    assert_true(schedule->alarm_ms ||
                schedule->counts[PARCEL_DELAYED] + schedule->counts[PARCEL_LEASED] == 0);
    return mix(hash, schedule->generation);
}

static void add_entry(const struct dictionary_entry *entry, void *sum)
{
    *(uint64_t *)sum += mix_bytes(mix_bytes(0, entry->name), entry->value);
}

struct tally {
    uint64_t sum, alarms;
};

static void add_key(struct table_node *node, void *context)
{
    struct key *key = key_of(node);
    uint64_t hash = mix(mix_bytes(key->type, key_name(key)), (uint64_t)key->expires_ms);
    if (key->type == TYPE_LIST)
        hash = mix_sequence(hash, key->value);
    else if (key->type == TYPE_STREAM)
        hash = mix_stream(hash, key->value);
    else if (key->type == TYPE_STRING)
        hash = mix_bytes(hash, string_of(key));
    else if (key->type == TYPE_ZSET)
        hash = mix_zset(hash, key->value);
    else if (key->type == TYPE_SCHEDULE)
        hash = mix_schedule(hash, key->value);
    else
        dictionary_each(key->value, add_entry, &hash);
    struct tally *tally = context;
    tally->sum += mix(hash, 0);
    tally->alarms += key_kind(key)->alarm && *key_kind(key)->alarm(key->value);
}

static uint64_t mix_database(uint64_t hash, struct database *database)
{
    struct tally tally = {.sum = database->expiring.weight};
    table_each(&database->keys, add_key, &tally);
    assert_int_equal(database->alarms.weight, database_is_staged(database) ? 0 : tally.alarms);
    assert_int_equal(database->by_slot.weight,
                     database->keyspace->ledger ? database->keys.count : 0);
    hash = mix(hash, tally.sum);
    for (enum parcel_state state = 0; state < PARCEL_STATES; state++)
        hash = mix(hash, database->parcel_counts[state]);
    return hash;
}

uint64_t keyspace_digest(struct keyspace *keyspace)
{
    uint64_t hash = mix(keyspace->last_serial, (uint64_t)keyspace->lease_clock.recorded_ms);
    for (unsigned i = 0; i < keyspace_saved_total(keyspace); i++)
        hash = mix_database(hash, &keyspace->databases[i]);
    const struct ledger *ledger = keyspace->ledger;
    if (ledger && ledger->is_used)
        hash = mix_bytes(hash, (struct slice){(const char *)ledger->states, SLOT_COUNT});
    return hash;
}

uint64_t slots_digest(struct keyspace *keyspace, const struct slot_set *slots)
{
    struct buffer keys = {0};
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (slot_set_has(slots, slot)) {
            slot_list_keys(keyspace->databases, slot, SIZE_MAX, &keys);
            slot_list_keys(database_schedules(keyspace->databases), slot, SIZE_MAX, &keys);
        }
    }
    struct tally tally = {0};
    struct key **found = buffer_begin(&keys);
    for (size_t i = 0; found && i < BUFFER_COUNT(&keys, struct key *); i++)
        add_key(&found[i]->node, &tally);
    buffer_close(&keys);
    return tally.sum;
}
