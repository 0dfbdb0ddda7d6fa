/* Reference-counted bytes. Any thread may take or drop a reference; only the creator appends,
 * and never over bytes that someone else may still read. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct blob {
    atomic_size_t *meter; /* counts this blob's memory for as long as it lives */
    atomic_uint references;
    uint32_t capacity;
    char data[];
};

struct blob *blob_new(size_t capacity, atomic_size_t *meter);
void blob_unref(struct blob *blob);

static inline struct blob *blob_ref(struct blob *blob)
{
    atomic_fetch_add_explicit(&blob->references, 1, memory_order_relaxed);
    return blob;
}

static inline bool blob_is_shared(struct blob *blob)
{
    return atomic_load_explicit(&blob->references, memory_order_acquire) > 1;
}
