#include "broker/replication/roles.h"

#include <inttypes.h>

#include "broker/core/client.h"

#define ERR_READ_ONLY "READONLY You can't write against a read only replica."
#define ERR_BEHIND "MASTERDOWN This follower has not caught up with a leader yet."

enum { STEP_US = 50000 };

void role_tell_listeners(struct replication *replication)
{
    if (!replication->has_news)
        return;
    replication->has_news = false;
    chain_each (link, &replication->listeners) {
        struct replication_listener *listener =
            CONTAINER_OF(link, struct replication_listener, link);
        listener->changed(listener);
    }
}

const char *role_disk_trouble(const struct replication *replication)
{
    return replication->role >= ROLE_ADRIFT &&
                   replication->broker->storage.space.announced == SPACE_STALLED
               ? "its disk has no room for the leader's log. It catches up once space is freed"
               : NULL;
}

static void set_role(struct replication *replication, enum role role)
{
    replication->role_changes += (role == ROLE_LEADER) != (replication->role == ROLE_LEADER);
    replication->role = role;
    replication->has_news = true;
}

static void stop_leading(struct replication *replication)
{
    if (replication->guest)
        replication->guest->end_lead(replication->guest);
    if (replication->registry)
        quorum_close(&replication->quorum);
    leader_close(&replication->leader);
}

/* With etcd, nobody is shown what is not known to be committed, nor a node's first empty moments.
 */
static void set_follower_standing(struct replication *replication)
{
    struct broker *broker = replication->broker;
    bool is_readable = !config_has_etcd(broker->config) ||
                       (replication->has_caught_up && broker->log.agreed >= broker->log.sealed);
    broker->standing =
        (struct standing){true, true, ERR_READ_ONLY, is_readable ? NULL : ERR_BEHIND, INT64_MAX};
}

static bool takes_no_work(const struct client *client, void *context UNUSED)
{
    return !client_takes_work(client);
}

static void step_down(struct replication *replication)
{
    struct broker *broker = replication->broker;
    bool was_leader = replication->role == ROLE_LEADER;
    bool has_etcd = config_has_etcd(broker->config);
    standing_begin_following(broker);
    if (was_leader)
        stop_leading(replication);
    log_copy_open(&replication->copy, broker, &replication->counts);
    broker->log.awaits_agreement = true;
    if (!has_etcd)
        broker->log.agreed = broker->log.sealed;
    else if (!was_leader)
        broker->log.agreed = broker->storage.checkpointer.installed.end;
    replication->has_caught_up = was_leader;
    set_role(replication, ROLE_ADRIFT);
    set_follower_standing(replication);
    if (!has_etcd) {
        standing_dismiss_clients(broker, takes_no_work, NULL);
    } else if (was_leader) {
        logger_write(broker->logger, LEVEL_NOTICE, "This node no longer leads");
        broker_note_commits(broker);
        standing_close_held_clients(broker);
        role_tell_listeners(replication);
        standing_dismiss_clients(broker, client_suits_follower, &replication->handing_client_id);
    }
    pause_retry_clients(&broker->pause);
}

void role_drift(struct replication *replication)
{
    if (replication->role == ROLE_FOLLOWER) {
        upstream_close(&replication->upstream);
        set_role(replication, ROLE_ADRIFT);
    } else if (replication->role != ROLE_ADRIFT) {
        step_down(replication);
    }
}

void role_follow(struct replication *replication, const struct node_address *leader)
{
    struct broker *broker = replication->broker;
    const struct identity *identity = &replication->identity;
    role_drift(replication);
    logger_write(broker->logger, LEVEL_NOTICE, "Following %s:%d", leader->host, leader->port);
    replication->upstream = (struct upstream){
        &replication->copy,
        replication->base,
        replication->dialer,
        replication->heartbeat,
        *leader,
        .hello = {identity->node_id, identity->shard_id, identity->epoch,
                  broker->keyspace.database_count, config_announced(broker->config)},
    };
    upstream_open(&replication->upstream);
    set_role(replication, ROLE_FOLLOWER);
}

