/* The settings for replication. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "broker/core/config_words.h"
#include "store/base/error.h"

enum { HOST_MAX_BYTES = 256, SHARD_NAME_MAX_BYTES = 64 };

/* Where a node serves Redis clients, and other nodes. */
struct node_address {
    char host[HOST_MAX_BYTES]; /* a name or an address, without brackets; "" for none */
    int port;
};

/* Refuses, changing nothing, what cannot be a host or a port, or would not stay one word in INFO.
 */
bool node_address_set(struct node_address *address, struct slice host, struct slice port,
                      struct error *error);

struct etcd_config {
    struct words urls; /* http://... or https://..., with no slash at the end; none for one node */
    char *user, *password;
    char *ca_cert_file, *cert_file, *key_file;
    int64_t lease_seconds; /* etcd raises it to its own minimum */
};

struct replication_config {
    struct etcd_config etcd;
    char *cluster_name, *shard;
    int64_t min_in_sync;
    struct node_address announce; /* as given: see config_announced */
    char *announce_host;          /* Redis's two settings for the same */
    int64_t announce_port;

    struct node_address leader; /* replicaof */
    char *user, *password;      /* with which this node logs in to others */
    bool uses_tls;
    int64_t kept_log_bytes;
    bool is_in_cluster;
};

struct config;

bool config_has_etcd(const struct config *config);

/* `announce`, with what it leaves out taken from the listener's settings. */
struct node_address config_announced(const struct config *config);

/* The part of config_check that is about these. */
bool config_check_replication(const struct config *config, struct error *error);
