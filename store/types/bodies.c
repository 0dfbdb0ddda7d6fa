#include "store/types/bodies.h"

enum { PIECE_BYTES = 48, SIZE_BYTES = sizeof(uint32_t) };

struct piece {
    struct stream_id id;
    char bytes[PIECE_BYTES];
};

static const struct btree_type piece_items = {.item_size = sizeof(struct piece)};

static int id_order(const void *item, const void *key)
{
    return stream_id_compare(((const struct piece *)item)->id, *(const struct stream_id *)key);
}

static size_t body_size(const struct piece *first)
{
    uint32_t size;
    memcpy(&size, first->bytes, SIZE_BYTES);
    return size;
}

static size_t piece_count(const struct piece *first)
{
    return (SIZE_BYTES + body_size(first) + PIECE_BYTES - 1) / PIECE_BYTES;
}

void bodies_init(struct bodies *bodies)
{
    *bodies = (struct bodies){.pieces.type = &piece_items};
}

void bodies_close(struct bodies *bodies)
{
    btree_clear(&bodies->pieces, NULL);
}

void bodies_drop(struct bodies *bodies, struct stream_id first, struct stream_id last)
{
    struct btree_cursor cursor;
    for (const struct piece *piece = btree_seek(&bodies->pieces, id_order, &first, &cursor);
         piece && !stream_id_before(last, piece->id); bodies->count--)
        piece = btree_remove(&cursor, piece_count(piece));
}

/* A trim holds bodies in order, so that this spares it every search. */
static bool is_past_all(struct bodies *bodies, struct stream_id id)
{
    struct btree_cursor cursor;
    const struct piece *last = btree_last(&bodies->pieces, &cursor);
    return !last || stream_id_before(last->id, id);
}

/* Before the cursor or, without one, at the end. */
static void add_pieces(struct bodies *bodies, struct btree_cursor *cursor,
                       const struct piece *pieces, size_t count)
{
    if (!cursor)
        return btree_append(&bodies->pieces, pieces, count);
    for (size_t i = 0; i < count; i++) {
        btree_insert(cursor, &pieces[i]);
        btree_next(cursor);
    }
}

void bodies_put(struct bodies *bodies, struct stream_id id, struct slice fields)
{
    enum { AT_ONCE = 16 };
    struct btree_cursor cursor;
    bool is_last = is_past_all(bodies, id);
    if (!is_last) {
        bodies_drop(bodies, id, id);
        is_last = !btree_seek(&bodies->pieces, id_order, &id, &cursor);
    }
    struct piece pieces[AT_ONCE];
    size_t count = 0;
    for (size_t used = SIZE_BYTES; used || fields.size; used = 0) {
        struct piece *piece = &pieces[count++];
        *piece = (struct piece){.id = id};
        if (used)
            memcpy(piece->bytes, &(uint32_t){(uint32_t)fields.size}, SIZE_BYTES);
        size_t size = MIN_OF(fields.size, PIECE_BYTES - used);
        memcpy(piece->bytes + used, fields.data, size);
        fields = slice_skip(fields, size);
        if (count == AT_ONCE || fields.size == 0) {
            add_pieces(bodies, is_last ? NULL : &cursor, pieces, count);
            count = 0;
        }
    }
    bodies->count++;
}

size_t bodies_footprint(uint64_t count, size_t bytes)
{
    return (bytes + count * (SIZE_BYTES + PIECE_BYTES)) / PIECE_BYTES * sizeof(struct piece);
}

size_t bodies_size(struct bodies *bodies, struct stream_id id)
{
    struct btree_cursor cursor;
    const struct piece *piece =
        is_past_all(bodies, id) ? NULL : btree_find(&bodies->pieces, id_order, &id, &cursor);
    return piece ? body_size(piece) : 0;
}

struct slice bodies_read(struct bodies *bodies, struct stream_id id, struct arena *arena)
{
    struct btree_cursor cursor;
    const struct piece *piece = btree_find(&bodies->pieces, id_order, &id, &cursor);
    if (!piece)
        return (struct slice){0};
    size_t size = body_size(piece), count = piece_count(piece);
    char *copy = arena_alloc(arena, count * PIECE_BYTES);
    for (size_t i = 0; i < count; i++, piece = btree_next(&cursor))
        memcpy(copy + i * PIECE_BYTES, piece->bytes, PIECE_BYTES);
    return (struct slice){copy + SIZE_BYTES, size};
}

bool bodies_next_id(struct bodies *bodies, struct stream_id *id)
{
    struct btree_cursor cursor;
    const struct piece *piece = btree_seek(&bodies->pieces, id_order, id, &cursor);
    if (piece)
        *id = piece->id;
    return piece != NULL;
}

bool bodies_take_saved(struct btree_snapshot *snapshot, uint32_t *slot, struct arena *arena,
                       struct stream_id *id, struct slice *fields)
{
    size_t in_leaf;
    const struct piece *leaf = btree_snapshot_peek(snapshot, &in_leaf);
    if (!leaf)
        return false;
    size_t count = piece_count(&leaf[*slot]);
    char *copy = arena_alloc(arena, count * PIECE_BYTES);
    *id = leaf[*slot].id;
    *fields = (struct slice){copy + SIZE_BYTES, body_size(&leaf[*slot])};
    for (size_t i = 0; i < count; i++) {
        memcpy(copy + i * PIECE_BYTES, leaf[*slot].bytes, PIECE_BYTES);
        if (++*slot == in_leaf) {
            btree_snapshot_advance(snapshot);
            leaf = btree_snapshot_peek(snapshot, &in_leaf);
            *slot = 0;
        }
    }
    return true;
}
