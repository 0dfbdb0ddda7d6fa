#include "broker/cluster/cluster.h"

#include <stdlib.h>

#include "broker/cluster/giver.h"
#include "broker/cluster/settlement.h"
#include "broker/cluster/taker.h"
#include "store/base/memory.h"
#include "store/keyspace/ledger.h"

enum { REPORT_US = 250000, HOLDING_STEP_US = 5000 };

/* What the service of slots depends on. */
struct outlook {
    int64_t map_revision;
    uint64_t ledger_changes, rebuilds;
    bool holds_slots, follows;
};

struct cluster {
    struct broker *broker;
    const struct registry *registry;
    struct replication_guest guest;
    struct giver giver;
    struct taker taker;
    struct timer next_turn;
    struct chain listeners;

    struct outlook outlook;
    unsigned self;              /* this shard's number in the map, or 0 */
    int64_t switching_since_us; /* 0 unless some slot is SERVICE_SOON */
    bool is_settled;            /* as of that outlook */
    struct unsettled unsettled;
    bool takers[SHARDS_MAX + 1]; /* the shards that some of its slots are wanted in */
    const char *trouble;
    int64_t reported_us, claims_after_us;
};

const struct slot_map *cluster_map(const struct cluster *cluster)
{
    return cluster->registry->view.slot_map;
}

const struct node_record *cluster_slot_leader(const struct cluster *cluster, unsigned slot)
{
    const struct slot_map *map = cluster_map(cluster);
    const struct cluster_view *view = &cluster->registry->view;
    if (!map || !map->owners[slot])
        return NULL;
    return cluster_view_leader(view, cluster_view_shard(view, map->names[map->owners[slot]]));
}

enum slot_service cluster_service(const struct cluster *cluster, unsigned slot)
{
    const struct broker *broker = cluster->broker;
    const struct slot_map *map = cluster_map(cluster);
    const struct ledger *ledger = broker->keyspace.ledger;
    enum slot_state state = ledger->states[slot];
    if (!map || !map->owners[slot])
        return SERVICE_NONE;
    bool is_own = map->owners[slot] == cluster->self;
    if (LIKELY(is_own && state == SLOT_OWNED))
        return SERVICE_HERE;
    if (!is_own)
        return state == SLOT_ARRIVED && !broker->standing.follows ? SERVICE_SOON
                                                                  : SERVICE_ELSEWHERE;
    if (state == SLOT_LEAVING)
        return giver_holds_slots(&cluster->giver) && slot_set_has(&cluster->giver.slots, slot)
                   ? SERVICE_SOON
                   : SERVICE_HERE;
    return state == SLOT_ARRIVED || broker->standing.follows || !ledger->is_used ? SERVICE_SOON
                                                                                 : SERVICE_NONE;
}

/* It can commit, and nothing has asked for the data to be still. */
static bool may_write(const struct broker *broker)
{
    return !broker->pause.level && !broker->stopping;
}

bool cluster_is_switching(const struct cluster *cluster)
{
    return cluster->switching_since_us != 0;
}

int64_t cluster_switching_us(const struct cluster *cluster)
{
    return cluster->switching_since_us ? cluster->broker->steady_us - cluster->switching_since_us
                                       : 0;
}

void cluster_listen(struct cluster *cluster, struct cluster_listener *listener)
{
    chain_append(&cluster->listeners, &listener->link);
}

static struct outlook look_out(const struct cluster *cluster)
{
    const struct broker *broker = cluster->broker;
    const struct slot_map *map = cluster_map(cluster);
    return (struct outlook){map ? map->revision : 0, broker->keyspace.ledger->changes,
                            replication_status(broker->replication).rebuilds,
                            giver_holds_slots(&cluster->giver), broker->standing.follows};
}

static bool has_switching_slot(const struct cluster *cluster)
{
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (cluster_service(cluster, slot) == SERVICE_SOON)
            return true;
    return false;
}

static void note_changes(struct cluster *cluster)
{
    struct broker *broker = cluster->broker;
    struct outlook outlook = look_out(cluster), old = cluster->outlook;
    if (outlook.map_revision == old.map_revision && outlook.ledger_changes == old.ledger_changes &&
        outlook.rebuilds == old.rebuilds && outlook.holds_slots == old.holds_slots &&
        outlook.follows == old.follows)
        return;
    if (outlook.map_revision != old.map_revision)
        giver_forget_failures(&cluster->giver);
    cluster->outlook = outlook;
    cluster->is_settled = false;
    if (!has_switching_slot(cluster))
        cluster->switching_since_us = 0;
    else if (!cluster->switching_since_us)
        cluster->switching_since_us = broker->steady_us;
    chain_each (link, &cluster->listeners) {
        struct cluster_listener *listener = CONTAINER_OF(link, struct cluster_listener, link);
        listener->changed(listener);
    }
    pause_retry_clients(&broker->pause);
}

