/* All that the threads say to each other: the keyspace thread posts orders, and the gateway threads
 * post reports. A connection stays with one gateway thread, so its letters keep their order.
 *
 * Each direction has a window per connection. The sender stops once WINDOW_BYTES are outstanding,
 * and the receiver gives credit only when it has dealt with CREDIT_BYTES, so that light traffic
 * needs no answer. */
#pragma once

#include "broker/core/client.h"
#include "gateway/id_table.h"
#include "store/base/blob.h"

enum { WINDOW_BYTES = 512 * 1024, CREDIT_BYTES = WINDOW_BYTES / 4 };

/* FRAME_MAX_BYTES at most, which for a WebSocket are whole frames, and a reference to the blob that
 * they lie in. */
struct piece {
    struct blob *blob;
    uint32_t offset, size;
    bool wants_receipt;
};

/* What a piece takes of the window. A small one counts for more than its size, since it may keep a
 * larger blob alive where the broker's output limits do not see it. One that wants a receipt
 * costs enough to earn credit as soon as it is written. */
static inline size_t piece_cost(struct piece piece)
{
    return MAX_OF((size_t)piece.size, piece.wants_receipt ? (size_t)CREDIT_BYTES : KIB);
}

enum order_kind {
    ORDER_STAND_BY, /* own `descriptor`, and accept from it when the broker cannot; no id */
    ORDER_ADOPT,    /* serve `descriptor` */
    ORDER_SEND,     /* write `piece` */
    ORDER_CREDIT,   /* `credit_bytes` of requests have run */
    ORDER_CLOSE,    /* for `reason`; the id's last order */
    ORDER_STOP,     /* the last order of all */
};

struct order {
    enum order_kind kind;
    struct connection_id id;
    union {
        int descriptor;
        struct piece piece;
        size_t credit_bytes;
        enum close_reason reason;
    };
};

enum report_kind {
    REPORT_REQUEST,     /* a packed request of `bytes` follows the report, so none is aligned */
    REPORT_UPGRADED,    /* it is a WebSocket now; requests until here were HTTP exchanges */
    REPORT_OWN_ORIGIN,  /* its handshake is from the server's own origin: see access.h */
    REPORT_CREDIT,      /* pieces that cost `bytes` have been written */
    REPORT_ASSEMBLING,  /* an unfinished request now holds `bytes` of memory */
    REPORT_INPUT_ENDED, /* no more requests will come; replies can still be sent */
    REPORT_GONE,        /* nothing more will come, and nothing can be sent */
};

struct report {
    enum report_kind kind;
    struct connection_id id;
    uint32_t bytes;
};
