#include "broker/replication/quorum.h"

#include <inttypes.h>

#include "broker/pubsub/pubsub.h"

#define ERR_NO_REPLICAS "NOREPLICAS Not enough good replicas to write."
#define ERR_CUT_OFF "NOREPLICAS This leader cannot reach its replicas, so its data may be stale."

enum {
    SILENCE_MAX_US = 700000, /* so that a member is out before the read lease ends */
    LAG_MAX_US = 2000000,
    JOINING_LAG_MAX_US = 500000,
    REFUSE_AFTER_US = 1500000, /* until then, commands wait */
    RESIGN_AFTER_US = 3000000,
    CLOSE_AFTER_US = 5000000,
    FIRST_BAR_US = 500000,
    LAST_BAR_US = 60000000,
};

static void add_member(struct members *members, uint64_t id)
{
    if (!members_include(members, id) && members->count < MEMBERS_MAX)
        members->ids[members->count++] = id;
}

static struct broker *broker_of(const struct quorum *quorum)
{
    return quorum->leader->broker;
}

static size_t least_members(const struct quorum *quorum)
{
    return (size_t)broker_of(quorum)->config->replication.min_in_sync;
}

void quorum_open(struct quorum *quorum, int64_t now_us)
{
    quorum->term_end = broker_of(quorum)->log.sealed;
    quorum->began_us = quorum->disk_marked_us = now_us;
}

void quorum_close(struct quorum *quorum)
{
    pause_set(broker_of(quorum), &quorum->pause, PAUSE_NONE);
}

static bool keeps_up(const struct quorum *quorum, const struct replica *replica, int64_t lag_max_us,
                     int64_t now_us)
{
    return replica && replica->shipment.phase != SHIPMENT_COPYING &&
           now_us - replica->marked_us < lag_max_us &&
           leader_silence_us(quorum->leader, replica, now_us) < SILENCE_MAX_US;
}

static bool is_healthy(const struct quorum *quorum, uint64_t id, int64_t now_us)
{
    return id == quorum->node_id ||
           keeps_up(quorum, leader_find_member(quorum->leader, id), LAG_MAX_US, now_us);
}

/* A new leader's followers need a moment to find it. */
static bool is_expected(const struct quorum *quorum, uint64_t id, int64_t now_us)
{
    return now_us - quorum->began_us < SILENCE_MAX_US && !members_include(&quorum->seen, id) &&
           cluster_view_node(&quorum->registry->view, id);
}

static void bar_if_slow(const struct quorum *quorum, struct replica *replica, int64_t now_us)
{
    bool is_slow = now_us - replica->marked_us >= JOINING_LAG_MAX_US &&
                   leader_silence_us(quorum->leader, replica, now_us) < SILENCE_MAX_US;
    if (replica->is_awaited && is_slow) {
        replica->bar_us = MIN_OF(MAX_OF(2 * replica->bar_us, FIRST_BAR_US), (int64_t)LAST_BAR_US);
        replica->barred_until_us = now_us + replica->bar_us;
    }
}

static bool may_join(const struct quorum *quorum, const struct replica *replica, int64_t now_us)
{
    return quorum->registry->is_connected && quorum->in_sync.count < MEMBERS_MAX &&
           replica->acknowledged > 0 && replica->shipment.phase == SHIPMENT_LIVE &&
           keeps_up(quorum, replica, JOINING_LAG_MAX_US, now_us) &&
           (now_us >= replica->barred_until_us || broker_of(quorum)->standing.write_refusal);
}

/* Commits begin to wait for a replica before it is proposed, and it is proposed only once it has
 * all that was committed until then, in this epoch or any before. */
static void review_joiners(struct quorum *quorum, int64_t now_us)
{
    chain_each (link, &quorum->leader->replicas) {
        struct replica *replica = replica_of(link);
        uint64_t id = replica->hello.node_id;
        if (!replica->hello.shard_id || members_include(&quorum->proposed, id))
            continue;
        if (members_include(&quorum->in_sync, id)) {
            add_member(&quorum->seen, id);
            replica->is_joining = false;
            replica->is_awaited = true;
            continue;
        }
        bool was_joining = replica->is_joining;
        bar_if_slow(quorum, replica, now_us);
        replica->is_awaited = replica->is_joining = may_join(quorum, replica, now_us);
        if (!was_joining)
            replica->joins_at = MAX_OF(broker_of(quorum)->log.agreed, quorum->term_end);
    }
}