static bool step_up(struct replication *replication, struct error *error)
{
    struct broker *broker = replication->broker;
    role_drift(replication);
    if (!log_copy_apply_all(&replication->copy, error))
        return false;
    log_copy_close(&replication->copy);
    standing_end_following(broker);
    broker->standing = (struct standing){.is_guarded = replication->registry != NULL};
    broker->log.awaits_agreement = replication->registry != NULL;
    return true;
}

bool role_lead(struct replication *replication, struct error *error)
{
    struct broker *broker = replication->broker;
    const struct identity *identity = &replication->identity;
    bool was_alone = replication->role == ROLE_ALONE;
    if (!was_alone && !step_up(replication, error))
        return false;
    if (!was_alone || buffer_size(&broker->keyspace.terms) == 0)
        history_begin_term(&broker->keyspace, identity->epoch);
    replication->leader = (struct leader){broker, replication->base, replication->heartbeat,
                                          identity->shard_id, .epoch = identity->epoch};
    leader_open(&replication->leader);
    set_role(replication, ROLE_LEADER);
    if (!replication->registry)
        return true;
    logger_write(broker->logger, LEVEL_NOTICE, "This node leads shard %s in epoch %" PRIu64,
                 broker->config->replication.shard, identity->epoch);
    replication->last_led_epoch = identity->epoch;
    replication->is_proven = true;
    replication->handing_client_id = 0;
    replication->quorum =
        (struct quorum){&replication->leader, replication->registry, .node_id = identity->node_id};
    quorum_open(&replication->quorum, replication_now_us(replication));
    return true;
}

static void admit_arrivals(struct replication *replication, int64_t now_us)
{
    struct buffer arrivals = mailbox_take(&replication->arrivals);
    struct conduit *conduits = buffer_begin(&arrivals);
    for (size_t i = 0; i < BUFFER_COUNT(&arrivals, struct conduit); i++) {
        if (replication->role == ROLE_LEADER)
            leader_admit(&replication->leader, conduits[i], now_us);
        else
            conduit_close(&conduits[i]);
    }
    buffer_close(&arrivals);
}

void role_close(struct replication *replication)
{
    if (replication->role == ROLE_LEADER)
        stop_leading(replication);
    if (replication->role == ROLE_FOLLOWER)
        upstream_close(&replication->upstream);
    if (replication->role >= ROLE_ADRIFT) {
        log_copy_close(&replication->copy);
        /* It has acknowledged none of the rest. A failure shows when the log is closed. */
        log_write_what_fits(&replication->broker->log, &(struct error){0});
    }
    replication->role = ROLE_ALONE;
    admit_arrivals(replication, 0);
}

bool role_receive(struct replication *replication, int64_t now_us, struct error *error)
{
    const struct log *log = &replication->broker->log;
    struct upstream *upstream = &replication->upstream;
    admit_arrivals(replication, now_us);
    if (replication->role == ROLE_LEADER) {
        leader_receive(&replication->leader, now_us);
        return true;
    }
    if (replication->role == ROLE_FOLLOWER && !upstream_receive(upstream, now_us, error))
        return false;
    if (!log_copy_apply(&replication->copy, error))
        return false;
    if (replication->role == ROLE_FOLLOWER && upstream->phase == UPSTREAM_STREAMING) {
        replication->has_caught_up |= log->sealed >= upstream->first_commit;
        /* A new leader may not yet know how much of its log is committed. */
        replication->is_proven |= log_committed(log) >= upstream->first_end;
    }
    set_follower_standing(replication);
    return true;
}

void role_send(struct replication *replication)
{
    struct broker *broker = replication->broker;
    int64_t wait_us = STEP_US;
    if (replication->role == ROLE_LEADER)
        leader_ship(&replication->leader);
    else if (log_copy_can_apply(&replication->copy))
        wait_us = 0;
    else if (replication->role == ROLE_FOLLOWER)
        wait_us = MIN_OF(wait_us,
                         upstream_due_us(&replication->upstream) - replication_now_us(replication));
    if (replication->role == ROLE_LEADER && replication->quorum.handover.phase == HANDOVER_DRAINING)
        wait_us = 1000;
    int64_t due_us = broker->steady_us + MAX_OF(wait_us, 0);
    struct timer *timer = &replication->next_turn;
    if (!timer->due_us || due_us < timer->due_us)
        timer_start(&broker->timers, timer, due_us);
}
