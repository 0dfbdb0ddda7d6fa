/* A stream is its nodes, its counters, its groups and its producers. A node is a base id and a
 * listpack:
 *
 *   | live count | deleted count | name count | names... | 0 | entries... |
 *   an entry is | flags | ms - base | sequence - base | fields | how many items those were |
 *
 * The fields are a count and pairs, or only values if the names are the node's. */
#include <stdlib.h>

#include "store/base/varint.h"
#include "store/keyspace/group_changes.h"
#include "store/keyspace/producer_changes.h"
#include "store/keyspace/stream_changes.h"
#include "store/rdb/format.h"
#include "store/rdb/packed.h"
#include "store/rdb/read.h"

struct builder {
    struct rdb_input *input;
    enum rdb_type type;
    struct group_place place;
    struct buffer holder, fields;
    struct slice producer;    /* being read */
    struct buffer deliveries; /* of the group being read */
};

struct node {
    struct stream_id base;
    struct packed items, names;
    int64_t name_count, live_count, deleted_count;
};

struct delivery {
    struct stream_id id;
    int64_t time_ms;
    uint32_t count;
    bool is_held;
};

static bool malformed(struct builder *builder)
{
    return rdb_damaged(builder->input, "a stream's node is malformed");
}

static struct stream_id id_from_bytes(struct slice bytes)
{
    return (struct stream_id){rdb_big_endian((struct slice){bytes.data, 8}),
                              rdb_big_endian(slice_skip(bytes, 8))};
}

static bool take_raw_id(struct rdb_input *input, struct stream_id *id)
{
    struct slice bytes;
    if (!rdb_take(input, RDB_ID_BYTES, &bytes))
        return false;
    *id = id_from_bytes(bytes);
    return true;
}

static bool take_id(struct rdb_input *input, struct stream_id *id)
{
    return rdb_take_length(input, &id->ms) && rdb_take_length(input, &id->sequence);
}

static bool take_name(struct builder *builder, struct slice *name)
{
    return rdb_take_string(builder->input, &builder->holder, name) &&
           rdb_admit(builder->input, *name);
}

static void add_number(struct buffer *fields, uint64_t number)
{
    buffer_commit(fields, varint_write(buffer_reserve(fields, VARINT_MAX_BYTES), number));
}

static bool read_string(struct builder *builder, struct packed *from, bool is_kept)
{
    struct packed_item item;
    if (!packed_next(from, &item))
        return malformed(builder);
    if (!is_kept)
        return true;
    if (!rdb_admit(builder->input, item.text))
        return false;
    add_number(&builder->fields, item.text.size);
    buffer_append(&builder->fields, item.text);
    return buffer_size(&builder->fields) <= ENTRY_FIELDS_MAX_BYTES ||
           rdb_unsupported(builder->input, "stream entries over 1 GiB");
}

static bool read_entry(struct builder *builder, struct node *node)
{
    struct packed *items = &node->items, shared_names = node->names;
    uint64_t first_item = items->count;
    int64_t flags, ms, sequence, pairs = node->name_count, item_count;
    if (!packed_next_integer(items, &flags) || !packed_next_integer(items, &ms) ||
        !packed_next_integer(items, &sequence) ||
        (!(flags & RDB_ENTRY_SAME_NAMES) && !packed_next_integer(items, &pairs)) || pairs <= 0)
        return malformed(builder);

    bool is_live = !(flags & RDB_ENTRY_DELETED);
    struct packed *names = flags & RDB_ENTRY_SAME_NAMES ? &shared_names : items;
    buffer_clear(&builder->fields);
    add_number(&builder->fields, 2 * (uint64_t)pairs);
    for (; pairs > 0; pairs--)
        if (!read_string(builder, names, is_live) || !read_string(builder, items, is_live))
            return false;
    if (!packed_next_integer(items, &item_count) ||
        (uint64_t)item_count != items->count - 1 - first_item)
        return malformed(builder);
    if (!is_live)
        return true;

    struct stream_id id = {node->base.ms + (uint64_t)ms, node->base.sequence + (uint64_t)sequence};
    const struct stream *stream = builder->place.key->value;
    if (!stream_id_before(stream->last_id, id))
        return rdb_damaged(builder->input, "a stream's ids are out of order");
    stream_append(builder->place.database, builder->place.key, id, buffer_slice(&builder->fields));
    backlog_relieve(&builder->place.database->keyspace->backlog);
    return true;
}

static bool open_node(struct node *node, struct slice bytes)
{
    struct packed *items = &node->items;
    if (!packed_open(items, PACKING_LISTPACK, bytes) ||
        !packed_next_integer(items, &node->live_count) ||
        !packed_next_integer(items, &node->deleted_count) ||
        !packed_next_integer(items, &node->name_count))
        return false;
    node->names = *items;
    struct packed_item name;
    for (int64_t i = 0; i < node->name_count; i++)
        if (!packed_next(items, &name))
            return false;
    int64_t zero;
    return packed_next_integer(items, &zero) && zero == 0;
}

