/* The gateway thread: libwebsockets on a libuv loop of its own. It touches nothing of the broker's
 * but the blobs that it is sent. */
#pragma once

#include <openssl/types.h>

#include "broker/core/config.h"
#include "store/base/mailbox.h"

/* Starts the thread, which posts to `reports`. */
struct server *server_start(const struct config *config, struct mailbox *reports,
                            struct error *error);

struct mailbox *server_orders(struct server *server);

/* Handshakes from now on use the certificate and key of `source`. Needed before the first. */
void server_set_certificate(struct server *server, SSL_CTX *source);

/* Whether the thread has room for a descriptor of that number. */
bool server_can_adopt(const struct server *server, int descriptor);

/* Gives the sockets that are closing a second to finish, ends the thread and frees the server. */
void server_stop(struct server *server);
