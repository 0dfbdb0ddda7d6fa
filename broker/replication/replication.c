#include "broker/replication/replication.h"

#include <stdlib.h>

#include "broker/core/client.h"
#include "broker/replication/forward.h"
#include "broker/replication/forward_host.h"
#include "broker/replication/membership.h"
#include "broker/replication/mesh.h"
#include "store/base/memory.h"

enum { HANDOVER_US = 3000000 };

static bool begin_turn(struct broker *broker, struct error *error)
{
    struct replication *replication = broker->replication;
    int64_t now_us = replication_now_us(replication);
    if (replication->has_failed)
        return error_set(error, "%s", replication->failure.message);
    if (!role_receive(replication, now_us, error) ||
        (replication->registry && !membership_step(replication, now_us, error)))
        return false;
    if (replication->guest)
        replication->guest->begin_turn(replication->guest);
    role_tell_listeners(replication);
    if (replication->stops_by_us && !broker->stopping &&
        (replication->role != ROLE_LEADER || !replication->quorum.handover.phase ||
         now_us > replication->stops_by_us))
        broker_stop(broker);
    return true;
}

static void end_turn(struct broker *broker)
{
    struct replication_guest *guest = broker->replication->guest;
    role_send(broker->replication);
    if (guest)
        guest->end_turn(guest);
    mesh_step(broker->replication->mesh);
    broker->pulse.read_refusal = broker->standing.read_refusal;
}

static bool defer_stop(struct broker *broker)
{
    struct replication *replication = broker->replication;
    if (replication->role != ROLE_LEADER || !replication->registry || replication->stops_by_us)
        return false;
    int64_t now_us = replication_now_us(replication);
    struct handover handover = {.deadline_us = now_us + HANDOVER_US, .leaves = true};
    const char *obstacle = replication->quorum.handover.phase
                               ? NULL
                               : quorum_hand_over(&replication->quorum, handover, now_us);
    if (obstacle) {
        logger_write(broker->logger, LEVEL_WARNING, "Stopping without a handover: %s", obstacle);
        return false;
    }
    logger_write(broker->logger, LEVEL_NOTICE, "Handing over the lead before stopping");
    replication->stops_by_us = handover.deadline_us;
    return true;
}

static void inherit_log_link(struct heir *heir, struct conduit conduit)
{
    conduit_post(&CONTAINER_OF(heir, struct replication, log_heir)->arrivals, conduit);
}

/* The turn that it causes is all that is wanted. */
static void wake(struct timer *timer UNUSED)
{
}

/* Starts what a node that is alone does without. */
static bool activate(struct replication *replication, struct error *error)
{
    struct broker *broker = replication->broker;
    if (!broker->storage.options.disk)
        return error_set(error, "replication needs a data folder, and this node is memory-only");
    if (!replication->dialer)
        replication->dialer = dialer_new(broker, error);
    if (replication->dialer && !replication->heartbeat)
        replication->heartbeat = heartbeat_start(replication->dialer, replication->identity.node_id,
                                                 &replication->doorbell.bell.waker, error);
    if (!replication->heartbeat)
        return false;
    if (!replication->mesh)
        replication->mesh = mesh_new(replication);
    broker->hooks.begin_replicating = begin_turn;
    broker->hooks.end_replicating = end_turn;
    broker->hooks.defer_stop = defer_stop;
    return true;
}

/* A log that no longer ends in a leader's term has been restored, repaired, emptied, or has lost
 * unsynced writes. It may lack what its node acknowledged, so it must not pass for that node. */
static bool settle_identity(struct replication *replication, struct error *error)
{
    struct broker *broker = replication->broker;
    struct disk *disk = broker->storage.options.disk;
    struct identity *identity = &replication->identity;
    if (disk && !identity_load(identity, disk, error))
        return false;
    if (!config_has_etcd(broker->config)) {
        bool is_member = identity->shard_id != 0;
        *identity = (struct identity){.node_id = identity_random_id()};
        return !disk || !is_member ||
               error_set(error,
                         "%s belongs to a replicated shard, but `etcd` is not set. To use its data "
                         "by itself, remove the file " IDENTITY_NAME " from it",
                         disk->path);
    }
    struct history history = history_of(&broker->keyspace.terms, broker->log.sealed);
    if (identity->node_id && (!identity->shard_id || history_last_epoch(history) > 0))
        return true;
    if (identity->node_id)
        logger_write(broker->logger, LEVEL_WARNING,
                     "This folder may have lost writes, so it joins the shard as a new node");
    identity->node_id = identity_random_id();
    return !disk || identity_save(identity, disk, error);
}

static bool take_first_role(struct replication *replication, struct error *error)
{
    struct broker *broker = replication->broker;
    const struct node_address *leader = &broker->config->replication.leader;
    if (*leader->host)
        return replication_follow(replication, leader, error);
    if (!config_has_etcd(broker->config)) {
        /* A follower may have been sent records that this log has since lost. */
        if (buffer_size(&broker->keyspace.terms) > 0)
            history_begin_term(&broker->keyspace, 0);
        return true;
    }
    if (!activate(replication, error))
        return false;
    role_drift(replication);
    broker->pulse.read_refusal = broker->standing.read_refusal;
    return membership_start(replication, error);
}

bool replication_start(struct loop *loop, struct error *error)
{
    struct replication *replication = memory_zeroed(sizeof *replication);
    if (!doorbell_init(&replication->doorbell, loop, NULL, error)) {
        free(replication);
        return false;
    }
    replication->broker = loop->broker;
    replication->base = loop->base;
    replication->next_turn.fire = wake;
    replication->log_heir.inherit = inherit_log_link;
    chain_init(&replication->listeners);
    mailbox_init(&replication->arrivals, &replication->doorbell.bell.waker);
    loop->broker->replication = replication;
    replication->forwarder = forwarder_new(replication, loop);
    replication->forward_host = forward_host_new(replication, loop, error);
    if (replication->forward_host && settle_identity(replication, error) &&
        take_first_role(replication, error))
        return true;
    replication_stop(replication);
    return false;
}

