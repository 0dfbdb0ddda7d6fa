#include "store/log/format.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#define MAGIC SLICE("weir-wal")
#define NAME_PREFIX "log-"

enum { VERSION_AT = 8, SALT_AT = 12, START_AT = 28, FILE_CHECKSUM_AT = 36 };
enum { LENGTH_AT = 8, EPOCH_AT = 16, POSITION_AT = 24, DURABLE_AT = 32, BODY_CHECKSUM_AT = 40 };

_Static_assert(LOG_SALT_BYTES == crypto_shorthash_siphash24_KEYBYTES, "the salt is the key");

struct log_file_name log_file_name(uint64_t start)
{
    struct log_file_name name;
    snprintf(name.text, sizeof name.text, NAME_PREFIX "%016" PRIx64 ".wal", start);
    return name;
}

bool log_file_name_parse(const char *name, uint64_t *start)
{
    if (strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
        return false;
    *start = strtoull(name + strlen(NAME_PREFIX), NULL, 16);
    return strcmp(name, log_file_name(*start).text) == 0;
}

void log_file_header_write(char *out, const struct log_file_header *header)
{
    slice_write(out, MAGIC);
    put_32(out + VERSION_AT, LOG_FORMAT_VERSION);
    memcpy(out + SALT_AT, header->salt, LOG_SALT_BYTES);
    put_64(out + START_AT, header->start);
    put_32(out + FILE_CHECKSUM_AT, checksum(0, (struct slice){out, FILE_CHECKSUM_AT}));
}

bool log_file_header_read(const char *in, struct log_file_header *header, struct error *error)
{
    if (!slice_equal((struct slice){in, MAGIC.size}, MAGIC))
        return error_set(error, "is damaged at offset 0: it does not begin like a weir log");
    if (get_32(in + FILE_CHECKSUM_AT) != checksum(0, (struct slice){in, FILE_CHECKSUM_AT}))
        return error_set(error, "is damaged at offset 0: the file header fails its checksum");
    uint32_t version = get_32(in + VERSION_AT);
    if (version != LOG_FORMAT_VERSION)
        return error_set(error,
                         "has format version %" PRIu32 ", but this weir reads version %d: "
                         "run a newer weir",
                         version, LOG_FORMAT_VERSION) ||
               error_mark_unsupported(error);
    memcpy(header->salt, in + SALT_AT, LOG_SALT_BYTES);
    header->start = get_64(in + START_AT);
    return true;
}

static uint64_t record_check(const char *header, const struct log_file_header *file)
{
    unsigned char check[crypto_shorthash_siphash24_BYTES];
    crypto_shorthash_siphash24(check, (const unsigned char *)header + LENGTH_AT,
                               LOG_RECORD_HEADER_BYTES - LENGTH_AT, file->salt);
    return get_64((const char *)check);
}

void log_record_header_write(char *out, const struct log_file_header *file,
                             const struct log_record_header *header)
{
    put_64(out + LENGTH_AT, header->length);
    put_64(out + EPOCH_AT, header->epoch);
    put_64(out + POSITION_AT, header->position);
    put_64(out + DURABLE_AT, header->durable);
    put_32(out + BODY_CHECKSUM_AT, header->body_checksum);
    put_64(out, record_check(out, file));
}

bool log_record_header_read(const char *in, const struct log_file_header *file, uint64_t position,
                            struct log_record_header *header)
{
    if (get_64(in + POSITION_AT) != position || get_64(in) != record_check(in, file))
        return false;
    *header = (struct log_record_header){
        .length = get_64(in + LENGTH_AT),
        .epoch = get_64(in + EPOCH_AT),
        .position = position,
        .durable = get_64(in + DURABLE_AT),
        .body_checksum = get_32(in + BODY_CHECKSUM_AT),
    };
    return true;
}
