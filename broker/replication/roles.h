/* The state behind replication.h, and the changes between its roles. For this folder only. */
#pragma once

#include "broker/replication/identity.h"
#include "broker/replication/quorum.h"
#include "broker/replication/replication.h"
#include "broker/replication/upstream.h"
#include "store/base/mailbox.h"

enum role {
    ROLE_ALONE,
    ROLE_LEADER,   /* `leader` is open, and with etcd `quorum` */
    ROLE_ADRIFT,   /* `copy` is open */
    ROLE_FOLLOWER, /* `copy` and `upstream` are */
};

struct replication {
    struct broker *broker;
    struct event_base *base;
    struct doorbell doorbell;
    struct timer next_turn;
    struct chain listeners;
    bool has_news; /* for them */

    struct dialer *dialer; /* these three start when they are first needed */
    struct heartbeat *heartbeat;
    struct mesh *mesh;
    struct heir log_heir;
    struct mailbox arrivals; /* of struct conduit */
    struct forwarder *forwarder;
    struct forward_host *forward_host;

    struct identity identity;
    enum role role;
    struct leader leader;
    struct quorum quorum;
    struct log_copy copy;
    struct upstream upstream;
    bool has_caught_up; /* once, so that its data is worth reading */
    uint64_t role_changes;
    struct rebuild_counts counts;
    bool has_failed; /* in a command, so that the next turn must */
    struct error failure;

    /* With etcd. */
    struct registry *registry;
    struct node_record described;
    struct identity_saver saver;
    bool is_proven;     /* as in its record */
    int64_t started_us; /* times are on the boot clock */
    bool was_registered;
    uint64_t last_led_epoch;
    const char *trouble;
    struct replication_guest *guest;
    uint64_t handing_client_id;
    int64_t stops_by_us; /* 0 unless it is handing over in order to stop */
};

static inline int64_t replication_now_us(const struct replication *replication)
{
    return replication->broker->clock->boot_us(replication->broker->clock);
}

/* Why a node that does not lead cannot keep up, or NULL. */
const char *role_disk_trouble(const struct replication *replication);

/* Each of these leaves whatever role the node has. A failure means that the process must exit. */

bool role_lead(struct replication *replication, struct error *error);
void role_follow(struct replication *replication, const struct node_address *leader);
void role_drift(struct replication *replication);

/* For the end: closes everything, and leaves a follower unable to write. */
void role_close(struct replication *replication);

/* The role's work in each turn: before the commands, and after them. */
bool role_receive(struct replication *replication, int64_t now_us, struct error *error);
void role_send(struct replication *replication);

void role_tell_listeners(struct replication *replication);
