#include "cli/cluster.h"

#include <stdlib.h>

#include "broker/core/setting.h"
#include "cli/subcommand.h"
#include "store/base/memory.h"

enum { TIMEOUT_MS = 5000 };

struct outcome {
    struct cluster_tool *cluster;
    struct error *error;
    bool is_known;
};

static void take_reply(void *context, const struct etcd_reply *reply)
{
    struct outcome *outcome = context;
    struct cluster_tool *cluster = outcome->cluster;
    event_base_loopbreak(cluster->base);
    if (!reply->body) {
        error_set(outcome->error, "etcd cannot be used: %s", reply->error.message);
    } else if (!etcd_keys_load(&cluster->keys, reply->body)) {
        error_set(outcome->error, "etcd's answer lacks the keys that were asked for");
    } else {
        layout_read(&cluster->keys, &cluster->view);
        outcome->is_known = true;
    }
}

bool cluster_transact(struct cluster_tool *cluster, json_t *transaction, struct error *error)
{
    struct outcome outcome = {cluster, error, false};
    etcd_call(cluster->etcd, "kv/txn", transaction, TIMEOUT_MS, take_reply, &outcome);
    event_base_dispatch(cluster->base);
    return outcome.is_known;
}

bool cluster_read(struct cluster_tool *cluster, struct error *error)
{
    return cluster_transact(cluster, transaction_new(&cluster->keys), error);
}

void cluster_format_address(char out[ADDRESS_TEXT_BYTES], const struct node_address *address)
{
    snprintf(out, ADDRESS_TEXT_BYTES, strchr(address->host, ':') ? "[%s]:%d" : "%s:%d",
             address->host, address->port);
}

const struct node_record *cluster_leader(const struct cluster_tool *cluster,
                                         const struct shard_view *shard)
{
    const struct node_record *leader = cluster_view_leader(&cluster->view, shard);
    return leader && !*leader->trouble ? leader : NULL;
}

struct request {
    bool recovers, is_forced;
    char *node;
    char **settings;
    int count;
};

/* Whatever is not the command's own is a setting. */
static bool parse_arguments(int argc, char **argv, struct request *request)
{
    request->recovers = argc > 1 && strcmp(argv[1], "recover") == 0;
    if (!request->recovers && (argc < 2 || strcmp(argv[1], "status") != 0))
        return false;
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "--force") == 0)
            request->is_forced = true;
        else if (strncmp(argv[i], "--node=", strlen("--node=")) == 0)
            request->node = argv[i] + strlen("--node=");
        else if (strcmp(argv[i], "--node") != 0)
            request->settings[request->count++] = argv[i];
        else if (++i < argc)
            request->node = argv[i];
        else
            return false;
    }
    return request->recovers || (!request->node && !request->is_forced);
}

static bool parse_node(char *text, uint64_t *id, struct error *error)
{
    for (char *letter = text; *letter; letter++)
        *letter = ascii_lower(*letter);
    return (layout_parse_id(slice_of(text), id) && *id) ||
           error_set(error, "--node takes an id of 16 hex digits, as `weir cluster status` shows");
}

static bool carry_out(struct cluster_tool *cluster, const struct request *request, struct error *error)
{
    const struct config *config = cluster->config;
    uint64_t node_id = 0;
    if ((request->node && !parse_node(request->node, &node_id, error)) ||
        !cluster_read(cluster, error))
        return false;
    if (request->recovers)
        return cluster_recover(cluster, node_id, request->is_forced, error);
    bool names_shard = setting_origin(setting_find(SLICE("shard")), config)->kind == ORIGIN_FLAG;
    return cluster_print_status(cluster, names_shard ? config->replication.shard : NULL, error);
}

static bool run(const struct config *config, const struct request *request, struct error *error)
{
    if (!config_has_etcd(config))
        return error_set(error, "give --etcd and --cluster-name, or a node's configuration file");
    struct cluster_tool cluster = {config, event_base_new(),
                              .keys = layout_keys(config->replication.cluster_name)};
    if (!cluster.base)
        return error_from_errno(error, "cannot make an event loop");
    cluster.etcd = etcd_new(cluster.base, &config->replication.etcd, error);
    bool succeeded = cluster.etcd && carry_out(&cluster, request, error);
    if (cluster.etcd)
        etcd_free(cluster.etcd);
    cluster_view_close(&cluster.view);
    etcd_keys_close(&cluster.keys);
    event_base_free(cluster.base);
    return succeeded;
}

static int cluster_main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[2], "--help") == 0) {
        subcommand_print_help(&cluster_subcommand, stdout);
        return EXIT_SUCCESS;
    }
    struct request request = {.settings = memory_alloc((size_t)argc * sizeof(char *))};
    if (!parse_arguments(argc, argv, &request)) {
        free(request.settings);
        return subcommand_misused(&cluster_subcommand);
    }
    setvbuf(stdout, NULL, _IOLBF, 0); /* so that an error comes after what led to it */
    struct config config;
    struct error error;
    config_init(&config);
    bool is_valid = config_read(&config, request.count, request.settings, &error);
    config_wipe_secrets(request.count, request.settings);
    bool succeeded = is_valid && run(&config, &request, &error);
    config_close(&config);
    free(request.settings);
    return succeeded ? EXIT_SUCCESS : subcommand_failed(&error);
}

const struct subcommand cluster_subcommand = {
    "cluster",
    "status|recover [FILE.conf] [--name value ...] [--node ID] [--force]",
    "Shows a cluster's shards and nodes, or restarts a shard that cannot go on by itself.",
    "  status         Exits with 1 if etcd shows that a shard cannot take writes\n"
    "  recover        Makes the running node with the newest log the shard's only member.\n"
    "                 Start every node that you still have first\n"
    "  --shard NAME   Which shard; status shows all by default\n"
    "  --node ID      Recovers from this node instead, even if the shard has a leader\n"
    "  --force        Recovers without nodes that are not running, and the writes that only\n"
    "                 they have\n"
    "\n"
    "Give etcd, cluster-name and the etcd-* settings as to a node: in its file, or as flags.\n"
    "The password may come from WEIR_ETCD_PASSWORD or WEIR_ETCD_PASSWORD_FILE.\n",
    cluster_main,
};
