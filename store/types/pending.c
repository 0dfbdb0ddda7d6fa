#include "store/types/pending.h"

#include <assert.h>

#include "store/types/timeline.h"

static_assert(sizeof(struct pending) == 32, "a pending entry is meant to be small");

#define NO_CONSUMER UINT32_MAX

static const struct btree_type entry_items = {.item_size = sizeof(struct pending)};
static const struct btree_type span_items = {.item_size = sizeof(struct stream_id)};

/* For both kinds of item: each begins with an id. */
static int id_order(const void *item, const void *key)
{
    return stream_id_compare(*(const struct stream_id *)item, *(const struct stream_id *)key);
}

void pending_init(struct pending_list *list)
{
    list->entries = (struct btree){.type = &entry_items};
    roster_init(&list->consumers);
    list->nobody = (struct consumer){{SLICE(""), NOBODY_NUMBER}, .spans.type = &span_items};
    timelines_init(list);
    bodies_init(&list->bodies);
}

static void release_consumer(void *member)
{
    struct consumer *consumer = member;
    btree_clear(&consumer->spans, NULL);
}

void pending_close(struct pending_list *list)
{
    btree_clear(&list->entries, NULL);
    roster_close(&list->consumers, release_consumer);
    release_consumer(&list->nobody);
    btree_clear(&list->delivered, NULL);
    btree_clear(&list->released, NULL);
    bodies_close(&list->bodies);
}

static size_t consumer_footprint(void *consumer, size_t samples UNUSED)
{
    return btree_footprint(&((struct consumer *)consumer)->spans);
}

size_t pending_footprint(struct pending_list *list, size_t samples)
{
    return btree_footprint(&list->entries) + btree_footprint(&list->nobody.spans) +
           btree_footprint(&list->delivered) + btree_footprint(&list->released) +
           btree_footprint(&list->bodies.pieces) +
           roster_footprint(&list->consumers, consumer_footprint, samples);
}

uint64_t pending_allocations(const struct pending_list *list)
{
    enum { ENTRIES_PER_LEAF = 64, PIECES_PER_LEAF = 32 };
    return roster_count(&list->consumers) + pending_count(list) / ENTRIES_PER_LEAF +
           list->bodies.pieces.weight / PIECES_PER_LEAF;
}

struct consumer *pending_consumer(struct pending_list *list, const struct pending *entry)
{
    return pending_is_released(entry)
               ? &list->nobody
               : roster_find_number(&list->consumers, entry->consumer_number);
}

struct pending *pending_seek(struct pending_list *list, struct stream_id id,
                             struct btree_cursor *cursor)
{
    return btree_seek(&list->entries, id_order, &id, cursor);
}

struct pending *pending_find(struct pending_list *list, struct stream_id id,
                             struct btree_cursor *cursor)
{
    return btree_find(&list->entries, id_order, &id, cursor);
}

size_t pending_match(const struct btree_cursor *cursor, const struct stream_id *ids, size_t count)
{
    struct btree_cursor ahead = *cursor;
    const struct pending *entry = ahead.item;
    size_t matched = 0;
    for (; matched < count && entry && stream_id_equal(entry->id, ids[matched]); matched++)
        entry = btree_next(&ahead);
    return matched;
}

/* What matters of the entry before another, if there is one. */
struct neighbour {
    struct stream_id id;
    uint32_t consumer_number;
};

static struct neighbour as_neighbour(const struct pending *entry)
{
    return entry ? (struct neighbour){entry->id, entry->consumer_number}
                 : (struct neighbour){STREAM_ID_ZERO, NO_CONSUMER};
}

static struct neighbour neighbour_before(const struct btree_cursor *cursor)
{
    struct btree_cursor behind = *cursor;
    return as_neighbour(btree_previous(&behind));
}

static void set_starts_span(struct consumer *consumer, struct pending *entry, bool starts_span)
{
    if (entry->starts_span == starts_span)
        return;
    entry->starts_span = starts_span;
    struct btree_cursor cursor;
    btree_seek(&consumer->spans, id_order, &entry->id, &cursor);
    if (starts_span)
        btree_insert(&cursor, &entry->id);
    else
        btree_remove(&cursor, 1);
}

/* Call when the entry before the cursor has changed. */
static void mend_span(struct pending_list *list, struct btree_cursor *cursor,
                      uint32_t number_before)
{
    struct pending *entry = btree_edit(cursor);
    if (entry && entry->starts_span != (entry->consumer_number != number_before))
        set_starts_span(pending_consumer(list, entry), entry, !entry->starts_span);
}

static void disown(struct consumer *consumer, struct pending *entry)
{
    set_starts_span(consumer, entry, false);
    consumer->pending_count--;
}

static struct pending entry_for(const struct consumer *consumer, struct stream_id id,
                                int64_t delivered_ms, uint32_t deliveries)
{
    return (struct pending){.id = id,
                            .delivered_ms = MIN_OF(delivered_ms, PENDING_TIME_MAX_MS),
                            .deliveries = deliveries,
                            .consumer_number = consumer->member.number};
}

void pending_assign(struct pending_list *list, struct consumer *consumer, struct stream_id id,
                    int64_t delivered_ms, uint32_t deliveries)
{
    struct btree_cursor cursor;
    struct pending assigned = entry_for(consumer, id, delivered_ms, deliveries);
    struct pending *entry = pending_seek(list, id, &cursor);
    if (entry && stream_id_equal(entry->id, id)) {
        entry = btree_edit(&cursor);
        disown(pending_consumer(list, entry), entry);
        timeline_leave(list, entry, 1);
        *entry = assigned;
    } else {
        entry = btree_insert(&cursor, &assigned);
    }
    consumer->pending_count++;
    struct neighbour before = neighbour_before(&cursor);
    set_starts_span(consumer, entry, before.consumer_number != consumer->member.number);
    timeline_enter(list, entry, 1, before.id);
    btree_next(&cursor);
    mend_span(list, &cursor, consumer->member.number);
}

