/* What the parts of `weir cluster` share. */
#pragma once

#include "broker/etcd/client.h"
#include "broker/etcd/layout.h"

struct cluster_tool {
    const struct config *config;
    struct event_base *base;
    struct etcd *etcd;
    struct etcd_keys keys; /* as of the last transaction */
    struct cluster_view view;
};

/* Takes the transaction, and waits for it. The view then shows whether it succeeded. */
bool cluster_transact(struct cluster_tool *cluster, json_t *transaction, struct error *error);
bool cluster_read(struct cluster_tool *cluster, struct error *error);

enum { ADDRESS_TEXT_BYTES = HOST_MAX_BYTES + sizeof "[]:65535" };

void cluster_format_address(char out[ADDRESS_TEXT_BYTES], const struct node_address *address);

/* The running leader, unless it says that it takes no part. Accepts NULL. */
const struct node_record *cluster_leader(const struct cluster_tool *cluster,
                                         const struct shard_view *shard);
const struct node_record *cluster_leader_of(const struct cluster_tool *cluster, const char *shard);

/* Whether the leader has brought its shard into line with the view's map. Accepts NULL. */
bool cluster_is_in_line(const struct cluster_tool *cluster, const struct node_record *leader);

/* The first fails unless there is a slot map, and the second unless it gives each slot an owner. */
bool cluster_check_map(const struct cluster_tool *cluster, struct error *error);
bool cluster_check_owners(const struct cluster_tool *cluster, struct error *error);

/* These print the view. They fail if a slot has no serving owner, and the second also if a shard
 * cannot take writes. `only_shard` may be NULL. */
bool cluster_print_slots(const struct cluster_tool *cluster, const char *only_shard,
                         struct error *error);
bool cluster_print_status(const struct cluster_tool *cluster, const char *only_shard,
                          struct error *error);

/* For the shard that the settings name. `node_id` is 0 to choose the newest log. */
bool cluster_recover(struct cluster_tool *cluster, uint64_t node_id, bool is_forced,
                     struct error *error);

struct move_order {
    const char *drained; /* NULL for a rebalance */
    const char **without;
    size_t without_count;
    bool is_dry_run, cancels;
    int64_t timeout_seconds; /* 0 for none */
};

bool cluster_move(struct cluster_tool *cluster, const struct move_order *order,
                  struct error *error);

/* Whether the view's map wants each slot where `plan` does. */
bool cluster_has_plan(const struct cluster_tool *cluster, const struct slot_map *plan);

/* Returns once the plan, which etcd has, is carried out. It leaves SIGINT and SIGTERM blocked. */
bool cluster_follow_plan(struct cluster_tool *cluster, const struct slot_map *plan,
                         int64_t timeout_seconds, struct error *error);

bool cluster_forget(struct cluster_tool *cluster, const char *shard, bool is_forced,
                    struct error *error);

/* `favourite` is the shard for slots that several hold, or none. It may be NULL. */
bool cluster_settle(struct cluster_tool *cluster, const char *favourite, struct error *error);
