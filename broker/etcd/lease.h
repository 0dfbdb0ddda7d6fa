/* Keeps a lease in etcd alive, and gets another when it is lost. */
#pragma once

#include "broker/etcd/client.h"

struct etcd_lease {
    /* Set by the owner. */
    struct etcd *etcd;
    int64_t wanted_seconds;
    void (*on_news)(struct etcd_lease *lease);

    int64_t id;           /* 0 while there is none */
    int64_t length_us;    /* as granted */
    int64_t ends_us;      /* at the earliest, unless etcd revokes it */
    struct error failure; /* of the last call, or "" */

    struct etcd_call *call;
    int64_t asked_us, due_us;
};

/* Call often, with the steady clock's time. */
void etcd_lease_step(struct etcd_lease *lease, int64_t now_us);

/* Gives it up, and calls `on_news` once etcd has answered or a moment has passed. Returns false if
 * there is nothing to wait for. No step may follow. */
bool etcd_lease_revoke(struct etcd_lease *lease);
