#include "broker/cluster/settlement.h"

#include "store/keyspace/ledger.h"

enum { SETTLING_US = 2000, KEYS_PER_CLOCK_READ = 256 };

static unsigned own_number(const struct broker *broker, const struct slot_map *map)
{
    return slot_map_find(map, broker->config->replication.shard);
}

enum owner { OWNER_SELF = 1 << 0, OWNER_OTHER = 1 << 1, OWNER_NONE = 1 << 2 };

static enum owner owner_of(const struct slot_map *map, unsigned self, unsigned slot)
{
    if (!map->owners[slot])
        return OWNER_NONE;
    return map->owners[slot] == self ? OWNER_SELF : OWNER_OTHER;
}

/* The slots in that state whose owner is one of `owners`. Returns whether there are any. */
static bool find(const struct broker *broker, const struct slot_map *map, enum slot_state state,
                 unsigned owners, struct slot_set *slots)
{
    const struct ledger *ledger = broker->keyspace.ledger;
    unsigned self = own_number(broker, map);
    bool found = false;
    *slots = (struct slot_set){0};
    for (unsigned slot = 0; ledger->counts[state] && slot < SLOT_COUNT; slot++) {
        if (ledger->states[slot] == state && (owner_of(map, self, slot) & owners)) {
            slot_set_add(slots, slot);
            found = true;
        }
    }
    return found;
}

static void change(struct broker *broker, const struct slot_map *map, enum slot_state from,
                   unsigned owners, enum slot_state to)
{
    struct slot_set slots;
    if (find(broker, map, from, owners, &slots))
        ledger_set(&broker->keyspace, &slots, to);
}

static bool is_time_up(struct broker *broker, int64_t until_us)
{
    broker_read_clock(broker);
    return broker->steady_us >= until_us;
}

/* Returns whether it has finished. */
static bool purge(struct broker *broker, int64_t until_us)
{
    struct keyspace *keyspace = &broker->keyspace;
    struct slot_set emptied = {0};
    bool has_finished = true;
    for (unsigned slot = 0;
         keyspace->ledger->counts[SLOT_GONE] && slot < SLOT_COUNT && has_finished; slot++) {
        if (keyspace->ledger->states[slot] != SLOT_GONE)
            continue;
        size_t count;
        do {
            count = ledger_purge(keyspace, slot, KEYS_PER_CLOCK_READ);
            has_finished = count == 0 || !is_time_up(broker, until_us);
        } while (has_finished && count == KEYS_PER_CLOCK_READ);
        if (count < KEYS_PER_CLOCK_READ)
            slot_set_add(&emptied, slot);
    }
    if (slot_set_count(&emptied) > 0)
        ledger_set(keyspace, &emptied, SLOT_NONE);
    return has_finished;
}

/* It is the cluster's first shard, or an operator has put it in the place of one that is lost. */
static void take_first_slots(struct broker *broker, const struct slot_map *map)
{
    struct slot_set slots;
    if (!broker->keyspace.ledger->is_used && find(broker, map, SLOT_NONE, OWNER_SELF, &slots))
        ledger_set(&broker->keyspace, &slots, SLOT_OWNED);
}

static bool has_its_slots(const struct cluster_view *view, const char *shard)
{
    const struct node_record *leader = cluster_view_leader(view, cluster_view_shard(view, shard));
    return leader && leader->move.map_digest == slot_map_digest(view->slot_map) &&
           !leader->move.lacks_slots;
}

/* The map alone is no reason to delete a slot: its new owner must be known to have it. */
static void let_go(struct broker *broker, const struct cluster_view *view,
                   const struct slot_map *map, const char *ready_taker)
{
    struct slot_set leaving, gone = {0};
    if (!find(broker, map, SLOT_LEAVING, OWNER_OTHER, &leaving))
        return;
    bool has_them[SHARDS_MAX + 1] = {0};
    for (size_t shard = 1; shard <= map->shard_count; shard++)
        has_them[shard] =
            strcmp(map->names[shard], ready_taker) == 0 || has_its_slots(view, map->names[shard]);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (slot_set_has(&leaving, slot) && has_them[map->owners[slot]])
            slot_set_add(&gone, slot);
    if (slot_set_count(&gone) > 0)
        ledger_set(&broker->keyspace, &gone, SLOT_GONE);
}

