/* Receives another storage's files, as backup.h hands them out, beside a running storage's own.
 * With incoming_install they then take the place of those, all or none even if the power is cut. */
#pragma once

#include "store/backup.h"
#include "store/install.h"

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

/* Takes a copy of the next chunk, as backup_read gives it, for the storage's writer. */
void incoming_write(struct incoming *incoming, struct slice chunk);

/* Frees it. What was received is removed, unless it is whole and `keeps_files`. Accepts NULL. */
void incoming_end(struct incoming *incoming, bool keeps_files);
