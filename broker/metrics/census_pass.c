#include "broker/metrics/census_pass.h"

#include <stdlib.h>

#include "broker/core/blocking.h"
#include "broker/metrics/concerns.h"
#include "broker/metrics/ranking.h"
#include "broker/pubsub/pubsub.h"
#include "store/ds/glob.h"
#include "store/keyspace/expiry.h"
#include "store/keyspace/list_changes.h"
#include "store/keyspace/schedule_changes.h"
#include "store/types/stream.h"
#include "store/types/timeline.h"

enum { GROUP_WORK = 8, GROUPS_AT_ONCE = 16, GLOB_STEPS_PER_WORK = 64 };

/* Where to go on with a stream of many groups. One allocation, with both names. */
struct bookmark {
    struct database *database;
    struct slice stream, group;
};

static void add(struct census_pass *pass, enum subject subject, const struct census_item *item)
{
    uint64_t *totals = pass->snapshot.totals;
    for (enum fact fact = 0; fact < FACT_COUNT; fact++)
        totals[fact] = fact == FACT_GROUP_OLDEST_PENDING_MS
                           ? MAX_OF(totals[fact], item->facts[fact])
                           : totals[fact] + item->facts[fact];
    ranking_add(&pass->snapshot.rankings[subject], pass->most_names, item);
}

static struct census_item item_for(const struct database *database, const struct key *key)
{
    return (struct census_item){database->index % SCHEDULES_INDEX, key_name(key), SLICE(""),
                                .type = key->type};
}

static bool is_in_scope(struct census_pass *pass, struct slice name)
{
    const struct census_scope *scope = pass->scope;
    if (!scope || (!scope->glob && !scope->reader))
        return true;
    if (name.size > CENSUS_NAME_MAX_BYTES)
        return false;
    pass->work +=
        name.size * (scope->glob ? glob_steps_per_byte(scope->glob) : 1) / GLOB_STEPS_PER_WORK;
    return (!scope->glob || glob_matches(scope->glob, name)) &&
           (scope->is_of_topics ? permissions_allow_channel : permissions_allow)(scope->reader,
                                                                                 RIGHT_READ, name);
}

/* NULL if there is none. Unlike database_peek, it deletes nothing. */
static const struct key *find_key(struct database *database, struct slice name)
{
    struct table_node *node = table_find(&database->keys, name);
    return node && !key_is_expired(database->keyspace, key_of(node)) ? key_of(node) : NULL;
}

/* Returns whether it keeps rising. */
static bool note_trend(struct census_pass *pass, struct trend *trend, uint64_t count,
                       struct census_item *item)
{
    trend_note(trend, count, pass->scope->broker->steady_us / 1000);
    item->growth = trend->per_second;
    return trend_is_rising(trend);
}

static void check_dead_letters(struct census_pass *pass, struct database *database,
                               struct slice name, enum value_type type)
{
    const struct key *key = is_in_scope(pass, name) ? find_key(database, name) : NULL;
    if (!key || key->type != type)
        return;
    struct census_item item = item_for(database, key);
    uint64_t count = type == TYPE_LIST ? list_of(key)->length : stream_length(key->value);
    if (count > 0)
        concerns_add(&pass->snapshot.concerns, CONCERN_DEAD_LETTERS, &item, count);
}

static void check_group(struct census_pass *pass, struct database *database, struct group *group,
                        struct census_item *item)
{
    uint64_t lag = item->facts[FACT_GROUP_LAG];
    bool is_rising = note_trend(pass, &group->trend, lag, item);
    item->is_of_group = true;
    if (item->size > 0 &&
        group_is_deserted(pass->scope->broker, database, item->name, group, &pass->work))
        concerns_add(&pass->snapshot.concerns, CONCERN_NO_CONSUMERS, item, item->size);
    else if (is_rising)
        concerns_add(&pass->snapshot.concerns, CONCERN_GROWING, item, lag);
    if (group->policy && group->policy->terms.max_deliveries)
        check_dead_letters(pass, database, group->policy->terms.dead_letter_key, TYPE_STREAM);
}

static void check_list(struct census_pass *pass, struct database *database, struct sequence *list,
                       struct census_item *item)
{
    bool is_rising = note_trend(pass, &list->trend, list->length, item);
    if (list->has_dead_letters || is_rising)
        concerns_add(&pass->snapshot.concerns,
                     list->has_dead_letters ? CONCERN_DEAD_LETTERS : CONCERN_GROWING, item,
                     list->length);
    item->readers = blocking_list_waiters(pass->scope->broker->blocking, database, item->name);
}

