#include "store/backup_writer.h"

#include <sodium.h>
#include <stdio.h>

#include "store/log/format.h"

/* A server on the same disk must not find its own syncs queued behind much. */
#define UNSYNCED_MAX_BYTES (4 * MIB)

struct prefixed_name {
    char text[64];
};

/* What the files so far allow of the next. */
struct listing {
    size_t count;
    uint32_t last_segment;
    bool has_checkpoint, has_log;
    uint64_t log_end;
};

static bool admit_file(struct listing *listing, const struct backup_file *file)
{
    if (!memchr(file->name, 0, sizeof file->name) || file->size == 0)
        return false;
    if (listing->count++ == 0 && strcmp(file->name, CHECKPOINT_NAME) == 0) {
        listing->has_checkpoint = true;
        return true;
    }
    uint32_t number;
    if (segment_name_parse(file->name, &number)) {
        bool is_next = number > listing->last_segment;
        listing->last_segment = number;
        return is_next && listing->has_checkpoint && !listing->has_log;
    }
    uint64_t start;
    if (!log_file_name_parse(file->name, &start) || file->size <= LOG_FILE_HEADER_BYTES)
        return false;
    bool is_next = start == listing->log_end || (listing->has_checkpoint && !listing->has_log);
    listing->has_log = true;
    return is_next &&
           !__builtin_add_overflow(start, file->size - LOG_FILE_HEADER_BYTES, &listing->log_end);
}

bool backup_writer_init(struct backup_writer *writer, const struct backup_file *files, size_t count,
                        uint64_t end, struct error *error)
{
    *writer = (struct backup_writer){.end = end};
    struct listing listing = {0};
    for (size_t i = 0; i < count; i++) {
        if (!admit_file(&listing, &files[i]) ||
            __builtin_add_overflow(writer->total_bytes, files[i].size, &writer->total_bytes))
            return error_set(error, "the server lists files that this weir does not know");
        *BUFFER_PUSH(&writer->files, struct backup_file) = files[i];
    }
    return listing.log_end == end || (listing.has_checkpoint && !listing.has_log) ||
           error_set(error, "the server lists a log that does not end where it says");
}

static void close_file(struct backup_writer *writer)
{
    if (writer->file)
        writer->disk->close(writer->file);
    writer->file = NULL;
    writer->offset = writer->synced = 0;
}

void backup_writer_close(struct backup_writer *writer)
{
    close_file(writer);
    buffer_close(&writer->files);
}

static struct prefixed_name prefixed(const struct backup_writer *writer, const char *name)
{
    struct prefixed_name result;
    snprintf(result.text, sizeof result.text, "%s%s", writer->prefix, name);
    return result;
}

bool backup_writer_write(struct backup_writer *writer, struct slice chunk, struct error *error)
{
    struct disk *disk = writer->disk;
    const struct backup_file *listed = buffer_begin(&writer->files);
    if (!listed || chunk.size == 0 || chunk.size > listed->size - writer->offset)
        return error_set(error, "the server sent other bytes than it listed");
    if (!writer->file)
        writer->file = disk->open(disk, prefixed(writer, listed->name).text, DISK_CREATE, error);
    struct iovec part = {(char *)chunk.data, chunk.size};
    if (!writer->file || !disk->write(writer->file, writer->offset, &part, 1, error))
        return false;
    writer->offset += chunk.size;
    if (writer->offset < listed->size && writer->offset - writer->synced < UNSYNCED_MAX_BYTES)
        return true;
    if (!disk->sync(writer->file, error))
        return false;
    writer->synced = writer->offset;
    if (writer->offset == listed->size) {
        close_file(writer);
        buffer_consume(&writer->files, sizeof *listed);
    }
    return true;
}

bool backup_writer_finish(struct backup_writer *writer, struct error *error)
{
    if (sodium_init() < 0)
        return error_set(error, "cannot initialise libsodium");
    struct log_file_header header = {.start = writer->end};
    randombytes_buf(header.salt, sizeof header.salt);
    char bytes[LOG_FILE_HEADER_BYTES];
    log_file_header_write(bytes, &header);
    return disk_put(writer->disk, prefixed(writer, log_file_name(writer->end).text).text,
                    (struct slice){bytes, sizeof bytes}, error);
}
