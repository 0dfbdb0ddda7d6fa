/* read_stream.c has the layout. */
#include "store/rdb/format.h"
#include "store/rdb/packed.h"
#include "store/rdb/write.h"

/* Redis's defaults. */
enum { NODE_MAX_ENTRIES = 100, NODE_MAX_BYTES = 4096 };

/* Copies of entries, which outlast their blocks. */
struct node {
    struct buffer bytes;
    size_t ends[NODE_MAX_ENTRIES];
    size_t count;
    struct listpack listpack;
};

static void put_raw_id(struct rdb_output *output, struct stream_id id)
{
    uint64_t halves[] = {htobe64(id.ms), htobe64(id.sequence)};
    rdb_put(output, (struct slice){(const char *)halves, sizeof halves});
}

static void put_id(struct rdb_output *output, struct stream_id id)
{
    rdb_put_length(output, id.ms);
    rdb_put_length(output, id.sequence);
}

static struct slice entry_at(const struct node *node, size_t index)
{
    size_t start = index ? node->ends[index - 1] : 0;
    return (struct slice){node->bytes.data + start, node->ends[index] - start};
}

static bool have_same_names(struct fields_reader a, struct fields_reader b)
{
    if (a.count != b.count)
        return false;
    for (uint64_t i = 0; i < a.count; i++) {
        struct slice in_a = fields_next(&a), in_b = fields_next(&b);
        if (i % 2 == 0 && !slice_equal(in_a, in_b))
            return false;
    }
    return true;
}

static void add_entry(struct listpack *listpack, struct slice entry, struct slice first)
{
    struct fields_reader fields = fields_open(entry_fields(entry));
    bool same_names = have_same_names(fields, fields_open(entry_fields(first)));
    uint64_t first_item = listpack->count;
    listpack_add_integer(listpack, same_names ? RDB_ENTRY_SAME_NAMES : 0);
    listpack_add_integer(listpack, (int64_t)(entry_id(entry).ms - entry_id(first).ms));
    listpack_add_integer(listpack, (int64_t)(entry_id(entry).sequence - entry_id(first).sequence));
    if (!same_names)
        listpack_add_integer(listpack, (int64_t)fields.count / 2);
    for (uint64_t i = 0; i < fields.count; i++) {
        struct slice string = fields_next(&fields);
        if (i % 2 || !same_names)
            listpack_add(listpack, string);
    }
    listpack_add_integer(listpack, (int64_t)(listpack->count - first_item));
}

static void write_node(struct rdb_output *output, struct node *node)
{
    struct listpack *listpack = &node->listpack;
    struct slice first = entry_at(node, 0);
    struct fields_reader fields = fields_open(entry_fields(first));
    listpack->is_old = output->old_listpacks;
    listpack_begin(listpack);
    listpack_add_integer(listpack, (int64_t)node->count);
    listpack_add_integer(listpack, 0);
    listpack_add_integer(listpack, (int64_t)fields.count / 2);
    for (uint64_t i = 0; i < fields.count; i += 2) {
        listpack_add(listpack, fields_next(&fields));
        fields_next(&fields);
    }
    listpack_add_integer(listpack, 0);
    for (size_t i = 0; i < node->count; i++)
        add_entry(listpack, entry_at(node, i), first);

    rdb_put_length(output, RDB_ID_BYTES);
    put_raw_id(output, entry_id(first));
    rdb_put_string(output, listpack_finish(listpack));
    output->has_disputed_item |= listpack->has_disputed_item;
}

/* Returns how many nodes the entries make. With no output, only counts them. */
static uint64_t write_nodes(struct rdb_output *output, struct stream *stream)
{
    struct node node = {0};
    uint64_t node_count = 0;
    struct sequence_cursor cursor;
    for (bool more = sequence_seek(&stream->entries, 0, &cursor);
         more && !(output && output->failed); node_count++) {
        size_t size = 0;
        node.count = 0;
        buffer_clear(&node.bytes);
        do {
            if (output)
                buffer_append(&node.bytes, cursor.element);
            node.ends[node.count++] = size += cursor.element.size;
            more = sequence_scan_from(&cursor, SEQUENCE_HEAD);
        } while (more && node.count < NODE_MAX_ENTRIES &&
                 size + cursor.element.size <= NODE_MAX_BYTES);
        if (output)
            write_node(output, &node);
    }
    buffer_close(&node.bytes);
    buffer_close(&node.listpack.bytes);
    return node_count;
}

