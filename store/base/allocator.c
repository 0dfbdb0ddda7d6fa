#include "store/base/allocator.h"

#include "store/base/memory.h"
#include "store/base/util.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
bool allocator_read_stats(UNUSED struct allocator_stats *stats)
{
    return false;
}

/* A sanitizer keeps freed memory on purpose. */
void allocator_purge(void)
{
}
#else
#include <jemalloc/jemalloc.h>
#include <stdio.h>

bool allocator_read_stats(struct allocator_stats *stats)
{
    size_t size = sizeof(size_t);
    stats->allocated = memory_used(); /* which also renews the others */
    return mallctl("stats.active", &stats->active, &size, NULL, 0) == 0 &&
           mallctl("stats.resident", &stats->resident, &size, NULL, 0) == 0;
}

void allocator_purge(void)
{
    char name[32];
    snprintf(name, sizeof name, "arena.%d.purge", MALLCTL_ARENAS_ALL);
    mallctl(name, NULL, NULL, NULL, 0);
}
#endif
