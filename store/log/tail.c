#include "store/log/tail.h"

#include <errno.h>
#include <limits.h>
#include <sodium.h>

#include "store/log/files.h"

#define TEMPORARY_NAME "log.tmp"

/* The first write to a reserved block changes the file's metadata, which doubles the cost of its
 * sync. Zeroes written ahead pay that once for many small writes; large ones would only be written
 * twice. */
#define SMALL_WRITE_BYTES (128 * KIB)
#define FILL_BYTES (512 * KIB)
#define PAGE_BYTES (4 * KIB)

/* Only recovery reads the log. Pages that were just freed cost the kernel far less than fresh ones,
 * which pays for the system call once writes are this large. */
#define LARGE_WRITE_BYTES (256 * KIB)

#define FIRST_STEP_BYTES MIB
#define LEAST_STEP_BYTES (32 * KIB)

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

/* Reserves further ahead each time, so that a quiet log holds little and a busy one seldom asks.
 * Of the ballast it takes little more than it needs. */
static bool reserve(struct log_tail *tail, struct disk_file *file, uint64_t needed,
                    uint64_t *reserved, struct error *error)
{
    struct disk *disk = tail->disk;
    uint64_t step = MIN_OF(tail->step_bytes, disk->space(disk).free_bytes / 16);
    uint64_t limit = MAX_OF(tail->file_bytes, needed + tail->file_bytes / 16);
    uint64_t size = MIN_OF(needed + MAX_OF(step, LEAST_STEP_BYTES), limit);
    tail->step_bytes = MIN_OF(2 * tail->step_bytes, tail->file_bytes);
    if (!disk->reserve(file, size, error)) {
        if (!disk_is_full(error))
            return false;
        size = MIN_OF(size, needed + LEAST_STEP_BYTES);
        if (tail->ballast && tail->ballast->bytes < 16 * LEAST_STEP_BYTES)
            size = needed;
        if (!ballast_reserve(tail->ballast, disk, file, size, error))
            return false;
    }
    *reserved = size;
    return true;
}

/* Prepares a temporary file with room for a header and a mark. */
static struct disk_file *prepare_file(struct log_tail *tail, uint64_t *reserved,
                                      struct error *error)
{
    struct disk *disk = tail->disk;
    struct disk_file *file = ballast_create(tail->ballast, disk, TEMPORARY_NAME, error);
    if (!file ||
        reserve(tail, file, LOG_FILE_HEADER_BYTES + LOG_RECORD_HEADER_BYTES, reserved, error))
        return file;
    disk->close(file);
    disk->remove(disk, TEMPORARY_NAME, &(struct error){0});
    return NULL;
}

/* Turns the temporary file into the last one. A file without records has the same name as its
 * successor and is replaced by it, so empty files never pile up. */
static bool begin_file(struct log_tail *tail, struct disk_file *file, uint64_t reserved,
                       struct error *error)
{
    struct disk *disk = tail->disk;
    char header[LOG_FILE_HEADER_BYTES];
    tail->file = file;
    tail->reserved = reserved;
    tail->zeroed = 0;
    tail->header.start = tail->end;
    randombytes_buf(tail->header.salt, sizeof tail->header.salt);
    log_file_header_write(header, &tail->header);
    return disk->write(file, 0, &(struct iovec){header, sizeof header}, 1, error) &&
           disk->sync(file, error) && disk->rename(file, log_file_name(tail->end).text, error) &&
           disk->sync_folder(disk, error);
}

/* On a full disk, leaves no file open and succeeds. */
static bool replace_file(struct log_tail *tail, struct error *error)
{
    if (tail->file && !finish_file(tail, error))
        return false;
    uint64_t reserved;
    struct disk_file *file = prepare_file(tail, &reserved, error);
    return file ? begin_file(tail, file, reserved, error) : disk_is_full(error);
}