static void write_held(struct rdb_output *output, struct pending_list *pending,
                       struct consumer *consumer)
{
    rdb_put_length(output, consumer->pending_count);
    struct pending_walk walk;
    for (const struct pending *entry = pending_walk_start(&walk, pending, consumer, STREAM_ID_ZERO);
         entry; entry = pending_walk_next(&walk))
        put_raw_id(output, entry->id);
}

static void write_consumer(struct rdb_output *output, enum rdb_type type,
                           struct pending_list *pending, struct consumer *consumer,
                           struct slice name)
{
    rdb_put_string(output, name);
    rdb_put_64(output, (uint64_t)consumer->seen_ms);
    if (type >= RDB_STREAM_WITH_ACTIVE_TIMES)
        rdb_put_64(output, (uint64_t)consumer->active_ms);
    write_held(output, pending, consumer);
}

static void write_released(struct rdb_output *output, struct group *group)
{
    struct buffer name = {0};
    buffer_append(&name, RDB_HOLDER_OF_RELEASED);
    while (group_find_consumer(group, buffer_slice(&name)))
        buffer_append(&name, SLICE("+"));
    write_consumer(output, RDB_STREAM_WITH_COUNTERS, &group->pending, &group->pending.nobody,
                   buffer_slice(&name));
    buffer_close(&name);
}

static void write_group(struct rdb_output *output, enum rdb_type type, struct group *group)
{
    struct pending_list *pending = &group->pending;
    rdb_put_string(output, group->member.name);
    put_id(output, group->last_id);
    rdb_put_length(output, group->entries_read);

    struct pending_walk walk;
    rdb_put_length(output, pending_count(pending));
    for (const struct pending *entry = pending_walk_start(&walk, pending, NULL, STREAM_ID_ZERO);
         entry; entry = pending_walk_next(&walk)) {
        put_raw_id(output, entry->id);
        rdb_put_64(output, (uint64_t)pending_delivered_ms(entry));
        rdb_put_length(output, (uint64_t)pending_deliveries(entry));
    }

    struct btree_cursor cursor;
    bool has_released = type < RDB_STREAM_WITH_RELEASES && pending->nobody.pending_count > 0;
    rdb_put_length(output, roster_count(&pending->consumers) + has_released);
    for (struct consumer *consumer = roster_first(&pending->consumers, &cursor); consumer;
         consumer = roster_next(&cursor))
        write_consumer(output, type, pending, consumer, consumer->member.name);
    if (has_released)
        write_released(output, group);
    if (type >= RDB_STREAM_WITH_RELEASES)
        write_held(output, pending, &pending->nobody);
}

static void write_producer(struct table_node *node, void *output)
{
    struct producer *producer = CONTAINER_OF(node, struct producer, node);
    rdb_put_string(output, table_key(node));
    rdb_put_length(output, producer->messages.count);
    chain_each (link, &producer->by_serial) {
        const struct produced *message = CONTAINER_OF(link, struct produced, link);
        rdb_put_string(output, table_key(&message->node));
        put_id(output, message->entry);
    }
}

static void write_producers(struct rdb_output *output, const struct producers *producers)
{
    rdb_put_length(output, producers->limits.duration_seconds);
    rdb_put_length(output, producers->limits.max_ids);
    rdb_put_length(output, producers->by_name.count);
    table_each(&producers->by_name, write_producer, output);
    rdb_put_length(output, producers->counts.added);
    rdb_put_length(output, producers->counts.duplicates);
}

/* The two counts alone are not worth shutting out older releases. */
uint8_t rdb_stream_type(const struct stream *stream)
{
    const struct producers *producers = stream->producers;
    return producers_id_count(producers) > 0 ||
                   (producers && !idempotence_equal(producers->limits, RDB_USUAL_IDEMPOTENCE))
               ? RDB_STREAM_WITH_RELEASES
               : RDB_STREAM_WITH_COUNTERS;
}

void rdb_write_stream(struct rdb_output *output, struct stream *stream)
{
    enum rdb_type type = rdb_stream_type(stream);
    rdb_put_length(output, write_nodes(NULL, stream));
    write_nodes(output, stream);
    rdb_put_length(output, stream_length(stream));
    put_id(output, stream->last_id);
    put_id(output, stream->first_id);
    put_id(output, stream->max_deleted_id);
    rdb_put_length(output, stream->entries_added);

    struct btree_cursor cursor;
    rdb_put_length(output, roster_count(&stream->groups));
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor))
        write_group(output, type, group);
    if (type >= RDB_STREAM_WITH_PRODUCERS)
        write_producers(output, stream->producers);
}
