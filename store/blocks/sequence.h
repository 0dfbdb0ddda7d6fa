/* A sequence of byte strings packed into blocks: the body of a list or a stream.
 *
 *   head block | sealed blocks, in a B+tree weighted by element count | tail block
 *
 * Pushes and pops touch only the two ends, and any index is found in logarithmic time. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"
#include "store/ds/btree.h"

enum sequence_end { SEQUENCE_HEAD, SEQUENCE_TAIL };

/* Where elements are in order, as in a stream, each block carries the key of the element that
 * began it, so that a search needs to read one block only. */
struct sequence_key {
    uint64_t high, low;
};

struct sequence {
    struct block *ends[2]; /* one block may be both; NULL when empty */
    struct btree sealed;
    uint64_t length;
    uint64_t bytes; /* of the elements themselves */
};

/* A place in a sequence. Any change to the sequence invalidates it. */
struct sequence_cursor {
    struct sequence *sequence;
    struct slice element;
    uint64_t index;
    struct block *block;
};

void sequence_init(struct sequence *sequence);
void sequence_close(struct sequence *sequence);

/* `element` must not point into the sequence itself; nor may it for insert and replace. */
void sequence_push(struct sequence *sequence, enum sequence_end end, struct slice element);

/* Adds an element of `size` bytes at the tail for the caller to fill. Keys must rise. */
char *sequence_append_keyed(struct sequence *sequence, struct sequence_key key, size_t size);

/* Removes `count` elements from one end. Blocks that go whole are not read. */
void sequence_drop(struct sequence *sequence, enum sequence_end end, uint64_t count);

/* Puts `element` at `index`, which may be the length. Not for keyed sequences. */
void sequence_insert(struct sequence *sequence, uint64_t index, struct slice element);
void sequence_replace(struct sequence *sequence, uint64_t index, struct slice element);
void sequence_remove(struct sequence *sequence, uint64_t index, uint64_t count);

/* These return false when there is no such element. */
bool sequence_seek(struct sequence *sequence, uint64_t index, struct sequence_cursor *cursor);
bool sequence_next(struct sequence_cursor *cursor);
bool sequence_previous(struct sequence_cursor *cursor);

/* To the first element of the last block whose key is at most `key`, or else of the first block. */
bool sequence_seek_block(struct sequence *sequence, struct sequence_key key,
                         struct sequence_cursor *cursor);