static bool read_node(void *context)
{
    struct builder *builder = context;
    struct node node;
    struct slice bytes;
    if (!rdb_take_string(builder->input, &builder->holder, &bytes))
        return false;
    if (bytes.size != RDB_ID_BYTES)
        return malformed(builder);
    node.base = id_from_bytes(bytes);
    if (!rdb_take_packed(builder->input, &builder->holder, &bytes))
        return false;
    if (!open_node(&node, bytes))
        return malformed(builder);
    const struct stream *stream = builder->place.key->value;
    uint64_t length_before = stream_length(stream);
    while (node.items.rest.size > 0)
        if (!read_entry(builder, &node))
            return false;
    return (packed_is_complete(&node.items) &&
            stream_length(stream) - length_before == (uint64_t)node.live_count) ||
           malformed(builder);
}

static bool read_counters(struct builder *builder)
{
    struct rdb_input *input = builder->input;
    const struct stream *stream = builder->place.key->value;
    uint64_t length, added = stream_length(stream);
    struct stream_id last_id, first_id, max_deleted_id = STREAM_ID_ZERO;
    if (!rdb_take_length(input, &length) || !take_id(input, &last_id) ||
        (builder->type >= RDB_STREAM_WITH_COUNTERS &&
         !(take_id(input, &first_id) && take_id(input, &max_deleted_id) &&
           rdb_take_length(input, &added))))
        return false;
    if (length != stream_length(stream) || added < length ||
        stream_id_before(last_id, stream->last_id))
        return rdb_damaged(input, "a stream's counters do not fit its entries");
    /* Early releases of Redis 7.0 let XSETID go below a deleted id. */
    if (stream_id_before(last_id, max_deleted_id))
        max_deleted_id = last_id;
    stream_set_ids(builder->place.database, builder->place.key, last_id, max_deleted_id, added);
    return true;
}

static bool read_delivery(void *context)
{
    struct builder *builder = context;
    struct rdb_input *input = builder->input;
    struct delivery delivery = {0};
    uint64_t count;
    if (!take_raw_id(input, &delivery.id) || !rdb_take_signed(input, 8, &delivery.time_ms) ||
        !rdb_take_length(input, &count))
        return false;
    delivery.count = (uint32_t)MIN_OF(count, UINT32_MAX);
    const struct delivery *earlier = buffer_begin(&builder->deliveries);
    size_t earlier_count = BUFFER_COUNT(&builder->deliveries, struct delivery);
    if (delivery.time_ms < 0 ||
        (earlier_count && !stream_id_before(earlier[earlier_count - 1].id, delivery.id)))
        return rdb_damaged(input, "a pending entry is out of order, or has an impossible time");
    *BUFFER_PUSH(&builder->deliveries, struct delivery) = delivery;
    return true;
}

static int delivery_order(const void *wanted, const void *item)
{
    struct stream_id a = *(const struct stream_id *)wanted, b = ((const struct delivery *)item)->id;
    return stream_id_before(b, a) - stream_id_before(a, b);
}

/* `consumer` is NULL for an entry that has been released. */
static bool read_holding(struct builder *builder, struct consumer *consumer)
{
    struct stream_id id;
    if (!take_raw_id(builder->input, &id))
        return false;
    size_t count = BUFFER_COUNT(&builder->deliveries, struct delivery);
    struct delivery *delivery =
        count ? bsearch(&id, builder->deliveries.data, count, sizeof *delivery, delivery_order)
              : NULL;
    if (!delivery || delivery->is_held)
        return rdb_damaged(builder->input, "a consumer holds an entry that is not its own");
    delivery->is_held = true;
    if (consumer)
        group_claim(&builder->place, consumer, id, delivery->time_ms, delivery->count,
                    consumer->seen_ms);
    else
        group_release(&builder->place, id, delivery->count);
    return true;
}

static bool read_released(void *builder)
{
    return read_holding(builder, NULL);
}

static bool read_consumer(void *context)
{
    struct builder *builder = context;
    struct rdb_input *input = builder->input;
    struct slice name;
    int64_t seen_ms;
    if (!take_name(builder, &name) || !rdb_take_signed(input, 8, &seen_ms))
        return false;
    int64_t active_ms = seen_ms;
    uint64_t held_count;
    if ((builder->type >= RDB_STREAM_WITH_ACTIVE_TIMES && !rdb_take_signed(input, 8, &active_ms)) ||
        !rdb_take_length(input, &held_count))
        return false;
    if (seen_ms < 0 || active_ms < CONSUMER_NEVER_ACTIVE ||
        group_find_consumer(builder->place.group, name))
        return rdb_damaged(input, "a consumer is repeated, or has an impossible time");
    struct slice start = {name.data, MIN_OF(name.size, RDB_HOLDER_OF_RELEASED.size)};
    struct consumer *consumer = seen_ms == 0 && slice_equal(start, RDB_HOLDER_OF_RELEASED)
                                    ? NULL
                                    : group_create_consumer(&builder->place, name, seen_ms);
    for (; held_count > 0; held_count--)
        if (!read_holding(builder, consumer))
            return false;
    if (consumer)
        group_set_consumer_times(&builder->place, consumer, seen_ms, active_ms);
    return true;
}

