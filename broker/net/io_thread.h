/* A thread that owns sockets: it reads, parses and writes for the keyspace thread, and knows
 * nothing of the broker. The keyspace thread posts orders, and gets reports. Whatever one of the
 * two allocates goes back to it to be freed, which keeps the memory gauge true. */
#pragma once

#include "broker/net/conduit.h"
#include "broker/net/prepared.h"
#include "broker/resp/outbox.h"
#include "store/base/chain.h"
#include "store/base/mailbox.h"

/* A socket is not read while its arrivals that have not been returned cost this much. */
enum { LINE_WINDOW_BYTES = 256 * 1024, SHIPMENT_RANGES = 1024 };

/* What one read brought, in one allocation. */
struct arrival {
    struct link link; /* for the keyspace thread */
    struct slice input;
    size_t repeated_bytes; /* of `input`: an unfinished request that the last arrival ended with */
    struct prepared prepared;
    size_t cost_bytes;
    struct slice words[];
};

/* Output on its way to a socket. It holds a reference to the blob of each range. */
struct shipment {
    size_t size, written; /* less than all is written only if the line has ended */
    bool ends_wait;       /* so it must not be written to a peer that has hung up */
    size_t count;
    struct range ranges[];
};

enum shipping { SHIPPING_DONE, SHIPPING_UNDER_WAY, SHIPPING_STALLED /* by a full socket */ };

/* One socket. It lives until REPORT_CLOSED, and has one shipment at a time. Every idle client has
 * one, hence the narrow fields. */
struct line {
    struct io_thread *thread;
    void *owner;            /* for the keyspace thread */
    atomic_uchar shipping;  /* enum shipping; the I/O thread has the shipment until it is done */
    atomic_bool is_awaited; /* REPORT_SHIPPED must not be put off */

    /* The rest is the I/O thread's. */
    bool is_watching, has_hung_up, has_ended;
    uint16_t unfinished_bytes;
    char *unfinished; /* the start of a short request, which the next arrival repeats */
    struct conduit conduit;
    struct event *read_event, *write_event;
    struct shipment *shipment;
    uint32_t taken_bytes; /* of it, by the conduit */
    uint32_t lent_bytes;  /* the cost of its arrivals */
};

enum letter_kind {
    ORDER_ADOPT,
    ORDER_SHIP,
    ORDER_RETURN,       /* an arrival */
    ORDER_STOP_READING, /* what the peer sends next is for an heir */
    ORDER_RECALL,       /* ends the line, and with it the shipment */
    ORDER_CLOSE,        /* the line's last order */
    ORDER_RELEASE,      /* in place of that: leaves the conduit open */
    ORDER_STOP,         /* the last of all; no line */

    REPORT_ARRIVAL,
    REPORT_HUNG_UP,      /* the input has an end, though more may arrive first */
    REPORT_INPUT_ENDED,  /* output can still be shipped */
    REPORT_INPUT_BROKEN, /* in place of that */
    REPORT_READING,      /* a full socket has room again */
    REPORT_SHIPPED,
    REPORT_CLOSED, /* the line's last report: its descriptor is the keyspace thread's again */
};

struct letter {
    enum letter_kind kind;
    struct line *line;
    void *item; /* an arrival or a shipment */
};

struct io_thread *io_thread_start(struct mailbox *reports, struct error *error);

/* Its lines must be closed. */
void io_thread_stop(struct io_thread *thread);

/* Takes a batch of letters. */
void io_thread_post(struct io_thread *thread, struct buffer *orders);

/* Blocks while the line's shipment, which must have been posted, is in `state`. */
void line_wait_while(struct line *line, enum shipping state);
