#include "store/base/blob.h"

#include <assert.h>
#include <stdlib.h>

#include "store/base/memory.h"

struct blob *blob_new(size_t capacity, atomic_size_t *meter)
{
    assert(capacity <= UINT32_MAX);
    struct blob *blob = memory_alloc(sizeof *blob + capacity);
    blob->meter = meter;
    blob->capacity = (uint32_t)capacity;
    atomic_init(&blob->references, 1);
    atomic_fetch_add_explicit(meter, sizeof *blob + capacity, memory_order_relaxed);
    return blob;
}

void blob_unref(struct blob *blob)
{
    if (atomic_fetch_sub_explicit(&blob->references, 1, memory_order_acq_rel) > 1)
        return;
    atomic_fetch_sub_explicit(blob->meter, sizeof *blob + blob->capacity, memory_order_relaxed);
    free(blob);
}
