/* The nodes that this one knows of, from etcd and from its own links. What it tells clients and
 * operators about them all comes from here. */
#pragma once

#include "broker/replication/replication.h"

enum node_role {
    NODE_LEADER,
    NODE_FOLLOWER, /* or it waits to be one */
    NODE_ABSENT,   /* etcd lists it as in sync, but it is not running */
};

struct node_report {
    uint64_t id;                    /* 0 for a leader that is known only by REPLICAOF */
    const struct shard_view *shard; /* NULL outside a shard, and until etcd has its state */
    const char *shard_name;         /* NULL outside a shard */
    struct node_address address;    /* empty for one that is absent */
    int http_port;                  /* 0 for none, or unknown */
    enum node_role role;
    bool is_self, is_in_sync;
    const char *trouble; /* or NULL */

    /* Only the two ends of a link know these. They are LINK_NONE and -1 elsewhere. */
    enum link_state link;
    int64_t lag_bytes, lag_us;
};

/* Returns a buffer of struct node_report, whose pointers are valid until the next turn. */
struct buffer topology_list(const struct broker *broker);

static inline struct node_report *topology_at(const struct buffer *nodes, size_t index)
{
    struct node_report *first = buffer_begin(nodes);
    return index < BUFFER_COUNT(nodes, struct node_report) ? first + index : NULL;
}

static inline struct node_report *topology_after(const struct buffer *nodes,
                                                 const struct node_report *node)
{
    return topology_at(nodes, (size_t)(node - topology_at(nodes, 0)) + 1);
}

#define topology_each(node, nodes)                                    \
    for (struct node_report * (node) = topology_at(nodes, 0); (node); \
         (node) = topology_after(nodes, node))

/* What keeps this node from serving or following, or NULL. */
const char *topology_trouble(const struct broker *broker);

/* The size of this node's in-sync set, as etcd last showed it. 0 if there is none. */
size_t topology_in_sync_count(const struct broker *broker);

/* Whether a follower is being sent the log. */
static inline bool link_is_up(enum link_state link)
{
    return link >= LINK_CATCHING_UP;
}

struct id_text {
    char digits[41];
};

/* As etcd has it. */
struct id_text id_text_of(uint64_t id);

/* Padded to the 40 digits that Redis's clients expect. */
struct id_text redis_id_of(uint64_t id);
