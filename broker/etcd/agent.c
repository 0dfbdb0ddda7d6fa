#include "broker/etcd/agent.h"

#include <stdlib.h>

#include "broker/etcd/layout.h"
#include "store/base/clock.h"

enum { TICK_US = 50000, RETRY_US = 100000, REFUSED_PAUSE_US = 500000, STALE_AFTER_US = 1100000 };

static int64_t steady_us(void)
{
    return system_clock.steady_us(&system_clock);
}

/* Returns when the next write of its kind may be sent. */
static int64_t note_write(struct agent *agent, const struct etcd_reply *reply)
{
    if (reply->body) {
        *agent->refusal.message = '\0';
        return 0;
    }
    if (!etcd_reply_is_final(reply) || reply->code == ETCD_NOT_FOUND)
        return steady_us() + RETRY_US;
    if (!*agent->refusal.message)
        logger_write(agent->logger, LEVEL_WARNING, "etcd refuses a write: %s",
                     reply->error.message);
    agent->refusal = reply->error;
    return steady_us() + REFUSED_PAUSE_US;
}

/* The node's record. */

static void note_recorded(void *context, const struct etcd_reply *reply)
{
    struct agent *agent = context;
    agent->record_due_us = note_write(agent, reply);
}

static void keep_record(struct agent *agent, int64_t now_us)
{
    const struct etcd_keys *keys = &agent->mirror.keys;
    const struct node_record *shown = cluster_view_node(&agent->view, agent->self.id);
    agent->is_registered = shown && shown->run == agent->self.run;
    if (!shown || agent->is_registered)
        agent->displaced_since_us = 0;
    else if (!agent->displaced_since_us)
        agent->displaced_since_us = now_us;
    if (agent->is_recorded || agent->displaced_since_us || !agent->view_changes ||
        !agent->lease.id || agent->recording.call || now_us < agent->record_due_us)
        return;

    char name[ETCD_NAME_MAX_BYTES];
    layout_name_node(name, agent->self.id);
    const struct etcd_key *key = etcd_keys_find(keys, name);
    struct buffer value = layout_write_node(&agent->self);
    agent->is_recorded = key && key->lease == agent->lease.id &&
                         slice_equal(buffer_slice(&key->value), buffer_slice(&value));
    if (!agent->is_recorded) {
        json_t *transaction = transaction_new(keys);
        transaction_expect(transaction, keys, name);
        transaction_put(transaction, keys, name, buffer_slice(&value), agent->lease.id);
        mirror_transact(&agent->mirror, &agent->recording, transaction);
    }
    buffer_close(&value);
}

void agent_describe(struct agent *agent, const struct node_record *self)
{
    agent->self = *self;
    agent->is_recorded = false;
}

/* Proposals. Each attempt expects the same state and rewrites it, so once the view shows any other,
 * it also shows the outcome of them all. With a transfer, each also expects the same map and the
 * same state of the new owner, so any other of those decides them too. */

static void note_proposed(void *context, const struct etcd_reply *reply)
{
    struct agent *agent = context;
    if (agent->phase == PROPOSAL_NONE)
        return;
    if (agent->phase == PROPOSAL_REFUSED) {
        if (reply->body)
            agent->phase = PROPOSAL_NONE;
        else
            agent->proposal_due_us = steady_us() + RETRY_US;
        return;
    }
    agent->proposal_due_us = note_write(agent, reply);
    /* A lease that has ended never comes back, so that error holds for earlier attempts too. A full
     * etcd may apply a transaction and still refuse it. */
    bool is_refused =
        reply->code == ETCD_NOT_FOUND || (!reply->body && etcd_reply_is_final(reply) &&
                                          !reply->has_siblings && agent->phase == PROPOSAL_UNSENT);
    agent->phase = is_refused ? PROPOSAL_REFUSED : PROPOSAL_UNKNOWN;
}

static bool add_transfer(const struct agent *agent, json_t *transaction)
{
    const struct slot_transfer *transfer = &agent->proposal.transfer;
    struct slot_map *map = slot_map_copy(agent->view.slot_map);
    bool is_possible = slot_map_transfer(map, transfer);
    layout_put_map(transaction, &agent->mirror.keys, map);
    layout_expect_state(transaction, &agent->mirror.keys, transfer->owner);
    free(map);
    return is_possible;
}