/* One shard's slots at a time, taking turns so that a taker that is busy or down holds up no other.
 */
static void begin_move(struct cluster *cluster, const struct slot_map *map)
{
    const struct cluster_view *view = &cluster->registry->view;
    const struct ledger *ledger = cluster->broker->keyspace.ledger;
    unsigned last = slot_map_find(map, cluster->giver.taker);
    for (size_t tried = 0; tried < map->shard_count; tried++) {
        unsigned shard = (unsigned)((last + tried) % map->shard_count) + 1;
        const struct node_record *taker =
            cluster_view_leader(view, cluster_view_shard(view, map->names[shard]));
        if (shard == cluster->self || !taker || !taker->shard_id || !cluster->takers[shard])
            continue;
        struct slot_set slots = {0};
        for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
            if (map->owners[slot] == cluster->self && map->wanted[slot] == shard &&
                ledger->states[slot] == SLOT_OWNED)
                slot_set_add(&slots, slot);
        if (slot_set_count(&slots) > 0)
            return giver_begin(&cluster->giver, &slots, taker);
    }
}

static void find_takers(struct cluster *cluster, const struct slot_map *map)
{
    memset(cluster->takers, 0, sizeof cluster->takers);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        cluster->takers[map->wanted[slot]] |= map->owners[slot] == cluster->self;
}

static void settle(struct cluster *cluster, const struct slot_map *map)
{
    struct broker *broker = cluster->broker;
    struct unsettled unsettled = {giver_holds_slots(&cluster->giver),
                                  cluster->taker.phase != TAKER_IDLE ||
                                      cluster->taker.promised_revision != 0,
                                  cluster->giver.has_switched ? cluster->giver.taker : ""};
    if (cluster->is_settled && unsettled.holds_slots == cluster->unsettled.holds_slots &&
        unsettled.may_be_given == cluster->unsettled.may_be_given)
        return;
    cluster->unsettled = unsettled;
    cluster->is_settled = !settlement_step(broker, &cluster->registry->view, map, unsettled);
    cluster->giver.has_switched = false;
    if (!cluster->is_settled)
        return;
    find_takers(cluster, map);
    const char *trouble = settlement_trouble(broker, map);
    if (trouble && trouble != cluster->trouble)
        logger_write(broker->logger, LEVEL_WARNING, "Some slots are not served: %s", trouble);
    cluster->trouble = trouble;
}

/* A giver's transaction needs this shard's state as it was promised, so any change of that, or of
 * the slots' owner, decides it. */
static void resolve_promise(struct cluster *cluster, const struct shard_view *shard)
{
    struct taker *taker = &cluster->taker;
    if (!taker->promised_revision || taker->phase != TAKER_IDLE)
        return;
    if (shard->revision != taker->promised_revision)
        taker->promised_revision = 0;
    else
        replication_propose(cluster->broker->replication, NULL);
}

static void claim_slots(struct cluster *cluster, const struct shard_view *shard)
{
    struct broker *broker = cluster->broker;
    const struct slot_map *map = cluster_map(cluster);
    if (broker->steady_us < cluster->claims_after_us)
        return;
    cluster->claims_after_us = broker->steady_us + (map ? 4 * REPORT_US : 0);
    struct slot_transfer transfer = {map ? map->revision : 0, .owner_revision = shard->revision};
    memcpy(transfer.owner, shard->name, sizeof transfer.owner);
    if (settlement_find_claim(broker, &cluster->registry->view, &transfer.slots))
        replication_propose(broker->replication, &transfer);
}

static void lead(struct cluster *cluster)
{
    static const struct slot_map no_map;
    struct broker *broker = cluster->broker;
    const struct slot_map *map = cluster_map(cluster) ? cluster_map(cluster) : &no_map;
    const struct shard_view *shard =
        cluster_view_shard(&cluster->registry->view, broker->config->replication.shard);
    if (cluster->giver.phase != GIVER_IDLE)
        giver_step(&cluster->giver, map, may_write(broker));
    if (cluster->taker.phase != TAKER_IDLE)
        taker_step(&cluster->taker, map, shard, may_write(broker));
    resolve_promise(cluster, shard);
    note_changes(cluster);
    if (!may_write(broker))
        return;
    settle(cluster, map);
    claim_slots(cluster, shard);
    if (cluster->giver.phase == GIVER_IDLE && cluster->is_settled &&
        broker->steady_us >= cluster->giver.rests_until_us && cluster->registry->is_connected)
        begin_move(cluster, map);
}

/* Any later leader has changed the shard's state, which decides whatever was in doubt. */
static void stop_moving(struct cluster *cluster)
{
    giver_close(&cluster->giver);
    taker_close(&cluster->taker);
    cluster->giver.has_switched = false;
    cluster->taker.promised_revision = 0;
    cluster->trouble = NULL;
}

