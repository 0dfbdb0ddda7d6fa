#include "store/log/reader.h"

#define WINDOW_BYTES (256 * KIB)
#define SURVEY_STEP_BYTES (16 * KIB)

/* Returns `size` bytes that the file is known to hold, or NULL. Offsets never go backwards. */
static const char *view(struct log_reader *reader, uint64_t offset, size_t size,
                        struct error *error)
{
    struct buffer *window = &reader->window;
    window->start += MIN_OF(offset - reader->window_offset, buffer_size(window));
    reader->window_offset = offset;
    size_t held = buffer_size(window);
    if (held < size) {
        size_t more = MIN_OF(MAX_OF(size - held, WINDOW_BYTES), reader->file_bytes - offset - held);
        if (!reader->disk->read(reader->file, offset + held, buffer_extend(window, more), more,
                                error))
            return NULL;
    }
    return buffer_begin(window);
}

static bool read_file_header(struct log_reader *reader, uint64_t start, struct error *error)
{
    if (!reader->disk->size(reader->file, &reader->file_bytes, error))
        return false;
    struct error fault = {0};
    if (reader->file_bytes < LOG_FILE_HEADER_BYTES) {
        error_set(&fault, "is damaged at offset 0: the file header is cut short");
    } else {
        /* No more, since what follows may be being written. */
        char bytes[LOG_FILE_HEADER_BYTES];
        if (!reader->disk->read(reader->file, 0, bytes, sizeof bytes, error))
            return false;
        if (log_file_header_read(bytes, &reader->header, &fault)) {
            if (reader->header.start == start)
                return true;
            error_set(&fault, "has the wrong name: it was written as %s",
                      log_file_name(reader->header.start).text);
        }
    }
    error_set(error, "%s/%s %s", reader->disk->path, log_file_name(start).text, fault.message);
    error->code = fault.code;
    return false;
}

bool log_reader_open(struct log_reader *reader, struct disk *disk, uint64_t start,
                     struct error *error)
{
    *reader = (struct log_reader){.disk = disk, .position = start};
    reader->file = disk->open(disk, log_file_name(start).text, DISK_READ, error);
    if (!reader->file)
        return false;
    if (read_file_header(reader, start, error))
        return true;
    log_reader_close(reader);
    return false;
}

void log_reader_close(struct log_reader *reader)
{
    reader->disk->close(reader->file);
    buffer_close(&reader->window);
}

static enum log_read bad_record(struct error *error, const char *fault)
{
    error_set(error, "%s", fault);
    return LOG_READ_BAD_RECORD;
}

enum log_read log_reader_next(struct log_reader *reader, struct slice *body, struct error *error)
{
    uint64_t offset = log_reader_offset(reader);
    uint64_t left = reader->file_bytes - offset;
    if (!left)
        return LOG_READ_END;
    if (left < LOG_RECORD_HEADER_BYTES)
        return bad_record(error, "a record header is cut short");

    struct log_record_header header;
    const char *bytes = view(reader, offset, LOG_RECORD_HEADER_BYTES, error);
    if (!bytes)
        return LOG_READ_FAILED;
    if (!log_record_header_read(bytes, &reader->header, reader->position, &header))
        return bad_record(error, "a record header fails its checksum");
    if (!header.length)
        return bad_record(error, "a record is missing");
    if (header.length > left - LOG_RECORD_HEADER_BYTES)
        return bad_record(error, "a record is cut short");

    bytes = view(reader, offset, LOG_RECORD_HEADER_BYTES + header.length, error);
    if (!bytes)
        return LOG_READ_FAILED;
    *body = (struct slice){bytes + LOG_RECORD_HEADER_BYTES, header.length};
    if (checksum(0, *body) != header.body_checksum)
        return bad_record(error, "a record fails its checksum");
    reader->position += LOG_RECORD_HEADER_BYTES + header.length;
    return LOG_READ_RECORD;
}

static size_t size_without_trailing_zeroes(const char *bytes, size_t size)
{
    if (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0)
        return 0;
    while (!bytes[size - 1])
        size--;
    return size;
}

/* Unsynced sectors reach the disk in any order, and damage may hide a length, so neither zeroes
 * nor a bad header end the search: a header is tried at every offset. */
bool log_reader_survey(struct log_reader *reader, struct log_remains *remains, struct error *error)
{
    *remains = (struct log_remains){0};
    bool begins_with_mark = false;
    uint64_t first = log_reader_offset(reader);
    for (uint64_t skipped = 0; first + skipped < reader->file_bytes; skipped += SURVEY_STEP_BYTES) {
        size_t size = MIN_OF(SURVEY_STEP_BYTES + LOG_RECORD_HEADER_BYTES - 1,
                             reader->file_bytes - first - skipped);
        const char *bytes = view(reader, first + skipped, size, error);
        if (!bytes)
            return false;
        size_t used = size_without_trailing_zeroes(bytes, size);
        if (used)
            remains->bytes = skipped + used;
        for (size_t at = 0; at < used && at + LOG_RECORD_HEADER_BYTES <= size; at++) {
            struct log_record_header header;
            uint64_t position = reader->position + skipped + at;
            if (log_record_header_read(bytes + at, &reader->header, position, &header)) {
                remains->durable = MAX_OF(remains->durable, header.durable);
                begins_with_mark |= position == reader->position && !header.length;
            }
        }
    }
    if (begins_with_mark && remains->bytes <= LOG_RECORD_HEADER_BYTES)
        remains->bytes = 0;
    return true;
}