/* NULL if the map cannot take the transfer, and then it could not for any earlier attempt. */
static json_t *build_proposal(const struct agent *agent)
{
    const struct proposal *proposal = &agent->proposal;
    const struct etcd_keys *keys = &agent->mirror.keys;
    json_t *transaction = layout_put_state(keys, agent->self.shard, &proposal->state);
    if (proposal->change == LEADER_CLAIMED)
        layout_expect_leader(transaction, keys, agent->self.shard);
    if (proposal->change != LEADER_STAYS)
        layout_put_leader(transaction, keys, agent->self.shard, proposal->state.leader_id,
                          proposal->leader_run, proposal->leader_lease);
    if (!proposal->has_transfer || add_transfer(agent, transaction))
        return transaction;
    json_decref(transaction);
    return NULL;
}

static bool is_state_at(const struct shard_view *shard, int64_t revision, uint64_t digest)
{
    return shard ? shard->revision == revision && shard->digest == digest : revision == 0;
}

/* A view that is older than the owner's promise fails this at once, before anything is sent. */
static bool may_yet_transfer(const struct agent *agent)
{
    const struct slot_transfer *transfer = &agent->proposal.transfer;
    const struct slot_map *map = agent->view.slot_map;
    return (map ? map->revision : 0) == transfer->map_revision &&
           is_state_at(cluster_view_shard(&agent->view, transfer->owner), transfer->owner_revision,
                       agent->basis.owner_state);
}

static void send_proposal(struct agent *agent)
{
    json_t *transaction = build_proposal(agent);
    if (transaction)
        mirror_transact(&agent->mirror, &agent->proposing, transaction);
    else
        agent->phase = PROPOSAL_NONE;
}

static void pursue_proposal(struct agent *agent, int64_t now_us)
{
    const struct shard_view *shard = cluster_view_shard(&agent->view, agent->self.shard);
    if (!is_state_at(shard, agent->proposal.revision, agent->basis.state) ||
        (agent->proposal.has_transfer && !may_yet_transfer(agent)))
        agent->phase = PROPOSAL_NONE;
    if (!agent->phase || agent->proposing.call || now_us < agent->proposal_due_us)
        return;
    if (agent->phase == PROPOSAL_REFUSED)
        mirror_transact(&agent->mirror, &agent->proposing, transaction_new(&agent->mirror.keys));
    else if (agent->proposal.change != LEADER_CLAIMED || !shard || !shard->leader_run)
        send_proposal(agent);
}

void agent_propose(struct agent *agent, const struct proposal *proposal,
                   struct proposal_basis basis)
{
    /* The watch may have shown the last one's outcome before its reply came. */
    etcd_cancel(agent->proposing.call);
    agent->proposing.call = NULL;
    agent->proposal = *proposal;
    agent->basis = basis;
    agent->phase = PROPOSAL_UNSENT;
    agent->proposal_due_us = 0;
}

/* What the operator is told. */

static const char *describe_outage(const struct agent *agent)
{
    if (*agent->mirror.failure.message)
        return agent->mirror.failure.message;
    return *agent->lease.failure.message ? agent->lease.failure.message : "it does not answer";
}

static void set_trouble(struct agent *agent, const char *summary, const char *cause)
{
    size_t size = strlen(summary);
    memcpy(agent->trouble, summary, size);
    etcd_copy_printable(agent->trouble + size, sizeof agent->trouble - size, slice_of(cause));
}

static void review_connection(struct agent *agent, int64_t now_us)
{
    bool was_connected = agent->is_connected;
    int64_t confirmed_us = agent->mirror.confirmed_us;
    agent->is_connected =
        confirmed_us && now_us - confirmed_us < STALE_AFTER_US && now_us < agent->lease.ends_us;
    if (agent->is_connected && !was_connected) {
        logger_write(agent->logger, LEVEL_NOTICE, "Connected to etcd at %s",
                     endpoint_url(etcd_member(agent->etcd)));
        agent->has_logged_outage = false;
    } else if (!agent->is_connected && !agent->has_logged_outage &&
               (was_connected || *agent->mirror.failure.message ||
                now_us - agent->started_us > 2 * STALE_AFTER_US)) {
        logger_write(agent->logger, LEVEL_WARNING, "etcd cannot be used: %s",
                     describe_outage(agent));
        agent->has_logged_outage = true;
    }
}

