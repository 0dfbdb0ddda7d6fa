/* What the keyspace needs from each type of value. */
#pragma once

#include "store/keyspace/effect.h"

struct value_kind {
    const char *name; /* as TYPE gives it */
    void *(*create)(void);
    void (*destroy)(void *value);
    bool (*is_spent)(const void *value); /* optional: whether its key should go */

    /* Fills the new, empty `key` from `source`, through the functions that record effects. So no
     * effect ever depends on a second key. */
    void (*copy)(struct database *database, struct key *key, void *source);

    /* About how many bytes it takes, from a look at no more than about `samples` elements. */
    size_t (*footprint)(void *value, size_t samples);

    /* Redis's name for the nearest of its own layouts, for OBJECT ENCODING. */
    const char *(*encoding)(const void *value);
};

extern const struct value_kind list_kind, stream_kind, string_kind, hash_kind, set_kind, zset_kind;
extern const struct value_kind *const value_kinds[TYPE_LIMIT];

static inline const struct value_kind *key_kind(const struct key *key)
{
    return value_kinds[key->type];
}
