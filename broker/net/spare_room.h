/* Room past maxclients on a node that replicates, so that its followers can still connect. Whoever
 * comes in that way may only log in and ask for WEIR.PEER. */
#pragma once

#include "broker/net/intake.h"

#define ERR_MAX_CLIENTS "ERR max number of clients reached"

enum { SPARE_CLIENTS = 128 };

struct spare_room {
    uint64_t client_ids[SPARE_CLIENTS]; /* the last that came in */
    size_t next;
};

/* Call for each new Redis client. The one that has been there longest makes way. */
void spare_room_admit(struct spare_room *room, struct broker *broker);

/* For a client that `is_spare`. If it returns false, the client has been sent away. */
bool spare_room_allows(struct intake *intake, struct slice command);
