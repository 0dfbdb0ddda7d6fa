/* Calls to etcd's /v3 JSON API, at whichever of its members answers. For one thread. */
#pragma once

#include "broker/etcd/endpoint.h"

/* Copies the settings, and reads the TLS files. Nothing is sent yet. */
struct etcd *etcd_new(struct event_base *base, const struct etcd_config *config,
                      struct error *error);

/* Once it has no calls or streams. */
void etcd_free(struct etcd *etcd);

/* Takes `request`. A call goes to the member that answered last. If that fails or is slow, it goes
 * to the others too and the first answer counts, so it must be harmless to repeat. It logs in as
 * needed. `done` is called from the event base, and the call has then been freed. */
struct etcd_call *etcd_call(struct etcd *etcd, const char *path, json_t *request,
                            int64_t timeout_ms, etcd_done *done, void *context);

/* Accepts NULL. */
void etcd_cancel(struct etcd_call *call);

/* The member that answered last. */
const struct endpoint *etcd_member(const struct etcd *etcd);

/* Takes `request`, and opens a stream to that member, with the token of the last call. */
struct exchange *etcd_stream(struct etcd *etcd, const char *path, json_t *request, etcd_done *done,
                             void *context);
