/* A set of globs, indexed by their literal parts, that finds those matching a text without trying
 * the rest. */
#pragma once

#include "store/base/slice.h"

struct glob_index *glob_index_new(void);

/* The index must be empty. */
void glob_index_free(struct glob_index *index);

/* `pattern` must be at most GLOB_MAX_BYTES long. The result is what glob_index_remove takes. */
struct glob_entry *glob_index_add(struct glob_index *index, struct slice pattern, void *value);
void glob_index_remove(struct glob_index *index, struct glob_entry *entry);

/* The array belongs to the index and lasts until the next call on it. */
struct glob_values {
    void *const *values;
    size_t count;
};

/* Finds the values of the globs that match `text`, each once. Returns false if the text is long,
 * and so full of near misses that it would take more than `most_steps` (see glob.h). */
bool glob_index_match(struct glob_index *index, struct slice text, size_t most_steps,
                      struct glob_values *found);
