#include "broker/pubsub/chunks.h"

#include "store/base/util.h"

void chunk_release(struct chunks *chunks, struct chunk *chunk)
{
    blob_unref(chunk->blob);
    chunk->blob = NULL;
    chunks->open_count--;
}

void chunk_renew(struct chunks *chunks, struct chunk *chunk, uint64_t audience, size_t size)
{
    /* An audience earns large chunks by filling small ones. */
    size_t capacity = size;
    if (chunk->blob && chunk->audience == audience && size <= CHUNK_FRAME_MAX_BYTES) {
        size_t grown = MIN_OF((size_t)chunk->blob->capacity * 4, CHUNK_MAX_BYTES);
        capacity = MAX_OF(size, grown);
    }
    if (chunk->blob)
        chunk_release(chunks, chunk);
    *chunk = (struct chunk){audience, blob_new(capacity, chunks->meter), 0};
    chunks->open_count++;
}

void chunks_sweep(struct chunks *chunks, bool all)
{
    for (struct chunk *chunk = chunks->slots; chunk < chunks->slots + CHUNK_SLOTS; chunk++)
        if (chunk->blob && (all || !blob_is_shared(chunk->blob)))
            chunk_release(chunks, chunk);
}
