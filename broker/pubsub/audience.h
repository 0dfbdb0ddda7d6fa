/* Clients that are sent the same messages, and share their frames. All zeroes is empty. */
#pragma once

#include "broker/pubsub/pubsub.h"

/* Where a client stands in an audience. It must not move while it does. */
struct seat {
    size_t place;
};

struct attendee {
    struct client *client;
    struct seat *seat;
};

/* Those of one wire format. */
struct section {
    struct buffer attendees; /* of struct attendee */
    uint64_t hash;           /* equal for equal sets of clients */
    uint64_t gated_for;      /* the log position that all their outboxes already wait for */
};

struct audience {
    size_t count;
    struct section sections[FORMAT_COUNT];
};

/* The client's format must not change in between. */
void audience_join(struct audience *audience, struct client *client, struct seat *seat);
void audience_leave(struct audience *audience, struct client *client, struct seat *seat);

/* Queues a message for all of them, held until log position `depends_on` is committed. */
void audience_deliver(struct pubsub *pubsub, struct audience *audience,
                      const struct message *message, uint64_t depends_on);

/* The same for one client, in a frame of its own. */
void client_deliver(struct client *client, const struct message *message, uint64_t depends_on);
