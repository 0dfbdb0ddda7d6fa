/* Scratch memory with one lifetime, freed all at once. All zeroes is an empty arena. */
#pragma once

#include "store/base/slice.h"

struct arena {
    struct arena_page *pages; /* newest first */
    size_t used;              /* of the newest page */
};

__attribute__((returns_nonnull)) void *arena_alloc(struct arena *arena, size_t size);
struct slice arena_copy(struct arena *arena, struct slice bytes);

/* Frees everything allocated, but keeps one small page for the next use. */
void arena_reset(struct arena *arena);
void arena_close(struct arena *arena);
