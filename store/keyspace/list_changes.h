/* The changes to a list. Each records its effect, and then makes the change. No element passed in
 * may point into the list itself. Follow a command's changes with key_changed. */
#pragma once

#include "store/blocks/sequence.h"
#include "store/keyspace/effect.h"

static inline struct sequence *list_of(const struct key *key)
{
    return key->value;
}

void list_push(struct database *database, struct key *key, enum sequence_end end,
               struct slice element);

/* Pushes all of a block's elements, one at least, at the tail. */
void list_append_block(struct database *database, struct key *key, const struct block *block);
void list_append_all(struct database *database, struct key *key, struct sequence *elements);

/* Has the result of list_append_all from another list, but records only its name where it can. */
void list_copy(struct database *database, struct key *key, const struct database *from,
               const struct key *source);

/* Removes `count` elements from one end: at least one, and no more than there are. */
void list_drop(struct database *database, struct key *key, enum sequence_end end, uint64_t count);

/* Puts `element` at `index`, which may be the length. */
void list_insert(struct database *database, struct key *key, uint64_t index, struct slice element);
void list_replace(struct database *database, struct key *key, uint64_t index, struct slice element);

/* Of the `count` elements from `index` on, removes the first and all that are equal to it. */
void list_remove_alike(struct database *database, struct key *key, uint64_t index, uint64_t count);

extern const struct effect list_copy_effect;
