/* The bytes of a log file: a file header, then records. Integers are little-endian.
 *
 *   file header    | magic 8 | version 4 | salt 16 | start 8 | CRC32C of all that 4 |
 *   record header  | check 8 | length 8 | epoch 8 | position 8 | durable 8 | body CRC32C 4 |
 *
 * `check` is a SipHash of the rest of the record header, keyed by the file's salt. No client knows
 * the salt, so no payload can pass for a record. Every version keeps the file header's layout, so
 * that a newer file is told from a damaged one. */
#pragma once

#include <stdint.h>

#include "store/base/bytes.h"
#include "store/base/error.h"

enum {
    LOG_FORMAT_VERSION = 1,
    LOG_FILE_HEADER_BYTES = 40,
    LOG_RECORD_HEADER_BYTES = 44,
    LOG_SALT_BYTES = 16,
};

struct log_file_name {
    char text[sizeof "log-0123456789abcdef.wal"];
};

struct log_file_header {
    unsigned char salt[LOG_SALT_BYTES];
    uint64_t start; /* the position of the first record */
};

/* A record with no body is a mark: it only carries `durable`. It takes up no positions and the
 * next record overwrites it, so positions depend on nothing but the data. */
struct log_record_header {
    uint64_t length; /* of the body */
    uint64_t epoch;  /* of the leader that wrote it; 0 on a single node */
    uint64_t position;
    uint64_t durable; /* all before this position was synced before the record was written */
    uint32_t body_checksum;
};

struct log_file_name log_file_name(uint64_t start);

/* Returns false if `name` is not that of a log file. */
bool log_file_name_parse(const char *name, uint64_t *start);

void log_file_header_write(char *out, const struct log_file_header *header);

/* The error continues a sentence that begins with the file's name. */
bool log_file_header_read(const char *in, struct log_file_header *header, struct error *error);

void log_record_header_write(char *out, const struct log_file_header *file,
                             const struct log_record_header *header);

/* Returns false unless `in` is a header that was written for `position` in this very file. */
bool log_record_header_read(const char *in, const struct log_file_header *file, uint64_t position,
                            struct log_record_header *header);

static inline uint64_t log_file_offset(uint64_t start, uint64_t position)
{
    return LOG_FILE_HEADER_BYTES + position - start;
}
