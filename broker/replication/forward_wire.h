/* Either end of the link that carries forwarded commands. Numbers are varints, and a string follows
 * its size. The follower numbers its deputies, in rising order. */
#pragma once

#include "broker/core/permissions.h"
#include "broker/replication/peer_link.h"

enum forward_frame {
    FORWARD_PING = 1, /* either way. The follower sends nothing else before the leader's first */

    /* From the follower. */
    FORWARD_ACCESS,    /* | deputy | is authenticated | permissions |; makes a new deputy */
    FORWARD_CALL,      /* | deputy | tag | may wait | database | argc | argv... | */
    FORWARD_INTERRUPT, /* | deputy | tag | */
    FORWARD_RECEIPT,   /* | deputy | how many bytes of its replies have reached their client | */
    FORWARD_END,       /* | deputy | */
    FORWARD_ASK_MARK,  /* | ticket | */

    /* From the leader. */
    FORWARD_REPLIES,  /* | deputy | log position | wants receipts | replies | */
    FORWARD_LOST,     /* | deputy |, which is gone, and may have run calls that have no reply */
    FORWARD_FAREWELL, /* the last. Any other call that has no reply has not run */
    FORWARD_MARK,     /* | ticket | the log position that is committed | */

    /* From the follower, once it has seen the redirection of a call without a tag. */
    FORWARD_RESUME, /* | deputy | 0 | */
};

/* With this much unsent, no more calls or replies are added. */
#define FORWARD_UNSENT_MAX_BYTES (4 * MIB)

struct forward_wire {
    struct broker *broker;
    struct peer_link *link; /* NULL while there is none */
    /* Runs between commands, when something has arrived or been written, and ten times a second
     * for as long as there is a link. */
    void (*serve)(struct forward_wire *wire);
    struct task wake, flush;
    struct timer tick;
    int64_t heard_us, pinged_us;
    size_t received_bytes; /* in this turn */
};

void forward_wire_init(struct forward_wire *wire, struct broker *broker,
                       void (*serve)(struct forward_wire *wire));

/* For making `link`, which must come next. */
struct peer_link_options forward_wire_open(struct forward_wire *wire, struct event_base *base);

/* Writes what the socket takes at once, and hangs up. It can be opened again. */
void forward_wire_close(struct forward_wire *wire);

/* Has it served within a tick, with or without a link. */
void forward_wire_serve_soon(struct forward_wire *wire);

/* Returns false if there is no more for this turn. */
bool forward_wire_receive(struct forward_wire *wire, struct peer_frame *frame);

/* Call after receiving all that there is. Returns why the link is of no more use, or NULL. */
const char *forward_wire_failure(const struct forward_wire *wire);

void forward_wire_send(struct forward_wire *wire, enum forward_frame type, const uint64_t *numbers,
                       size_t count, struct slice rest);

static inline bool forward_wire_is_full(const struct forward_wire *wire)
{
    return peer_link_unsent(wire->link) >= FORWARD_UNSENT_MAX_BYTES;
}

void forward_put_number(struct buffer *out, uint64_t number);
void forward_put_string(struct buffer *out, struct slice string);

/* Takes that many numbers off the front of `body`, or returns false. */
bool forward_take_numbers(struct slice *body, uint64_t *numbers, size_t count);

void forward_put_permissions(struct buffer *out, const struct permissions *permissions);

/* Sets a reference, which the caller owns even if this fails. */
bool forward_take_permissions(struct slice *body, const struct command_table *commands,
                              struct permissions **permissions);
