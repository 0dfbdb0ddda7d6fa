/* Recovery: loading a checkpoint, reading the log and replaying effects. An input is
 *
 *     | damage 4 | size of the frame 2 | the checkpoint's frame | the log's record |
 *
 * Frame and record get good checksums, so that their effects are reached. Then, unless the damage
 * is 0, it picks a file and a byte to change. Whatever recovers must be readable throughout. */
#include <assert.h>

#include "store/checkpoint/file.h"
#include "store/log/format.h"
#include "store/rdb/write.h"
#include "store/storage.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/fake_disk.h"

enum { HEADER_BYTES = 6, DATABASES = 2, FILE_BYTES = 4096 };

static void write_checkpoint(struct disk *disk, struct slice effects)
{
    struct error error;
    struct checkpoint_file file;
    bool written = checkpoint_file_create(&file, disk, NULL, 0, &error) &&
                   checkpoint_file_append(&file, FRAME_EFFECTS, effects, &error) &&
                   checkpoint_file_append(&file, FRAME_LAST, SLICE("\0\0"), &error) &&
                   checkpoint_file_install(&file, &error);
    assert(written);
}

static void write_log(struct disk *disk, struct logger *logger, struct slice effects)
{
    struct error error;
    struct log log;
    struct log_options options = {.disk = disk, .logger = logger, .file_bytes = FILE_BYTES};
    bool opened = log_open(&log, &options, &error);
    assert(opened);
    buffer_append(&log.record, effects);
    bool closed = log_close(&log, &error);
    assert(closed);
}

static void damage(struct disk *disk, const char *name, uint32_t choice)
{
    struct buffer bytes = fake_disk_get(disk, name);
    size_t at = (choice >> 8) % buffer_size(&bytes);
    uint8_t mask = (uint8_t)choice;
    if (mask)
        bytes.data[at] = (char)(bytes.data[at] ^ mask);
    else
        bytes.end = at;
    fake_disk_put(disk, name, buffer_slice(&bytes));
    buffer_close(&bytes);
}

static bool discard(struct rdb_output *output UNUSED, struct slice bytes UNUSED)
{
    return true;
}

static void recover(struct disk *disk, struct logger *logger)
{
    struct error error;
    struct keyspace keyspace;
    struct log log;
    struct storage storage;
    struct storage_options options = {
        .disk = disk, .logger = logger, .clock = &system_clock, .file_bytes = FILE_BYTES};
    keyspace_init(&keyspace, DATABASES, 0);
    if (!storage_open(&storage, &keyspace, &log, &options, &error))
        return;
    struct rdb_output output = {.drain = discard};
    rdb_write_file(&output, &keyspace);
    buffer_close(&output.bytes);
    bool closed = storage_close(&storage, &error);
    assert(closed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < HEADER_BYTES)
        return 0;
    uint32_t choice = get_32((const char *)data);
    struct slice rest = {(const char *)data + HEADER_BYTES, size - HEADER_BYTES};
    size_t frame_size = MIN_OF(rest.size, data[4] | (size_t)data[5] << 8);
    struct logger logger = {stderr, .level = LEVEL_NOTHING};
    struct disk *disk = fake_disk_new(0);
    write_log(disk, &logger, slice_skip(rest, frame_size));
    if (frame_size)
        write_checkpoint(disk, (struct slice){rest.data, frame_size});
    if (choice)
        damage(disk, frame_size && choice % 2 ? CHECKPOINT_NAME : log_file_name(0).text,
               choice / 2);
    recover(disk, &logger);
    disk_close(disk);
    return 0;
}
