#include "store/types/zset.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/util.h"
#include "store/ds/table_build.h"
#include "store/types/zset_packed.h"

struct large {
    struct zset head;
    struct table members;
    struct btree order;
};

struct member {
    double score;
    struct table_node node;
};

/* The score is repeated here so that a search follows the pointer only to break a tie. */
struct item {
    double score;
    struct table_node *node;
};

static const struct btree_type item_type = {.item_size = sizeof(struct item)};

static struct large *large_of(const struct zset *zset)
{
    return (struct large *)zset;
}

static struct member *member_of(const struct table_node *node)
{
    return CONTAINER_OF(node, struct member, node);
}

static struct zset_entry entry_of(const struct item *item)
{
    return (struct zset_entry){table_key(item->node), item->score, item->node->hash};
}

static int order_items(const void *item, const void *key)
{
    const struct item *a = item, *b = key;
    if (a->score != b->score)
        return a->score < b->score ? -1 : 1;
    return slice_compare(table_key(a->node), table_key(b->node));
}

static void seek_member(struct large *large, struct table_node *node, struct btree_cursor *cursor)
{
    btree_seek(&large->order, order_items, &(struct item){member_of(node)->score, node}, cursor);
}

static void enter_order(struct large *large, struct table_node *node)
{
    struct item item = {member_of(node)->score, node};
    struct btree_cursor cursor;
    /* Scores are often times, so a new one is likely the highest. */
    const struct item *last = btree_last(&large->order, &cursor);
    if (last && order_items(last, &item) < 0)
        btree_next(&cursor);
    else
        seek_member(large, node, &cursor);
    btree_insert(&cursor, &item);
}

static void leave_order(struct large *large, struct table_node *node)
{
    struct btree_cursor cursor;
    seek_member(large, node, &cursor);
    btree_remove(&cursor, 1);
}

static double without_negative_zero(double score)
{
    return score == 0 ? 0 : score;
}

static struct member *member_new(const struct zset_entry *entry)
{
    struct member *member = TABLE_ENTRY_NEW(struct member, node, entry->member);
    member->score = without_negative_zero(entry->score);
    member->node.hash = zset_entry_hash(entry);
    return member;
}

/* The caller enters it in the order. */
static struct item add_member(struct large *large, const struct zset_entry *entry)
{
    struct member *member = member_new(entry);
    table_add_hashed(&large->members, &member->node);
    return (struct item){member->score, &member->node};
}

static void drop_member(struct large *large, struct table_node *node)
{
    table_remove(&large->members, node);
    free(member_of(node));
}

/* Entries come to a new large set this many at a time. */
enum { BATCH = ZSET_PACKED_MAX_COUNT };

static struct zset *large_new(void)
{
    struct large *large = memory_alloc(sizeof *large);
    *large = (struct large){.order.type = &item_type};
    return &large->head;
}

/* The entries belong after all that are there. */
static void append(struct large *large, const struct zset_entry *entries, size_t count)
{
    struct item items[BATCH];
    for (size_t done = 0, run; done < count; done += run) {
        for (run = 0; run < MIN_OF(count - done, BATCH); run++)
            items[run] = add_member(large, &entries[done + run]);
        btree_append(&large->order, items, run);
    }
}

static struct zset *unpack(struct zset *packed)
{
    struct zset_entry entries[ZSET_PACKED_MAX_COUNT];
    for (size_t rank = 0; rank < packed->count; rank++)
        entries[rank] = zset_packed_entry(packed, rank);
    struct zset *zset = large_new();
    append(large_of(zset), entries, packed->count);
    free(packed);
    return zset;
}

struct zset *zset_from_sorted(const struct zset_entry *entries, size_t count)
{
    bool fits = count <= ZSET_PACKED_MAX_COUNT;
    for (size_t i = 0; fits && i < count; i++)
        fits = entries[i].member.size <= ZSET_PACKED_MAX_MEMBER_BYTES;
    if (fits)
        return zset_packed_from_sorted(entries, count);
    struct zset *zset = large_new();
    append(large_of(zset), entries, count);
    return zset;
}

struct zset *zset_copy(struct zset *source, uint64_t first, uint64_t count)
{
    if (zset_is_packed(source) && count == source->count)
        return memcpy(memory_alloc(source->capacity), source, source->capacity);
    struct zset_entry entries[BATCH];
    struct zset_cursor cursor;
    zset_seek(source, first, &cursor);
    struct zset *zset = count > BATCH ? large_new() : NULL;
    while (count > 0) {
        size_t run = 0;
        do
            entries[run++] = cursor.entry;
        while (zset_next(&cursor) && run < MIN_OF(count, BATCH));
        if (!zset)
            return zset_from_sorted(entries, run);
        append(large_of(zset), entries, run);
        count -= run;
    }
    return zset ? zset : zset_new();
}

