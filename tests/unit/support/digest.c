#include "tests/unit/support/digest.h"

#include "store/base/bytes.h"
#include "store/keyspace/string_changes.h"
#include "store/keyspace/value.h"
#include "store/types/dictionary.h"
#include "store/types/stream.h"
#include "store/types/zset.h"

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

/* A consumer's `seen_ms` is left out: a read that finds nothing moves it without being logged. */
static uint64_t mix_group(uint64_t hash, struct group *group)
{
    hash = mix(mix_id(mix_bytes(hash, group->member.name), group->last_id), group->entries_read);
    struct btree_cursor cursor;
    for (struct consumer *consumer = roster_first(&group->pending.consumers, &cursor); consumer;
         consumer = roster_next(&cursor)) {
        hash = mix(mix(mix_bytes(hash, consumer->member.name), (uint64_t)consumer->active_ms),
                   consumer->pending_count);
        struct pending_walk walk;
        for (struct pending *at =
                 pending_walk_start(&walk, &group->pending, consumer, STREAM_ID_ZERO);
             at; at = pending_walk_next(&walk))
            hash = mix(mix(mix_id(hash, at->id), (uint64_t)at->delivered_ms), at->deliveries);
        hash = mix(hash, consumer->is_transient);
    }
    return mix(hash, group->pending.nobody.pending_count);
}

static uint64_t mix_stream(uint64_t hash, struct stream *stream)
{
    hash = mix_id(mix_id(mix(hash, stream->entries_added), stream->first_id), stream->last_id);
    hash = mix_id(mix_id(hash, stream->max_deleted_id), stream->max_trimmed_id);
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor))
        hash = mix_group(hash, group);
    return mix_sequence(hash, &stream->entries);
}

static uint64_t mix_zset(uint64_t hash, struct zset *zset)
{
    struct zset_cursor at;
    for (bool more = zset_seek(zset, 0, &at); more; more = zset_next(&at))
        hash = mix(mix_bytes(hash, at.entry.member), zset_score_bits(at.entry.score));
    return hash;
}

static void add_entry(const struct dictionary_entry *entry, void *sum)
{
    *(uint64_t *)sum += mix_bytes(mix_bytes(0, entry->name), entry->value);
}

static void add_key(struct table_node *node, void *sum)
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
    else
        dictionary_each(key->value, add_entry, &hash);
    *(uint64_t *)sum += mix(hash, 0);
}

uint64_t keyspace_digest(struct keyspace *keyspace)
{
    uint64_t hash = 0;
    for (unsigned i = 0; i < keyspace->database_count; i++) {
        uint64_t sum = keyspace->databases[i].expiring.weight, cursor = 0;
        do
            cursor = table_scan(&keyspace->databases[i].keys, cursor, add_key, &sum);
        while (cursor);
        hash = mix(hash, sum);
    }
    return hash;
}
