#include "broker/metrics/census_pass.h"

#include <stdlib.h>

#include "store/keyspace/expiry.h"
#include "store/keyspace/list_changes.h"
#include "store/keyspace/schedule_changes.h"
#include "store/types/stream.h"
#include "store/types/timeline.h"

enum { GROUP_WORK = 8, GROUPS_AT_ONCE = 16 };

/* Where to go on with a stream of many groups. One allocation, with both names. */
struct bookmark {
    struct database *database;
    struct slice stream, group;
};

static struct slice keep(char **room, struct slice name)
{
    struct slice copy = {*room, name.size};
    *room = slice_write(*room, name);
    return copy;
}

/* Of equals, the first stays, so that the same names are chosen from one pass to the next. */
static void rank(struct ranking *ranking, size_t most, const struct census_item *item)
{
    struct census_item **items = buffer_begin(&ranking->largest);
    size_t count = BUFFER_COUNT(&ranking->largest, struct census_item *);
    if ((count == most && (count == 0 || item->size <= items[count - 1]->size)) ||
        MAX_OF(item->name.size, item->group.size) > CENSUS_NAME_MAX_BYTES)
        return;
    if (count == most) {
        free(items[--count]);
    } else {
        BUFFER_PUSH(&ranking->largest, struct census_item *);
        items = buffer_begin(&ranking->largest);
    }
    for (; count > 0 && items[count - 1]->size < item->size; count--)
        items[count] = items[count - 1];

    struct census_item *copy = memory_alloc(sizeof *copy + item->name.size + item->group.size);
    char *room = (char *)(copy + 1);
    *copy = *item;
    copy->name = keep(&room, item->name);
    copy->group = keep(&room, item->group);
    items[count] = copy;
}

static void add(struct census_pass *pass, enum subject subject, const struct census_item *item)
{
    uint64_t *totals = pass->snapshot.totals;
    for (enum fact fact = 0; fact < FACT_COUNT; fact++)
        totals[fact] = fact == FACT_GROUP_OLDEST_PENDING_MS
                           ? MAX_OF(totals[fact], item->facts[fact])
                           : totals[fact] + item->facts[fact];
    pass->snapshot.rankings[subject].count++;
    rank(&pass->snapshot.rankings[subject], pass->most_names, item);
}

static struct census_item item_for(const struct database *database, const struct key *key)
{
    return (struct census_item){database->index % SCHEDULES_INDEX, key_name(key), SLICE(""),
                                .size = 0};
}

/* If the group has stopped inside a block that is on disk, the block's bounds are known, and the
 * group's own count of what it has read is right unless entries were deleted or it was moved. */
static uint64_t lag_of(struct stream *stream, const struct group *group)
{
    if (!stream_id_before(group->last_id, stream->last_id))
        return 0;
    struct sequence *entries = &stream->entries;
    struct stream_id next = group->last_id;
    stream_id_increment(&next);
    if (entries->length == 0 || !stream_id_before(stream->first_id, next))
        return entries->length;
    uint64_t block = sequence_block_index(entries, (struct sequence_key){next.ms, next.sequence});
    if (sequence_has_in_memory(entries, block))
        return entries->length - stream_count_before(stream, next);

    uint64_t most = entries->length - block;
    if (group->entries_read > stream->entries_added)
        return most;
    uint64_t least = most - sequence_count_within(entries, block, 0);
    return MIN_OF(MAX_OF(stream->entries_added - group->entries_read, least), most);
}

static void count_group(struct census_pass *pass, const struct database *database,
                        const struct key *key, struct group *group)
{
    struct pending_list *pending = &group->pending;
    int64_t now_ms = pass->keyspace->now_ms, delivered_ms = timeline_first_ms(&pending->delivered);
    struct census_item item = item_for(database, key);
    item.group = group->member.name;
    item.facts[FACT_GROUP_LAG] = lag_of(key->value, group);
    item.facts[FACT_GROUP_PENDING] = pending_count(pending);
    item.facts[FACT_GROUP_OLDEST_PENDING_MS] = (uint64_t)(now_ms - MIN_OF(delivered_ms, now_ms));
    item.facts[FACT_GROUP_CONSUMERS] = roster_count(&pending->consumers);
    item.facts[FACT_GROUP_RELEASED] = pending->nobody.pending_count;
    if (group->policy) {
        item.facts[FACT_GROUP_DEAD_LETTERED] = group->policy->dead_lettered;
        item.facts[FACT_GROUP_OBSTRUCTED] = group->policy->obstacle != NULL;
    }
    item.size = item.facts[FACT_GROUP_LAG] + item.facts[FACT_GROUP_PENDING];
    add(pass, SUBJECT_GROUP, &item);
    pass->work += GROUP_WORK;
}

