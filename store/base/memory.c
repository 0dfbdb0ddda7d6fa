#include "store/base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/base/machine.h"
#include "store/base/util.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
size_t __sanitizer_get_current_allocated_bytes(void);

const char memory_allocator_name[] = "sanitizer";

void memory_resume_after_fork(void)
{
}

size_t memory_used(void)
{
    return __sanitizer_get_current_allocated_bytes();
}

/* A sanitizer has no counters for a thread, so its gauge reads the total each time. */
void memory_gauge_calibrate(struct memory_gauge *gauge)
{
    *gauge = (struct memory_gauge){0};
}
#else
#include <jemalloc/jemalloc.h>

const char memory_allocator_name[] = "jemalloc";

/* The background thread returns freed pages to the system even while weir is idle. It must be
 * prompt: blocks read from disk come from another arena than the written ones that they replace.
 * By default a freed run is not split for a block 64 times smaller, so spilled blocks, which
 * merge into long runs, would stay resident beside the fresh pages of the next ones. */
const char *malloc_conf = "background_thread:true,dirty_decay_ms:1000,lg_extent_max_active_fit:20";

void memory_resume_after_fork(void)
{
    mallctl("background_thread", NULL, NULL, &(bool){true}, sizeof(bool));
}

size_t memory_used(void)
{
    uint64_t epoch = 1;
    size_t allocated = 0;
    size_t size = sizeof allocated;
    mallctl("epoch", NULL, NULL, &epoch, sizeof epoch);
    mallctl("stats.allocated", &allocated, &size, NULL, 0);
    return allocated;
}

void memory_gauge_calibrate(struct memory_gauge *gauge)
{
    size_t size = sizeof gauge->allocated;
    mallctl("thread.allocatedp", &gauge->allocated, &size, NULL, 0);
    mallctl("thread.deallocatedp", &gauge->freed, &size, NULL, 0);
    gauge->offset = memory_used() - *gauge->allocated + *gauge->freed;
}
#endif

static void *checked(void *memory, size_t size)
{
    if (UNLIKELY(!memory)) {
        fprintf(stderr, "weir: out of memory allocating %zu bytes\n", size);
        abort();
    }
    return memory;
}

void *memory_alloc(size_t size)
{
    return checked(malloc(size ? size : 1), size);
}

void *memory_zeroed(size_t size)
{
    return checked(calloc(1, size ? size : 1), size);
}

void *memory_resize(void *memory, size_t size)
{
    return checked(realloc(memory, size ? size : 1), size);
}

size_t memory_size(const void *memory)
{
    return malloc_usable_size((void *)memory);
}

char *memory_text(struct slice text)
{
    char *copy = memory_alloc(text.size + 1);
    *slice_write(copy, text) = '\0';
    return copy;
}

size_t memory_resident(void)
{
    char line[128];
    if (!machine_read_line("/proc/self/status", "VmRSS:", line, sizeof line))
        return 0;
    return strtoull(line + strlen("VmRSS:"), NULL, 10) * KIB;
}

size_t memory_available(void)
{
    double limit = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    limit = machine_cgroup_limit("memory/memory.limit_in_bytes", limit); /* version 1 */
    return (size_t)machine_cgroup_limit("memory.max", limit);
}
