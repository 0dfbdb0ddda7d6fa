/* Finding a block of a sequence, and taking it out and putting it back. For this folder. */
#pragma once

#include "store/blocks/sequence.h"

struct place {
    struct keyed_block *end;     /* one of these two */
    struct sealed_block *sealed; /* with `cursor` */
    struct btree_cursor cursor;
    uint64_t first; /* the index of the block's first element */
    size_t count, payload;
};

static inline uint64_t sealed_begin(const struct sequence *sequence)
{
    return sequence->ends[SEQUENCE_HEAD].block.count;
}

static inline uint64_t sealed_end(const struct sequence *sequence)
{
    return sealed_begin(sequence) + sequence->sealed.weight;
}

static inline size_t sealed_payload(const struct sealed_block *sealed)
{
    return sealed->size - sealed->framing;
}

static inline struct pages *pages_of(const struct sequence *sequence)
{
    return &sequence->backlog->pages;
}

static inline void locate(struct sequence *sequence, uint64_t index, struct place *place)
{
    if (index < sealed_begin(sequence) || index >= sealed_end(sequence)) {
        bool in_head = index < sealed_begin(sequence);
        place->end = &sequence->ends[in_head ? SEQUENCE_HEAD : SEQUENCE_TAIL];
        place->sealed = NULL;
        place->first = in_head ? 0 : sealed_end(sequence);
        place->count = place->end->block.count;
        place->payload = block_payload(&place->end->block);
        return;
    }
    place->end = NULL;
    place->sealed =
        btree_seek_rank(&sequence->sealed, index - sealed_begin(sequence), &place->cursor);
    place->first = sealed_begin(sequence) + btree_rank(&place->cursor);
    place->count = place->sealed->count;
    place->payload = sealed_payload(place->sealed);
}

/* The sealed block nearest to an end, or NULL. */
static inline struct sealed_block *nearest_sealed(struct sequence *sequence, enum sequence_end end,
                                                  struct btree_cursor *cursor)
{
    return end == SEQUENCE_HEAD ? btree_first(&sequence->sealed, cursor)
                                : btree_last(&sequence->sealed, cursor);
}

/* The block, to read. Its memory is borrowed. */
struct block place_view(struct sequence *sequence, const struct place *place);

/* A sealed block's memory, for the caller to own. Its item must then be replaced or removed. */
struct keyed_block unseal(struct sequence *sequence, const struct sealed_block *sealed);

/* Gives the block's memory to a page. */
struct sealed_block seal(struct sequence *sequence, struct keyed_block item);

/* Seals a block into the tree, so that its first element has `index`. */
void seal_at(struct sequence *sequence, uint64_t index, struct keyed_block item);

/* Drops, unread, the whole sealed blocks from the cursor on that `count` elements cover. Returns
 * how many elements that was; the caller takes them off the length. */
uint64_t drop_blocks(struct sequence *sequence, struct btree_cursor *cursor, uint64_t count);

/* Makes `index` a place where the tree can take a new block. It must lie between two elements. */
void sequence_cut(struct sequence *sequence, uint64_t index);

/* Call after any change: gives back spare room, and tells the backlog what the ends now hold. */
void sequence_settle_ends(struct sequence *sequence);

/* Starts loading the blocks beyond an end, if the pops there will soon reach a cold one. */
void sequence_read_ahead_from(struct sequence *sequence, enum sequence_end end);

/* A loss is given in two's complement. */
static inline void count_bytes(struct sequence *sequence, uint64_t change)
{
    sequence->bytes += change;
    sequence->backlog->element_bytes += change;
}
