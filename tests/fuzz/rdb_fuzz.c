/* The RDB reader. An input is a file, or else a DUMP payload without its checksum. Whatever is
 * accepted must also replay from the log, and be read back from what weir writes of it. */
#include <assert.h>

#include "store/keyspace/replay.h"
#include "store/keyspace/value.h"
#include "store/rdb/payload.h"
#include "store/rdb/read.h"
#include "store/rdb/write.h"
#include "tests/fuzz/fuzz.h"

#define LIMIT_BYTES MIB

enum { DATABASES = 16 };

struct file {
    struct rdb_input input;
    struct slice unread;
};

static bool read_more(struct rdb_input *input, char *bytes, size_t size)
{
    struct file *file = CONTAINER_OF(input, struct file, input);
    memcpy(bytes, file->unread.data, size);
    file->unread = slice_skip(file->unread, size);
    return true;
}

/* Leaves in `written` what weir makes of the keys. */
static bool rewrite_file(struct slice bytes, uint64_t allowance, struct rdb_output *written)
{
    struct error error;
    struct file file = {
        {SLICE(""), &error, .allowance = allowance, .read = read_more, .unread_bytes = bytes.size},
        bytes};
    struct keyspace keyspace;
    keyspace_init(&keyspace, DATABASES, 0);
    bool was_read = rdb_read_file(&file.input, &keyspace);
    if (was_read)
        rdb_write_file(written, &keyspace);
    keyspace_close(&keyspace);
    rdb_input_close(&file.input);
    return was_read;
}

static void try_file(struct slice bytes)
{
    struct rdb_output first = {0}, second = {0};
    if (rewrite_file(bytes, LIMIT_BYTES, &first)) {
        bool was_read = rewrite_file(buffer_slice(&first.bytes), UINT64_MAX, &second);
        assert(was_read && buffer_size(&first.bytes) == buffer_size(&second.bytes));
    }
    buffer_close(&first.bytes);
    buffer_close(&second.bytes);
}

static void check_replays(const struct key *source)
{
    struct keyspace live, recovered;
    struct log log = {0};
    keyspace_init(&live, 1, 0);
    live.log = &log;
    key_kind(source)->copy(live.databases, key_create(live.databases, SLICE("k"), source->type),
                           source->value);
    keyspace_init(&recovered, 1, 0);
    struct replay replay;
    replay_init(&replay, &recovered);
    bool replayed = replay_record(&replay, buffer_slice(&log.record), &(struct error){0});
    assert(replayed);
    keyspace_close(&live);
    keyspace_close(&recovered);
    buffer_close(&log.record);
}

static void check_reads_back(const struct key *key)
{
    struct buffer payload = {0};
    bool written = rdb_payload_write(&payload, key, UINT64_MAX);
    assert(written && rdb_payload_is_intact(buffer_slice(&payload)));
    struct unpacked again;
    bool was_read =
        rdb_payload_unpack(&again, buffer_slice(&payload), UINT64_MAX, &(struct error){0});
    assert(was_read && again.key->type == key->type);
    unpacked_close(&again);
    buffer_close(&payload);
}

static void try_payload(struct slice bytes)
{
    struct rdb_output sealed = {0};
    rdb_put(&sealed, bytes);
    rdb_output_finish(&sealed);
    struct slice payload = buffer_slice(&sealed.bytes);
    if (rdb_payload_is_intact(payload)) {
        struct unpacked unpacked;
        if (rdb_payload_unpack(&unpacked, payload, LIMIT_BYTES, &(struct error){0})) {
            check_replays(unpacked.key);
            check_reads_back(unpacked.key);
        }
        unpacked_close(&unpacked);
    }
    buffer_close(&sealed.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice bytes = {(const char *)data, size};
    if (rdb_is_file(bytes))
        try_file(bytes);
    else
        try_payload(bytes);
    return 0;
}
