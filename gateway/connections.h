/* All the connections of one gateway thread. */
#pragma once

#include <libwebsockets.h>

#include "gateway/access.h"
#include "gateway/frame.h"
#include "gateway/letters.h"

struct connections {
    struct lws_vhost *host;
    bool uses_tls;
    int poller; /* for bare sockets */
    struct access access;
    int64_t heartbeat_us; /* 0 for none */
    struct blob *sse_heartbeat;
    atomic_size_t own_blob_meter; /* for those that are not the broker's */

    const struct pulse *pulse; /* the broker's */
    struct buffer listeners;   /* of int */
    size_t orphan_count;

    struct id_table by_id; /* those that the broker has not closed */
    size_t count;
    struct connection *adoptee; /* while libwebsockets is making its socket */
    struct chain living;
    struct chain due;      /* have something to write, their flow control to change, or are gone */
    struct chain stalled;  /* WebSockets whose socket is full */
    struct chain reading;  /* WebSockets that were read in this turn */
    struct buffer reports; /* not yet posted */
    char scratch[FRAME_MAX_BYTES];
};

/* `poller` is an epoll instance, which they come to own. */
void connections_init(struct connections *all, const struct config *config,
                      const struct pulse *pulse, int poller);

/* Drops them all; once libwebsockets has let go of them too, connections_close frees the rest. */
void connections_drop(struct connections *all);
void connections_close(struct connections *all);

/* Carries out any order but ORDER_STOP. */
void connections_obey(struct connections *all, const struct order *order);

/* Call when `poller` is readable. */
void connections_poll(struct connections *all);

/* Does the work that is due. Call before each poll, outside the callbacks of libwebsockets. */
void connections_serve(struct connections *all);

/* Sees to deadlines and heartbeats. Call once a second. */
void connections_sweep(struct connections *all);