struct zset *zset_build_begin(size_t count)
{
    if (count <= ZSET_PACKED_MAX_COUNT)
        return NULL;
    struct zset *zset = large_new();
    table_build_begin(&large_of(zset)->members, count);
    return zset;
}

bool zset_build_add(struct zset *zset, struct slice name, double score)
{
    struct large *large = large_of(zset);
    struct zset_entry entry = {name, score, table_hash(name)};
    if (table_find_hashed(&large->members, name, entry.hash))
        return false;
    struct member *member = member_new(&entry);
    table_build_add_or_grow(&large->members, &member->node);
    struct item item = {member->score, &member->node};
    struct btree_cursor cursor;
    const struct item *first = btree_first(&large->order, &cursor);
    if (first && order_items(&item, first) < 0)
        btree_insert(&cursor, &item);
    else
        enter_order(large, item.node);
    return true;
}

struct zset *zset_new(void)
{
    return zset_packed_new();
}

static void free_item(void *item)
{
    free(member_of(((struct item *)item)->node));
}

void zset_free(struct zset *zset)
{
    if (!zset_is_packed(zset)) {
        table_clear(&large_of(zset)->members, NULL, NULL);
        btree_clear(&large_of(zset)->order, free_item);
    }
    free(zset);
}

bool zset_is_packed(const struct zset *zset)
{
    return zset->capacity != 0;
}

size_t zset_footprint(const struct zset *zset, size_t samples)
{
    if (zset_is_packed(zset))
        return memory_size(zset);
    const struct large *large = large_of(zset);
    return memory_size(large) + btree_footprint(&large->order) +
           table_footprint(&large->members, offsetof(struct member, node), samples);
}

uint64_t zset_size(const struct zset *zset)
{
    return zset_is_packed(zset) ? zset->count : large_of(zset)->order.weight;
}

bool zset_find(struct zset *zset, struct slice member, struct zset_place *place)
{
    return zset_find_entry(zset, &(struct zset_entry){.member = member}, place);
}

bool zset_find_entry(struct zset *zset, const struct zset_entry *entry, struct zset_place *place)
{
    struct slice member = entry->member;
    *place = (struct zset_place){.member = member};
    if (zset_is_packed(zset)) {
        place->packed_rank = zset_packed_find(zset, member);
        place->found = place->packed_rank < zset->count;
        if (place->found)
            place->score = zset_packed_entry(zset, place->packed_rank).score;
    } else {
        place->hash = zset_entry_hash(entry);
        place->node = table_find_hashed(&large_of(zset)->members, member, place->hash);
        place->found = place->node != NULL;
        if (place->found)
            place->score = member_of(place->node)->score;
    }
    return place->found;
}

uint64_t zset_rank(struct zset *zset, const struct zset_place *place)
{
    if (zset_is_packed(zset))
        return place->packed_rank;
    struct btree_cursor cursor;
    seek_member(large_of(zset), place->node, &cursor);
    return btree_rank(&cursor);
}

/* Between members: by name if there is one, and otherwise by score. */
struct point {
    const struct slice *name;
    double score;
    enum zset_side side;
};

static bool score_is_below(double score, const struct point *point)
{
    return point->side == ZSET_AFTER ? score <= point->score : score < point->score;
}

static bool name_is_below(struct slice name, const struct point *point)
{
    int order = slice_compare(name, *point->name);
    return point->side == ZSET_AFTER ? order <= 0 : order < 0;
}

static int order_item_to_point(const void *item, const void *key)
{
    const struct item *candidate = item;
    const struct point *point = key;
    bool is_below = point->name ? name_is_below(table_key(candidate->node), point)
                                : score_is_below(candidate->score, point);
    return is_below ? -1 : 1;
}

