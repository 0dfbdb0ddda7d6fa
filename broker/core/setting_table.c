/* The settings that weir acts on. A new one is a field in struct config, a row here and a row in
 * docs/configuration.md. */
#include "broker/core/setting.h"
#include "store/keyspace/keyspace.h"

#define FIELD(member) .offset = offsetof(struct config, member)
#define CHANGEABLE .flags = SETTING_CHANGEABLE

static const char *const sync_modes[] = {
    [LOG_SYNC_ALWAYS] = "always", [LOG_SYNC_EVERYSEC] = "everysec", [LOG_SYNC_NO] = "no", NULL};

static const char *const log_levels[] = {
    [LEVEL_DEBUG] = "debug",     [LEVEL_VERBOSE] = "verbose", [LEVEL_NOTICE] = "notice",
    [LEVEL_WARNING] = "warning", [LEVEL_NOTHING] = "nothing", NULL};

const char *const eviction_policy_names[] = {
    [EVICT_VOLATILE_LRU] = "volatile-lru",
    [EVICT_VOLATILE_LFU] = "volatile-lfu",
    [EVICT_VOLATILE_RANDOM] = "volatile-random",
    [EVICT_VOLATILE_TTL] = "volatile-ttl",
    [EVICT_ALLKEYS_LRU] = "allkeys-lru",
    [EVICT_ALLKEYS_LFU] = "allkeys-lfu",
    [EVICT_ALLKEYS_RANDOM] = "allkeys-random",
    [EVICT_NOTHING] = "noeviction",
    NULL,
};

