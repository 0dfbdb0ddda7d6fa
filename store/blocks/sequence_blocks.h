/* Copying a sequence a block at a time. Not for keyed sequences. */
#pragma once

#include "store/blocks/sequence.h"

/* The block that holds `index`, which must exist. It is borrowed, and lasts as a cursor would. */
struct block sequence_block_at(struct sequence *sequence, uint64_t index);

/* Adds a copy of the elements at the tail. `block` is not empty, nor one of the sequence's own. */
void sequence_append_block(struct sequence *sequence, const struct block *block);

static inline struct slice block_frames(const struct block *block)
{
    return (struct slice){block_bytes(block) + block->begin, block_used(block)};
}
