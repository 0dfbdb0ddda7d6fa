/* What the registry's thread does in etcd for a node. It knows nothing of threads. */
#pragma once

#include "broker/etcd/lease.h"
#include "broker/etcd/mirror.h"
#include "broker/etcd/registry.h"

enum proposal_phase {
    PROPOSAL_NONE,
    PROPOSAL_UNSENT,
    PROPOSAL_UNKNOWN, /* an attempt may take effect for as long as the state stays as it is */
    PROPOSAL_REFUSED, /* none can from now on, and a read will show whether one has */
};

/* The digests of the states from which a proposal was made. */
struct proposal_basis {
    uint64_t state, owner_state;
};

struct agent {
    struct logger *logger;
    void (*on_step)(struct agent *agent);

    /* For the owner to read. */
    struct cluster_view view;
    uint64_t view_changes; /* 0 until there is a view */
    bool is_connected, is_registered;
    enum proposal_phase phase;
    char trouble[TROUBLE_MAX_BYTES];

    struct event_base *base;
    struct etcd *etcd;
    struct event *tick;
    struct mirror mirror;
    struct etcd_lease lease;
    int64_t map_revision; /* of the last slot map, which may be gone */
    bool is_stopping;

    struct node_record self;
    struct mirror_request recording;
    bool is_recorded; /* `self` is in `view`, on the present lease */
    int64_t record_due_us;
    int64_t displaced_since_us; /* 0 unless another process has this node's id */
    struct error refusal;       /* why etcd would not take the last write, or "" */

    struct proposal proposal;
    struct proposal_basis basis;
    struct mirror_request proposing;
    int64_t proposal_due_us;

    int64_t started_us;
    uint64_t logged_rewinds;
    int64_t logged_lease;
    bool has_logged_outage, has_logged_displacement;
};

/* Set `logger`, `on_step` and `self` first. Call agent_close even if it fails. */
bool agent_open(struct agent *agent, struct event_base *base, const struct config *config,
                struct error *error);
void agent_close(struct agent *agent);

/* Does whatever is due. It calls this by itself, but not after the calls below. */
void agent_step(struct agent *agent);

void agent_describe(struct agent *agent, const struct node_record *self);
void agent_propose(struct agent *agent, const struct proposal *proposal,
                   struct proposal_basis basis);

/* Gives up the lease, and then ends the event loop. */
void agent_stop(struct agent *agent);
