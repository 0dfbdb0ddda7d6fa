/* Who a folder is to etcd. The file `node` holds it, and no backup copies that. */
#pragma once

#include "store/base/disk.h"
#include "store/base/worker.h"

#define IDENTITY_NAME "node"

struct identity {
    uint64_t node_id;        /* 0 if the folder has never been used with etcd */
    uint64_t shard_id;       /* 0 until it has joined one */
    uint64_t epoch, version; /* of the newest state that it has seen of that shard */
};

/* Never 0. */
uint64_t identity_random_id(void);

bool identity_load(struct identity *identity, struct disk *disk, struct error *error);

/* Durable once it returns true. */
bool identity_save(const struct identity *identity, struct disk *disk, struct error *error);

/* Saves it on a thread of its own, since a leader whose disk hangs must still be able to resign. */
struct identity_saver {
    struct disk *disk;
    struct identity saved, wanted;
    struct worker worker;
    bool has_failed;

    struct job job; /* these are the worker's while that is pending */
    struct identity saving;
    bool has_saved;
    struct error error;
};

/* `saved` is what the file holds. `waker` is woken when a save ends. Close it even if this fails.
 */
bool identity_saver_start(struct identity_saver *saver, struct disk *disk, struct identity saved,
                          struct waker *waker, struct error *error);

/* Waits for what has been asked. */
void identity_saver_close(struct identity_saver *saver);

void identity_saver_ask(struct identity_saver *saver, struct identity identity);

/* Brings `saved` up to date. Returns false once a save has failed. */
bool identity_saver_collect(struct identity_saver *saver, struct error *error);

static inline bool identity_is_saved(const struct identity_saver *saver, struct identity identity)
{
    return saver->saved.shard_id == identity.shard_id && saver->saved.version == identity.version;
}
