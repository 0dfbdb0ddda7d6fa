/* The segment files, and what still needs each of them. A file is appended to by one run of the
 * server only, and is removed whole. */
#pragma once

#include "store/blocks/segment_file.h"
#include "store/ds/btree.h"

struct segment {
    uint32_t number;
    uint64_t id;
    uint64_t length; /* written and synced */
    uint64_t live_bytes;
    size_t users;       /* reads and writes under way */
    bool in_checkpoint; /* the installed one names it */
    bool in_next_checkpoint;
    bool is_stuck; /* a block in it could not be read to be moved, so trying again gains nothing */
};

struct segments {
    struct btree by_number; /* of struct segment * */
    struct segment *open;   /* takes new blocks; may be NULL */
    uint32_t last_number;
    uint64_t file_bytes; /* start a new file past this size */
    uint64_t total_bytes, live_bytes;
};

void segments_init(struct segments *segments);
void segments_close(struct segments *segments);

struct segment *segments_find(struct segments *segments, uint32_t number);

/* Finds a segment that a checkpoint names, adding it if need be. */
struct segment *segments_restore(struct segments *segments, uint32_t number);

/* The segment to append to, which may have no file yet. */
struct segment *segments_open(struct segments *segments);

void segment_set_length(struct segments *segments, struct segment *segment, uint64_t length);
void segments_add_live(struct segments *segments, struct extent extent);
void segments_remove_live(struct segments *segments, struct extent extent);

/* Whether so little of it is live that the rest should move out. */
static inline bool segment_is_sparse(const struct segments *segments, const struct segment *segment)
{
    return segment != segments->open && !segment->is_stuck &&
           segment->live_bytes < segment->length / 3;
}

/* What the next two checkpoints would give back: dead bytes in sparse segments. */
uint64_t segments_reclaimable_bytes(struct segments *segments);

/* Forgets the segments that nothing needs, and pushes their names as struct segment_name. */
void segments_take_unneeded(struct segments *segments, struct buffer *names);

/* These walk the segments in order, and return NULL at the end. */
struct segment *segments_first(struct segments *segments, struct btree_cursor *cursor);
struct segment *segments_next(struct btree_cursor *cursor);
