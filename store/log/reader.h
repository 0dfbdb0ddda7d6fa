/* Reads the records of one log file in order, holding one record or a small window at a time. */
#pragma once

#include "store/base/buffer.h"
#include "store/base/disk.h"
#include "store/log/format.h"

struct log_reader {
    struct disk *disk;
    struct disk_file *file;
    struct log_file_header header;
    uint64_t file_bytes;
    uint64_t position; /* of the next record */
    struct buffer window;
    uint64_t window_offset;
};

enum log_read {
    LOG_READ_RECORD,
    LOG_READ_END,        /* of the file */
    LOG_READ_BAD_RECORD, /* the error says what stands in place of a record */
    LOG_READ_FAILED,
};

/* What lies between the last good record and the end of the file. */
struct log_remains {
    uint64_t bytes;   /* up to the last that is not zero; a mark alone counts as none */
    uint64_t durable; /* the highest position that any header there vouches for */
};

/* Opens the file that begins at position `start`, and verifies its header. */
bool log_reader_open(struct log_reader *reader, struct disk *disk, uint64_t start,
                     struct error *error);
void log_reader_close(struct log_reader *reader);

/* Moves on only past a good record. `body` is valid until the next call. */
enum log_read log_reader_next(struct log_reader *reader, struct slice *body, struct error *error);

bool log_reader_survey(struct log_reader *reader, struct log_remains *remains, struct error *error);

static inline uint64_t log_reader_offset(const struct log_reader *reader)
{
    return log_file_offset(reader->header.start, reader->position);
}
