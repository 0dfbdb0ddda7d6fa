/* The changes to a string. Each records its effect, and then makes the change. No bytes passed in
 * may point into the string itself. Follow a command's changes with key_changed. */
#pragma once

#include "store/keyspace/effect.h"
#include "store/types/string.h"

/* Valid until the string next changes. No key reads as an empty string. */
static inline struct slice string_of(const struct key *key)
{
    return string_bytes(key ? key->value : NULL);
}

void string_set(struct database *database, struct key *key, struct slice bytes);

/* Overwrites from `offset` on. The string grows if need be, and zeroes fill any gap. */
void string_write(struct database *database, struct key *key, size_t offset, struct slice bytes);

/* Has the result of string_set, but records only the runs of bytes that differ. */
void string_revise(struct database *database, struct key *key, struct slice bytes);

/* Records nothing: no client can see a note. */
static inline void string_remember(struct key *key, int64_t note)
{
    key->value = string_annotate(key->value, note);
}

/* Makes `name` a string with this deadline, or none for 0. `old` is the key of any type that has
 * the name now, or NULL. */
struct key *string_put(struct database *database, struct key *old, struct slice name,
                       struct slice bytes, int64_t expires_ms);

/* As string_put with no deadline, but by string_revise. */
struct key *string_put_revised(struct database *database, struct key *old, struct slice name,
                               struct slice bytes);

/* A checkpoint describes a value in the same terms. */
extern const struct effect string_set_effect, string_write_effect;
