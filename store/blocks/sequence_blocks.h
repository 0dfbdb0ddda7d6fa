/* Copying a sequence a block at a time. Not for keyed sequences. */
#pragma once

#include "store/blocks/sequence.h"

/* The block is borrowed, and not empty. Must not change the sequence. Returns whether to go on. */
typedef bool block_visitor(const struct block *block, void *context);

/* From the head to the tail. Waits for blocks that are on disk, as a cursor does. */
void sequence_each_block(struct sequence *sequence, block_visitor *visit, void *context);

/* Adds a copy of the elements at the tail. `block` is not empty, nor one of the sequence's own. */
void sequence_append_block(struct sequence *sequence, const struct block *block);

static inline struct slice block_frames(const struct block *block)
{
    return (struct slice){block_bytes(block) + block->begin, block_used(block)};
}
