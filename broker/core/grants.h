/* Patterns of names, each with the rights that it gives. All zeroes gives none. */
#pragma once

#include "broker/core/command.h"

struct grant {
    unsigned rights;
    struct glob *glob;
    struct slice pattern;
};

struct grants {
    bool covers_all;     /* every right to every name, even the empty one */
    struct buffer items; /* of struct grant */
};

static inline size_t grants_count(const struct grants *grants)
{
    return BUFFER_COUNT(&grants->items, struct grant);
}

static inline struct grant *grants_at(const struct grants *grants, size_t index)
{
    return (struct grant *)buffer_begin(&grants->items) + index;
}

/* `pattern` is copied, and is at most GLOB_MAX_BYTES long. */
void grants_add(struct grants *grants, unsigned rights, struct slice pattern);

/* `copy` must be all zeroes. */
void grants_copy(struct grants *copy, const struct grants *grants);

/* Leaves them giving nothing. */
void grants_clear(struct grants *grants);

/* Whether one pattern matches `name` and gives all of `rights`. */
bool grants_allow(const struct grants *grants, unsigned rights, struct slice name);

/* Whether `pattern` itself, as it is spelled, gives all of `rights`. */
bool grants_include(const struct grants *grants, unsigned rights, struct slice pattern);
