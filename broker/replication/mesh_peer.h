/* One other node, as pub/sub sees it, and what is said on the link to it. After the dialling side's
 * hello, both sides say the same things:
 *
 *     topics      first all that it has subscribers for, a few at a time, and then the changes
 *     mark        asks whether all before it has been taken in. The first ends the list of topics
 *     receipt     the answer
 *     messages    numbered, over all links that there have been, so that a loss can be counted.
 *                 A batch of none is the sign of life */
#pragma once

#include "broker/replication/mesh.h"
#include "broker/replication/mesh_interest.h"
#include "broker/replication/peer_link.h"

enum relation {
    PEER_MEMBER,   /* of this node's shard */
    PEER_DISTANT,  /* of another shard of its cluster */
    PEER_LEADER,   /* which this node follows without etcd. It is sent every message */
    PEER_FOLLOWER, /* the reverse, so it is told of no topics */
};

/* Each has its own marks, so that subscribing to shard channels costs other shards nothing. */
enum mesh_circuit { CIRCUIT_NEAR, CIRCUIT_DISTANT, CIRCUIT_COUNT };

struct mesh_peer;

/* What a node's peers have in common. */
struct mesh_side {
    struct broker *broker;
    struct mesh_status totals;
    uint64_t marks[CIRCUIT_COUNT]; /* the last that were sent; never 0 */
    bool wants_everything;
    /* The time of the step before this one. Sockets have been polled since, so a node that was
     * stalled itself blames no peer for what is overdue by this. */
    int64_t polled_us;
    /* Is given each message that arrives, once this node's subscribers have it. */
    void (*pass_on)(struct mesh_peer *origin, const struct message *message);
};

/* The state of one link. All zeroes while there is none. */
struct mesh_link {
    struct peer_link *frames;
    bool is_up; /* the other side has been heard */
    int64_t heard_us, next_sign_us;
    int64_t full_since_us; /* 0 unless messages are being dropped */

    enum topic_kind listed_kind; /* how far it has been told of this node's topics */
    uint64_t listed_cursor;
    bool has_listed; /* its own */
    uint64_t receipt;

    struct buffer batch; /* messages that are not yet framed */
    size_t batch_count;
    struct buffer unread; /* of a frame that took too long for one turn */
    uint8_t unread_type;
};

struct mesh_peer {
    struct link place;
    struct mesh_side *side;
    enum relation relation;
    uint64_t node_id, run;
    struct node_address address;
    bool is_listed; /* by etcd or REPLICAOF. Any other is forgotten soon after its link is lost */

    struct mesh_link link;
    int64_t unlinked_us, retry_us; /* since when, and for how long it is not dialled */
    bool has_logged_outage;
    uint64_t excused_until; /* subscribers do not wait for it until its receipt has reached this */

    struct interest interest; /* outlasts a link */
    uint64_t next_sent, next_received;
    bool knows_numbering;
    uint64_t unlogged_missed, unlogged_dropped;
    int64_t next_log_us;
};

struct mesh_hello {
    uint64_t node_id;
    uint64_t addressee_id; /* 0 from a follower without etcd */
    struct node_address address;
    bool is_distant;
};

void mesh_hello_send(struct peer_link *frames, const struct mesh_hello *hello);
bool mesh_hello_read(struct peer_frame frame, struct mesh_hello *hello);

/* Answers a hello, and frees the link. */
void mesh_refuse(struct peer_link *frames, const char *reason);

/* Adds a change to what mesh_peer_send_mark takes. */
void mesh_pack_topic(struct buffer *topics, enum topic_kind kind, struct slice name,
                     bool is_wanted);

struct mesh_peer *mesh_peer_new(struct mesh_side *side, enum relation relation, uint64_t node_id);
void mesh_peer_free(struct mesh_peer *peer);

/* Takes the link, in place of any other. `is_up` if its hello has been heard. */
void mesh_peer_link(struct mesh_peer *peer, struct peer_link *frames, bool is_up);

/* Closes the link, if there is one, and logs why, unless `reason` is NULL. */
void mesh_peer_unlink(struct mesh_peer *peer, const char *reason);

static inline enum mesh_circuit mesh_peer_circuit(const struct mesh_peer *peer)
{
    return peer->relation == PEER_DISTANT ? CIRCUIT_DISTANT : CIRCUIT_NEAR;
}

/* The last one of its circuit. */
static inline uint64_t mesh_peer_mark(const struct mesh_peer *peer)
{
    return peer->side->marks[mesh_peer_circuit(peer)];
}

static inline bool mesh_peer_may_hear(const struct mesh_peer *peer, const struct message *message)
{
    return peer->relation != PEER_DISTANT ||
           (message->kind != TOPIC_SHARD && !message->is_notification);
}

/* Of a message that it may hear. */
static inline bool mesh_peer_wants(struct mesh_peer *peer, const struct message *message)
{
    return peer->relation == PEER_LEADER || interest_covers(&peer->interest, message);
}

/* Queues a message, or counts it as lost. */
void mesh_peer_send(struct mesh_peer *peer, const struct message *message);

/* Queues the changes, and its circuit's mark. */
void mesh_peer_send_mark(struct mesh_peer *peer, struct slice topics);

/* Each does a turn's share, and returns whether there is more to do at once. All changes of topics
 * must have been sent before the second. */
bool mesh_peer_receive(struct mesh_peer *peer, int64_t budget_us);
bool mesh_peer_flush(struct mesh_peer *peer);

PRINTF_LIKE(3)
void mesh_peer_log(const struct mesh_peer *peer, enum log_level level, const char *format, ...);
