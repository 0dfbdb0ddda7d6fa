/* | magic 8 | node id 8 | shard id 8 | epoch 8 | version 8 | CRC32C of all that 4 | */
#include "broker/replication/identity.h"

#include <sodium.h>

#include "store/base/bytes.h"

#define MAGIC "weir-id1"
#define TEMPORARY_NAME "node.tmp"

enum { CHECKED_BYTES = 40, FILE_BYTES = CHECKED_BYTES + 4 };

uint64_t identity_random_id(void)
{
    uint64_t id;
    randombytes_buf(&id, sizeof id);
    return id | 1;
}

static bool parse(struct identity *identity, const char *bytes)
{
    *identity = (struct identity){get_64(bytes + 8), get_64(bytes + 16), get_64(bytes + 24),
                                  get_64(bytes + 32)};
    return memcmp(bytes, MAGIC, 8) == 0 &&
           get_32(bytes + CHECKED_BYTES) == checksum(0, (struct slice){bytes, CHECKED_BYTES});
}

bool identity_load(struct identity *identity, struct disk *disk, struct error *error)
{
    *identity = (struct identity){0};
    struct disk_file *file = disk->open(disk, IDENTITY_NAME, DISK_READ, error);
    if (!file)
        return error->code == ENOENT;
    char bytes[FILE_BYTES] = {0};
    uint64_t size;
    bool was_read = disk->size(file, &size, error) &&
                    (size != sizeof bytes || disk->read(file, 0, bytes, sizeof bytes, error));
    disk->close(file);
    return was_read && (parse(identity, bytes) ||
                        error_set(error,
                                  "%s/" IDENTITY_NAME " is damaged. Remove it to use this data by "
                                  "itself, or move the whole folder away to join as a new node",
                                  disk->path));
}

bool identity_save(const struct identity *identity, struct disk *disk, struct error *error)
{
    char bytes[FILE_BYTES] = MAGIC;
    put_64(bytes + 8, identity->node_id);
    put_64(bytes + 16, identity->shard_id);
    put_64(bytes + 24, identity->epoch);
    put_64(bytes + 32, identity->version);
    put_32(bytes + CHECKED_BYTES, checksum(0, (struct slice){bytes, CHECKED_BYTES}));
    /* It lies within one sector, so overwriting it is atomic, and works on a full disk. */
    struct disk_file *file = disk->open(disk, IDENTITY_NAME, DISK_WRITE, error);
    bool is_new = !file && error->code == ENOENT;
    if (is_new)
        file = disk->open(disk, TEMPORARY_NAME, DISK_CREATE, error);
    if (!file)
        return false;
    bool saved = disk->write(file, 0, &(struct iovec){bytes, sizeof bytes}, 1, error) &&
                 disk->sync(file, error) && (!is_new || disk->rename(file, IDENTITY_NAME, error));
    disk->close(file);
    return saved && (!is_new || disk->sync_folder(disk, error));
}

static void run_save(struct job *job)
{
    struct identity_saver *saver = CONTAINER_OF(job, struct identity_saver, job);
    saver->has_saved = identity_save(&saver->saving, saver->disk, &saver->error);
}

static void end_save(struct job *job)
{
    struct identity_saver *saver = CONTAINER_OF(job, struct identity_saver, job);
    saver->has_failed = !saver->has_saved;
    if (saver->has_saved)
        saver->saved = saver->saving;
}

bool identity_saver_start(struct identity_saver *saver, struct disk *disk, struct identity saved,
                          struct waker *waker, struct error *error)
{
    *saver =
        (struct identity_saver){disk, saved, saved, .job = {.run = run_save, .done = end_save}};
    worker_init(&saver->worker);
    return worker_start(&saver->worker, "weir-node", waker, error);
}

void identity_saver_close(struct identity_saver *saver)
{
    worker_drain(&saver->worker);
    identity_saver_ask(saver, saver->wanted);
    worker_close(&saver->worker);
}

void identity_saver_ask(struct identity_saver *saver, struct identity identity)
{
    saver->wanted = identity;
    if (saver->worker.pending || saver->has_failed || identity_is_saved(saver, identity))
        return;
    saver->saving = identity;
    worker_submit(&saver->worker, &saver->job);
}

bool identity_saver_collect(struct identity_saver *saver, struct error *error)
{
    worker_collect(&saver->worker);
    if (saver->has_failed)
        *error = saver->error;
    return !saver->has_failed;
}
