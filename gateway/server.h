/* A gateway thread: libwebsockets on a libuv loop of its own. It touches nothing of the broker's
 * but its pulse and the blobs that it is sent.
 *
 * Making or freeing a server changes what libwebsockets keeps for the whole process, so neither may
 * be done while another server's thread runs. */
#pragma once

#include "broker/core/broker.h"
#include "gateway/tls.h"
#include "store/base/mailbox.h"

/* Its thread will post to `reports`. */
struct server *server_new(const struct broker *broker, struct mailbox *reports,
                          const struct ticket_keys *ticket_keys, struct error *error);
void server_free(struct server *server);

bool server_start(struct server *server, struct error *error);

/* The thread gives the sockets that are closing a second to finish, and then ends. */
void server_stop(struct server *server);

/* Waits for that, if the thread was started. */
void server_join(struct server *server);

struct mailbox *server_orders(struct server *server);

/* Handshakes from now on use the certificate and key of `source`. Needed before the first. */
void server_set_certificate(struct server *server, SSL_CTX *source);

/* Whether the thread has room for a descriptor of that number. */
bool server_can_adopt(const struct server *server, int descriptor);
