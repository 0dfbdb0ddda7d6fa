#include "store/blocks/sequence.h"

#include <assert.h>

#include "store/blocks/sequence_place.h"

/* No block is grown for a larger element: it starts a block of its own size. */
#define LARGE_FRAME_BYTES (BLOCK_BYTES / 4)
#define SMALLEST_BLOCK_BYTES ((size_t)32)

/* The ends may hold this much memory, and SPARE_FACTOR times the data, before they shrink. */
#define SPARE_BYTES (2 * KIB)
enum { SPARE_FACTOR = 8 };

/* Smaller ends stay in memory: indexing them would save little. */
#define SPILLABLE_END_BYTES ((size_t)512)

/* A drop that passes more blocks than this leaves the rest to be freed later. */
enum { FREED_AT_ONCE = 16 };

static enum block_side side_at(enum sequence_end end)
{
    return end == SEQUENCE_HEAD ? BLOCK_FRONT : BLOCK_BACK;
}

static uint64_t weigh(const void *item)
{
    return ((const struct sealed_block *)item)->count;
}

static const struct btree_type sealed_type = {sizeof(struct sealed_block), weigh};

void sequence_init(struct sequence *sequence, struct backlog *backlog)
{
    *sequence = (struct sequence){.sealed.type = &sealed_type, .backlog = backlog};
}

static void count_ends(struct sequence *sequence, size_t bytes)
{
    sequence->backlog->end_bytes += bytes - sequence->end_bytes;
    sequence->end_bytes = bytes;
    if (bytes)
        chain_append(&sequence->backlog->warm, &sequence->link);
    else
        link_remove(&sequence->link);
}

void sequence_close(struct sequence *sequence)
{
    for (size_t end = 0; end < COUNT_OF(sequence->ends); end++)
        if (sequence->ends[end].block.capacity)
            block_close(&sequence->ends[end].block);
    if (sequence->end_bytes)
        count_ends(sequence, 0);
    if (sequence->sealed.weight)
        *BUFFER_PUSH(&sequence->backlog->dropped_trees, struct btree) = sequence->sealed;
    sequence->sealed = (struct btree){.type = &sealed_type};
    sequence->length = 0;
    if (sequence->bytes) /* one that is closed already may be on another thread */
        count_bytes(sequence, -sequence->bytes);
}

static inline void note_ends(struct sequence *sequence)
{
    size_t bytes = (size_t)sequence->ends[SEQUENCE_HEAD].block.capacity +
                   sequence->ends[SEQUENCE_TAIL].block.capacity;
    if (bytes < SPILLABLE_END_BYTES)
        bytes = 0;
    if (bytes != sequence->end_bytes)
        count_ends(sequence, bytes);
}

void sequence_settle_ends(struct sequence *sequence)
{
    struct block *head = &sequence->ends[SEQUENCE_HEAD].block;
    struct block *tail = &sequence->ends[SEQUENCE_TAIL].block;
    uint64_t data = sequence->bytes + sequence->length * frame_size(0);
    if (UNLIKELY((size_t)head->capacity + tail->capacity > SPARE_BYTES + SPARE_FACTOR * data)) {
        block_trim(head);
        block_trim(tail);
    }
    sequence->changed = true;
    note_ends(sequence);
}

/* Sealing. */

static struct block block_over(const struct sealed_block *sealed, char *memory, size_t begin)
{
    uint32_t end = (uint32_t)begin + sealed->size;
    return (struct block){memory, (uint32_t)begin, end, end, sealed->count, sealed->framing};
}

static struct page *loaded(struct backlog *backlog, const struct sealed_block *sealed)
{
    struct error error;
    if (UNLIKELY(!sealed->page->memory) && !page_load(&backlog->pages, sealed->page, &error))
        page_cache(&backlog->pages, sealed->page,
                   backlog->unreadable(backlog->context, sealed, &error));
    return sealed->page;
}

struct block place_view(struct sequence *sequence, const struct place *place)
{
    if (place->end)
        return place->end->block;
    char *memory = page_memory(pages_of(sequence), loaded(sequence->backlog, place->sealed));
    return block_over(place->sealed, memory, place->sealed->page->begin);
}

struct keyed_block unseal(struct sequence *sequence, const struct sealed_block *sealed)
{
    size_t begin;
    char *memory = page_take(pages_of(sequence), loaded(sequence->backlog, sealed), &begin);
    return (struct keyed_block){block_over(sealed, memory, begin), sealed->key};
}

struct sealed_block seal(struct sequence *sequence, struct keyed_block item)
{
    struct block *block = &item.block;
    block_trim(block);
    size_t size = block_used(block);
    return (struct sealed_block){page_new(pages_of(sequence), block->memory, block->begin, size),
                                 item.key, (uint32_t)size, block->count, block->framing};
}

