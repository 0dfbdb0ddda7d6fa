/* Between a cluster's view and etcd's keys, whose layout view.h gives. */
#pragma once

#include <inttypes.h>

#include "broker/etcd/keys.h"
#include "broker/etcd/view.h"

#define ID_FORMAT "%016" PRIx64

bool layout_parse_shard(char out[SHARD_NAME_MAX_BYTES], struct slice text);

/* None yet, under the cluster's prefix. */
struct etcd_keys layout_keys(const char *cluster_name);

/* Replaces the view, which may be all zeroes. It keeps a slot map that has not changed. */
void layout_read(const struct etcd_keys *keys, struct cluster_view *view);

void layout_name_node(char name[ETCD_NAME_MAX_BYTES], uint64_t id);

/* The caller closes it. */
struct buffer layout_write_node(const struct node_record *node);

/* Whether other nodes will be able to read it. */
bool layout_check_node(const struct node_record *node, struct error *error);

/* A transaction that writes the shard's state, if that is still as `keys` have it. */
json_t *layout_put_state(const struct etcd_keys *keys, const char *shard,
                         const struct shard_state *state);

/* A transaction that deletes it, on the same condition. */
json_t *layout_delete_state(const struct etcd_keys *keys, const char *shard);

/* These add to a transaction. The map is written only if it is still as `keys` have it. */
void layout_put_map(json_t *transaction, const struct etcd_keys *keys, const struct slot_map *map);
void layout_expect_state(json_t *transaction, const struct etcd_keys *keys, const char *shard);
void layout_expect_leader(json_t *transaction, const struct etcd_keys *keys, const char *shard);
void layout_put_leader(json_t *transaction, const struct etcd_keys *keys, const char *shard,
                       uint64_t id, uint64_t run, int64_t lease);
void layout_delete_leader(json_t *transaction, const struct etcd_keys *keys, const char *shard);
