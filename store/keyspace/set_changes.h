/* The changes to a set. Each records its effect, and then makes the change. Follow a command's
 * changes with key_changed. */
#pragma once

#include "store/keyspace/effect.h"
#include "store/types/dictionary.h"

/* Its names are the members. Valid until the next change. */
static inline struct dictionary *set_of(const struct key *key)
{
    return key->value;
}

/* `key` may be NULL, for the empty set. */
static inline bool set_has(const struct key *key, struct slice member)
{
    struct dictionary_entry entry;
    return key && dictionary_find(set_of(key), member, &entry);
}

/* These return false, recording nothing, if the set is already so. */
bool set_add(struct database *database, struct key *key, struct slice member);
bool set_remove(struct database *database, struct key *key, struct slice member);

/* Removes an entry that was read from the set since its last change. */
void set_remove_entry(struct database *database, struct key *key,
                      const struct dictionary_entry *entry);

/* Makes `members` the body of a new, empty set, which then owns it. */
void set_adopt(struct database *database, struct key *key, struct dictionary *members);

/* A checkpoint describes a value in the same terms. */
extern const struct effect set_add_effect;