/* Redis 6 saved none, and later releases know it only at either end of the stream. */
static uint64_t estimate_entries_read(const struct stream *stream, struct stream_id last_read)
{
    if (stream_length(stream) == 0 || stream_id_before(last_read, stream->first_id))
        return 0;
    if (stream_id_equal(last_read, stream->last_id))
        return stream_length(stream);
    return stream_id_equal(last_read, stream->first_id) ? 1 : ENTRIES_READ_UNKNOWN;
}

static bool read_group(void *context)
{
    struct builder *builder = context;
    struct rdb_input *input = builder->input;
    struct group_place *place = &builder->place;
    struct slice name;
    struct stream_id last_id;
    if (!take_name(builder, &name) || !take_id(input, &last_id))
        return false;
    uint64_t entries_read = estimate_entries_read(place->key->value, last_id);
    if (builder->type >= RDB_STREAM_WITH_COUNTERS && !rdb_take_length(input, &entries_read))
        return false;
    if (stream_find_group(place->key->value, name))
        return rdb_damaged(input, "a group is repeated");
    place->group = group_create(place->database, place->key, name, last_id,
                                entries_read > INT64_MAX ? ENTRIES_READ_UNKNOWN : entries_read);
    buffer_clear(&builder->deliveries);
    if (!rdb_take_each(builder->input, builder, read_delivery) ||
        !rdb_take_each(builder->input, builder, read_consumer) ||
        (builder->type >= RDB_STREAM_WITH_RELEASES &&
         !rdb_take_each(input, builder, read_released)))
        return false;
    return pending_count(&place->group->pending) ==
               BUFFER_COUNT(&builder->deliveries, struct delivery) ||
           rdb_damaged(input, "a pending entry has no consumer");
}

static bool read_message(void *context)
{
    struct builder *builder = context;
    struct rdb_input *input = builder->input;
    const struct stream *stream = builder->place.key->value;
    struct message_name name = {.producer = builder->producer};
    struct stream_id entry;
    /* The producer's name is logged with each of its ids. */
    if (!rdb_take_string(input, &builder->fields, &name.id) || !rdb_admit(input, name.id) ||
        !rdb_admit(input, name.producer) || !take_id(input, &entry))
        return false;
    if (name.producer.size == 0 || name.id.size == 0 || producers_find(stream->producers, name))
        return rdb_damaged(input, "an idempotent id is empty or repeated");
    producers_remember(builder->place.database, builder->place.key, name, entry);
    return true;
}

/* Without producers, counts or limits of its own, a stream goes by weir's settings. */
static bool read_producers(struct builder *builder)
{
    struct rdb_input *input = builder->input;
    const struct group_place *place = &builder->place;
    struct idempotence limits;
    uint64_t count, added, duplicates;
    if (!rdb_take_length(input, &limits.duration_seconds) ||
        !rdb_take_length(input, &limits.max_ids) || !rdb_take_length(input, &count))
        return false;
    if (!idempotence_is_valid(limits))
        return rdb_damaged(input, "a stream's limits on idempotent ids are out of range");
    if (count > 0 || !idempotence_equal(limits, RDB_USUAL_IDEMPOTENCE))
        producers_set_limits(place->database, place->key, limits);
    for (; count > 0; count--)
        if (!rdb_take_string(input, &builder->holder, &builder->producer) ||
            !rdb_take_each(input, builder, read_message))
            return false;
    if (!rdb_take_length(input, &added) || !rdb_take_length(input, &duplicates))
        return false;
    if (added || duplicates) {
        producers_set_limits(place->database, place->key, limits);
        producers_set_counts(place->database, place->key, added, duplicates);
    }
    return true;
}

bool rdb_read_stream(struct rdb_input *input, uint8_t type, struct database *database,
                     struct key *key)
{
    struct builder builder = {input, type, .place = {database, key, NULL}};
    bool was_read = rdb_take_each(input, &builder, read_node) && read_counters(&builder) &&
                    rdb_take_each(input, &builder, read_group) &&
                    (type < RDB_STREAM_WITH_PRODUCERS || read_producers(&builder));
    buffer_close(&builder.holder);
    buffer_close(&builder.fields);
    buffer_close(&builder.deliveries);
    return was_read;
}
