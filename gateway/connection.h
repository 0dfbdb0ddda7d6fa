/* A connection as the gateway thread sees it: a socket in libwebsockets, the request that is
 * arriving, and the frames still to write. */
#pragma once

#include <libwebsockets.h>

#include "gateway/frame.h"
#include "gateway/letters.h"

/* What the connections of one thread share. */
struct connections {
    struct registry by_id; /* those that the broker has not closed */
    size_t count;
    struct chain due;       /* have something to write, or their flow control to change */
    struct chain deadlines; /* are opening or closing; soonest first */
    struct buffer reports;  /* not yet posted */
    char joined[FRAME_MAX_BYTES];
};

void connections_init(struct connections *all);
void connections_close(struct connections *all);

/* Carries out any order but ORDER_STOP. */
void connections_obey(struct connections *all, struct lws_vhost *host, const struct order *order);

/* Does the work that is due. Call before each poll, outside the callbacks of libwebsockets. */
void connections_serve(struct connections *all);

/* Drops the connections that have taken too long to open or to close. */
void connections_expire(struct connections *all);

/* Takes what libwebsockets says of a socket. Returns false if the socket is to be closed. */
bool connection_handle(struct lws *socket, enum lws_callback_reasons reason, struct slice bytes);
