/* What forward.c, which keeps the link, shares with forward_caller.c. */
#pragma once

#include "broker/replication/forward.h"
#include "broker/replication/forward_wire.h"
#include "broker/replication/replication.h"

enum { FORWARD_PATIENCE_US = 6000000 }; /* twice a failover */

struct forwarder {
    char shard[SHARD_NAME_MAX_BYTES]; /* "" for the node's own, which heads the list */
    struct forwarder *next;
    struct replication *replication;
    struct event_base *base;
    struct replication_listener listener;
    struct node_address leader; /* "" while none is known */

    struct forward_wire wire;
    struct node_address dialled;
    bool is_greeted;
    int64_t dialled_us;
    int64_t retires_us; /* 0 unless another node leads now, and the last replies are awaited */
    struct error trouble;

    struct table by_id; /* of struct commission */
    struct chain commissions;
    uint64_t last_id;

    struct chain waiting; /* clients */
    int64_t retried_us;
    bool is_congested; /* some of them for room on the link */

    /* A mark is the leader's commit position. Its ticket is the time when it was asked for. */
    int64_t mark_wanted_us, mark_asked_us, mark_ticket_us;
    uint64_t mark;
    int64_t current_as_of_us; /* the ticket of the last mark that has been applied */
    struct timer mark_check;
};

/* A caller's deputy, as the follower knows it. */
struct commission {
    struct forwarder *forwarder;
    struct caller *caller;
    struct commission *next; /* of that caller */
    uint64_t id;
    struct link link;
    struct permissions *permissions; /* as it was last told */
    bool is_authenticated;
    uint64_t reply_bytes;
    struct buffer receipts; /* that are owed: see forward_caller.c */
    struct table_node node;
};

/* Whether a call can be sent now. */
bool forwarder_is_ready(const struct forwarder *forwarder);

void forwarder_dial_if_due(struct forwarder *forwarder);

/* Sets the client aside until something has changed, unless it has waited long enough. */
enum forward_status forwarder_wait(struct forwarder *forwarder, struct patience *patience);

/* Waits until this node has all that was committed when the wait began. */
enum forward_status forward_catch_up(struct patience *patience);

bool forwarder_has_applied(const struct forwarder *forwarder, uint64_t position);

/* Takes what follows the deputy's number in FORWARD_REPLIES. Returns false if it is malformed. */
bool commission_take_replies(struct commission *commission, struct slice body);

/* Frees it, and tells its caller. */
void commission_lose(struct commission *commission, bool may_have_run);