static void review_trouble(struct agent *agent, int64_t now_us)
{
    if (!agent->is_connected)
        set_trouble(agent, "etcd cannot be used: ", describe_outage(agent));
    else if (agent->displaced_since_us)
        set_trouble(agent, "another process has this node's id: ",
                    "its last run, until that lease ends, or one on a copy of its folder. Remove "
                    "the file `node` from a copy");
    else if (*agent->refusal.message && (!agent->is_recorded || agent->phase))
        set_trouble(agent, "etcd refuses a write: ", agent->refusal.message);
    else
        *agent->trouble = '\0';

    /* After a crash it is to be expected, for one lease. */
    bool is_lasting = agent->is_connected && agent->displaced_since_us &&
                      now_us - agent->displaced_since_us > 2 * agent->lease.length_us;
    if (is_lasting && !agent->has_logged_displacement)
        logger_write(agent->logger, LEVEL_WARNING, "This node waits, since %s", agent->trouble);
    agent->has_logged_displacement =
        agent->displaced_since_us && (is_lasting || agent->has_logged_displacement);
}

/* A restored etcd uses its revisions again, but the map's must tell each from the last. */
static void read_view(struct agent *agent)
{
    uint64_t last_digest = slot_map_digest(agent->view.slot_map);
    layout_read(&agent->mirror.keys, &agent->view);
    struct slot_map *map = agent->view.slot_map;
    if (map && slot_map_digest(map) != last_digest)
        agent->map_revision = map->revision = MAX_OF(map->revision, agent->map_revision + 1);
}

static void take_changes(struct agent *agent)
{
    const struct mirror *mirror = &agent->mirror;
    if (agent->view_changes != mirror->changes) {
        agent->view_changes = mirror->changes;
        read_view(agent);
        agent->is_recorded = false;
    }
    if (agent->logged_rewinds != mirror->rewinds) {
        agent->logged_rewinds = mirror->rewinds;
        agent->lease.due_us = 0;
        logger_write(agent->logger, LEVEL_WARNING, "etcd has been wiped, restored or replaced");
    }
    if (agent->logged_lease != agent->lease.id) {
        if (agent->logged_lease)
            logger_write(agent->logger, LEVEL_WARNING, "This node's lease in etcd has ended");
        agent->logged_lease = agent->lease.id;
        agent->is_recorded = false;
        agent->record_due_us = 0;
    }
}

void agent_step(struct agent *agent)
{
    if (agent->is_stopping)
        return;
    int64_t now_us = steady_us();
    take_changes(agent);
    etcd_lease_step(&agent->lease, now_us);
    mirror_step(&agent->mirror, now_us);
    keep_record(agent, now_us);
    pursue_proposal(agent, now_us);
    review_connection(agent, now_us);
    review_trouble(agent, now_us);
    agent->on_step(agent);
}

static void on_tick(int descriptor UNUSED, short events UNUSED, void *agent)
{
    agent_step(agent);
}

static void on_mirror_news(struct mirror *mirror)
{
    agent_step(CONTAINER_OF(mirror, struct agent, mirror));
}

static void on_lease_news(struct etcd_lease *lease)
{
    struct agent *agent = CONTAINER_OF(lease, struct agent, lease);
    if (agent->is_stopping)
        event_base_loopbreak(agent->base);
    agent_step(agent);
}

bool agent_open(struct agent *agent, struct event_base *base, const struct config *config,
                struct error *error)
{
    const struct replication_config *settings = &config->replication;
    if (!layout_check_node(&agent->self, error) ||
        !(agent->etcd = etcd_new(base, &settings->etcd, error)))
        return false;
    agent->base = base;
    agent->mirror =
        (struct mirror){agent->etcd, on_mirror_news, .keys = layout_keys(settings->cluster_name)};
    agent->lease =
        (struct etcd_lease){agent->etcd, settings->etcd.lease_seconds, .on_news = on_lease_news};
    agent->recording = (struct mirror_request){note_recorded, .context = agent};
    agent->proposing = (struct mirror_request){note_proposed, .context = agent};
    agent->started_us = steady_us();
    agent->tick = event_new(base, -1, EV_PERSIST, on_tick, agent);
    event_add(agent->tick, &(struct timeval){.tv_usec = TICK_US});
    return true;
}

void agent_stop(struct agent *agent)
{
    agent->is_stopping = true;
    if (!etcd_lease_revoke(&agent->lease))
        event_base_loopbreak(agent->base);
}

void agent_close(struct agent *agent)
{
    if (!agent->etcd)
        return;
    event_free(agent->tick);
    etcd_cancel(agent->recording.call);
    etcd_cancel(agent->proposing.call);
    etcd_cancel(agent->lease.call);
    mirror_close(&agent->mirror);
    etcd_free(agent->etcd);
    cluster_view_close(&agent->view);
}