static uint64_t least_acknowledged(const struct quorum *quorum, const struct members *members)
{
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < members->count; i++) {
        const struct replica *replica = leader_find_member(quorum->leader, members->ids[i]);
        if (members->ids[i] != quorum->node_id)
            least = MIN_OF(least, replica ? replica->acknowledged : 0);
    }
    return least;
}

static void advance_commit(struct quorum *quorum)
{
    struct log *log = &broker_of(quorum)->log;
    uint64_t commit = MIN_OF(least_acknowledged(quorum, &quorum->in_sync),
                             least_acknowledged(quorum, &quorum->proposed));
    chain_each (link, &quorum->leader->replicas)
        if (replica_of(link)->is_joining)
            commit = MIN_OF(commit, replica_of(link)->acknowledged);
    log->agreed = MAX_OF(log->agreed, MIN_OF(commit, log_committed(log)));
}

static int64_t lease_end_us(const struct quorum *quorum, const struct members *members)
{
    int64_t end_us = INT64_MAX;
    for (size_t i = 0; i < members->count; i++) {
        if (members->ids[i] == quorum->node_id)
            continue;
        int64_t confirmed_us = heartbeat_confirmed_us(quorum->leader->heartbeat, members->ids[i]);
        end_us = MIN_OF(end_us, confirmed_us ? confirmed_us + READ_LEASE_US : 0);
    }
    return end_us;
}

static bool is_ready_to_join(const struct quorum *quorum, const struct replica *replica,
                             int64_t now_us)
{
    struct members alone = {1, {replica->hello.node_id}};
    return replica->is_joining && replica->acknowledged >= replica->joins_at &&
           lease_end_us(quorum, &alone) > now_us;
}

static struct members wanted_members(const struct quorum *quorum, int64_t now_us)
{
    struct members wanted = quorum->in_sync;
    chain_each (link, &quorum->leader->replicas)
        if (is_ready_to_join(quorum, replica_of(link), now_us))
            add_member(&wanted, replica_of(link)->hello.node_id);
    for (size_t i = wanted.count; i-- > 0 && wanted.count > least_members(quorum);)
        if (!is_healthy(quorum, wanted.ids[i], now_us) &&
            !is_expected(quorum, wanted.ids[i], now_us))
            members_remove(&wanted, wanted.ids[i]);
    return wanted;
}

static void propose(struct quorum *quorum, const struct shard_view *shard, struct shard_state state,
                    enum leader_change change, const struct slot_transfer *transfer)
{
    const struct node_record *holder = cluster_view_node(&quorum->registry->view, state.leader_id);
    if (!holder)
        return;
    state.version++;
    quorum->proposed = state.in_sync;
    struct proposal proposal = {shard->revision, state,         change,
                                holder->run,     holder->lease, .has_transfer = transfer != NULL};
    if (transfer)
        proposal.transfer = *transfer;
    registry_propose(quorum->registry, &proposal);
}

bool quorum_propose(struct quorum *quorum, const struct shard_view *shard,
                    const struct slot_transfer *transfer)
{
    if (quorum->registry->is_proposing || !quorum->registry->is_connected || quorum->handover.phase)
        return false;
    propose(quorum, shard, shard->state, LEADER_STAYS, transfer);
    return quorum->registry->is_proposing;
}

/* The successor does not wait out the read lease, so nothing is served from here on. */
static void give_lead(struct quorum *quorum, const struct shard_view *shard, uint64_t successor_id,
                      bool leaves)
{
    struct shard_state state = shard->state;
    state.epoch = state.version + 1;
    state.leader_id = successor_id;
    if (leaves && state.in_sync.count > least_members(quorum))
        members_remove(&state.in_sync, quorum->node_id);
    quorum->handover.phase = HANDOVER_PROPOSED;
    quorum->stuck_since_us = 0;
    propose(quorum, shard, state, LEADER_GIVEN, NULL);
}

