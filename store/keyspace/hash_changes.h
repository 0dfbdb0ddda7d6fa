/* The changes to a hash. Each records its effect, and then makes the change. Follow a command's
 * changes with key_changed. */
#pragma once

#include "store/keyspace/effect.h"
#include "store/types/dictionary.h"

/* Valid until the next change. */
static inline struct dictionary *hash_of(const struct key *key)
{
    return key->value;
}

/* `key` may be NULL, for a hash without fields. */
static inline bool hash_get(const struct key *key, struct slice field, struct slice *value)
{
    struct dictionary_entry entry;
    if (!key || !dictionary_find(hash_of(key), field, &entry))
        return false;
    *value = entry.value;
    return true;
}

/* Returns whether the field is new. Neither string may point into the hash itself. */
bool hash_put(struct database *database, struct key *key, struct slice field, struct slice value);

/* Returns false, recording nothing, if there is no such field. */
bool hash_remove(struct database *database, struct key *key, struct slice field);

/* Makes `fields` the body of a new, empty hash, which then owns it. */
void hash_adopt(struct database *database, struct key *key, struct dictionary *fields);

/* A checkpoint describes a value in the same terms. */
extern const struct effect hash_put_effect;