void pending_redeliver(struct pending_list *list, struct btree_cursor *cursor, int64_t now_ms)
{
    struct pending *entry = btree_edit(cursor);
    timeline_leave(list, entry, 1);
    entry->delivered_ms = MIN_OF(now_ms, PENDING_TIME_MAX_MS);
    entry->deliveries = pending_next_deliveries(entry);
    timeline_enter(list, entry, 1, neighbour_before(cursor).id);
}

void pending_assign_batch(struct pending_list *list, struct consumer *consumer,
                          const struct stream_id *ids, size_t count, int64_t delivered_ms)
{
    assert(count > 0 && count <= PENDING_BATCH);
    struct btree_cursor cursor;
    const struct pending *last = btree_last(&list->entries, &cursor);
    if (UNLIKELY(last && !stream_id_before(last->id, ids[0]))) {
        for (size_t i = 0; i < count; i++) {
            pending_assign(list, consumer, ids[i], delivered_ms, 1);
            bodies_drop(&list->bodies, ids[i], ids[i]);
        }
        return;
    }
    struct pending batch[PENDING_BATCH];
    for (size_t i = 0; i < count; i++)
        batch[i] = entry_for(consumer, ids[i], delivered_ms, 1);
    set_starts_span(consumer, &batch[0], !last || last->consumer_number != consumer->member.number);
    timeline_enter(list, batch, count, as_neighbour(last).id);
    btree_append(&list->entries, batch, count);
    consumer->pending_count += count;
}

bool pending_restore(struct pending_list *list, struct pending *entries, size_t count)
{
    struct btree_cursor cursor;
    const struct pending *last = btree_last(&list->entries, &cursor), *before = last;
    for (size_t i = 0; i < count; before = &entries[i++]) {
        bool same_consumer = before && before->consumer_number == entries[i].consumer_number;
        if ((before && !stream_id_before(before->id, entries[i].id)) ||
            (!same_consumer && !pending_consumer(list, &entries[i])))
            return false;
    }
    struct consumer *consumer = last ? pending_consumer(list, last) : NULL;
    for (size_t i = 0; i < count; i++) {
        if (!consumer || consumer->member.number != entries[i].consumer_number) {
            consumer = pending_consumer(list, &entries[i]);
            set_starts_span(consumer, &entries[i], true);
        }
        consumer->pending_count++;
    }
    timeline_enter(list, entries, count, as_neighbour(last).id);
    btree_append(&list->entries, entries, count);
    return true;
}

void pending_remove(struct pending_list *list, struct btree_cursor *cursor, uint64_t count)
{
    uint32_t number_before = neighbour_before(cursor).consumer_number;
    struct consumer *consumer = NULL;
    while (count) {
        struct pending *entries = btree_edit(cursor);
        assert(entries);
        size_t adjacent = btree_adjacent(cursor);
        size_t removed = MIN_OF(adjacent, count);
        for (size_t i = 0; i < removed; i++) {
            if (!consumer || entries[i].starts_span)
                consumer = pending_consumer(list, &entries[i]);
            disown(consumer, &entries[i]);
        }
        timeline_leave(list, entries, removed);
        if (UNLIKELY(list->bodies.count))
            bodies_drop(&list->bodies, entries[0].id, entries[removed - 1].id);
        btree_remove(cursor, removed);
        count -= removed;
    }
    mend_span(list, cursor, number_before);
}

/* If the cursor is on another consumer's entry, moves on to the walker's next span. */
static struct pending *skip_others(struct pending_walk *walk)
{
    struct pending *entry = walk->cursor.item;
    if (!entry || !walk->consumer || entry->consumer_number == walk->consumer->member.number)
        return entry;
    struct btree_cursor cursor;
    struct stream_id *start = btree_seek(&walk->consumer->spans, id_order, &entry->id, &cursor);
    return start ? pending_find(walk->list, *start, &walk->cursor) : NULL;
}

struct pending *pending_walk_start(struct pending_walk *walk, struct pending_list *list,
                                   struct consumer *consumer, struct stream_id from)
{
    walk->list = list;
    walk->consumer = consumer;
    pending_seek(list, from, &walk->cursor);
    return skip_others(walk);
}

struct pending *pending_walk_next(struct pending_walk *walk)
{
    btree_next(&walk->cursor);
    return skip_others(walk);
}

struct consumer *pending_add_consumer(struct pending_list *list, struct slice name, uint32_t number,
                                      int64_t now_ms)
{
    struct consumer *consumer = roster_add(&list->consumers, name, number, sizeof *consumer);
    consumer->seen_ms = now_ms;
    consumer->active_ms = CONSUMER_NEVER_ACTIVE;
    consumer->spans.type = &span_items;
    return consumer;
}

/* The number of entries in the span that starts at the cursor. */
static uint64_t span_length(const struct btree_cursor *cursor)
{
    struct btree_cursor ahead = *cursor;
    uint64_t length = 1;
    for (const struct pending *entry; (entry = btree_next(&ahead)) && !entry->starts_span;)
        length++;
    return length;
}

void pending_remove_consumer(struct pending_list *list, struct consumer *consumer)
{
    struct pending_walk walk;
    while (pending_walk_start(&walk, list, consumer, STREAM_ID_ZERO))
        pending_remove(list, &walk.cursor, span_length(&walk.cursor));
    assert(consumer->pending_count == 0 && consumer->spans.weight == 0);
    roster_remove(&list->consumers, &consumer->member);
}
