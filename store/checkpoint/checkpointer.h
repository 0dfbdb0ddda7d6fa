/* Takes a checkpoint in small steps, with the file written on another thread:
 *
 *     flushing    a large backlog's pages go to segments, so that they need only be named
 *     saving      see saver.h
 *     syncing     the log is made durable, and agreed on, up to where saving ended
 *     installing  the file is synced and renamed
 *
 * A failure costs nothing but the attempt. */
#pragma once

#include "store/checkpoint/file.h"
#include "store/checkpoint/load.h"
#include "store/checkpoint/saver.h"

enum checkpoint_phase {
    CHECKPOINT_IDLE,
    CHECKPOINT_FLUSHING,
    CHECKPOINT_SAVING,
    CHECKPOINT_SYNCING,
    CHECKPOINT_INSTALLING,
    CHECKPOINT_ABANDONING,
};

/* All zeroes but the first four fields to begin. */
struct checkpointer {
    struct keyspace *keyspace;
    struct disk *disk;
    struct worker *writer;
    struct ballast *ballast;

    struct checkpoint_summary installed, next;
    uint64_t begun, ended; /* how many attempts */
    bool failed;           /* the last one, or this one so far */
    struct error failure;

    enum checkpoint_phase phase;
    struct saver saver;
    size_t queued_bytes, queued_memory;
    uint64_t saved_bytes; /* by the latest attempt */

    /* The writer's. */
    struct checkpoint_file file;
    bool file_failed;
};

/* Call between commands, as all of these. */
void checkpoint_begin(struct checkpointer *checkpointer, int64_t unix_seconds);

/* Does a little. Returns whether it could do more without waiting. */
bool checkpoint_step(struct checkpointer *checkpointer);

/* Gives up the checkpoint, unless it is already being installed. The writer finishes the job. */
void checkpoint_cancel(struct checkpointer *checkpointer);

/* Of what has been saved, and has yet to be written. */
static inline size_t checkpoint_memory(const struct checkpointer *checkpointer)
{
    return checkpointer->queued_memory + buffer_footprint(&checkpointer->saver.out);
}

/* Whether writers should wait, because what they cause to be saved is piling up. */
static inline bool checkpoint_is_behind(const struct checkpointer *checkpointer)
{
    return checkpointer->queued_bytes + checkpointer->saver.out.end > 32 * MIB;
}
