/* The last file of the log: frames records, writes them, and moves on to the next file.
 * For one thread at a time. After a failure, only log_tail_abandon may be called. */
#pragma once

#include "store/base/ballast.h"
#include "store/log/format.h"
#include "store/log/recovery.h"

struct log_tail {
    struct disk *disk;
    struct ballast *ballast;
    struct disk_file *file; /* NULL while there has been no room for one */
    struct log_file_header header;
    size_t file_bytes;
    uint64_t end;         /* the position after the last record written */
    uint64_t reserved;    /* the size of the file, all of it set aside */
    uint64_t step_bytes;  /* how far ahead to reserve next */
    uint64_t zeroed;      /* the offset up to which the file has been filled ahead */
    size_t typical_bytes; /* a moving average of recent synced writes */
};

/* Cuts the recovered log off at `end`, syncs it, and starts a newly salted file if there is room.
 */
bool log_tail_open(struct log_tail *tail, const struct log_options *options, size_t file_bytes,
                   const struct log_end *end, struct error *error);

/* Finishes the file and leaves an empty one after it. That is the clean-shutdown mark: it shows
 * where the log ends and that all of it was synced, even if the finished file is cut short. */
bool log_tail_close(struct log_tail *tail, struct error *error);

/* Leaves that mark at `position`, in a folder whose log is not open. */
bool log_finish_at(struct disk *disk, uint64_t position, struct error *error);

/* Drops the records from `position` on, durably, and goes on from there in a new file. */
bool log_tail_cut(struct log_tail *tail, uint64_t position, struct error *error);

void log_tail_abandon(struct log_tail *tail);

enum log_room { LOG_ROOM_MADE, LOG_ROOM_LACKING /* try again later */, LOG_ROOM_FAILED };

/* Sets space aside for `bytes` of records and a mark. Call before writing them. */
enum log_room log_tail_make_room(struct log_tail *tail, uint64_t bytes, struct error *error);

/* The position up to which there is room. */
uint64_t log_tail_room_end(const struct log_tail *tail);

/* Writes a record for each body; an empty body, last of all, makes a mark. */
bool log_tail_write(struct log_tail *tail, const struct buffer *bodies, size_t count,
                    uint64_t durable, struct error *error);

/* Call between a write of `written_bytes` and its sync, to make later syncs cheaper. */
bool log_tail_fill_ahead(struct log_tail *tail, size_t written_bytes, struct error *error);

/* Call after that sync. While writes are large, gives their cache back for the next ones to use. */
void log_tail_forget(struct log_tail *tail);

bool log_tail_is_full(const struct log_tail *tail);

/* Finishes the file and starts the next, or stays on it while no descriptor or room is to be had.
 */
bool log_tail_advance(struct log_tail *tail, struct error *error);