void seal_at(struct sequence *sequence, uint64_t index, struct keyed_block item)
{
    struct sealed_block sealed = seal(sequence, item);
    uint64_t rank = index - sealed_begin(sequence);
    if (rank == sequence->sealed.weight) {
        btree_append(&sequence->sealed, &sealed, 1);
        return;
    }
    struct btree_cursor cursor;
    btree_seek_rank(&sequence->sealed, rank, &cursor);
    btree_insert(&cursor, &sealed);
}

void sequence_restore_end(struct sequence *sequence, enum sequence_end end, struct keyed_block item)
{
    block_close(&sequence->ends[end].block);
    sequence->ends[end] = item;
    sequence->length += item.block.count;
    count_bytes(sequence, block_payload(&item.block));
    note_ends(sequence);
}

void sequence_restore_sealed(struct sequence *sequence, const struct sealed_block *sealed)
{
    btree_append(&sequence->sealed, sealed, 1);
    sequence->length += sealed->count;
    count_bytes(sequence, sealed_payload(sealed));
}

void sequence_restore_block(struct sequence *sequence, struct keyed_block item)
{
    struct sealed_block sealed = seal(sequence, item);
    sequence_restore_sealed(sequence, &sealed);
}

/* Finding elements. */

bool sequence_seek(struct sequence *sequence, uint64_t index, struct sequence_cursor *cursor)
{
    if (index >= sequence->length)
        return false;
    struct place place;
    locate(sequence, index, &place);
    struct block block = place.end ? place.end->block : place_view(sequence, &place);
    *cursor = (struct sequence_cursor){
        .sequence = sequence,
        .element = block_element(&block, index - place.first),
        .index = index,
        .block_first = place.first,
        .block_last = place.first + block.count - 1,
    };
    return true;
}

static bool begins_after(const struct sequence_key *own, const struct sequence_key *wanted)
{
    return own->high != wanted->high ? own->high > wanted->high : own->low > wanted->low;
}

/* Never matches, so that a seek stops at the first block that begins after the key. */
static int order_by_key(const void *item, const void *key)
{
    return begins_after(&((const struct sealed_block *)item)->key, key) ? 1 : -1;
}

uint64_t sequence_block_index(struct sequence *sequence, struct sequence_key key)
{
    const struct keyed_block *tail = &sequence->ends[SEQUENCE_TAIL];
    if (tail->block.count && !begins_after(&tail->key, &key))
        return sealed_end(sequence);
    struct btree_cursor sealed;
    btree_seek(&sequence->sealed, order_by_key, &key, &sealed);
    return btree_previous(&sealed) ? sealed_begin(sequence) + btree_rank(&sealed) : 0;
}

bool sequence_seek_block(struct sequence *sequence, struct sequence_key key,
                         struct sequence_cursor *cursor)
{
    return sequence_seek(sequence, sequence_block_index(sequence, key), cursor);
}

/* Pushing. */

static bool may_grow(const struct block *block, size_t framed, size_t limit_bytes)
{
    return framed <= LARGE_FRAME_BYTES && block->count < BLOCK_MAX_COUNT &&
           block_used(block) + framed <= limit_bytes;
}

static size_t capacity_for(size_t bytes)
{
    if (bytes <= SMALLEST_BLOCK_BYTES)
        return SMALLEST_BLOCK_BYTES;
    size_t power_of_two = (size_t)1 << (64 - __builtin_clzll(bytes - 1));
    return MIN_OF(power_of_two, BLOCK_BYTES);
}

/* Returns how many bytes the next block is likely to take. */
static size_t seal_end(struct sequence *sequence, enum sequence_end end)
{
    struct keyed_block full = sequence->ends[end];
    sequence->ends[end].block = (struct block){0};
    sequence->taken_over[end] = false;
    seal_at(sequence, end == SEQUENCE_HEAD ? 0 : sealed_end(sequence), full);
    return full.block.count > 1 ? block_used(&full.block) : 0;
}

static void make_room(struct sequence *sequence, enum sequence_end end, size_t size)
{
    assert(size <= BLOCK_MAX_ELEMENT_BYTES);
    struct block *block = &sequence->ends[end].block;
    size_t framed = frame_size(size), expected = 0;
    /* A full-sized block has its room on the wrong side: move it only to gain a lot. */
    size_t limit_bytes = block->capacity < BLOCK_BYTES ? BLOCK_BYTES : BLOCK_BYTES / 2;
    if (sequence->taken_over[end] && block->count > 1 && !may_grow(block, framed, limit_bytes)) {
        /* Pops have been here and may come back. Were the whole block sealed, a few pushes and
         * pops could move it in and out of the tree for ever. */
        sequence_cut(sequence,
                     (end == SEQUENCE_HEAD ? 0 : sealed_end(sequence)) + block->count / 2);
        limit_bytes = BLOCK_BYTES;
    }
    if (block->count && !may_grow(block, framed, limit_bytes))
        expected = seal_end(sequence, end);

    size_t used = block_used(block), wanted = used + used / 2 + framed;
    size_t capacity = framed > LARGE_FRAME_BYTES ? framed : capacity_for(MAX_OF(wanted, expected));
    /* A block that has changed ends once may do so again, and then need room on its other side. */
    size_t inner = sequence->taken_over[end] ? (capacity - used - framed) / 2 : 0;
    size_t outer = capacity - used - inner;
    if (end == SEQUENCE_HEAD)
        block_reshape(block, outer, inner);
    else
        block_reshape(block, inner, outer);
    note_ends(sequence);
}

