/* Where frames are written. Frames for the same audience go side by side in one blob, so that each
 * subscriber's queue is a few long ranges, and holds on to nothing that was meant for others. */
#pragma once

#include "store/base/blob.h"
#include "store/base/util.h"

#define CHUNK_MAX_BYTES (64 * KIB - sizeof(struct blob))
/* A larger frame gets a blob of its own size, since it could leave much of a chunk unused. */
#define CHUNK_FRAME_MAX_BYTES (8 * KIB)

enum { CHUNK_SLOTS = 4096 };

struct chunk {
    uint64_t audience;
    struct blob *blob;
    size_t used;
};

/* All zeroes but `meter` is empty. */
struct chunks {
    atomic_size_t *meter;
    size_t open_count;
    struct chunk slots[CHUNK_SLOTS];
};

void chunk_renew(struct chunks *chunks, struct chunk *chunk, uint64_t audience, size_t size);

/* A chunk with room for `size` more bytes. `audience` is a hash of the set of subscribers. */
static inline struct chunk *chunks_reserve(struct chunks *chunks, uint64_t audience, size_t size)
{
    struct chunk *chunk = &chunks->slots[audience % CHUNK_SLOTS];
    if (chunk->blob && chunk->audience == audience) {
        if (!blob_is_shared(chunk->blob))
            chunk->used = 0;
        if (chunk->blob->capacity - chunk->used >= size)
            return chunk;
    }
    chunk_renew(chunks, chunk, audience, size);
    return chunk;
}

/* Frees the blobs that no subscriber needs any more, or lets go of them all. */
void chunks_sweep(struct chunks *chunks, bool all);

/* Lets go of a chunk's blob. */
void chunk_release(struct chunks *chunks, struct chunk *chunk);
