/* The groups of a stream, or the consumers of a group: things in name order that also have a small
 * number. Pending entries and effects hold the number, so their size does not depend on a name. */
#pragma once

#include "store/base/slice.h"
#include "store/ds/btree.h"

/* The first field of whatever a roster holds. */
struct member {
    struct slice name;
    uint32_t number;
};

struct roster {
    struct btree by_name, by_number; /* of struct member * */
};

void roster_init(struct roster *roster);

/* Hands each member to `release`, and then frees it. */
void roster_close(struct roster *roster, void (*release)(void *member));

/* The number that the next member will get: the lowest that is unused. */
uint32_t roster_next_number(struct roster *roster);

/* Adds a member of `size` zeroed bytes. `name` and `number` must be unused. */
void *roster_add(struct roster *roster, struct slice name, uint64_t number, size_t size);

/* Frees the member. */
void roster_remove(struct roster *roster, struct member *member);

/* Each of these returns a member, or NULL. */
void *roster_find(struct roster *roster, struct slice name);
void *roster_find_number(struct roster *roster, uint64_t number);
void *roster_first(struct roster *roster, struct btree_cursor *cursor);
void *roster_next(struct btree_cursor *cursor);

/* To the first whose name does not come before that. */
void *roster_seek(struct roster *roster, struct slice name, struct btree_cursor *cursor);

/* About how much memory the members take, judged from the first `samples`. `owned` gives what one
 * holds besides itself. */
size_t roster_footprint(struct roster *roster, size_t (*owned)(void *member, size_t samples),
                        size_t samples);

static inline uint64_t roster_count(const struct roster *roster)
{
    return roster->by_name.weight;
}
