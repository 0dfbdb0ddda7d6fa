#include "store/base/memory.h"
#include "store/keyspace/policy_changes.h"
#include "store/keyspace/producer_changes.h"
#include "store/keyspace/retention_changes.h"
#include "store/keyspace/stream_changes.h"
#include "store/keyspace/value.h"

static void *create(struct keyspace *keyspace)
{
    return stream_new(&keyspace->backlog);
}

static void destroy(void *stream)
{
    stream_free(stream);
}

static void copy_group(struct database *database, struct key *key, struct group *source)
{
    struct group_place place = {database, key, NULL};
    place.group =
        group_create(database, key, source->member.name, source->last_id, source->entries_read);
    struct btree_cursor cursor;
    for (struct consumer *original = roster_first(&source->pending.consumers, &cursor); original;
         original = roster_next(&cursor)) {
        struct consumer *consumer =
            group_create_consumer(&place, original->member.name, original->seen_ms);
        struct pending_walk walk;
        for (struct pending *entry =
                 pending_walk_start(&walk, &source->pending, original, STREAM_ID_ZERO);
             entry; entry = pending_walk_next(&walk))
            group_claim(&place, consumer, entry->id, entry->delivered_ms, entry->deliveries,
                        original->seen_ms);
        group_set_consumer_times(&place, consumer, original->seen_ms, original->active_ms);
        if (original->is_transient)
            group_make_transient(&place, consumer);
    }
    struct pending_walk walk;
    for (struct pending *entry =
             pending_walk_start(&walk, &source->pending, &source->pending.nobody, STREAM_ID_ZERO);
         entry; entry = pending_walk_next(&walk))
        group_queue_retry(&place, entry->id, entry->deliveries, entry->delivered_ms);
    policy_copy(&place, source);
}

static void copy(struct database *database, struct key *key, void *value)
{
    struct stream *source = value;
    stream_incarnate(database, key);
    struct sequence_cursor entry;
    for (bool more = sequence_seek(&source->entries, 0, &entry); more; more = sequence_next(&entry))
        stream_append(database, key, entry_id(entry.element), entry_fields(entry.element));
    stream_set_ids(database, key, source->last_id, source->max_deleted_id, source->entries_added);
    stream_retain(database, key, source->retention);
    producers_copy(database, key, source);

    struct btree_cursor cursor;
    for (struct group *group = roster_first(&source->groups, &cursor); group;
         group = roster_next(&cursor))
        copy_group(database, key, group);
}

static size_t group_footprint(void *member, size_t samples)
{
    struct group *group = member;
    return pending_footprint(&group->pending, samples) + memory_size(group->policy);
}

static size_t footprint(void *value, size_t samples)
{
    struct stream *stream = value;
    return memory_size(stream) + sequence_footprint(&stream->entries) +
           producers_footprint(stream->producers, samples) + btree_footprint(&stream->agenda) +
           roster_footprint(&stream->groups, group_footprint, samples);
}

static const char *encoding(const void *stream UNUSED)
{
    return "stream";
}

static bool let_go(void *value)
{
    struct stream *stream = value;
    sequence_close(&stream->entries);
    uint64_t allocations = producers_id_count(stream->producers);
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&stream->groups, &cursor);
         group && allocations <= MANY_ALLOCATIONS; group = roster_next(&cursor))
        allocations += 1 + pending_allocations(&group->pending);
    return allocations > MANY_ALLOCATIONS;
}

static int64_t *alarm_of(void *stream)
{
    return &((struct stream *)stream)->alarm_ms;
}

const struct value_kind stream_kind = {"stream",  create,   destroy, NULL,    copy,
                                       footprint, encoding, let_go,  alarm_of};
