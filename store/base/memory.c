#include "store/base/memory.h"

#include <limits.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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
 * prompt: blocks read from disk come from another arena than the written ones that they replace. */
const char *malloc_conf = "background_thread:true,dirty_decay_ms:1000";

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

/* The first line of the file at `path` that starts with `prefix`, without its newline. */
static bool read_line(const char *path, const char *prefix, char *line, int capacity)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = false;
    while (!found && fgets(line, capacity, file))
        found = strncmp(line, prefix, strlen(prefix)) == 0;
    fclose(file);
    if (found)
        line[strcspn(line, "\n")] = '\0';
    return found;
}

size_t memory_resident(void)
{
    char line[128];
    if (!read_line("/proc/self/status", "VmRSS:", line, sizeof line))
        return 0;
    return strtoull(line + strlen("VmRSS:"), NULL, 10) * KIB;
}

static size_t lowered_by_file(size_t limit, const char *path)
{
    char line[64];
    size_t value = read_line(path, "", line, sizeof line) ? strtoull(line, NULL, 10) : 0;
    return value && value < limit ? value : limit; /* "max" reads as 0 */
}

size_t memory_available(void)
{
    size_t limit = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    limit = lowered_by_file(limit, "/sys/fs/cgroup/memory/memory.limit_in_bytes");

    char line[PATH_MAX];
    if (!read_line("/proc/self/cgroup", "0::", line, sizeof line))
        return limit;
    /* A limit on any enclosing group binds this process too. */
    for (char *group = line + strlen("0::");;) {
        char path[PATH_MAX + 32];
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/memory.max", group);
        limit = lowered_by_file(limit, path);
        char *slash = strrchr(group, '/');
        if (!slash)
            return limit;
        *slash = '\0';
    }
}
