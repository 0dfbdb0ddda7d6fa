/* The leader's end of the links on which followers forward commands: see forward.h. */
#pragma once

#include "broker/replication/replication.h"

struct forward_host *forward_host_new(struct replication *replication, struct loop *loop,
                                      struct error *error);

/* Accepts NULL. No clients may be left, and nothing may hand it a socket any more. */
void forward_host_free(struct forward_host *host);

struct heir *forward_host_heir(struct forward_host *host);