static inline char *add(struct sequence *sequence, enum sequence_end end, size_t size)
{
    struct block *block = &sequence->ends[end].block;
    enum block_side side = side_at(end);
    if (block->count == 0) {
        block_rewind(block, side);
        sequence->taken_over[end] = false;
    }
    if (UNLIKELY(!block_has_room(block, side, size)))
        make_room(sequence, end, size);
    sequence->changed = true;
    sequence->length++;
    count_bytes(sequence, size);
    return block_push(block, side, size);
}

void sequence_push(struct sequence *sequence, enum sequence_end end, struct slice element)
{
    slice_write(add(sequence, end, element.size), element);
}

char *sequence_append_keyed(struct sequence *sequence, struct sequence_key key, size_t size)
{
    /* The block must not be cut, for there would be no key to give its second half. */
    sequence->taken_over[SEQUENCE_TAIL] = false;
    char *element = add(sequence, SEQUENCE_TAIL, size);
    if (sequence->ends[SEQUENCE_TAIL].block.count == 1)
        sequence->ends[SEQUENCE_TAIL].key = key;
    return element;
}

/* Popping. */

/* Gives an empty end the nearest block. */
static void take_over(struct sequence *sequence, enum sequence_end end)
{
    struct keyed_block *own = &sequence->ends[end];
    sequence->taken_over[end] = true;
    if (sequence->sealed.weight == 0) {
        struct keyed_block *other = &sequence->ends[!end], empty = *own;
        *own = *other;
        *other = empty;
        return;
    }
    struct btree_cursor cursor;
    const struct sealed_block *nearest = nearest_sealed(sequence, end, &cursor);
    block_close(&own->block);
    *own = unseal(sequence, nearest);
    btree_remove(&cursor, 1);
}

/* Removes the sealed blocks that lie wholly within `count` elements of an empty end, without
 * reading them. Returns how many elements that was. */
static uint64_t drop_sealed(struct sequence *sequence, enum sequence_end end, uint64_t count)
{
    struct btree *tree = &sequence->sealed;
    struct btree_cursor cursor;
    uint64_t from = end == SEQUENCE_HEAD ? 0 : tree->weight - MIN_OF(count, tree->weight);
    if (btree_seek_rank(tree, from, &cursor) && btree_rank(&cursor) < from)
        btree_next(&cursor);
    return drop_blocks(sequence, &cursor, count);
}

uint64_t drop_blocks(struct sequence *sequence, struct btree_cursor *cursor, uint64_t count)
{
    uint64_t dropped = 0;
    for (size_t passed = 0, run = 1; cursor->item && run > 0; btree_remove(cursor, run)) {
        const struct sealed_block *blocks = cursor->item;
        size_t adjacent = btree_adjacent(cursor);
        for (run = 0; run < adjacent && dropped + blocks[run].count <= count; run++) {
            dropped += blocks[run].count;
            count_bytes(sequence, -(uint64_t)sealed_payload(&blocks[run]));
            if (passed++ < FREED_AT_ONCE)
                page_free(pages_of(sequence), blocks[run].page);
            else
                *BUFFER_PUSH(&sequence->backlog->dropped_pages, struct page *) = blocks[run].page;
        }
    }
    return dropped;
}

void sequence_drop(struct sequence *sequence, enum sequence_end end, uint64_t count)
{
    assert(count <= sequence->length);
    struct block *block = &sequence->ends[end].block;
    sequence->length -= count;
    while (count > 0) {
        if (UNLIKELY(block->count == 0 && sequence->sealed.weight > 0)) {
            count -= drop_sealed(sequence, end, count);
            sequence_read_ahead_from(sequence, end);
            if (count == 0)
                break;
        }
        if (block->count == 0)
            take_over(sequence, end);
        size_t dropped = MIN_OF(count, block->count), payload = block_payload(block);
        block_drop(block, side_at(end), dropped);
        count_bytes(sequence, block_payload(block) - payload);
        count -= dropped;
        if (UNLIKELY(block->capacity > BLOCK_BYTES))
            block_trim(block);
    }
    sequence_settle_ends(sequence);
}
