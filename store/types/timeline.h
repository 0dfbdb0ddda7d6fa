/* A group's pending entries in order of time, without an item for each: neighbours that share a
 * time form a run. Entries with the same time keep the order in which they were given it, by their
 * `turn`, which goes up whenever the ids go down. Turns are not saved.
 *
 *     entries   1 @20 | 2 @20 | 3 @35 | 4 @20 | 5 @31 | 6 @31
 *     runs      @20 1-4, three of them | @31 5-6 | @35 3
 *
 * There is one timeline for the entries that consumers hold, and one for those released. */
#pragma once

#include "store/types/pending.h"

void timelines_init(struct pending_list *list);

/* For pending.c. `entries` are neighbours in the list, and the first function sets their turns.
 * `before` is the id of the entry before them, or zero. */
void timeline_enter(struct pending_list *list, struct pending *entries, size_t count,
                    struct stream_id before);
void timeline_leave(struct pending_list *list, const struct pending *entries, size_t count);

/* Leaves a pending entry out of its timeline until it is next assigned, so that one which can never
 * be handed out is not met again and again. */
void timeline_set_aside(struct pending_list *list, struct stream_id id);

/* The same for an entry that its stream has lost, which a later policy must still time out. */
void timeline_set_lost_aside(struct pending_list *list, struct stream_id id);

/* Looks at up to `most` entries, and puts those that were lost back. Returns how many it saw. */
size_t timeline_put_lost_back(struct pending_list *list, size_t most);

/* The earliest time in a timeline, or INT64_MAX. */
int64_t timeline_first_ms(struct btree *timeline);

/* A pass over the entries whose times lie between two, both included. Any change to the list
 * invalidates it. */
struct timeline_walk {
    struct pending_list *list;
    int64_t until_ms;
    struct btree_cursor run, entry;
    uint32_t left; /* of the run */
};

/* `timeline` is one of the list's two. Both return NULL at the end. */
const struct pending *timeline_walk_start(struct timeline_walk *walk, struct pending_list *list,
                                          struct btree *timeline, int64_t from_ms,
                                          int64_t until_ms);
const struct pending *timeline_walk_next(struct timeline_walk *walk);
