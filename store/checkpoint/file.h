/* The bytes of the checkpoint file: a header, frames of effects, and a frame that ends it.
 *
 *   header  | magic 8 | version 4 | position 8 | CRC32C of all that 4 |
 *   frame   | length 8 | kind 4 | body CRC32C 4 | CRC32C of all that 4 | body |
 *
 * Each body's checksum carries on from the one before, so frames cannot go missing or swap places.
 */
#pragma once

#include "store/base/ballast.h"
#include "store/base/buffer.h"

#define CHECKPOINT_NAME "checkpoint"
#define CHECKPOINT_TEMPORARY_NAME "checkpoint.tmp"

enum { CHECKPOINT_FORMAT_VERSION = 1 };

enum frame_kind {
    FRAME_EFFECTS = 1,
    /* Varints: the end position, the Unix time in seconds, and then each segment's number, id and
     * length. */
    FRAME_LAST = 2,
};

/* For one thread at a time. */
struct checkpoint_file {
    struct disk *disk;
    struct ballast *ballast; /* for writing; may be NULL */
    struct disk_file *file;
    uint64_t position; /* in the log, where replay begins */
    uint64_t offset, size, synced;
    uint32_t checksum;
};

/* Writing. After a failure, only checkpoint_file_abandon may be called. */

bool checkpoint_file_create(struct checkpoint_file *file, struct disk *disk,
                            struct ballast *ballast, uint64_t position, struct error *error);
bool checkpoint_file_append(struct checkpoint_file *file, enum frame_kind kind, struct slice body,
                            struct error *error);

/* Syncs the file, and puts it in the place of the last checkpoint. */
bool checkpoint_file_install(struct checkpoint_file *file, struct error *error);
void checkpoint_file_abandon(struct checkpoint_file *file);

/* Reading. */

bool checkpoint_file_open(struct checkpoint_file *file, struct disk *disk, struct error *error);

/* Replaces what `body` holds with the next frame's. */
bool checkpoint_file_read(struct checkpoint_file *file, enum frame_kind *kind, struct buffer *body,
                          struct error *error);
void checkpoint_file_close(struct checkpoint_file *file);
