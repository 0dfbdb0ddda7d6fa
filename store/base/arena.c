#include "store/base/arena.h"

#include <stdalign.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/util.h"

#define PAGE_BYTES (16 * KIB - sizeof(struct arena_page))

struct arena_page {
    struct arena_page *next;
    size_t capacity;
    alignas(max_align_t) char data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->pages || arena->pages->capacity - arena->used < size) {
        size_t capacity = MAX_OF(size, PAGE_BYTES);
        struct arena_page *page = memory_alloc(sizeof *page + capacity);
        page->next = arena->pages;
        page->capacity = capacity;
        *arena = (struct arena){.pages = page};
    }
    arena->used += size;
    return arena->pages->data + arena->used - size;
}

struct slice arena_copy(struct arena *arena, struct slice bytes)
{
    char *copy = arena_alloc(arena, bytes.size);
    slice_write(copy, bytes);
    return (struct slice){copy, bytes.size};
}

void arena_reset(struct arena *arena)
{
    while (arena->pages && (arena->pages->next || arena->pages->capacity > PAGE_BYTES)) {
        struct arena_page *page = arena->pages;
        arena->pages = page->next;
        free(page);
    }
    arena->used = 0;
}

void arena_close(struct arena *arena)
{
    arena_reset(arena);
    free(arena->pages);
    arena->pages = NULL;
}
