#include "store/blocks/sequence.h"

#include <assert.h>

/* No block is grown for a larger element: it starts a block of its own size. */
#define LARGE_FRAME_BYTES (BLOCK_BYTES / 4)
#define SMALLEST_BLOCK_BYTES ((size_t)32)

/* The ends may hold this much memory, and SPARE_FACTOR times the data, before they shrink. */
#define SPARE_BYTES (2 * KIB)
enum { SPARE_FACTOR = 8 };

static enum block_side side_at(enum sequence_end end)
{
    return end == SEQUENCE_HEAD ? BLOCK_FRONT : BLOCK_BACK;
}

static uint64_t weigh(const void *item)
{
    return ((const struct keyed_block *)item)->block.count;
}

static const struct btree_type sealed_type = {sizeof(struct keyed_block), weigh};

static void release(void *item)
{
    block_close(&((struct keyed_block *)item)->block);
}

void sequence_init(struct sequence *sequence)
{
    *sequence = (struct sequence){.sealed.type = &sealed_type};
}

void sequence_close(struct sequence *sequence)
{
    for (size_t end = 0; end < COUNT_OF(sequence->ends); end++)
        if (sequence->ends[end].block.capacity)
            release(&sequence->ends[end]);
    if (sequence->sealed.weight)
        btree_clear(&sequence->sealed, release);
    sequence->length = sequence->bytes = 0;
}

static uint64_t sealed_begin(const struct sequence *sequence)
{
    return sequence->ends[SEQUENCE_HEAD].block.count;
}

static uint64_t sealed_end(const struct sequence *sequence)
{
    return sealed_begin(sequence) + sequence->sealed.weight;
}

/* Finding elements. */

/* A block, and the index of its first element. `cursor` is set only if the block is sealed. */
struct place {
    struct keyed_block *item;
    uint64_t first;
    bool sealed;
    struct btree_cursor cursor;
};

static inline void locate(struct sequence *sequence, uint64_t index, struct place *place)
{
    place->sealed = false;
    if (index < sealed_begin(sequence)) {
        place->item = &sequence->ends[SEQUENCE_HEAD];
        place->first = 0;
    } else if (index >= sealed_end(sequence)) {
        place->item = &sequence->ends[SEQUENCE_TAIL];
        place->first = sealed_end(sequence);
    } else {
        uint64_t rank = index - sealed_begin(sequence);
        place->item = btree_seek_rank(&sequence->sealed, rank, &place->cursor);
        place->first = sealed_begin(sequence) + btree_rank(&place->cursor);
        place->sealed = true;
    }
}

bool sequence_seek(struct sequence *sequence, uint64_t index, struct sequence_cursor *cursor)
{
    if (index >= sequence->length)
        return false;
    struct place place;
    locate(sequence, index, &place);
    const struct block *block = &place.item->block;
    *cursor = (struct sequence_cursor){
        .sequence = sequence,
        .element = block_element(block, index - place.first),
        .index = index,
        .block_first = place.first,
        .block_last = place.first + block->count - 1,
    };
    return true;
}

/* Never matches, so that a seek stops at the first block that begins after the key. */
static int order_by_key(const void *item, const void *key)
{
    const struct sequence_key *own = &((const struct keyed_block *)item)->key, *wanted = key;
    bool after = own->high != wanted->high ? own->high > wanted->high : own->low > wanted->low;
    return after ? 1 : -1;
}

bool sequence_seek_block(struct sequence *sequence, struct sequence_key key,
                         struct sequence_cursor *cursor)
{
    const struct keyed_block *tail = &sequence->ends[SEQUENCE_TAIL];
    if (tail->block.count && order_by_key(tail, &key) < 0)
        return sequence_seek(sequence, sealed_end(sequence), cursor);
    struct btree_cursor sealed;
    btree_seek(&sequence->sealed, order_by_key, &key, &sealed);
    uint64_t index = btree_previous(&sealed) ? sealed_begin(sequence) + btree_rank(&sealed) : 0;
    return sequence_seek(sequence, index, cursor);
}

