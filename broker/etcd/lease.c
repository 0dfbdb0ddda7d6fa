#include "broker/etcd/lease.h"

enum {
    RENEWALS_PER_LEASE = 5,
    RETRY_US = 100000,
    TIMEOUT_MIN_MS = 1000,
    REVOKE_TIMEOUT_MS = 500,
    LENGTH_MAX_SECONDS = 86400,
};

static void take_answer(void *context, const struct etcd_reply *reply)
{
    struct etcd_lease *lease = context;
    int64_t seconds = etcd_integer(reply->body, "TTL");
    lease->call = NULL;
    lease->failure = reply->error;
    lease->due_us = lease->asked_us + RETRY_US;
    if (seconds > 0) {
        lease->id = etcd_integer(reply->body, "ID");
        lease->length_us = MIN_OF(seconds, LENGTH_MAX_SECONDS) * 1000000;
        lease->ends_us = lease->asked_us + lease->length_us;
        lease->due_us = lease->asked_us + lease->length_us / RENEWALS_PER_LEASE;
    } else if (lease->id && (reply->body || reply->code == ETCD_NOT_FOUND)) {
        /* Renewing a lease that has ended succeeds, but without a TTL. */
        lease->id = 0;
        lease->due_us = 0;
    }
    lease->on_news(lease);
}

void etcd_lease_step(struct etcd_lease *lease, int64_t now_us)
{
    if (lease->call || now_us < lease->due_us)
        return;
    lease->asked_us = now_us;
    json_t *request = lease->id
                          ? json_pack("{so}", "ID", etcd_from_integer(lease->id))
                          : json_pack("{so}", "TTL", etcd_from_integer(lease->wanted_seconds));
    int64_t timeout_ms = MAX_OF(TIMEOUT_MIN_MS, lease->length_us / 3000);
    lease->call = etcd_call(lease->etcd, lease->id ? "lease/keepalive" : "lease/grant", request,
                            timeout_ms, take_answer, lease);
}

static void note_revoked(void *context, const struct etcd_reply *reply UNUSED)
{
    struct etcd_lease *lease = context;
    lease->call = NULL;
    lease->on_news(lease);
}

bool etcd_lease_revoke(struct etcd_lease *lease)
{
    etcd_cancel(lease->call);
    lease->call = NULL;
    if (lease->id)
        lease->call = etcd_call(lease->etcd, "lease/revoke",
                                json_pack("{so}", "ID", etcd_from_integer(lease->id)),
                                REVOKE_TIMEOUT_MS, note_revoked, lease);
    return lease->call != NULL;
}
