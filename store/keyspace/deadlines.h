/* Keys in the order of some time that each has. */
#pragma once

#include "store/ds/btree.h"

struct key;

struct key_deadline {
    int64_t due_ms;
    struct key *key;
};

extern const struct btree_type key_deadline_type;

void deadlines_add(struct btree *deadlines, struct key *key, int64_t due_ms);

/* It must be there, with that time. */
void deadlines_remove(struct btree *deadlines, struct key *key, int64_t due_ms);

/* To the first that is due then or later. */
const struct key_deadline *deadlines_seek(struct btree *deadlines, int64_t due_ms,
                                          struct btree_cursor *cursor);

/* The soonest, or NULL. */
const struct key_deadline *deadlines_first(struct btree *deadlines);