/* Rearranging blocks. */

/* Adds a block to the tree, so that its first element has `index`. */
static void seal_at(struct sequence *sequence, uint64_t index, struct keyed_block item)
{
    block_trim(&item.block);
    uint64_t rank = index - sealed_begin(sequence);
    if (rank == sequence->sealed.weight) {
        btree_append(&sequence->sealed, &item, 1);
        return;
    }
    struct btree_cursor cursor;
    btree_seek_rank(&sequence->sealed, rank, &cursor);
    btree_insert(&cursor, &item);
}

/* Writes back an edited copy of the block at `place`. */
static void store(struct sequence *sequence, struct place *place, struct block block)
{
    sequence->length += (uint64_t)block.count - place->item->block.count;
    sequence->bytes += block_payload(&block) - block_payload(&place->item->block);
    if (place->sealed || block.capacity > BLOCK_BYTES)
        block_trim(&block);
    if (!place->sealed)
        place->item->block = block;
    else if (block.count)
        btree_replace(&place->cursor, &(struct keyed_block){block, place->item->key});
    else
        btree_remove(&place->cursor, 1);
}

/* Makes `index` a place where the tree can take a new block. It must lie between two elements. */
static void cut(struct sequence *sequence, uint64_t index)
{
    struct place place;
    locate(sequence, index, &place);
    if (index == place.first)
        return;
    struct keyed_block left = *place.item;
    struct keyed_block right = {block_split(&left.block, index - place.first), left.key};
    if (place.item == &sequence->ends[SEQUENCE_TAIL]) {
        *place.item = right;
        seal_at(sequence, place.first, left);
        return;
    }
    if (place.sealed) {
        block_trim(&left.block);
        btree_replace(&place.cursor, &left);
    } else {
        *place.item = left;
    }
    seal_at(sequence, index, right);
}

static bool are_sparse(const struct block *block, const struct block *next)
{
    return block_used(block) + block_used(next) <= BLOCK_BYTES / 2 &&
           block->count + next->count <= BLOCK_MAX_COUNT / 2;
}

/* Joins the sealed blocks that meet at `index`, if together they fill half a block at most. */
static void mend(struct sequence *sequence, uint64_t index)
{
    if (index <= sealed_begin(sequence) || index >= sealed_end(sequence))
        return;
    struct place place;
    locate(sequence, index, &place);
    if (place.first != index)
        return;
    struct block next = place.item->block;
    struct keyed_block joined = *(struct keyed_block *)btree_previous(&place.cursor);
    if (!are_sparse(&joined.block, &next))
        return;
    block_join(&joined.block, &next);
    btree_replace(&place.cursor, &joined);
    btree_next(&place.cursor);
    btree_remove(&place.cursor, 1);
}

/* Mends both edges of the block that holds `index`. */
static void mend_around(struct sequence *sequence, uint64_t index)
{
    if (index < sealed_begin(sequence) || index >= sealed_end(sequence))
        return;
    struct place place;
    locate(sequence, index, &place);
    if (!are_sparse(&place.item->block, &(struct block){0}))
        return;
    mend(sequence, place.first + place.item->block.count);
    mend(sequence, place.first);
}

static inline void shrink_ends(struct sequence *sequence)
{
    struct block *head = &sequence->ends[SEQUENCE_HEAD].block;
    struct block *tail = &sequence->ends[SEQUENCE_TAIL].block;
    uint64_t data = sequence->bytes + sequence->length * frame_size(0);
    if (UNLIKELY((size_t)head->capacity + tail->capacity > SPARE_BYTES + SPARE_FACTOR * data)) {
        block_trim(head);
        block_trim(tail);
    }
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
        cut(sequence, (end == SEQUENCE_HEAD ? 0 : sealed_end(sequence)) + block->count / 2);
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
    sequence->length++;
    sequence->bytes += size;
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
    const struct keyed_block *nearest = end == SEQUENCE_HEAD
                                            ? btree_first(&sequence->sealed, &cursor)
                                            : btree_last(&sequence->sealed, &cursor);
    release(own);
    *own = *nearest;
    btree_remove(&cursor, 1);
}

