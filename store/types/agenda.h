/* The groups of a stream that have a policy, in the order in which they next need attention. */
#pragma once

#include "store/types/group.h"

void agenda_init(struct btree *agenda);

/* The group must have a policy, and be in the agenda for the last two. */
void agenda_add(struct btree *agenda, struct group *group, int64_t attend_ms);
void agenda_remove(struct btree *agenda, struct group *group);
void agenda_move(struct btree *agenda, struct group *group, int64_t attend_ms);

/* Both return NULL at the end. */
struct group *agenda_first(struct btree *agenda, struct btree_cursor *cursor);
struct group *agenda_next(struct btree_cursor *cursor);
