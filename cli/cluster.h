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

/* Prints the view. Fails if a shard cannot take writes. `only_shard` may be NULL. */
bool cluster_print_status(const struct cluster_tool *cluster, const char *only_shard, struct error *error);

/* For the shard that the settings name. `node_id` is 0 to choose the newest log. */
bool cluster_recover(struct cluster_tool *cluster, uint64_t node_id, bool is_forced,
                     struct error *error);
