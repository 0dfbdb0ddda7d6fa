/* CLIENT LIST and CLIENT KILL, which choose clients by the same filters. */
#pragma once

#include "broker/core/call.h"

#define CLIENT_FILTER_SYNTAX                                                         \
    "[ID id [id ...]] [TYPE <NORMAL|PUBSUB>] [USER username] [ADDR host:port] "      \
    "[LADDR host:port] [MAXAGE seconds] [IDLE seconds] [NAME name] [FLAGS letters] " \
    "[SKIPME <YES|NO>]"

void command_client_list(struct call *call);
void command_client_kill(struct call *call);
