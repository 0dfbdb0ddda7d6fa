/* The memory of all lists and streams, kept within one limit by moving blocks to disk.
 *
 * It has four parts: the index of sealed blocks, the unsealed blocks at the ends of sequences,
 * sealed blocks not yet written, and a cache of written ones, which gets whatever the others leave.
 */
#pragma once

#include "store/blocks/pages.h"

struct sealed_block;

struct backlog {
    struct pages pages;
    size_t limit_bytes;
    uint64_t element_bytes; /* of every sequence, in memory or not */

    /* Called when a block that cannot be done without is unreadable. It either does not return, or
     * returns a stand-in of the same size, count and framing, for the page to own. */
    char *(*unreadable)(void *context, const struct sealed_block *block, const struct error *error);
    void *context;

    size_t end_bytes;
    struct chain warm;    /* sequences that have such memory, longest unvisited first */
    struct chain cooling; /* those whose ends are sealed once `cooling_load` is done */
    uint64_t cooling_load;

    bool flushing; /* the pages that a checkpoint retains are to be written */

    /* Blocks that are gone, and whose pages are freed a few at a time. */
    struct buffer dropped_pages; /* of struct page * */
    struct buffer dropped_trees; /* of struct btree */
};

/* It has no limit and no disk until they are set. */
void backlog_init(struct backlog *backlog);

/* Every sequence must be closed, and the workers drained. */
void backlog_close(struct backlog *backlog);

size_t backlog_memory(const struct backlog *backlog);

/* What it holds beyond its limit, and is about to shed or to spill. */
size_t backlog_surplus_bytes(const struct backlog *backlog);

static inline bool backlog_has_cold_blocks(const struct backlog *backlog)
{
    return backlog->pages.segments.live_bytes > 0;
}

/* Whether a step or a reclaim would do something without waiting for the disk. */
bool backlog_has_work(const struct backlog *backlog);

/* Frees some of what is gone. Returns whether there is more. */
bool backlog_reclaim(struct backlog *backlog);

/* Starts the reads and writes that are due, and sheds the cache. No cursor survives this. */
void backlog_step(struct backlog *backlog);

/* Whether writers should wait for the disk to take what there is. */
bool backlog_is_behind(const struct backlog *backlog);

/* For long work that does not return to the loop: if memory is far past the limit, waits for the
 * disk until it is not. No cursor survives this. */
void backlog_relieve(struct backlog *backlog);