bool log_tail_open(struct log_tail *tail, const struct log_options *options, size_t file_bytes,
                   const struct log_end *end, struct error *error)
{
    struct disk *disk = options->disk;
    *tail = (struct log_tail){
        .disk = disk,
        .ballast = options->ballast,
        .header.start = end->file_start,
        .file_bytes = MAX_OF(file_bytes, LOG_FILE_HEADER_BYTES + 1),
        .end = end->position,
        .step_bytes = FIRST_STEP_BYTES,
    };
    if (sodium_init() < 0)
        return error_set(error, "cannot initialise libsodium");
    if (end->has_file) {
        tail->file = disk->open(disk, log_file_name(end->file_start).text, DISK_WRITE, error);
        if (!tail->file)
            return false;
    }
    return replace_file(tail, error) && (tail->file || disk->sync_folder(disk, error));
}

bool log_tail_close(struct log_tail *tail, struct error *error)
{
    tail->file_bytes = 0; /* nothing is reserved ahead */
    bool closed = replace_file(tail, error) && (!tail->file || finish_file(tail, error));
    log_tail_abandon(tail);
    return closed;
}

bool log_finish_at(struct disk *disk, uint64_t position, struct error *error)
{
    if (sodium_init() < 0)
        return error_set(error, "cannot initialise libsodium");
    struct log_tail tail = {.disk = disk, .end = position};
    bool finished = replace_file(&tail, error) && tail.file && finish_file(&tail, error);
    log_tail_abandon(&tail);
    return finished;
}

bool log_tail_cut(struct log_tail *tail, uint64_t position, struct error *error)
{
    if (tail->file && !finish_file(tail, error))
        return false;
    tail->end = position;
    return log_cut_files(tail->disk, position, error) &&
           log_files_find(tail->disk, position, &tail->header.start, error) &&
           replace_file(tail, error);
}

bool log_tail_is_full(const struct log_tail *tail)
{
    return tail->file && end_offset(tail) >= tail->file_bytes;
}

bool log_tail_advance(struct log_tail *tail, struct error *error)
{
    if (!log_tail_is_full(tail))
        tail->step_bytes = FIRST_STEP_BYTES;
    uint64_t reserved;
    struct disk_file *file = prepare_file(tail, &reserved, error);
    if (!file)
        return error->code == EMFILE || error->code == ENFILE || disk_is_full(error);
    if (!tail->file || finish_file(tail, error))
        return begin_file(tail, file, reserved, error);
    tail->disk->close(file);
    return false;
}

enum log_room log_tail_make_room(struct log_tail *tail, uint64_t bytes, struct error *error)
{
    if (!tail->file && !log_tail_advance(tail, error))
        return LOG_ROOM_FAILED;
    if (!tail->file)
        return LOG_ROOM_LACKING;
    uint64_t needed = end_offset(tail) + bytes + LOG_RECORD_HEADER_BYTES;
    if (needed <= tail->reserved || reserve(tail, tail->file, needed, &tail->reserved, error))
        return LOG_ROOM_MADE;
    return disk_is_full(error) ? LOG_ROOM_LACKING : LOG_ROOM_FAILED;
}

uint64_t log_tail_room_end(const struct log_tail *tail)
{
    return tail->end + (tail->file ? tail->reserved - end_offset(tail) : 0);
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
    while (count < COUNT_OF(parts) && tail->zeroed < tail->reserved) {
        size_t size = MIN_OF(PAGE_BYTES - tail->zeroed % PAGE_BYTES, tail->reserved - tail->zeroed);
        parts[count++] = (struct iovec){(char *)zeroes, size};
        tail->zeroed += size;
    }
    return !count || tail->disk->write(tail->file, offset, parts, count, error);
}

void log_tail_forget(struct log_tail *tail)
{
    /* From the start, because the kernel keeps any run of pages that a range only partly covers. */
    if (tail->file && tail->typical_bytes >= LARGE_WRITE_BYTES)
        tail->disk->forget(tail->file, 0, end_offset(tail) / PAGE_BYTES * PAGE_BYTES);
}
