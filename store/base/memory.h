/* Allocation that cannot fail: when the system has no memory left, the process aborts, and the log
 * holds everything it acknowledged. Release with free(). */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "store/base/slice.h"

__attribute__((malloc, returns_nonnull)) void *memory_alloc(size_t size);
__attribute__((malloc, returns_nonnull)) void *memory_zeroed(size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *memory, size_t size);

/* A copy of `text` with a NUL after it. */
__attribute__((malloc, returns_nonnull)) char *memory_text(struct slice text);

/* Call in a child that will serve: fork does not copy the allocator's background thread. */
void memory_resume_after_fork(void);

extern const char memory_allocator_name[];

/* What an allocation really takes, which may be more than was asked for. 0 for NULL. */
size_t memory_size(const void *memory);

/* Bytes allocated by the whole process. Takes microseconds: not for a hot path. */
size_t memory_used(void);
size_t memory_resident(void);

/* The machine's memory, or the limit of this process's cgroup if that is lower. */
size_t memory_available(void);

/* memory_used, cheaply: its last reading, and what one thread has allocated and freed since. */
struct memory_gauge {
    const uint64_t *allocated, *freed;
    uint64_t offset;
};

/* Call on that thread, now and then. */
void memory_gauge_calibrate(struct memory_gauge *gauge);

static inline size_t memory_gauge_read(const struct memory_gauge *gauge)
{
    if (!gauge->allocated)
        return memory_used();
    /* Freeing what other threads have allocated since can take it below zero. */
    int64_t bytes = (int64_t)(gauge->offset + *gauge->allocated - *gauge->freed);
    return bytes > 0 ? (size_t)bytes : 0;
}