void sequence_drop(struct sequence *sequence, enum sequence_end end, uint64_t count)
{
    assert(count <= sequence->length);
    struct block *block = &sequence->ends[end].block;
    sequence->length -= count;
    while (count > 0) {
        if (block->count == 0)
            take_over(sequence, end);
        size_t dropped = MIN_OF(count, block->count), payload = block_payload(block);
        block_drop(block, side_at(end), dropped);
        sequence->bytes -= payload - block_payload(block);
        count -= dropped;
        if (UNLIKELY(block->capacity > BLOCK_BYTES))
            block_trim(block);
    }
    shrink_ends(sequence);
}

/* Editing the middle. */

void sequence_insert(struct sequence *sequence, uint64_t index, struct slice element)
{
    assert(index <= sequence->length);
    if (index == 0 || index == sequence->length) {
        sequence_push(sequence, index == 0 ? SEQUENCE_HEAD : SEQUENCE_TAIL, element);
        return;
    }
    struct place place;
    locate(sequence, index, &place);
    struct block block = place.item->block;
    size_t framed = frame_size(element.size);
    if (block.count < BLOCK_MAX_COUNT && block_used(&block) + framed <= BLOCK_BYTES) {
        block_insert(&block, index - place.first, element);
        store(sequence, &place, block);
        return;
    }
    struct keyed_block alone = {0};
    block_reshape(&alone.block, 0, framed);
    block_insert(&alone.block, 0, element);
    cut(sequence, index);
    seal_at(sequence, index, alone);
    sequence->length++;
    sequence->bytes += element.size;
    mend_around(sequence, index - 1);
    mend_around(sequence, index + 1);
}

void sequence_replace(struct sequence *sequence, uint64_t index, struct slice element)
{
    assert(index < sequence->length);
    struct place place;
    locate(sequence, index, &place);
    struct block block = place.item->block;
    size_t position = index - place.first;
    size_t others = block_used(&block) - frame_size(block_element(&block, position).size);
    if (others > 0 && others + frame_size(element.size) > BLOCK_BYTES) {
        sequence_remove(sequence, index, 1);
        sequence_insert(sequence, index, element);
        return;
    }
    block_replace(&block, position, element);
    store(sequence, &place, block);
    mend_around(sequence, index);
    shrink_ends(sequence);
}

/* Removes the elements of a range that equal `only`, or all of them if it is NULL. */
static void remove_range(struct sequence *sequence, uint64_t index, uint64_t count,
                         const struct slice *only)
{
    assert(index <= sequence->length && count <= sequence->length - index);
    while (count > 0) {
        struct place place;
        locate(sequence, index, &place);
        struct block block = place.item->block;
        size_t position = index - place.first, after = block.count - position;
        size_t visited = MIN_OF(count, after);
        if (only)
            block_remove_equal(&block, position, visited, *only);
        else
            block_remove(&block, position, visited);
        store(sequence, &place, block);
        mend(sequence, place.first);
        count -= visited;
        index = place.first + block.count - (after - visited);
    }
    if (index > 0)
        mend_around(sequence, index - 1);
    mend_around(sequence, index);
    shrink_ends(sequence);
}

void sequence_remove(struct sequence *sequence, uint64_t index, uint64_t count)
{
    if (index == 0)
        sequence_drop(sequence, SEQUENCE_HEAD, count);
    else if (index + count == sequence->length)
        sequence_drop(sequence, SEQUENCE_TAIL, count);
    else
        remove_range(sequence, index, count, NULL);
}

void sequence_remove_equal(struct sequence *sequence, uint64_t index, uint64_t count,
                           struct slice element)
{
    remove_range(sequence, index, count, &element);
}
