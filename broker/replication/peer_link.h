/* Checksummed frames between two nodes:   | type 1 | size 8 | CRC32C of all else 4 | body |
 *
 * Its owner polls it. Events only wake the loop and call `notify`, and each comes once: a socket is
 * watched again when a receive has found it empty, or a flush full. So an owner that stops
 * receiving holds the sender back, at no cost. For one thread at a time. */
#pragma once

#include "broker/net/dial.h"

struct peer_frame {
    uint8_t type;
    struct slice body;
};

struct peer_link_options {
    struct event_base *base;
    size_t frame_max_bytes;        /* a larger one breaks the link; memory follows what arrives */
    void (*notify)(void *context); /* optional; it may free the link */
    void *context;
};

/* Asks the node for `WEIR.PEER purpose`. What is sent meanwhile waits. */
struct peer_link *peer_link_dial(const struct peer_link_options *options, struct dialer *dialer,
                                 const struct node_address *address, const char *purpose);

/* The other end of that. Takes the conduit. */
struct peer_link *peer_link_adopt(const struct peer_link_options *options, struct conduit conduit);

/* Closes it, whatever is unsent. Accepts NULL. */
void peer_link_free(struct peer_link *link);

/* Returns false if no whole frame is to be had now. The body is valid until the next call. */
bool peer_link_receive(struct peer_link *link, struct peer_frame *frame);

/* Queues a copy of a frame whose body is `head` and then `rest`. A large one may leave at once. */
void peer_link_send(struct peer_link *link, uint8_t type, struct slice head, struct slice rest);

/* Writes what the socket takes. Costs nothing if nothing is queued, or the socket is still full. */
void peer_link_flush(struct peer_link *link);
size_t peer_link_unsent(const struct peer_link *link);

bool peer_link_is_dialling(const struct peer_link *link);

/* Why it is of no more use, or NULL. Frames that arrived before that can still be received. */
const char *peer_link_failure(const struct peer_link *link);