static uint64_t rank_of_point(struct zset *zset, const struct point *point)
{
    if (!zset_is_packed(zset)) {
        struct btree_cursor cursor;
        btree_seek(&large_of(zset)->order, order_item_to_point, point, &cursor);
        return btree_rank(&cursor);
    }
    size_t low = 0;
    for (size_t high = zset->count; low < high;) {
        size_t middle = (low + high) / 2;
        struct zset_entry entry = zset_packed_entry(zset, middle);
        if (point->name ? name_is_below(entry.member, point) : score_is_below(entry.score, point))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t zset_rank_of_score(struct zset *zset, double score, enum zset_side side)
{
    return rank_of_point(zset, &(struct point){.score = score, .side = side});
}

uint64_t zset_rank_of_name(struct zset *zset, struct slice name, enum zset_side side)
{
    return rank_of_point(zset, &(struct point){.name = &name, .side = side});
}

/* `move` takes a large set's cursor to `rank`, if it is not there yet. */
static bool arrive(struct zset_cursor *cursor, uint64_t rank, void *(*move)(struct btree_cursor *))
{
    cursor->rank = rank;
    if (rank >= zset_size(cursor->zset))
        return false;
    struct zset_entry entry = zset_is_packed(cursor->zset)
                                  ? zset_packed_entry(cursor->zset, rank)
                                  : entry_of(move ? move(&cursor->in_tree) : cursor->in_tree.item);
    /* Copied whole, it would go through the stack in pieces of other sizes, which stalls. */
    cursor->entry.member.data = entry.member.data;
    cursor->entry.member.size = entry.member.size;
    cursor->entry.score = entry.score;
    cursor->entry.hash = entry.hash;
    return true;
}

bool zset_seek(struct zset *zset, uint64_t rank, struct zset_cursor *cursor)
{
    cursor->zset = zset;
    if (!zset_is_packed(zset))
        btree_seek_rank(&large_of(zset)->order, rank, &cursor->in_tree);
    return arrive(cursor, rank, NULL);
}

bool zset_next(struct zset_cursor *cursor)
{
    return arrive(cursor, cursor->rank + 1, btree_next);
}

bool zset_previous(struct zset_cursor *cursor)
{
    return cursor->rank > 0 && arrive(cursor, cursor->rank - 1, btree_previous);
}

struct scan {
    zset_visitor *visit;
    void *context;
};

static void scan_node(struct table_node *node, void *context)
{
    struct scan *scan = context;
    scan->visit(entry_of(&(struct item){member_of(node)->score, node}), scan->context);
}

uint64_t zset_scan(struct zset *zset, uint64_t cursor, zset_visitor *visit, void *context)
{
    if (!zset_is_packed(zset))
        return table_scan(&large_of(zset)->members, cursor, scan_node,
                          &(struct scan){visit, context});
    for (size_t rank = 0; rank < zset->count; rank++)
        visit(zset_packed_entry(zset, rank), context);
    return 0;
}

static void rescore(struct zset *zset, const struct zset_place *place, double score)
{
    if (zset_is_packed(zset)) {
        zset_packed_rescore(zset, place->packed_rank, score);
        return;
    }
    leave_order(large_of(zset), place->node);
    member_of(place->node)->score = score;
    enter_order(large_of(zset), place->node);
}

void zset_set(struct zset **zset, const struct zset_place *place, double score)
{
    score = without_negative_zero(score);
    if (place->found)
        return rescore(*zset, place, score);
    if (zset_is_packed(*zset)) {
        if ((*zset)->count < ZSET_PACKED_MAX_COUNT &&
            place->member.size <= ZSET_PACKED_MAX_MEMBER_BYTES) {
            *zset = zset_packed_insert(*zset, place->member, score);
            return;
        }
        *zset = unpack(*zset);
    }
    struct large *large = large_of(*zset);
    enter_order(large,
                add_member(large, &(struct zset_entry){place->member, score, place->hash}).node);
}

void zset_delete(struct zset **zset, const struct zset_place *place)
{
    if (zset_is_packed(*zset)) {
        *zset = zset_packed_remove(*zset, place->packed_rank, 1);
        return;
    }
    leave_order(large_of(*zset), place->node);
    drop_member(large_of(*zset), place->node);
}

void zset_delete_ranks(struct zset **zset, uint64_t first, uint64_t count, zset_visitor *farewell,
                       void *context)
{
    if (zset_is_packed(*zset)) {
        for (size_t rank = first; rank < first + count; rank++)
            farewell(zset_packed_entry(*zset, rank), context);
        *zset = zset_packed_remove(*zset, first, count);
        return;
    }
    struct large *large = large_of(*zset);
    struct btree_cursor cursor;
    btree_seek_rank(&large->order, first, &cursor);
    while (count > 0) {
        const struct item *items = cursor.item;
        size_t run = MIN_OF(count, btree_adjacent(&cursor));
        for (size_t i = 0; i < run; i++) {
            farewell(entry_of(&items[i]), context);
            drop_member(large, items[i].node);
        }
        btree_remove(&cursor, run);
        count -= run;
    }
}
