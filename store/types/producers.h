/* What a stream remembers of its idempotent producers. */
#pragma once

#include <stddef.h>

struct producers;

/* Both take NULL. */
void producers_free(struct producers *producers);
size_t producers_footprint(struct producers *producers, size_t samples);
