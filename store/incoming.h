/* Receives another storage's files, as backup.h hands them out, beside a running storage's own.
 * They then take the place of those, all or none even if the power is cut. */
#pragma once

#include "store/backup.h"

struct incoming {
    bool is_whole; /* every file has been received and synced */
    bool failed;
    struct error error;
    size_t queued_bytes; /* given to incoming_write, and not yet written */
    uint64_t received_bytes, total_bytes;
};

/* `end` is the log position that the files reach. Their names and sizes are not trusted. */
struct incoming *incoming_begin(struct storage *storage, const struct backup_file *files,
                                size_t count, uint64_t end);

/* Takes a copy of the next bytes of the files, in order, for the storage's writer. */
void incoming_write(struct incoming *incoming, struct slice chunk);

/* Frees it. What was received is removed, unless it is whole and `keeps_files`. Accepts NULL. */
void incoming_end(struct incoming *incoming, bool keeps_files);

/* Puts the files that were kept in place, in a folder whose storage is closed. The old ones are
 * removed or, if `set_aside` is not NULL, moved to a new folder of that name inside this one, on
 * which a server can be started. */
bool incoming_install(struct disk *disk, const char *set_aside, struct error *error);
