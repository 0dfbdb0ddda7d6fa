/* Reads a running storage's log from a position on, for a follower that is behind. No file is
 * removed meanwhile, and all reading is done by the storage's workers. */
#pragma once

#include "store/storage.h"

struct log_cursor {
    bool is_busy; /* until then, touch nothing below */
    bool is_gone; /* the log no longer reaches back that far */
    bool failed;
    struct error error;

    uint64_t position;     /* after the last record that was read */
    struct buffer records; /* what was last read: each is | size 8 | body | */
};

/* `position` is that of a record, or the log's end. There must be a disk. */
struct log_cursor *log_cursor_begin(struct storage *storage, uint64_t position);

/* Makes it busy reading about 512 KiB of whole records, at least one, and none past `until`. That
 * must be after `position`, and no more than log_committed. */
void log_cursor_read(struct log_cursor *cursor, uint64_t until);

/* May be called while it is busy. Accepts NULL. */
void log_cursor_end(struct log_cursor *cursor);
