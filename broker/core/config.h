/* The settings, as the rest of weir reads them. */
#pragma once

#include <stdint.h>

#include "broker/core/config_access.h"
#include "broker/core/config_monitoring.h"
#include "broker/core/config_origin.h"
#include "broker/core/config_process.h"
#include "broker/core/config_replication.h"
#include "broker/core/config_tls.h"
#include "broker/core/config_words.h"
#include "store/base/error.h"
#include "store/base/logger.h"
#include "store/base/slice.h"
#include "store/log/log.h"

enum client_class { CLASS_NORMAL, CLASS_REPLICA, CLASS_PUBSUB, CLASS_COUNT };

/* A zero turns that limit off. */
struct output_limit {
    int64_t hard_bytes, soft_bytes, soft_seconds;
};

/* The policies that spare keys without a deadline come first. */
enum eviction_policy {
    EVICT_VOLATILE_LRU,
    EVICT_VOLATILE_LFU,
    EVICT_VOLATILE_RANDOM,
    EVICT_VOLATILE_TTL,
    EVICT_ALLKEYS_LRU,
    EVICT_ALLKEYS_LFU,
    EVICT_ALLKEYS_RANDOM,
    EVICT_NOTHING,
};

extern const char *const eviction_policy_names[];

struct config {
    char *file;         /* that the settings came from, or NULL */
    struct words files; /* it and those that it included, as they were named */

    struct words bind; /* as in redis.conf: "*", "::*", and a leading "-" for an optional one */
    struct words http_bind; /* empty means as `bind` */
    int64_t port, http_port;
    char *unixsocket; /* strings are never NULL; "" means unset */
    int64_t unixsocketperm;
    int64_t tcp_backlog, tcp_keepalive_seconds;
    int64_t maxclients;
    int64_t io_threads; /* counts the keyspace thread, so 1 means no hand-offs */

    char *requirepass;
    int64_t http_max_subscriptions, http_request_rate, http_max_request_bytes;
    char *jwt_secret, *jwt_key_file, *jwt_audience;
    int64_t http_auth_timeout_ms;
    struct words http_origins, http_hosts;
    char *http_tls_cert_file, *http_tls_key_file;
    int64_t http_heartbeat_seconds;

    char *dir;
    bool appendonly;
    int appendfsync; /* enum log_sync */
    char *save;
    int64_t backlog_memory_bytes;
    int64_t checkpoint_min_bytes, checkpoint_percent;
    int64_t databases;
    int64_t stream_node_max_entries;
    int64_t stream_idmp_seconds, stream_idmp_max_ids;
    int64_t hll_sparse_max_bytes;

    int64_t maxmemory_bytes; /* 0 for no limit */
    int maxmemory_policy;    /* enum eviction_policy */
    int64_t maxmemory_samples;

    int64_t busy_reply_threshold_ms; /* 0 for never */
    int64_t script_memory_bytes;     /* 0 for no limit */

    unsigned notify_classes; /* of enum event_class */
    bool notify_by_key, notify_by_event;

    struct output_limit output_limits[CLASS_COUNT];
    int64_t maxmemory_clients_bytes;   /* 0 for no limit */
    int64_t maxmemory_clients_percent; /* that the bytes came from, or 0 */
    int64_t proto_max_bulk_bytes;
    int64_t query_buffer_limit_bytes;

    int loglevel; /* enum log_level */

    struct process_config process;
    struct access_config access;
    struct tls_config tls;
    struct monitoring_config monitoring;
    struct replication_config replication;

    char **ignored_values;          /* one for each of ignored_settings */
    struct setting_origin *origins; /* one for each setting */
};

/* The defaults. */
void config_init(struct config *config);
void config_close(struct config *config);

/* Applies `[FILE.conf] [--name value ...]`, without the program's name, and checks the result.
 * Secrets in the environment override the file, and flags override both. */
bool config_read(struct config *config, int argc, char **argv, struct error *error);

/* Blanks the secrets among the same arguments, which any user of the machine can see. */
void config_wipe_secrets(int argc, char **argv);

void config_log_ignored(const struct config *config, struct logger *logger);

/* For tools: config_read, then sets the logger's level and logs what is ignored. */
bool config_load(struct config *config, int argc, char **argv, struct logger *logger,
                 struct error *error);

/* Refuses settings that are each valid but do not go together. */
bool config_check(const struct config *config, struct error *error);

static inline bool config_takes_tokens(const struct config *config)
{
    return *config->jwt_secret || *config->jwt_key_file;
}

/* `appendonly no` only relaxes syncing; together with `save ""` it means keeping nothing. */
bool config_is_memory_only(const struct config *config);
enum log_sync config_log_sync(const struct config *config);