static void count_groups(struct census_pass *pass, struct database *database, const struct key *key,
                         struct slice from)
{
    struct btree_cursor cursor;
    struct group *group = roster_seek(&((struct stream *)key->value)->groups, from, &cursor);
    for (int i = 0; group && i < GROUPS_AT_ONCE; i++, group = roster_next(&cursor))
        count_group(pass, database, key, group);
    if (!group)
        return;
    struct bookmark *bookmark =
        memory_alloc(sizeof *bookmark + key_name(key).size + group->member.name.size);
    char *room = (char *)(bookmark + 1);
    bookmark->database = database;
    bookmark->stream = keep(&room, key_name(key));
    bookmark->group = keep(&room, group->member.name);
    *BUFFER_PUSH(&pass->unfinished, struct bookmark *) = bookmark;
}

static struct bookmark *take_bookmark(struct census_pass *pass)
{
    struct bookmark *bookmark = *(struct bookmark **)buffer_begin(&pass->unfinished);
    buffer_consume(&pass->unfinished, sizeof(struct bookmark *));
    return bookmark;
}

static void resume_stream(struct census_pass *pass)
{
    struct bookmark *bookmark = take_bookmark(pass);
    struct table_node *node = table_find(&bookmark->database->keys, bookmark->stream);
    if (node && key_of(node)->type == TYPE_STREAM)
        count_groups(pass, bookmark->database, key_of(node), bookmark->group);
    free(bookmark);
}

static void count_list(struct census_pass *pass, struct database *database, const struct key *key)
{
    struct census_item item = item_for(database, key);
    item.size = item.facts[FACT_LIST_DEPTH] = list_of(key)->length;
    item.facts[FACT_LIST_BYTES] = list_of(key)->bytes;
    add(pass, SUBJECT_LIST, &item);
}

static void count_stream(struct census_pass *pass, struct database *database, const struct key *key)
{
    const struct stream *stream = key->value;
    struct census_item item = item_for(database, key);
    item.size = item.facts[FACT_STREAM_LENGTH] = stream_length(stream);
    item.facts[FACT_STREAM_BYTES] = stream->entries.bytes;
    add(pass, SUBJECT_STREAM, &item);
    count_groups(pass, database, key, SLICE(""));
}

static void count_schedule(struct census_pass *pass, struct database *database,
                           const struct key *key)
{
    const uint32_t *counts = schedule_of(key)->counts;
    struct census_item item = item_for(database, key);
    item.size += item.facts[FACT_SCHEDULE_DELAYED] = counts[PARCEL_DELAYED];
    item.size += item.facts[FACT_SCHEDULE_LEASED] = counts[PARCEL_LEASED];
    item.size += item.facts[FACT_SCHEDULE_FAILED] = counts[PARCEL_FAILED];
    if (item.size > 0)
        add(pass, SUBJECT_SCHEDULE, &item);
}

/* A scan goes by hash, lowest bit first, and shows some keys again after the table has shrunk. */
static bool was_passed(const struct census_pass *pass, const struct table_node *node)
{
    uint32_t difference = node->hash ^ (uint32_t)pass->cursor;
    return pass->cursor & difference & -difference;
}

static void visit_key(struct table_node *node, void *context)
{
    static void (*const counters[TYPE_LIMIT])(struct census_pass *, struct database *,
                                              const struct key *) = {
        [TYPE_LIST] = count_list, [TYPE_STREAM] = count_stream, [TYPE_SCHEDULE] = count_schedule};
    struct census_pass *pass = context;
    const struct key *key = key_of(node);
    pass->work++;
    if (counters[key->type] && !was_passed(pass, node) && !key_is_expired(pass->keyspace, key))
        counters[key->type](pass, &pass->keyspace->databases[pass->database], key);
}

void census_pass_begin(struct census_pass *pass, struct keyspace *keyspace, size_t most_names,
                       int64_t now_us)
{
    *pass = (struct census_pass){keyspace, most_names, .snapshot.began_us = now_us};
}

bool census_pass_step(struct census_pass *pass, uint64_t work)
{
    for (uint64_t until = pass->work + work; pass->work < until;) {
        if (buffer_size(&pass->unfinished) > 0) {
            resume_stream(pass);
            continue;
        }
        if (pass->database == keyspace_database_total(pass->keyspace))
            return true;
        pass->cursor = table_scan(&pass->keyspace->databases[pass->database].keys, pass->cursor,
                                  visit_key, pass);
        pass->database += pass->cursor == 0;
    }
    return false;
}

void census_pass_abandon(struct census_pass *pass)
{
    while (buffer_size(&pass->unfinished) > 0)
        free(take_bookmark(pass));
    snapshot_close(&pass->snapshot);
}

void snapshot_close(struct snapshot *snapshot)
{
    for (enum subject subject = 0; subject < SUBJECT_COUNT; subject++) {
        struct buffer *largest = &snapshot->rankings[subject].largest;
        struct census_item **items = buffer_begin(largest);
        for (size_t i = 0; i < BUFFER_COUNT(largest, struct census_item *); i++)
            free(items[i]);
        buffer_close(largest);
    }
}