/* A running member other than this node, or 0. */
static uint64_t find_successor(const struct quorum *quorum, uint64_t wanted_id,
                               bool must_be_healthy, int64_t now_us)
{
    for (size_t i = 0; i < quorum->in_sync.count; i++) {
        uint64_t id = quorum->in_sync.ids[i];
        const struct node_record *node = cluster_view_node(&quorum->registry->view, id);
        const struct replica *replica = leader_find_member(quorum->leader, id);
        if (id == quorum->node_id || (wanted_id && id != wanted_id) || !node || *node->trouble ||
            (broker_of(quorum)->cluster && !node->is_in_cluster))
            continue;
        /* One whose disk has gone back may have come back with less than it acknowledged. */
        if (replica ? replica->acknowledged >= broker_of(quorum)->log.agreed &&
                          (!must_be_healthy || is_healthy(quorum, id, now_us))
                    : !must_be_healthy &&
                          (node->is_proven || node->log_position >= broker_of(quorum)->log.agreed))
            return id;
    }
    return 0;
}

const char *quorum_hand_over(struct quorum *quorum, struct handover handover, int64_t now_us)
{
    if (quorum->handover.phase)
        return "a handover is already under way";
    if (!quorum->registry->is_connected)
        return "etcd cannot be reached";
    if (!find_successor(quorum, handover.successor_id, true, now_us))
        return handover.successor_id ? "that follower is not in sync" : "no follower is in sync";
    quorum->handover = handover;
    quorum->handover.phase = HANDOVER_DRAINING;
    return NULL;
}

/* Whether others could carry on, though it cannot: its disk hangs, or it alone is cut off. */
static bool should_resign(const struct quorum *quorum, int64_t now_us)
{
    if (now_us - quorum->disk_marked_us > CLOSE_AFTER_US)
        return true;
    if (!quorum->stuck_since_us || now_us - quorum->stuck_since_us < RESIGN_AFTER_US)
        return false;
    size_t others = 0;
    cluster_view_each_node (node, &quorum->registry->view) {
        if (leader_find_member(quorum->leader, node->id))
            return false;
        others += node->id != quorum->node_id && node->shard_id == quorum->leader->shard_id;
    }
    return others >= least_members(quorum);
}

static void propose_what_is_due(struct quorum *quorum, const struct shard_view *shard,
                                int64_t now_us)
{
    struct broker *broker = broker_of(quorum);
    struct handover *handover = &quorum->handover;
    struct shard_state state = shard->state;
    state.in_sync = wanted_members(quorum, now_us);
    uint64_t successor_id;
    if (!shard->leader_run) {
        propose(quorum, shard, state, LEADER_CLAIMED, NULL);
    } else if (!members_equal(&state.in_sync, &quorum->in_sync)) {
        propose(quorum, shard, state, LEADER_STAYS, NULL);
    } else if (handover->phase == HANDOVER_DRAINING &&
               broker->committed >= log_position(&broker->log) &&
               (successor_id = find_successor(quorum, handover->successor_id, true, now_us))) {
        give_lead(quorum, shard, successor_id, handover->leaves);
    } else if (should_resign(quorum, now_us) &&
               (successor_id = find_successor(quorum, 0, false, now_us))) {
        logger_write(broker->logger, LEVEL_WARNING, "Giving up the lead, since it cannot commit");
        give_lead(quorum, shard, successor_id, true);
    }
}

static bool listens_to_sentinel(const struct client *client)
{
    enum topic_kind kind = client->subscriptions[TOPIC_CHANNEL] ? TOPIC_CHANNEL : TOPIC_PATTERN;
    struct slice name =
        client->subscriptions[kind] ? pubsub_first_subscription(client, kind) : SLICE("");
    return name.size > 0 && (name.data[0] == '+' || name.data[0] == '-');
}

/* The gateway forwards writes. Redis clients look for the leader only when they reconnect, and that
 * goes for subscribers too: Socket.IO counts its servers by the leader's PUBSUB NUMSUB. */
bool client_suits_follower(const struct client *client, void *spared_id)
{
    return !client_takes_work(client) &&
           (client->id == *(uint64_t *)spared_id || client->is_guarded || client->following ||
            client_is_monitor(client) || listens_to_sentinel(client));
}

