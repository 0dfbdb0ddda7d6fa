/* Strings that are worked out from others in their database. The log is given the recipe instead of
 * a large result. That is right only if replay finds the sources as they were, which it may not for
 * the time that a checkpoint was reading them: so during one, the result is recorded after all.
 *
 * A NULL source is a name that has no key. Follow a command's changes with key_changed. */
#pragma once

#include "store/keyspace/effect.h"
#include "store/types/bitmap.h"

struct string_sources {
    struct key **keys; /* strings, or NULL */
    size_t count;
};

size_t sources_longest_bytes(struct string_sources sources);

/* Makes `name` a string with no deadline. `old` is the key of any type that has the name now, or
 * NULL, and may be a source. Some source is not empty. */
struct key *string_put_combined(struct database *database, struct key *old, struct slice name,
                                enum bitmap_operation operation, struct string_sources sources);

/* `united` is the union of the sources as a dense sketch, under the header that `key` has now. */
void string_set_united(struct database *database, struct key *key, struct string_sources sources,
                       struct slice united);

extern const struct effect *const recipe_effects[];
