#include "store/blocks/sequence_blocks.h"

#include "store/base/memory.h"
#include "store/blocks/sequence_place.h"

void sequence_each_block(struct sequence *sequence, block_visitor *visit, void *context)
{
    const struct block *head = &sequence->ends[SEQUENCE_HEAD].block;
    const struct block *tail = &sequence->ends[SEQUENCE_TAIL].block;
    if (head->count && !visit(head, context))
        return;
    struct place place = {0};
    for (place.sealed = btree_first(&sequence->sealed, &place.cursor); place.sealed;
         place.sealed = btree_next(&place.cursor)) {
        struct block block = place_view(sequence, &place);
        if (!visit(&block, context))
            return;
    }
    if (tail->count)
        visit(tail, context);
}

void sequence_append_block(struct sequence *sequence, const struct block *block)
{
    uint32_t size = (uint32_t)block_used(block);
    struct block copy = {memory_alloc(size), 0, size, size, block->count, block->framing};
    slice_write(copy.memory, block_frames(block));

    struct keyed_block *tail = &sequence->ends[SEQUENCE_TAIL];
    if (tail->block.count == 0) {
        block_close(&tail->block);
        tail->block = copy;
    } else if (tail->block.count + copy.count <= BLOCK_MAX_COUNT &&
               block_used(&tail->block) + size <= BLOCK_BYTES) {
        block_join(&tail->block, &copy);
    } else {
        seal_at(sequence, sealed_end(sequence), *tail);
        tail->block = copy;
    }
    sequence->taken_over[SEQUENCE_TAIL] = false;
    sequence->length += block->count;
    count_bytes(sequence, block_payload(block));
    sequence_settle_ends(sequence);
}
