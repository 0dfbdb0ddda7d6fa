#include "store/log/tail.h"

#include <errno.h>
#include <limits.h>
#include <sodium.h>

#define TEMPORARY_NAME "log.tmp"

/* The first write to a reserved block changes the file's metadata, which doubles the cost of its
 * sync. Zeroes written ahead pay that once for many small writes; large ones would only be written
 * twice. */
#define SMALL_WRITE_BYTES (128 * KIB)
#define FILL_BYTES (512 * KIB)
#define PAGE_BYTES (4 * KIB)

enum { RECORDS_PER_WRITE = IOV_MAX / 2 };

static uint64_t end_offset(const struct log_tail *tail)
{
    return log_file_offset(tail->header.start, tail->end);
}

void log_tail_abandon(struct log_tail *tail)
{
    if (tail->file)
        tail->disk->close(tail->file);
    tail->file = NULL;
}

static bool finish_file(struct log_tail *tail, struct error *error)
{
    bool finished = tail->disk->truncate(tail->file, end_offset(tail), error) &&
                    tail->disk->sync(tail->file, error);
    log_tail_abandon(tail);
    return finished;
}

static struct disk_file *create_temporary(struct log_tail *tail, struct error *error)
{
    return tail->disk->open(tail->disk, TEMPORARY_NAME, DISK_CREATE, error);
}

/* Turns the temporary file into the last one. A file without records has the same name as its
 * successor and is replaced by it, so empty files never pile up. */
static bool begin_file(struct log_tail *tail, struct disk_file *file, size_t reserved_bytes,
                       struct error *error)
{
    struct disk *disk = tail->disk;
    char header[LOG_FILE_HEADER_BYTES];
    tail->file = file;
    tail->zeroed = 0;
    tail->header.start = tail->end;
    randombytes_buf(tail->header.salt, sizeof tail->header.salt);
    log_file_header_write(header, &tail->header);

    if (!disk->reserve(file, reserved_bytes, error)) {
        struct error ignored; /* a reservation that fails may still have taken all free space */
        disk->remove(disk, TEMPORARY_NAME, &ignored);
        return false;
    }
    return disk->write(file, 0, &(struct iovec){header, sizeof header}, 1, error) &&
           disk->sync(file, error) && disk->rename(file, log_file_name(tail->end).text, error) &&
           disk->sync_folder(disk, error);
}

static bool replace_file(struct log_tail *tail, size_t reserved_bytes, struct error *error)
{
    if (tail->file && !finish_file(tail, error))
        return false;
    struct disk_file *file = create_temporary(tail, error);
    return file && begin_file(tail, file, reserved_bytes, error);
}

bool log_tail_open(struct log_tail *tail, struct disk *disk, size_t file_bytes,
                   const struct log_end *end, struct error *error)
{
    *tail = (struct log_tail){
        .disk = disk,
        .header.start = end->file_start,
        .file_bytes = MAX_OF(file_bytes, LOG_FILE_HEADER_BYTES + 1),
        .end = end->position,
    };
    if (sodium_init() < 0)
        return error_set(error, "cannot initialise libsodium");
    if (end->has_file) {
        tail->file = disk->open(disk, log_file_name(end->file_start).text, DISK_WRITE, error);
        if (!tail->file)
            return false;
    }
    return replace_file(tail, tail->file_bytes, error);
}

bool log_tail_close(struct log_tail *tail, struct error *error)
{
    bool closed = replace_file(tail, LOG_FILE_HEADER_BYTES, error);
    log_tail_abandon(tail);
    return closed;
}

bool log_tail_is_full(const struct log_tail *tail)
{
    return end_offset(tail) >= tail->file_bytes;
}

bool log_tail_advance(struct log_tail *tail, struct error *error)
{
    struct disk_file *file = create_temporary(tail, error);
    if (!file)
        return error->code == EMFILE || error->code == ENFILE;
    if (finish_file(tail, error))
        return begin_file(tail, file, tail->file_bytes, error);
    tail->disk->close(file);
    return false;
}

bool log_tail_write(struct log_tail *tail, const struct buffer *bodies, size_t count,
                    uint64_t durable, struct error *error)
{
    char headers[RECORDS_PER_WRITE][LOG_RECORD_HEADER_BYTES];
    struct iovec parts[2 * RECORDS_PER_WRITE];
    while (count) {
        uint64_t offset = end_offset(tail);
        size_t step = MIN_OF(count, RECORDS_PER_WRITE);
        for (size_t i = 0; i < step; i++) {
            struct slice body = buffer_slice(&bodies[i]);
            struct log_record_header header = {
                .length = body.size,
                .position = tail->end,
                .durable = durable,
                .body_checksum = checksum(0, body),
            };
            log_record_header_write(headers[i], &tail->header, &header);
            parts[2 * i] = (struct iovec){headers[i], LOG_RECORD_HEADER_BYTES};
            parts[2 * i + 1] = (struct iovec){(char *)body.data, body.size};
            if (body.size)
                tail->end += LOG_RECORD_HEADER_BYTES + body.size;
        }
        if (!tail->disk->write(tail->file, offset, parts, 2 * step, error))
            return false;
        bodies += step;
        count -= step;
    }
    return true;
}

bool log_tail_fill_ahead(struct log_tail *tail, size_t written_bytes, struct error *error)
{
    static const char zeroes[PAGE_BYTES];
    tail->typical_bytes = (7 * tail->typical_bytes + written_bytes) / 8;
    uint64_t offset = end_offset(tail);
    if (MAX_OF(tail->typical_bytes, written_bytes) > SMALL_WRITE_BYTES || offset <= tail->zeroed)
        return true;

    struct iovec parts[FILL_BYTES / PAGE_BYTES];
    size_t count = 0;
    tail->zeroed = offset;
    while (count < COUNT_OF(parts) && tail->zeroed < tail->file_bytes) {
        size_t size =
            MIN_OF(PAGE_BYTES - tail->zeroed % PAGE_BYTES, tail->file_bytes - tail->zeroed);
        parts[count++] = (struct iovec){(char *)zeroes, size};
        tail->zeroed += size;
    }
    return !count || tail->disk->write(tail->file, offset, parts, count, error);
}
