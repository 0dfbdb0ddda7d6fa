/* A sequence of byte strings packed into blocks: the body of a list or a stream.
 *
 *   head block | sealed blocks, in a B+tree weighted by element count | tail block
 *
 * Pushes and pops touch only the two ends, and any index is found in logarithmic time. Any of the
 * three parts may be empty. An end that runs dry takes over the nearest block; when that is the
 * other end's, the two trade places, so a short queue goes round two allocations without copying.
 */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"
#include "store/base/trend.h"
#include "store/blocks/backlog.h"
#include "store/blocks/block.h"
#include "store/ds/btree.h"

/* Stored in the log: never renumber. */
enum sequence_end { SEQUENCE_HEAD = 0, SEQUENCE_TAIL = 1 };

/* Where elements are in order, as in a stream, each block carries the key of the element that
 * began it, so that a search needs to read one block only. */
struct sequence_key {
    uint64_t high, low;
};

struct keyed_block {
    struct block block;
    struct sequence_key key;
};

struct sealed_block {
    struct page *page;
    struct sequence_key key;
    uint32_t size;
    uint16_t count, framing; /* as in struct block */
};

struct sequence {
    uint64_t length;
    uint64_t bytes; /* of the elements themselves */
    struct keyed_block ends[2];
    struct btree sealed; /* of struct sealed_block, none of them empty */

    struct backlog *backlog;
    struct link link; /* in one of the backlog's chains while `end_bytes` is not 0 */
    size_t end_bytes;
    bool taken_over[2]; /* that end's block was filled elsewhere, and pops have reached it */
    bool changed;
    bool has_dead_letters;   /* some were pushed here since the start */
    uint32_t crossed_at_kib; /* how much the backlog had loaded when pops last left a block */
    struct trend trend;      /* of its length */
};

/* A place in a sequence. Any change to the sequence invalidates it, and so does the end of the
 * command. Moving to a block that is on disk waits for it: see sequence_survey. */
struct sequence_cursor {
    struct sequence *sequence;
    struct slice element;
    uint64_t index;
    uint64_t block_first, block_last; /* the indexes that the element's block spans */
};

/* A sequence must not move. */
void sequence_init(struct sequence *sequence, struct backlog *backlog);

/* Takes constant time, and leaves the sequence empty and owning nothing. */
void sequence_close(struct sequence *sequence);

/* `element` must not point into the sequence itself, here or below. No element may be larger than
 * BLOCK_MAX_ELEMENT_BYTES. */
void sequence_push(struct sequence *sequence, enum sequence_end end, struct slice element);

/* Adds an element of `size` bytes at the tail for the caller to fill. Keys must rise. */
char *sequence_append_keyed(struct sequence *sequence, struct sequence_key key, size_t size);

/* Removes `count` elements from one end. Blocks that go whole are not read. */
void sequence_drop(struct sequence *sequence, enum sequence_end end, uint64_t count);

/* Puts `element` at `index`, which may be the length. Not for keyed sequences. */
void sequence_insert(struct sequence *sequence, uint64_t index, struct slice element);

/* In a keyed sequence, `element` must be no larger than the one it replaces. */
void sequence_replace(struct sequence *sequence, uint64_t index, struct slice element);

void sequence_remove(struct sequence *sequence, uint64_t index, uint64_t count);

/* Of the `count` elements from `index` on, removes those equal to `element`, in one pass. */
void sequence_remove_equal(struct sequence *sequence, uint64_t index, uint64_t count,
                           struct slice element);

/* These return false, and leave the cursor alone, when there is no such element. */
bool sequence_seek(struct sequence *sequence, uint64_t index, struct sequence_cursor *cursor);

/* The index of the first element of the last block whose key is at most `key`, or else 0. Reads no
 * block. */
uint64_t sequence_block_index(struct sequence *sequence, struct sequence_key key);

/* To that element. */
bool sequence_seek_block(struct sequence *sequence, struct sequence_key key,
                         struct sequence_cursor *cursor);