struct cluster_status cluster_status(const struct cluster *cluster)
{
    const struct giver *giver = &cluster->giver;
    const struct ledger *ledger = cluster->broker->keyspace.ledger;
    struct cluster_status status = {
        .taken_slots = ledger->counts[SLOT_ARRIVING] + ledger->counts[SLOT_ARRIVED],
        .trouble = cluster->trouble,
        .moves_done = giver->moves_done,
        .moves_failed = giver->moves_failed,
        .moved_bytes = giver->moved_bytes,
        .longest_pause_us = giver->longest_pause_us,
    };
    if (giver->phase > GIVER_OFFERING) {
        memcpy(status.giving.taker, giver->taker, sizeof status.giving.taker);
        status.giving.slot_count = slot_set_count(&giver->slots);
        status.giving.bytes = giver->receipted_bytes;
    }
    if (!cluster->broker->standing.follows)
        snprintf(status.giving.trouble, sizeof status.giving.trouble, "%.*s",
                 (int)sizeof status.giving.trouble - 1,
                 cluster->trouble ? cluster->trouble : giver->trouble.message);
    return status;
}

static void report(struct cluster *cluster)
{
    struct broker *broker = cluster->broker;
    if (broker->steady_us - cluster->reported_us < REPORT_US)
        return;
    cluster->reported_us = broker->steady_us;
    struct move_report now = cluster_status(cluster).giving;
    now.moves_failed = cluster->giver.moves_failed;
    now.moved_bytes = cluster->giver.moved_bytes;
    if (!broker->standing.follows && cluster->is_settled && cluster->giver.phase == GIVER_IDLE) {
        now.map_digest = slot_map_digest(cluster_map(cluster));
        now.lacks_slots =
            cluster_map(cluster) && settlement_lacks_slots(broker, cluster_map(cluster));
        now.strays = settlement_find_strays(broker, cluster_map(cluster));
    }
    replication_report(broker->replication, &now, broker->keyspace.ledger->is_used);
    /* Those may be waiting for another leader's report. */
    cluster->is_settled &= broker->keyspace.ledger->counts[SLOT_LEAVING] == 0;
}

static void begin_turn(struct replication_guest *guest)
{
    struct cluster *cluster = CONTAINER_OF(guest, struct cluster, guest);
    struct broker *broker = cluster->broker;
    const struct slot_map *map = cluster_map(cluster);
    cluster->self = map ? slot_map_find(map, broker->config->replication.shard) : 0;
    if (!broker->standing.follows)
        lead(cluster);
    note_changes(cluster);
    report(cluster);
}

static void end_turn(struct replication_guest *guest)
{
    struct cluster *cluster = CONTAINER_OF(guest, struct cluster, guest);
    struct broker *broker = cluster->broker;
    if (!broker->standing.follows && may_write(broker) &&
        (!cluster->is_settled || cluster->taker.has_input))
        timer_start(&broker->timers, &cluster->next_turn, broker->steady_us + 1);
    else if (giver_holds_slots(&cluster->giver))
        timer_start(&broker->timers, &cluster->next_turn, broker->steady_us + HOLDING_STEP_US);
}

static void end_lead(struct replication_guest *guest)
{
    stop_moving(CONTAINER_OF(guest, struct cluster, guest));
}

static void inherit(struct heir *heir, struct conduit conduit)
{
    struct cluster *cluster = CONTAINER_OF(heir, struct cluster, guest.heir);
    if (cluster->broker->standing.follows)
        return conduit_close(&conduit);
    taker_admit(&cluster->taker, conduit);
    timer_start(&cluster->broker->timers, &cluster->next_turn, cluster->broker->steady_us + 1);
}

/* The turn that it causes is all that is wanted. */
static void wake(struct timer *timer UNUSED)
{
}

bool cluster_start(struct loop *loop, struct error *error)
{
    struct broker *broker = loop->broker;
    const struct keyspace *keyspace = &broker->keyspace;
    for (unsigned i = 1; i < keyspace->database_count; i++)
        if (keyspace->databases[i].keys.count ||
            database_schedules(&keyspace->databases[i])->keys.count)
            return error_set(
                error, "a cluster has only database 0, and this node has data in database %u", i);
    struct cluster *cluster = memory_zeroed(sizeof *cluster);
    cluster->broker = cluster->giver.broker = cluster->taker.broker = broker;
    cluster->giver.base = cluster->taker.base = loop->base;
    cluster->registry = replication_registry(broker->replication);
    cluster->guest = (struct replication_guest){begin_turn, end_turn, end_lead, {inherit}};
    cluster->next_turn.fire = wake;
    chain_init(&cluster->listeners);
    replication_host(broker->replication, &cluster->guest);
    broker->cluster = cluster;
    return true;
}

void cluster_stop(struct cluster *cluster)
{
    struct broker *broker = cluster->broker;
    stop_moving(cluster);
    replication_host(broker->replication, NULL);
    timer_stop(&broker->timers, &cluster->next_turn);
    broker->cluster = NULL;
    free(cluster);
}
