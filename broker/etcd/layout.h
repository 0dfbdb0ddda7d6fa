/* Between a cluster's view and etcd's keys, whose layout view.h gives. */
#pragma once

#include <inttypes.h>

#include "broker/etcd/keys.h"
#include "broker/etcd/view.h"

#define ID_FORMAT "%016" PRIx64

/* Accepts 16 hex digits in lower case. */
bool layout_parse_id(struct slice text, uint64_t *id);

/* None yet, under the cluster's prefix. */
struct etcd_keys layout_keys(const char *cluster_name);

/* The caller closes it. */
struct cluster_view layout_read(const struct etcd_keys *keys);

void layout_name_node(char name[ETCD_NAME_MAX_BYTES], uint64_t id);

/* The caller closes it. */
struct buffer layout_write_node(const struct node_record *node);

/* Whether other nodes will be able to read it. */
bool layout_check_node(const struct node_record *node, struct error *error);

/* A transaction that writes the shard's state, if that is still as `keys` have it. */
json_t *layout_put_state(const struct etcd_keys *keys, const char *shard,
                         const struct shard_state *state);

/* These add to such a transaction. */
void layout_expect_leader(json_t *transaction, const struct etcd_keys *keys, const char *shard);
void layout_put_leader(json_t *transaction, const struct etcd_keys *keys, const char *shard,
                       uint64_t id, uint64_t run, int64_t lease);
void layout_delete_leader(json_t *transaction, const struct etcd_keys *keys, const char *shard);
