/* What the allocator has to say for itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct allocator_stats {
    size_t allocated; /* to the program */
    size_t active;    /* in pages that hold some of that */
    size_t resident;  /* with its own records, and free pages that it has yet to give back */
};

/* Returns false under a sanitizer, whose allocator does not tell. */
bool allocator_read_stats(struct allocator_stats *stats);

/* Gives free pages back to the system now. */
void allocator_purge(void);
