#include "store/types/producers.h"

#include <stdlib.h>

#include "store/base/memory.h"

/* An item of either tree. `order` is a serial or a time. */
struct listing {
    uint64_t order;
    struct produced *message;
};

static const struct btree_type listing_type = {sizeof(struct listing), NULL};

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int serial_order(const void *item, const void *serial)
{
    return compare(((const struct listing *)item)->order, *(const uint64_t *)serial);
}

static int age_order(const void *item, const void *key)
{
    const struct listing *listing = item;
    const struct produced *message = key;
    int order = compare(listing->order, message->entry.ms);
    return order ? order : compare(listing->message->serial, message->serial);
}

static struct produced *message_of(const struct listing *listing)
{
    return listing ? listing->message : NULL;
}

struct producers *producers_new(struct idempotence limits, struct producer_counts counts)
{
    struct producers *producers = memory_alloc(sizeof *producers);
    *producers = (struct producers){limits, counts, .by_serial = {.type = &listing_type},
                                    .by_age = {.type = &listing_type}};
    return producers;
}

static void free_message(struct table_node *node, void *context UNUSED)
{
    free(CONTAINER_OF(node, struct produced, node));
}

static void free_producer(struct table_node *node, void *context UNUSED)
{
    struct producer *producer = CONTAINER_OF(node, struct producer, node);
    table_clear(&producer->messages, free_message, NULL);
    free(producer);
}

void producers_free(struct producers *producers)
{
    if (!producers)
        return;
    table_clear(&producers->by_name, free_producer, NULL);
    btree_clear(&producers->by_serial, NULL);
    btree_clear(&producers->by_age, NULL);
    free(producers);
}

size_t producers_footprint(struct producers *producers, size_t samples)
{
    if (!producers)
        return 0;
    size_t sampled = 0, sampled_bytes = 0;
    struct btree_cursor cursor;
    for (const struct listing *listing = btree_first(&producers->by_serial, &cursor);
         listing && sampled < samples; listing = btree_next(&cursor), sampled++)
        sampled_bytes += memory_size(listing->message) + sizeof(struct table_node *);
    return memory_size(producers) + btree_footprint(&producers->by_serial) +
           btree_footprint(&producers->by_age) +
           table_footprint(&producers->by_name, offsetof(struct producer, node), samples) +
           (sampled ? sampled_bytes / sampled * producers_id_count(producers) : 0);
}

static struct producer *find_producer(struct producers *producers, struct slice name)
{
    struct table_node *node = table_find(&producers->by_name, name);
    return node ? CONTAINER_OF(node, struct producer, node) : NULL;
}

struct produced *producers_find(struct producers *producers, struct message_name name)
{
    struct producer *producer = find_producer(producers, name.producer);
    struct table_node *node = producer ? table_find(&producer->messages, name.id) : NULL;
    return node ? CONTAINER_OF(node, struct produced, node) : NULL;
}

struct produced *producers_first_from(struct producers *producers, uint64_t serial)
{
    struct btree_cursor cursor;
    return message_of(btree_seek(&producers->by_serial, serial_order, &serial, &cursor));
}

struct produced *producers_last_before(struct producers *producers, uint64_t serial)
{
    struct btree_cursor cursor;
    btree_seek(&producers->by_serial, serial_order, &serial, &cursor);
    return message_of(btree_previous(&cursor));
}

struct produced *producers_next_to_expire(struct producers *producers)
{
    struct btree_cursor cursor;
    return message_of(btree_first(&producers->by_age, &cursor));
}

struct produced *producer_first(const struct producer *producer)
{
    struct link *link = chain_first(&producer->by_serial);
    return link ? CONTAINER_OF(link, struct produced, link) : NULL;
}

/* A producer's first message was `before` and is now `after`. Either may be NULL. */
static void relist(struct producers *producers, struct produced *before, struct produced *after)
{
    struct btree_cursor cursor;
    if (before == after)
        return;
    if (before) {
        btree_seek(&producers->by_age, age_order, before, &cursor);
        btree_remove(&cursor, 1);
    }
    if (after) {
        btree_seek(&producers->by_age, age_order, after, &cursor);
        btree_insert(&cursor, &(struct listing){after->entry.ms, after});
    }
}

struct produced *producers_add(struct producers *producers, struct message_name name,
                               uint64_t serial, struct stream_id entry)
{
    struct producer *producer = find_producer(producers, name.producer);
    if (!producer) {
        producer = TABLE_ENTRY_NEW(struct producer, node, name.producer);
        chain_init(&producer->by_serial);
        table_add(&producers->by_name, &producer->node);
    }
    struct produced *first = producer_first(producer);
    struct produced *message = TABLE_ENTRY_NEW(struct produced, node, name.id);
    message->entry = entry;
    message->serial = serial;
    message->producer = producer;
    table_add(&producer->messages, &message->node);
    if (first && serial < first->serial)
        chain_prepend(&producer->by_serial, &message->link);
    else
        chain_append(&producer->by_serial, &message->link);
    relist(producers, first, producer_first(producer));

    struct btree_cursor cursor;
    btree_seek(&producers->by_serial, serial_order, &serial, &cursor);
    btree_insert(&cursor, &(struct listing){serial, message});
    return message;
}

void producers_remove(struct producers *producers, struct produced *message)
{
    struct btree_cursor cursor;
    btree_seek(&producers->by_serial, serial_order, &message->serial, &cursor);
    btree_remove(&cursor, 1);

    struct producer *producer = message->producer;
    struct produced *first = producer_first(producer);
    link_remove(&message->link);
    relist(producers, first, producer_first(producer));
    table_remove(&producer->messages, &message->node);
    free(message);
    if (producer->messages.count == 0) {
        table_remove(&producers->by_name, &producer->node);
        free_producer(&producer->node, NULL);
    }
}
