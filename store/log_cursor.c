#include "store/log_cursor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/log/files.h"
#include "store/log/reader.h"
#include "store/pin.h"

#define BATCH_BYTES (512 * KIB)

struct reading {
    struct log_cursor cursor;
    struct pin pin;

    uint64_t until;
    struct log_reader reader;
    bool has_file;
};

static void close_file(struct reading *reading)
{
    if (reading->has_file)
        log_reader_close(&reading->reader);
    reading->has_file = false;
}

static void close_files(struct pin *pin)
{
    close_file(CONTAINER_OF(pin, struct reading, pin));
}

static void release(struct pin *pin)
{
    struct reading *reading = CONTAINER_OF(pin, struct reading, pin);
    buffer_close(&reading->cursor.records);
    free(reading);
}

struct log_cursor *log_cursor_begin(struct storage *storage, uint64_t position)
{
    struct reading *reading = memory_zeroed(sizeof *reading);
    reading->cursor.position = position;
    pin_begin(&reading->pin, storage, close_files, release);
    return &reading->cursor;
}

/* What lies past `until` may change or be trimmed at any moment, so the reader must not see it. */
static bool measure_file(struct reading *reading, struct error *error)
{
    struct log_reader *reader = &reading->reader;
    uint64_t size;
    if (!reader->disk->size(reader->file, &size, error))
        return false;
    reader->file_bytes = MIN_OF(size, log_file_offset(reader->header.start, reading->until));
    return true;
}

static bool is_file_spent(const struct reading *reading)
{
    return !reading->has_file || log_reader_offset(&reading->reader) >= reading->reader.file_bytes;
}

static bool open_next_file(struct reading *reading, struct error *error)
{
    struct disk *disk = reading->pin.storage->options.disk;
    uint64_t start = 0, position = reading->cursor.position;
    close_file(reading);
    reading->has_file = log_files_find(disk, position, &start, error) &&
                        log_reader_open(&reading->reader, disk, start, error);
    reading->reader.position = position;
    return reading->has_file && measure_file(reading, error) &&
           (!is_file_spent(reading) || error_set(error, "a file is missing or cut short"));
}

static bool read_batch(struct reading *reading, struct error *error)
{
    struct log_cursor *cursor = &reading->cursor;
    if (reading->has_file && !measure_file(reading, error))
        return false;
    while (cursor->position < reading->until && buffer_size(&cursor->records) < BATCH_BYTES) {
        struct slice body;
        if ((is_file_spent(reading) && !open_next_file(reading, error)) ||
            log_reader_next(&reading->reader, &body, error) != LOG_READ_RECORD)
            return false;
        put_64(buffer_extend(&cursor->records, 8), body.size);
        buffer_append(&cursor->records, body);
        cursor->position = reading->reader.position;
    }
    return true;
}

static void run_read(struct job *job)
{
    struct reading *reading = CONTAINER_OF(job, struct reading, pin.job);
    struct log_cursor *cursor = &reading->cursor;
    buffer_clear(&cursor->records);
    cursor->failed = !read_batch(reading, &cursor->error);
    if (cursor->failed)
        error_wrap(&cursor->error, "at position %" PRIu64 " of the log in %s", cursor->position,
                   reading->pin.storage->options.disk->path);
}

/* Before the checkpoint, damage is as good as removal: a copy of the files does without it. */
static void finish_read(struct job *job)
{
    struct reading *reading = CONTAINER_OF(job, struct reading, pin.job);
    struct log_cursor *cursor = &reading->cursor;
    cursor->is_gone = cursor->failed &&
                      cursor->position < reading->pin.storage->checkpointer.installed.position &&
                      (cursor->error.code == ENOENT || error_is_damage(&cursor->error));
    cursor->failed &= !cursor->is_gone;
    cursor->is_busy = false;
}

void log_cursor_read(struct log_cursor *cursor, uint64_t until)
{
    struct reading *reading = CONTAINER_OF(cursor, struct reading, cursor);
    cursor->is_busy = true;
    reading->until = until;
    pin_submit(&reading->pin, &reading->pin.storage->reader,
               (struct job){.run = run_read, .done = finish_read});
}

void log_cursor_end(struct log_cursor *cursor)
{
    if (cursor)
        pin_end(&CONTAINER_OF(cursor, struct reading, cursor)->pin);
}
