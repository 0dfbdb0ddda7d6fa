/* What the keyspace needs from each type of value. */
#pragma once

#include "store/keyspace/effect.h"

/* Freeing this many allocations takes some tens of microseconds. */
enum { MANY_ALLOCATIONS = 1024 };

struct value_kind {
    const char *name; /* as TYPE gives it */
    void *(*create)(struct keyspace *keyspace);
    void (*destroy)(void *value);
    bool (*is_spent)(const void *value); /* optional: whether its key should go */

    /* Fills the new, empty `key` from `source`, through the functions that record effects. So no
     * effect ever depends on a second key. */
    void (*copy)(struct database *database, struct key *key, void *source);

    /* About how many bytes it takes, from a look at no more than about `samples` elements. */
    size_t (*footprint)(void *value, size_t samples);

    /* Redis's name for the nearest of its own layouts, for OBJECT ENCODING. */
    const char *(*encoding)(const void *value);

    /* Optional. Called before `destroy`, to give up what only the keyspace's thread may touch.
     * Returns whether the rest is worth destroying on another thread. */
    bool (*let_go)(void *value);

    /* Optional. Where it keeps the time of its alarm, for alarm.c. */
    int64_t *(*alarm)(void *value);
};

extern const struct value_kind list_kind, stream_kind, string_kind, hash_kind, set_kind, zset_kind,
    schedule_kind;
extern const struct value_kind *const value_kinds[TYPE_LIMIT];

static inline const struct value_kind *key_kind(const struct key *key)
{
    return value_kinds[key->type];
}

/* The body of a list or the entries of a stream; NULL for any other type. */
struct sequence *key_sequence(const struct key *key);