static const struct setting rows[] = {
    {"bind", &setting_words, "127.0.0.1 -::1",
     "Addresses to listen on. One that starts with - may be unavailable.", FIELD(bind)},
    {"port", &setting_integer, "6379", "TCP port for Redis clients; 0 turns it off.", FIELD(port),
     .max = UINT16_MAX},
    {"unixsocket", &setting_text, "", "Path of a Unix socket for Redis clients.",
     FIELD(unixsocket)},
    {"unixsocketperm", &setting_octal, "0",
     "Permissions of the Unix socket, in octal; 0 leaves them to the umask.", FIELD(unixsocketperm),
     .max = 0777},
    {"tcp-backlog", &setting_integer, "4096", "Connections that may wait to be accepted.",
     FIELD(tcp_backlog), .max = INT32_MAX},
    {"tcp-keepalive", &setting_integer, "300",
     "Idle seconds before TCP probes a connection; 0 turns probes off.",
     FIELD(tcp_keepalive_seconds), CHANGEABLE, .max = INT32_MAX},
    {"maxclients", &setting_integer, "65536", "Connections past this number are refused.",
     FIELD(maxclients), CHANGEABLE, .min = 1, .max = UINT32_MAX},
    {"requirepass", &setting_text, "",
     "Password that clients must give. Needed to listen off loopback.", FIELD(requirepass),
     CHANGEABLE},

    {"http-bind", &setting_words, "", "Addresses for HTTP and WebSocket; empty means as bind.",
     FIELD(http_bind)},
    {"http-port", &setting_integer, "8379", "TCP port for HTTP and WebSocket; 0 turns it off.",
     FIELD(http_port), .max = UINT16_MAX},
    {"http-origins", &setting_words, "",
     "Origins of the web pages that may connect, besides localhost.", FIELD(http_origins)},
    {"http-hosts", &setting_words, "", "Host names that HTTP requests may use, besides localhost.",
     FIELD(http_hosts)},
    {"http-auth-timeout", &setting_integer, "10000",
     "Milliseconds in which a connection to the gateway must authenticate.",
     FIELD(http_auth_timeout_ms), CHANGEABLE, .min = 1, .max = INT32_MAX},
    {"jwt-secret", &setting_text, "", "Secret of at least 32 bytes that signs HS256 tokens.",
     FIELD(jwt_secret)},
    {"jwt-key-file", &setting_text, "",
     "File of public keys, as PEM or JWKS, for RS256 and ES256 tokens.", FIELD(jwt_key_file)},
    {"jwt-audience", &setting_text, "",
     "What a token's aud must name. If empty, a token must have no aud.", FIELD(jwt_audience)},

    {"dir", &setting_text, "./weir-data", "Folder that holds the data.", FIELD(dir), .min = 1},
    {"appendonly", &setting_boolean, "yes",
     "With no, weir syncs once a second, or keeps nothing if save is empty.", FIELD(appendonly),
     CHANGEABLE},
    {"appendfsync", &setting_choice, "always",
     "When the log is synced: always (before each reply), everysec or no.", FIELD(appendfsync),
     CHANGEABLE, .choices = sync_modes},
    {"save", &setting_save_points, "3600 1 300 100 60 10000",
     "Redis's snapshot schedule. Only whether it is empty matters: see appendonly.", FIELD(save),
     .flags = SETTING_CHANGEABLE | SETTING_ACCUMULATES},
    {"backlog-memory", &setting_bytes, "128mb",
     "Memory for the contents of lists and streams; the rest is kept on disk.",
     FIELD(backlog_memory_bytes), CHANGEABLE, .min = 64 * KIB, .max = INT64_MAX},
    {"auto-aof-rewrite-min-size", &setting_bytes, "64mb",
     "Least growth of the log that starts a checkpoint.", FIELD(checkpoint_min_bytes), CHANGEABLE,
     .max = INT64_MAX},
    {"auto-aof-rewrite-percentage", &setting_integer, "100",
     "The same, as a share of the last checkpoint's size; 0 for no automatic checkpoints.",
     FIELD(checkpoint_percent), CHANGEABLE, .max = INT32_MAX},
    {"databases", &setting_integer, "16", "Number of databases.", FIELD(databases), .min = 1,
     .max = DATABASES_MAX},
    {"stream-node-max-entries", &setting_integer, "100",
     "Entries in one block of a stream, the step in which ~ trims; 0 for no limit.",
     FIELD(stream_node_max_entries), CHANGEABLE, .max = INT64_MAX},
    {"hll-sparse-max-bytes", &setting_bytes, "3000",
     "Size past which a HyperLogLog takes its dense form, of 12 KB.", FIELD(hll_sparse_max_bytes),
     CHANGEABLE, .max = INT64_MAX},

    {"maxmemory", &setting_data_memory, "60%",
     "Memory for data, as a size or a share of the memory available; 0 for no limit.",
     FIELD(maxmemory_bytes), CHANGEABLE},
    {"maxmemory-policy", &setting_choice, "noeviction",
     "Which keys go at maxmemory. With noeviction none do, and new data is refused.",
     FIELD(maxmemory_policy), CHANGEABLE, .choices = eviction_policy_names},
    {"maxmemory-samples", &setting_integer, "5",
     "How hard LRU and LFU eviction look for the best key.", FIELD(maxmemory_samples), CHANGEABLE,
     .min = 1, .max = 64},
    {"notify-keyspace-events", &setting_event_classes, "",
     "Which changes to keys are published, in Redis's letters.", CHANGEABLE},

    {"busy-reply-threshold", &setting_integer, "5000",
     "Milliseconds of one script after which others get BUSY and may kill it; 0 for never.",
     FIELD(busy_reply_threshold_ms), CHANGEABLE, .max = INT64_MAX, .alias = "lua-time-limit"},
    {"script-memory-limit", &setting_data_memory, "10%",
     "Memory for Lua, as a size or a share of the memory available; 0 for no limit.",
     FIELD(script_memory_bytes), CHANGEABLE},

    {"client-output-buffer-limit", &setting_output_limits,
     "normal 0 0 0 replica 256mb 64mb 60 pubsub 256mb 64mb 60",
     "Unsent output that closes a client: class, hard limit, soft limit, soft seconds.",
     CHANGEABLE},
    {"maxmemory-clients", &setting_client_memory, "25%",
     "Memory for all clients' buffers, names, subscriptions, watches and waits, as a size or a "
     "share of the memory available.",
     CHANGEABLE},
    {"client-query-buffer-limit", &setting_bytes, "1gb", "Unexecuted input that closes a client.",
     FIELD(query_buffer_limit_bytes), CHANGEABLE, .min = MIB, .max = INT64_MAX},
    {"proto-max-bulk-len", &setting_bytes, "512mb", "Largest argument of a command.",
     FIELD(proto_max_bulk_bytes), CHANGEABLE, .min = MIB, .max = 512 * MIB},

    {"loglevel", &setting_choice, "notice",
     "Least level that is logged: debug, verbose, notice, warning or nothing.", FIELD(loglevel),
     CHANGEABLE, .choices = log_levels},
};

const struct setting_list weir_settings = {rows, COUNT_OF(rows)};