bool settlement_step(struct broker *broker, const struct cluster_view *view,
                     const struct slot_map *map, struct unsettled unsettled)
{
    struct keyspace *keyspace = &broker->keyspace;
    int64_t until_us = broker->steady_us + SETTLING_US;
    take_first_slots(broker, map);
    if (!unsettled.holds_slots) {
        change(broker, map, SLOT_LEAVING, OWNER_SELF, SLOT_OWNED);
        let_go(broker, view, map, unsettled.ready_taker);
    }
    change(broker, map, SLOT_ARRIVED, OWNER_SELF, SLOT_OWNED);
    if (ledger_is_adopting(keyspace))
        return true;
    struct slot_set undecided;
    if (!unsettled.may_be_given &&
        keyspace->ledger->counts[SLOT_ARRIVING] + keyspace->ledger->counts[SLOT_ARRIVED] > 0 &&
        !find(broker, map, SLOT_ARRIVED, OWNER_NONE, &undecided) &&
        !find(broker, map, SLOT_ARRIVING, OWNER_SELF, &undecided)) {
        ledger_discard_staged(keyspace);
        change(broker, map, SLOT_ARRIVING, OWNER_OTHER | OWNER_NONE, SLOT_NONE);
        change(broker, map, SLOT_ARRIVED, OWNER_OTHER, SLOT_NONE);
    }
    return !purge(broker, until_us);
}

static bool has_keys(const struct keyspace *keyspace)
{
    return keyspace->databases[0].keys.count + database_schedules(keyspace->databases)->keys.count >
           0;
}

/* A map that is missing may have been lost, and a shard with data comes before an empty one. */
static bool may_found_cluster(const struct broker *broker, const struct cluster_view *view)
{
    const char *name = broker->config->replication.shard;
    const struct shard_view *shards = buffer_begin(&view->shards);
    for (size_t i = 0; i < BUFFER_COUNT(&view->shards, struct shard_view); i++)
        if (!cluster_view_leader(view, &shards[i]))
            return false;
    cluster_view_each_node (node, view) {
        const struct shard_view *shard = cluster_view_shard(view, node->shard);
        if (strcmp(node->shard, name) != 0 &&
            (node->holds_slots || (node->shard_id && (!shard || !shard->revision)) ||
             (node->has_data && !has_keys(&broker->keyspace))))
            return false;
    }
    return true;
}

bool settlement_find_claim(struct broker *broker, const struct cluster_view *view,
                           struct slot_set *slots)
{
    static const struct slot_map no_map;
    const struct slot_map *map = view->slot_map ? view->slot_map : &no_map;
    if (map->is_unreadable)
        return false;
    if (broker->keyspace.ledger->is_used)
        return find(broker, map, SLOT_OWNED, OWNER_NONE, slots);
    memset(slots, 0xff, sizeof *slots);
    return !view->slot_map && may_found_cluster(broker, view);
}

bool settlement_lacks_slots(const struct broker *broker, const struct slot_map *map)
{
    struct slot_set slots;
    return find(broker, map, SLOT_NONE, OWNER_SELF, &slots) ||
           find(broker, map, SLOT_ARRIVING, OWNER_SELF, &slots);
}

const char *settlement_trouble(struct broker *broker, const struct slot_map *map)
{
    struct slot_set slots;
    const struct ledger *ledger = broker->keyspace.ledger;
    if (map->is_unreadable)
        return "the slot map in etcd cannot be read. Delete it, and the leaders write it again";
    if (find(broker, map, SLOT_OWNED, OWNER_OTHER, &slots) || settlement_lacks_slots(broker, map))
        return "the slot map in etcd does not match the slots that this shard holds. If etcd was "
               "restored, delete the map, and the leaders write it again";
    if (find(broker, map, SLOT_LEAVING, OWNER_NONE, &slots) ||
        find(broker, map, SLOT_ARRIVED, OWNER_NONE, &slots))
        return "etcd lost the map while slots were changing hands. Run `weir cluster settle`";
    if (map->revision && !ledger->is_used && has_keys(&broker->keyspace))
        return "this shard has data of its own, but another was the cluster's first";
    return NULL;
}

struct stray_slots settlement_find_strays(const struct broker *broker, const struct slot_map *map)
{
    static const enum stray_kind kinds[SLOT_STATES] = {
        [SLOT_OWNED] = STRAY_OWNED, [SLOT_LEAVING] = STRAY_LEAVING, [SLOT_ARRIVED] = STRAY_ARRIVED};
    struct stray_slots strays = {0};
    for (unsigned slot = 0; (!map || map->owned_counts[0]) && slot < SLOT_COUNT; slot++) {
        enum stray_kind kind =
            map && map->owners[slot] ? STRAY_NONE : kinds[broker->keyspace.ledger->states[slot]];
        if (strays.kind && kind != strays.kind)
            break;
        if (kind && !strays.count++)
            strays = (struct stray_slots){kind, slot, 1};
    }
    return strays;
}
