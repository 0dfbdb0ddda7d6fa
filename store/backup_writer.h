/* Writes what backup.h hands out into a folder. For one thread at a time. */
#pragma once

#include "store/backup.h"

struct backup_writer {
    struct disk *disk;  /* set these two before the first write */
    const char *prefix; /* of every name */

    struct buffer files; /* of struct backup_file: those not yet written whole */
    uint64_t end, total_bytes;
    struct disk_file *file;
    uint64_t offset, synced;
};

/* Fails unless the files are a checkpoint, segments and a log that reaches `end`, so that nothing
 * is written outside the folder whatever the sender says. Close it even after a failure. */
bool backup_writer_init(struct backup_writer *writer, const struct backup_file *files, size_t count,
                        uint64_t end, struct error *error);
void backup_writer_close(struct backup_writer *writer);

/* Takes the next bytes, which lie within one file, and syncs as it goes. */
bool backup_writer_write(struct backup_writer *writer, struct slice chunk, struct error *error);

static inline bool backup_writer_has_all(const struct backup_writer *writer)
{
    return buffer_size(&writer->files) == 0;
}

/* Once it has all: ends the log as a clean shutdown does, and syncs the folder. */
bool backup_writer_finish(struct backup_writer *writer, struct error *error);
