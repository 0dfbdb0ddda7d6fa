/* Lets a node with etcd stand in for Redis Sentinel. It says where each shard's leader is, tells
 * its own subscribers when that changes, and passes on requests to hand over. */
#pragma once

#include "broker/replication/replication.h"

struct sentinel {
    struct broker *broker;
    struct event_base *base;
    struct replication_listener listener;
    struct buffer leaders; /* the last that each shard has had */

    struct dial *request; /* to a leader, until it has answered */
    struct error refusal; /* of the last one; "" if it was granted */
};

/* Call after replication_start, and before replication_stop. With etcd, it sets `broker->sentinel`.
 */
void sentinel_start(struct loop *loop);
void sentinel_stop(struct broker *broker);

/* The shard's leader, if this node has good reason to send clients there, or NULL. */
const struct node_record *sentinel_vouch(const struct sentinel *sentinel,
                                         const struct shard_view *shard);

/* Where the shard was last led from, or NULL if this node has never seen it led. */
const struct node_address *sentinel_last_leader(const struct sentinel *sentinel, const char *shard);

/* Sends it FAILOVER, to `successor` unless that is NULL. There must be no `request`. */
void sentinel_request_handover(struct sentinel *sentinel, const struct node_address *leader,
                               const struct node_address *successor);

/* For a call that awaits the leader's answer. `refusal` begins the error, if there is one. */
bool sentinel_has_answer(const struct client *client);
void sentinel_answer_request(struct call *call, const char *refusal);
