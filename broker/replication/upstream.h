/* A follower's link to its leader. It keeps dialling, and feeds what it is sent to the log. */
#pragma once

#include "broker/replication/heartbeat.h"
#include "broker/replication/log_copy.h"
#include "broker/replication/protocol.h"
#include "store/incoming.h"

enum upstream_phase {
    UPSTREAM_WAITING, /* to dial again */
    UPSTREAM_GREETING,
    UPSTREAM_COPYING,
    UPSTREAM_STREAMING,
};

struct upstream {
    struct log_copy *copy;
    struct event_base *base;
    struct dialer *dialer;
    struct heartbeat *heartbeat;
    struct node_address leader;
    struct hello hello;

    uint64_t recovered_epoch; /* leaders since then may lack what was committed before */

    enum upstream_phase phase;
    struct peer_link *link;
    int64_t dialled_us, retry_us; /* times are on the boot clock */
    bool has_input;               /* more may be there, and no event will say so */
    struct error trouble;         /* why the last link ended */

    uint64_t commit;       /* the leader's */
    uint64_t first_commit; /* as of its welcome */
    uint64_t first_end;    /* of its log, likewise */
    struct buffer terms;   /* likewise */
    uint64_t acknowledged[2];

    /* While it is copying. */
    bool loses_data; /* the leader lacks some of what this node has */
    struct incoming *incoming;
};

/* The fields up to `hello` must be set, and the rest zero. */
void upstream_open(struct upstream *upstream);
void upstream_close(struct upstream *upstream);

/* Returns false only if the log has failed. */
bool upstream_receive(struct upstream *upstream, int64_t now_us, struct error *error);

/* When upstream_receive is next due, events aside. */
int64_t upstream_due_us(const struct upstream *upstream);
