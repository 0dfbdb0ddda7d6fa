#include "broker/replication/reports.h"

#include <stdio.h>

#include "broker/metrics/concerns.h"
#include "broker/replication/forward.h"
#include "broker/replication/topology.h"

static void add_concern(struct ranking *concerns, enum concern kind, const char *name,
                        uint64_t value)
{
    concerns_add(concerns, kind, &(struct census_item){.name = slice_of(name), .group = SLICE("")},
                 value);
}

static void add_stragglers(struct ranking *concerns, const struct broker *broker)
{
    struct buffer nodes = topology_list(broker);
    topology_each (node, &nodes) {
        if (!node->shard || node->is_in_sync ||
            strcmp(node->shard_name, broker->config->replication.shard) != 0)
            continue;
        char address[HOST_MAX_BYTES + 16];
        snprintf(address, sizeof address, "%s:%d", node->address.host, node->address.port);
        add_concern(concerns, CONCERN_OUT_OF_SYNC, address, (uint64_t)MAX_OF(node->lag_bytes, 0));
    }
    buffer_close(&nodes);
}

static void add_concerns(struct ranking *concerns, const struct broker *broker)
{
    const struct registry *registry = replication_registry(broker->replication);
    const char *trouble = topology_trouble(broker);
    if (trouble)
        add_concern(concerns, CONCERN_REPLICATION, trouble, 0);
    if (!registry)
        return;
    if (!registry->is_connected)
        add_concern(concerns, CONCERN_NO_ETCD, registry->trouble, 0);
    size_t in_sync = topology_in_sync_count(broker);
    if (!trouble && in_sync <= (size_t)broker->config->replication.min_in_sync)
        add_concern(concerns, CONCERN_NO_SPARE, "", in_sync);
    add_stragglers(concerns, broker);
}

const struct replication_hooks replication_hooks = {
    replication_add_info,        replication_write_metrics, add_concerns,
    replication_count_followers, forward_catch_up_call,
};
