#include "cli/cluster.h"

#include <stdlib.h>

#include "broker/core/setting.h"
#include "cli/subcommand.h"
#include "store/base/hex.h"
#include "store/base/memory.h"
#include "store/base/number.h"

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

const struct node_record *cluster_leader_of(const struct cluster_tool *cluster, const char *shard)
{
    return cluster_leader(cluster, cluster_view_shard(&cluster->view, shard));
}

enum action { STATUS, RECOVER, REBALANCE, DRAIN, FORGET, SETTLE, ACTIONS };

static const char *const action_names[ACTIONS] = {"status", "recover", "rebalance",
                                                  "drain",  "forget",  "settle"};

enum own_option { FORCE, DRY_RUN, CANCEL, NODE, TO, TIMEOUT, WITHOUT, OPTIONS };

enum { MOVES = 1 << REBALANCE | 1 << DRAIN };

static const struct {
    const char *name;
    unsigned actions;
    bool has_value;
} own_options[OPTIONS] = {
    [FORCE] = {"--force", 1 << RECOVER | 1 << FORGET, false},
    [DRY_RUN] = {"--dry-run", MOVES, false},
    [CANCEL] = {"--cancel", MOVES, false},
    [NODE] = {"--node", 1 << RECOVER, true},
    [TO] = {"--to", 1 << SETTLE, true},
    [TIMEOUT] = {"--timeout", MOVES, true},
    [WITHOUT] = {"--without", MOVES, true},
};

struct request {
    enum action action;
    const char *shard;
    char *options[OPTIONS]; /* the last value of each, or any text if it takes none */
    const char **without;
    size_t without_count;
    char **settings;
    int count;
};

static enum own_option find_option(const char *word)
{
    struct slice name = {word, strcspn(word, "=")};
    enum own_option option = 0;
    while (option < OPTIONS && !slice_equal(name, slice_of(own_options[option].name)))
        option++;
    return option;
}

/* Whatever is not the command's own is a setting. */
static bool parse_options(char **words, struct request *request)
{
    for (; *words; words++) {
        enum own_option option = find_option(*words);
        if (option == OPTIONS) {
            request->settings[request->count++] = *words;
            continue;
        }
        char *equals = strchr(*words, '=');
        bool has_value = own_options[option].has_value;
        if (!(own_options[option].actions & 1U << request->action) || (equals && !has_value) ||
            (has_value && !equals && !*++words))
            return false;
        request->options[option] = equals ? equals + 1 : *words;
        if (option == WITHOUT)
            request->without[request->without_count++] = request->options[option];
    }
    return !request->options[CANCEL] || (!request->options[DRY_RUN] && !request->options[WITHOUT]);
}

static bool parse_arguments(int argc, char **argv, struct request *request)
{
    if (argc < 2)
        return false;
    while (request->action < ACTIONS && strcmp(argv[1], action_names[request->action]) != 0)
        request->action++;
    if (request->action != DRAIN && request->action != FORGET)
        return request->action < ACTIONS && parse_options(argv + 2, request);
    request->shard = argv[2];
    return argc > 2 && strncmp(argv[2], "--", 2) != 0 && parse_options(argv + 3, request);
}

static bool parse_node(char *text, uint64_t *id, struct error *error)
{
    for (char *letter = text; *letter; letter++)
        *letter = ascii_lower(*letter);
    return (hex_id_parse(slice_of(text), id) && *id) ||
           error_set(error, "--node takes an id of 16 hex digits, as `weir cluster status` shows");
}

static bool parse_timeout(const char *text, int64_t *seconds, struct error *error)
{
    return (number_parse(slice_of(text), seconds) && *seconds > 0) ||
           error_set(error, "--timeout takes a whole number of seconds, from 1");
}

static bool carry_out(struct cluster_tool *cluster, const struct request *request,
                      struct error *error)
{
    const struct config *config = cluster->config;
    char *const *options = request->options;
    uint64_t node_id = 0;
    struct move_order order = {request->shard, request->without, request->without_count,
                               .is_dry_run = options[DRY_RUN] != NULL,
                               .cancels = options[CANCEL] != NULL};
    if ((options[NODE] && !parse_node(options[NODE], &node_id, error)) ||
        (options[TIMEOUT] && !parse_timeout(options[TIMEOUT], &order.timeout_seconds, error)) ||
        !cluster_read(cluster, error))
        return false;
    bool names_shard = setting_origin(setting_find(SLICE("shard")), config)->kind == ORIGIN_FLAG;
    switch (request->action) {
    case STATUS:
        return cluster_print_status(cluster, names_shard ? config->replication.shard : NULL, error);
    case RECOVER:
        return cluster_recover(cluster, node_id, options[FORCE] != NULL, error);
    case FORGET:
        return cluster_forget(cluster, request->shard, options[FORCE] != NULL, error);
    case SETTLE:
        return cluster_settle(cluster, options[TO], error);
    default:
        return cluster_move(cluster, &order, error);
    }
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
    struct request request = {.without = memory_alloc((size_t)argc * sizeof(char *)),
                              .settings = memory_alloc((size_t)argc * sizeof(char *))};
    if (!parse_arguments(argc, argv, &request)) {
        free(request.without);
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
    free(request.without);
    free(request.settings);
    return succeeded ? EXIT_SUCCESS : subcommand_failed(&error);
}

const struct subcommand cluster_subcommand = {
    "cluster",
    "ACTION [FILE.conf] [--name value ...]",
    "Shows a cluster, moves slots between its shards, or mends one that cannot go on by itself.",
    "  status               Exits with 1 if etcd shows that a shard cannot take writes, or\n"
    "                       that a slot is not served\n"
    "    --shard NAME       Shows only that shard\n"
    "  rebalance            Gives each shard an equal number of slots, moving as few as it can\n"
    "  drain SHARD          Shares that shard's slots among the others\n"
    "    --without SHARD    Neither gives slots to that shard nor takes any. May be repeated\n"
    "    --dry-run          Only prints the plan\n"
    "    --timeout SECONDS  Stops waiting, with status 1. The move goes on, as after Ctrl-C\n"
    "    --cancel           Ends the plan under way. Slots that have moved stay\n"
    "  forget SHARD         Removes a drained, stopped shard from etcd\n"
    "    --force            Even if it may hold slots that have no owner\n"
    "  settle               Finds owners for slots that were moving when etcd lost the map.\n"
    "                       Start every shard first\n"
    "    --to SHARD         Takes the slots that two shards hold, or if it is new, that none does\n"
    "  recover              Makes the running node with the newest log its shard's only member.\n"
    "                       Start every node that you still have first\n"
    "    --shard NAME       Which shard\n"
    "    --node ID          Recovers from this node instead, even if the shard has a leader\n"
    "    --force            Recovers without nodes that are not running, and the writes that\n"
    "                       only they have\n"
    "\n"
    "Give etcd, cluster-name and the etcd-* settings as to a node: in its file, or as flags.\n"
    "The password may come from WEIR_ETCD_PASSWORD or WEIR_ETCD_PASSWORD_FILE.\n",
    cluster_main,
};
