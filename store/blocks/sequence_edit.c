/* Changes to the middle of a sequence. A sealed block is unsealed, edited and sealed anew. */
#include <assert.h>

#include "store/blocks/sequence_place.h"

/* The block, to edit. Follow with `store`. */
static struct block take(struct sequence *sequence, const struct place *place)
{
    return place->end ? place->end->block : unseal(sequence, place->sealed).block;
}

/* Puts a block back without counting it. */
static void put(struct sequence *sequence, struct place *place, struct block block)
{
    if (place->end) {
        if (block.capacity > BLOCK_BYTES)
            block_trim(&block);
        place->end->block = block;
    } else if (block.count) {
        struct sealed_block sealed =
            seal(sequence, (struct keyed_block){block, place->sealed->key});
        btree_replace(&place->cursor, &sealed);
    } else {
        block_close(&block);
        btree_remove(&place->cursor, 1);
    }
}

static void store(struct sequence *sequence, struct place *place, struct block block)
{
    sequence->length += (uint64_t)block.count - place->count;
    count_bytes(sequence, block_payload(&block) - place->payload);
    put(sequence, place, block);
}

void sequence_cut(struct sequence *sequence, uint64_t index)
{
    struct place place;
    locate(sequence, index, &place);
    if (index == place.first)
        return;
    struct keyed_block left = {take(sequence, &place),
                               place.end ? place.end->key : place.sealed->key};
    struct keyed_block right = {block_split(&left.block, index - place.first), left.key};
    if (place.end == &sequence->ends[SEQUENCE_TAIL]) {
        *place.end = right;
        seal_at(sequence, place.first, left);
    } else {
        put(sequence, &place, left.block);
        seal_at(sequence, index, right);
    }
}

static bool is_sparse(size_t size, size_t count)
{
    return size <= BLOCK_BYTES / 2 && count <= BLOCK_MAX_COUNT / 2;
}

/* Joins the sealed blocks that meet at `index`, if together they fill half a block at most. That is
 * not worth waiting for the disk. */
static void mend(struct sequence *sequence, uint64_t index)
{
    if (index <= sealed_begin(sequence) || index >= sealed_end(sequence))
        return;
    struct place place;
    locate(sequence, index, &place);
    if (place.first != index)
        return;
    struct sealed_block next = *place.sealed;
    const struct sealed_block *previous = btree_previous(&place.cursor);
    if (!is_sparse((size_t)previous->size + next.size, previous->count + next.count) ||
        !previous->page->memory || !next.page->memory)
        return;
    struct keyed_block joined = unseal(sequence, previous), rest = unseal(sequence, &next);
    block_join(&joined.block, &rest.block);
    struct sealed_block sealed = seal(sequence, joined);
    btree_replace(&place.cursor, &sealed);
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
    if (!place.sealed || !is_sparse(place.sealed->size, place.count))
        return;
    mend(sequence, place.first + place.count);
    mend(sequence, place.first);
}

void sequence_insert(struct sequence *sequence, uint64_t index, struct slice element)
{
    assert(index <= sequence->length);
    if (index == 0 || index == sequence->length) {
        sequence_push(sequence, index == 0 ? SEQUENCE_HEAD : SEQUENCE_TAIL, element);
        return;
    }
    struct place place;
    locate(sequence, index, &place);
    struct block block = place_view(sequence, &place);
    size_t framed = frame_size(element.size);
    if (block.count < BLOCK_MAX_COUNT && block_used(&block) + framed <= BLOCK_BYTES) {
        block = take(sequence, &place);
        block_insert(&block, index - place.first, element);
        store(sequence, &place, block);
        sequence_settle_ends(sequence);
        return;
    }
    struct keyed_block alone = {0};
    block_reshape(&alone.block, 0, framed);
    block_insert(&alone.block, 0, element);
    sequence_cut(sequence, index);
    seal_at(sequence, index, alone);
    sequence->length++;
    count_bytes(sequence, element.size);
    mend_around(sequence, index - 1);
    mend_around(sequence, index + 1);
    sequence_settle_ends(sequence);
}

void sequence_replace(struct sequence *sequence, uint64_t index, struct slice element)
{
    assert(index < sequence->length);
    struct place place;
    locate(sequence, index, &place);
    struct block block = place_view(sequence, &place);
    size_t position = index - place.first;
    size_t others = block_used(&block) - frame_size(block_element(&block, position).size);
    if (others > 0 && others + frame_size(element.size) > BLOCK_BYTES) {
        sequence_remove(sequence, index, 1);
        sequence_insert(sequence, index, element);
        return;
    }
    block = take(sequence, &place);
    block_replace(&block, position, element);
    store(sequence, &place, block);
    mend_around(sequence, index);
    sequence_settle_ends(sequence);
}

static bool holds_equal(const struct block *block, struct slice element)
{
    const char *at = block_bytes(block) + block->begin;
    for (size_t i = 0; i < block->count; i++, at = frame_end(frame_read(at)))
        if (slice_equal(frame_read(at), element))
            return true;
    return false;
}

/* Removes the elements of a range that equal `only`, or all of them if it is NULL. */
static void remove_range(struct sequence *sequence, uint64_t index, uint64_t count,
                         const struct slice *only)
{
    assert(index <= sequence->length && count <= sequence->length - index);
    while (count > 0) {
        struct place place;
        locate(sequence, index, &place);
        if (!only && place.sealed && place.first == index && place.count <= count) {
            uint64_t dropped = drop_blocks(sequence, &place.cursor, count);
            sequence->length -= dropped;
            count -= dropped;
            continue;
        }
        struct block block = place_view(sequence, &place);
        size_t position = index - place.first, after = block.count - position;
        size_t visited = MIN_OF(count, after);
        if (!only || holds_equal(&block, *only)) {
            block = take(sequence, &place);
            if (only)
                block_remove_equal(&block, position, visited, *only);
            else
                block_remove(&block, position, visited);
            store(sequence, &place, block);
            mend(sequence, place.first);
        }
        count -= visited;
        if (count > 0) {
            sequence_settle_ends(sequence);
            backlog_relieve(sequence->backlog);
        }
        index = place.first + block.count - (after - visited);
    }
    if (index > 0)
        mend_around(sequence, index - 1);
    mend_around(sequence, index);
    sequence_settle_ends(sequence);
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
