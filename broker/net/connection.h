/* RESP clients on sockets. */
#pragma once

#include "broker/net/loop.h"

/* Listens on the configured TCP addresses and Unix socket. */
struct resp_server *resp_server_start(struct loop *loop, struct error *error);

/* What would stop it, as far as that can be known without binding. */
bool resp_server_check(const struct config *config, struct error *error);

/* Its clients and listeners must be gone. */
void resp_server_free(struct resp_server *server);