void replication_stop(struct replication *replication)
{
    struct broker *broker = replication->broker;
    forwarder_free(replication->forwarder);
    forward_host_free(replication->forward_host);
    role_close(replication);
    if (replication->mesh)
        mesh_free(replication->mesh);
    membership_stop(replication);
    if (replication->heartbeat)
        heartbeat_stop(replication->heartbeat);
    if (replication->dialer)
        dialer_free(replication->dialer);
    timer_stop(&broker->timers, &replication->next_turn);
    mailbox_close(&replication->arrivals);
    doorbell_close(&replication->doorbell);
    broker->hooks.begin_replicating = NULL;
    broker->hooks.end_replicating = NULL;
    broker->hooks.defer_stop = NULL;
    broker->replication = NULL;
    free(replication);
}

/* For a node that was alone until a follower came. */
static bool lead_from_now(struct replication *replication, struct error *error)
{
    return activate(replication, error) && role_lead(replication, error);
}

struct heir *replication_heir(struct replication *replication, struct slice purpose,
                              struct error *error)
{
    bool is_for_log = slice_is(purpose, "log");
    if (slice_is(purpose, "pubsub"))
        return replication->mesh || lead_from_now(replication, error) ? mesh_heir(replication->mesh)
                                                                      : NULL;
    if (replication->guest && replication->role == ROLE_LEADER && slice_is(purpose, "move"))
        return &replication->guest->heir;
    bool forwards = slice_is(purpose, "forward");
    if (!is_for_log && !forwards && !(replication->guest && slice_is(purpose, "move")) &&
        !slice_is(purpose, "heartbeat"))
        error_set(error,
                  "the purpose must be LOG, HEARTBEAT, PUBSUB, FORWARD or, in a cluster, MOVE");
    else if (replication->role >= ROLE_ADRIFT)
        error_set(error, "this node is not a leader");
    else if (forwards)
        return forward_host_heir(replication->forward_host);
    else if (replication->role == ROLE_LEADER || lead_from_now(replication, error))
        return is_for_log ? &replication->log_heir : heartbeat_heir(replication->heartbeat);
    return NULL;
}

bool replication_follow(struct replication *replication, const struct node_address *leader,
                        struct error *error)
{
    struct broker *broker = replication->broker;
    if (replication->registry)
        return error_set(error, "etcd decides who leads this shard. Use FAILOVER");
    if (leader) {
        if (!activate(replication, error))
            return false;
        role_follow(replication, leader);
    } else if (replication->role >= ROLE_ADRIFT) {
        replication->has_failed = !role_lead(replication, &replication->failure);
        if (replication->has_failed)
            return error_set(error, "%s", replication->failure.message);
        logger_write(broker->logger, LEVEL_NOTICE, "This node no longer follows");
    }
    broker->config->replication.leader = leader ? *leader : (struct node_address){0};
    return true;
}

static uint64_t find_member_at(const struct leader *leader, const struct node_address *address)
{
    chain_each (link, &leader->replicas) {
        const struct hello *hello = &replica_of(link)->hello;
        if (hello->shard_id && hello->address.port == address->port &&
            strcmp(hello->address.host, address->host) == 0)
            return hello->node_id;
    }
    return 0;
}

bool replication_hand_over(struct replication *replication, const struct node_address *successor,
                           int64_t timeout_ms, struct error *error)
{
    struct broker *broker = replication->broker;
    if (!replication->registry)
        return error_set(error, "a handover needs etcd. Without it, use REPLICAOF");
    if (replication->role != ROLE_LEADER)
        return error_set(error, "this node is not the leader");
    int64_t now_us = replication_now_us(replication);
    int64_t timeout_us = timeout_ms ? MIN_OF(timeout_ms, (int64_t)INT32_MAX) * 1000 : HANDOVER_US;
    struct handover handover = {.deadline_us = now_us + timeout_us};
    if (successor && !(handover.successor_id = find_member_at(&replication->leader, successor)))
        return error_set(error, "no member of the shard follows from that address");
    const char *obstacle = quorum_hand_over(&replication->quorum, handover, now_us);
    if (obstacle)
        return error_set(error, "%s", obstacle);
    replication->handing_client_id = broker->current ? broker->current->id : 0;
    return true;
}

bool replication_abort_handover(struct replication *replication, struct error *error)
{
    struct handover *handover = &replication->quorum.handover;
    if (replication->role != ROLE_LEADER || !handover->phase)
        return error_set(error, "no handover is under way");
    if (handover->phase == HANDOVER_PROPOSED)
        return error_set(error, "etcd has been asked already");
    handover->phase = HANDOVER_NONE;
    return true;
}

const struct registry *replication_registry(const struct replication *replication)
{
    return replication->registry;
}

struct dialer *replication_dialer(const struct replication *replication)
{
    return replication->dialer;
}

struct forwarder *replication_forwarder(const struct replication *replication)
{
    return replication->forwarder;
}

void replication_listen(struct replication *replication, struct replication_listener *listener)
{
    chain_append(&replication->listeners, &listener->link);
}

void replication_host(struct replication *replication, struct replication_guest *guest)
{
    replication->guest = guest;
}

bool replication_propose(struct replication *replication, const struct slot_transfer *transfer)
{
    const struct shard_view *shard = cluster_view_shard(
        &replication->registry->view, replication->broker->config->replication.shard);
    return replication->role == ROLE_LEADER &&
           quorum_propose(&replication->quorum, shard, transfer);
}