/* Without etcd it cannot know that it has been replaced, and its clients may have a better view. */
static void close_clients(struct quorum *quorum)
{
    quorum->has_closed_clients = true;
    standing_close_held_clients(broker_of(quorum));
    if (!quorum->registry->is_connected)
        standing_dismiss_clients(broker_of(quorum), client_suits_follower, &(uint64_t){0});
}

static int64_t fresh_until_us(const struct quorum *quorum, int64_t now_us)
{
    if (quorum->handover.phase || broker_of(quorum)->log.agreed < quorum->term_end)
        return 0;
    for (size_t i = 0; i < quorum->in_sync.count; i++)
        if (!is_healthy(quorum, quorum->in_sync.ids[i], now_us))
            return 0;
    return MIN_OF(lease_end_us(quorum, &quorum->in_sync), lease_end_us(quorum, &quorum->proposed));
}

static void set_standing(struct quorum *quorum, int64_t now_us)
{
    struct broker *broker = broker_of(quorum);
    struct standing standing = {.is_guarded = true,
                                .fresh_until_us = fresh_until_us(quorum, now_us)};
    bool is_stuck = standing.fresh_until_us <= now_us;
    if (!is_stuck || !quorum->stuck_since_us) {
        quorum->stuck_since_us = is_stuck ? now_us : 0;
        quorum->has_closed_clients = false;
    }
    int64_t stuck_us = is_stuck ? now_us - quorum->stuck_since_us : 0;
    if (stuck_us > REFUSE_AFTER_US && quorum->handover.phase != HANDOVER_DRAINING)
        standing.read_refusal = ERR_CUT_OFF;
    if (standing.read_refusal || quorum->in_sync.count < least_members(quorum))
        standing.write_refusal = ERR_NO_REPLICAS;
    if (standing.read_refusal && !broker->standing.read_refusal)
        logger_write(
            broker->logger, LEVEL_WARNING,
            "Refusing reads and writes: a member of the in-sync set does not keep up, and %s",
            quorum->registry->is_connected ? "min-insync does not let it be taken out"
                                           : "etcd cannot be reached");
    if (standing.read_refusal && stuck_us > CLOSE_AFTER_US && !quorum->has_closed_clients)
        close_clients(quorum);

    bool has_news = standing.read_refusal != broker->standing.read_refusal ||
                    (!is_stuck && standing.fresh_until_us != broker->standing.fresh_until_us);
    broker->standing = standing;
    /* A timer must not spend a job's attempts while no worker can be given it. */
    enum pause_level level = is_stuck || standing.write_refusal ? PAUSE_BACKGROUND : PAUSE_NONE;
    if (level != quorum->pause.level)
        pause_set(broker, &quorum->pause, level);
    if (has_news)
        pause_retry_clients(&broker->pause);
}

static void note_outcome(struct quorum *quorum, const struct shard_view *shard, int64_t now_us)
{
    struct logger *logger = broker_of(quorum)->logger;
    struct handover *handover = &quorum->handover;
    if (!members_equal(&quorum->in_sync, &shard->state.in_sync))
        logger_write(logger, LEVEL_NOTICE, "Nodes in sync: %zu, of at least %zu",
                     shard->state.in_sync.count, least_members(quorum));
    quorum->in_sync = shard->state.in_sync;
    if (!quorum->registry->is_proposing)
        quorum->proposed.count = 0;
    if (handover->phase == HANDOVER_PROPOSED
            ? !quorum->registry->is_proposing
            : handover->phase == HANDOVER_DRAINING && now_us > handover->deadline_us) {
        logger_write(logger, LEVEL_WARNING, "The handover failed, and this node still leads");
        handover->phase = HANDOVER_NONE;
    }
}

void quorum_step(struct quorum *quorum, const struct shard_view *shard, int64_t now_us)
{
    const struct log *log = &broker_of(quorum)->log;
    if (log_committed(log) >= quorum->disk_mark && quorum->is_state_saved) {
        quorum->disk_mark = log->sealed;
        quorum->disk_marked_us = now_us;
    }
    note_outcome(quorum, shard, now_us);
    if (quorum->is_state_saved) {
        review_joiners(quorum, now_us);
        advance_commit(quorum);
    }
    if (!quorum->registry->is_proposing && quorum->registry->is_connected)
        propose_what_is_due(quorum, shard, now_us);
    set_standing(quorum, now_us);
}
