/* Keeps a copy of etcd's keys current: a linearizable read, and a watch that carries on from it.
 * Since a watch can die unseen, a small read checks the copy a few times a second. Any doubt is
 * settled by reading everything again. */
#pragma once

#include "broker/etcd/client.h"
#include "broker/etcd/keys.h"

/* One transaction at a time. Its owner sets `done`, which is called once `keys` are at least as new
 * as the reply. A reply from before etcd was wiped or restored counts as no answer. */
struct mirror_request {
    etcd_done *done;
    void *context;

    struct mirror *mirror;
    struct etcd_call *call; /* NULL unless it is under way */
    int64_t known_revision;
    uint64_t rewinds;
};

struct mirror {
    /* Set by the owner, with the prefix of `keys`. */
    struct etcd *etcd;
    void (*on_news)(struct mirror *mirror);

    struct etcd_keys keys;
    uint64_t changes;     /* counts those of `keys` */
    uint64_t rewinds;     /* how often etcd has gone back, or turned out to be another */
    int64_t confirmed_us; /* when `keys` were last known to be current; 0 for never */
    struct error failure; /* of the last read, or "" */

    struct mirror_request read; /* of everything, or only a check */
    int64_t asked_us, reloaded_us;
    struct exchange *watch; /* without one, the next read is of everything */
    const struct endpoint *watched;
};

/* Call often, with the steady clock's time. */
void mirror_step(struct mirror *mirror, int64_t now_us);

/* After the owner has cancelled its own requests. */
void mirror_close(struct mirror *mirror);

/* Takes a request that transaction_new made. */
void mirror_transact(struct mirror *mirror, struct mirror_request *request, json_t *transaction);