static inline bool sequence_seek_end(struct sequence *sequence, enum sequence_end end,
                                     struct sequence_cursor *cursor)
{
    return sequence_seek(sequence, end == SEQUENCE_HEAD ? 0 : sequence->length - 1, cursor);
}

/* About how much memory the blocks take, sealed ones judged by their mean element. */
static inline size_t sequence_footprint(const struct sequence *sequence)
{
    const struct block *head = &sequence->ends[SEQUENCE_HEAD].block;
    const struct block *tail = &sequence->ends[SEQUENCE_TAIL].block;
    uint64_t count = sequence->sealed.weight;
    uint64_t payload = sequence->bytes - block_payload(head) - block_payload(tail);
    return (size_t)head->capacity + tail->capacity +
           (count ? count * frame_size(payload / count) : 0);
}

static inline bool sequence_next(struct sequence_cursor *cursor)
{
    if (UNLIKELY(cursor->index == cursor->block_last))
        return sequence_seek(cursor->sequence, cursor->index + 1, cursor);
    cursor->element = frame_read(frame_end(cursor->element));
    cursor->index++;
    return true;
}

static inline bool sequence_previous(struct sequence_cursor *cursor)
{
    if (UNLIKELY(cursor->index == cursor->block_first))
        return cursor->index > 0 && sequence_seek(cursor->sequence, cursor->index - 1, cursor);
    cursor->element = frame_read_back(frame_begin(cursor->element));
    cursor->index--;
    return true;
}

/* One step further from `end`. */
static inline bool sequence_step_from(struct sequence_cursor *cursor, enum sequence_end end)
{
    return end == SEQUENCE_HEAD ? sequence_next(cursor) : sequence_previous(cursor);
}

/* The same, for a pass over what may be more than fits in memory. Elements that the caller has
 * passed, in this sequence or any other, may be gone afterwards. */
static inline bool sequence_scan_from(struct sequence_cursor *cursor, enum sequence_end end)
{
    if (UNLIKELY(cursor->index ==
                 (end == SEQUENCE_HEAD ? cursor->block_last : cursor->block_first)))
        pages_shed(&cursor->sequence->backlog->pages);
    return sequence_step_from(cursor, end);
}

/* Blocks on disk. */

struct cold_blocks {
    struct buffer pages; /* of struct page * */
    size_t bytes;        /* theirs, and an allowance for what a command makes of each element */
    size_t limit_bytes;
    size_t seen_bytes;       /* of the sealed blocks surveyed, cold or not */
    const struct page *last; /* of those; it is not counted again */
};

/* A survey stops here. Any one element, with its neighbour, can be had however large it is. */
static inline bool cold_blocks_are_too_many(const struct cold_blocks *cold)
{
    return cold->bytes > cold->limit_bytes && BUFFER_COUNT(&cold->pages, struct page *) > 2;
}

/* Adds the blocks that reading `count` elements from `index` would have to wait for, and counts a
 * use of the others. */
void sequence_survey(struct sequence *sequence, uint64_t index, uint64_t count,
                     struct cold_blocks *cold);

/* False also if there is no such element. */
bool sequence_has_in_memory(struct sequence *sequence, uint64_t index);

/* Whether any element from `index` on is only on disk. */
bool sequence_is_cold_from(struct sequence *sequence, uint64_t index);

/* How many elements from `index` on lie in the blocks that begin within `bytes` of its own. */
uint64_t sequence_count_within(struct sequence *sequence, uint64_t index, size_t bytes);

/* Starts loading the blocks that a reader at `index` will soon reach. */
void sequence_read_ahead(struct sequence *sequence, uint64_t index, bool backward);

/* For the backlog. The first asks for the blocks that the second could join the ends to, and
 * returns the load to wait for. */
uint64_t sequence_prefetch_joins(struct sequence *sequence);
void sequence_seal_ends(struct sequence *sequence);

/* For loading a checkpoint. The end must be empty; a sealed block goes after the others. */
void sequence_restore_end(struct sequence *sequence, enum sequence_end end,
                          struct keyed_block item);
void sequence_restore_sealed(struct sequence *sequence, const struct sealed_block *sealed);
void sequence_restore_block(struct sequence *sequence, struct keyed_block item);
