#include "broker/cluster/reports.h"

#include "broker/cluster/cluster.h"
#include "broker/commands/info_fields.h"
#include "broker/metrics/concerns.h"
#include "broker/metrics/exposition.h"

struct slot_tally {
    unsigned owned, wanted, unassigned; /* by the map */
};

static struct slot_tally tally_slots(const struct broker *broker)
{
    const struct slot_map *map = cluster_map(broker->cluster);
    if (!map)
        return (struct slot_tally){.unassigned = SLOT_COUNT};
    unsigned self = slot_map_find(map, broker->config->replication.shard);
    return (struct slot_tally){self ? map->owned_counts[self] : 0,
                               self ? map->wanted_counts[self] : 0, map->owned_counts[0]};
}

static void add_info(struct buffer *out, const struct broker *broker)
{
    struct cluster_status status = cluster_status(broker->cluster);
    struct slot_tally tally = tally_slots(broker);
    add_number(out, "slots_owned", tally.owned);
    add_number(out, "slots_wanted", tally.wanted);
    add_number(out, "slots_unassigned", tally.unassigned);
    add_number(out, "slots_leaving", status.giving.slot_count);
    add_number(out, "slots_arriving", status.taken_slots);
    add_number(out, "slot_moves", status.moves_done);
    add_number(out, "slot_moves_failed", status.moves_failed);
    add_number(out, "slot_moved_bytes", status.moved_bytes);
    add_number(out, "slot_pause_max_usec", (uint64_t)status.longest_pause_us);
    if (*status.giving.trouble)
        add_text(out, "slot_trouble", status.giving.trouble);
}

static void write_metrics(struct buffer *out, const struct broker *broker)
{
    struct cluster_status status = cluster_status(broker->cluster);
    struct slot_tally tally = tally_slots(broker);
    exposition_gauge(out, "slots_owned", tally.owned, "Slots that the map gives to this shard.");
    exposition_gauge(out, "slots_wanted", tally.wanted, "Slots that the plan gives to this shard.");
    exposition_gauge(out, "slots_unassigned", tally.unassigned, "Slots that have no owner.");
    exposition_gauge(out, "slots_leaving", status.giving.slot_count,
                     "Slots that this node is sending to another shard.");
    exposition_gauge(out, "slots_arriving", status.taken_slots,
                     "Slots on their way into this shard.");
    exposition_counter(out, "slot_moves_total", status.moves_done,
                       "Moves that this node has completed as the giver.");
    exposition_counter(out, "slot_moves_failed_total", status.moves_failed,
                       "Moves that it has had to give up.");
    exposition_counter(out, "slot_moved_bytes_total", status.moved_bytes,
                       "Bytes that it has sent in moves.");
    exposition_duration(out, "slot_pause_max_seconds", status.longest_pause_us,
                        "The longest that it has held the commands of moving slots.");
    exposition_gauge(out, "slot_trouble", *status.giving.trouble != '\0',
                     "1 while a move fails, or the map does not match this shard's data.");
}

static void add_concern(struct ranking *concerns, const char *trouble)
{
    struct census_item about = {.name = slice_of(trouble), .group = SLICE("")};
    concerns_add(concerns, CONCERN_SLOTS, &about, 0);
}

static void add_concerns(struct ranking *concerns, const struct broker *broker)
{
    struct cluster_status status = cluster_status(broker->cluster);
    if (*status.giving.trouble)
        add_concern(concerns, status.giving.trouble);
    else if (tally_slots(broker).unassigned)
        add_concern(concerns, "some slots have no owner");
}

const struct slot_reports cluster_slot_reports = {add_info, write_metrics, add_concerns};