/* After a restart, only a lease tells which list takes dead letters. */
static void check_schedule(struct census_pass *pass, struct database *database,
                           struct schedule *schedule, struct census_item *item)
{
    static const enum value_type targets[VERB_LIMIT] = {
        [VERB_LPUSH] = TYPE_LIST, [VERB_RPUSH] = TYPE_LIST, [VERB_XADD] = TYPE_STREAM};
    struct parcel failed, lease;
    if (schedule_first(schedule, PARCEL_FAILED, &failed)) {
        item->type = targets[failed.verb];
        concerns_add(&pass->snapshot.concerns, CONCERN_FAILED_MESSAGES, item,
                     item->facts[FACT_SCHEDULE_FAILED]);
    }
    if (schedule_first(schedule, PARCEL_LEASED, &lease) && lease.max_deliveries)
        check_dead_letters(pass, database_values(database), lease.dead_letter, TYPE_LIST);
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

static void count_group(struct census_pass *pass, struct database *database, const struct key *key,
                        struct group *group)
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
    if (pass->scope)
        check_group(pass, database, group, &item);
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
    bookmark->stream = keep_name(&room, key_name(key));
    bookmark->group = keep_name(&room, group->member.name);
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
    if (pass->scope)
        check_list(pass, database, key->value, &item);
    add(pass, SUBJECT_LIST, &item);
}

static void count_stream(struct census_pass *pass, struct database *database, const struct key *key)
{
    struct stream *stream = key->value;
    struct census_item item = item_for(database, key);
    item.size = item.facts[FACT_STREAM_LENGTH] = stream_length(stream);
    item.facts[FACT_STREAM_BYTES] = stream->entries.bytes;
    item.readers = roster_count(&stream->groups);
    if (pass->scope)
        note_trend(pass, &stream->entries.trend, item.size, &item);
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
    if (pass->scope)
        check_schedule(pass, database, schedule_of(key), &item);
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
    if (counters[key->type] && !was_passed(pass, node) && !key_is_expired(pass->keyspace, key) &&
        is_in_scope(pass, key_name(key)))
        counters[key->type](pass, &pass->keyspace->databases[pass->table], key);
}

static struct database *awaited_database(const struct census_pass *pass)
{
    return &pass->keyspace->databases[pass->table - keyspace_database_total(pass->keyspace)];
}

static void visit_awaited(struct table_node *node, void *context)
{
    struct census_pass *pass = context;
    struct database *database = awaited_database(pass);
    struct census_item item = {database->index, table_key(node), SLICE(""), .size = 0};
    pass->work++;
    if (was_passed(pass, node) || !is_in_scope(pass, item.name) || find_key(database, item.name))
        return;
    item.size = item.readers =
        blocking_list_waiters(pass->scope->broker->blocking, database, item.name);
    if (item.size > 0)
        ranking_add(&pass->snapshot.idle_lists, pass->most_names, &item);
}

static void visit_topic(struct table_node *node, void *context)
{
    struct census_pass *pass = context;
    pass->work++;
    if (was_passed(pass, node) || !is_in_scope(pass, table_key(node)))
        return;
    struct census_item item = {0, table_key(node), SLICE(""), pubsub_topic_subscribers(node),
                               .kind = pass->table};
    ranking_add(&pass->snapshot.topics, pass->most_names, &item);
}

/* A pass scans the tables of topics; or those of keys, of schedules, and with a scope those of
 * awaited keys. NULL after the last. */
static const struct table *current_table(const struct census_pass *pass, table_visitor **visit)
{
    const struct census_scope *scope = pass->scope;
    unsigned databases = keyspace_database_total(pass->keyspace);
    if (scope && scope->is_of_topics) {
        *visit = visit_topic;
        return pass->table < TOPIC_KINDS ? pubsub_topics(scope->broker->pubsub, pass->table) : NULL;
    }
    *visit = pass->table < databases ? visit_key : visit_awaited;
    if (pass->table < databases)
        return &pass->keyspace->databases[pass->table].keys;
    if (scope && pass->table < databases + pass->keyspace->database_count)
        return blocking_awaited(scope->broker->blocking, awaited_database(pass));
    return NULL;
}

void census_pass_begin(struct census_pass *pass, struct keyspace *keyspace, size_t most_names,
                       int64_t now_us)
{
    *pass = (struct census_pass){keyspace, most_names, .snapshot.began_us = now_us};
}

void census_pass_narrow(struct census_pass *pass, const struct census_scope *scope)
{
    pass->scope = scope;
    pass->most_names = scope->most_names;
}

bool census_pass_step(struct census_pass *pass, uint64_t work)
{
    for (uint64_t until = pass->work + work; pass->work < until;) {
        if (buffer_size(&pass->unfinished) > 0) {
            resume_stream(pass);
            continue;
        }
        table_visitor *visit;
        const struct table *table = current_table(pass, &visit);
        if (!table)
            return true;
        pass->cursor = table_scan(table, pass->cursor, visit, pass);
        pass->table += pass->cursor == 0;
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
    for (enum subject subject = 0; subject < SUBJECT_COUNT; subject++)
        ranking_close(&snapshot->rankings[subject]);
    ranking_close(&snapshot->idle_lists);
    ranking_close(&snapshot->concerns);
    ranking_close(&snapshot->topics);
}
