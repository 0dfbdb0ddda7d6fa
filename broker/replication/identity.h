/* Who a folder is to etcd. The file `node` holds it, and no backup copies that. */
#pragma once

#include "store/base/disk.h"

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
