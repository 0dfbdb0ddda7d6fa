#include "broker/replication/membership.h"

#include "broker/replication/election.h"
#include "store/keyspace/ledger.h"

static bool has_data(const struct replication *replication)
{
    return replication->role == ROLE_LEADER || !log_copy_is_empty(&replication->copy);
}

/* Without a leader, `weir cluster recover` chooses by these. */
static void describe_log(const struct replication *replication, struct node_record *record)
{
    record->has_data = has_data(replication);
    record->log_position = log_received(&replication->broker->log);
    record->log_epoch = log_copy_highest_epoch(&replication->copy);
}

static const char *trouble_of(const struct replication *replication)
{
    const char *trouble =
        replication->trouble ? replication->trouble : role_disk_trouble(replication);
    return trouble ? trouble : "";
}

static struct node_record describe(const struct replication *replication)
{
    struct node_record record = replication->described;
    record.shard_id = replication->identity.shard_id;
    record.epoch = replication->identity.epoch;
    record.version = replication->identity.version;
    record.min_in_sync = replication->broker->config->replication.min_in_sync;
    record.is_proven = replication->is_proven;
    snprintf(record.trouble, sizeof record.trouble, "%s", trouble_of(replication));
    if (replication->role == ROLE_ADRIFT)
        describe_log(replication, &record);
    return record;
}

static void update_record(struct replication *replication)
{
    struct node_record record = describe(replication);
    const struct node_record *old = &replication->described;
    if (record.shard_id == old->shard_id && record.version == old->version &&
        record.min_in_sync == old->min_in_sync && record.log_epoch == old->log_epoch &&
        record.log_position == old->log_position && record.has_data == old->has_data &&
        record.is_proven == old->is_proven && strcmp(record.trouble, old->trouble) == 0)
        return;
    replication->described = record;
    registry_describe(replication->registry, &record);
}

void replication_report(struct replication *replication, const struct move_report *move,
                        bool holds_slots)
{
    struct node_record *record = &replication->described;
    if (record->holds_slots == holds_slots && move_reports_equal(&record->move, move))
        return;
    record->move = *move;
    record->holds_slots = holds_slots;
    registry_describe(replication->registry, record);
}

bool membership_start(struct replication *replication, struct error *error)
{
    struct broker *broker = replication->broker;
    const struct config *config = broker->config;
    struct node_record *record = &replication->described;
    *record = (struct node_record){.id = replication->identity.node_id,
                                   .run = identity_random_id(),
                                   .address = config_announced(config),
                                   .http_port = (int)config->http_port,
                                   .is_in_cluster = config->replication.is_in_cluster,
                                   .holds_slots =
                                       broker->keyspace.ledger && broker->keyspace.ledger->is_used};
    snprintf(record->shard, sizeof record->shard, "%s", config->replication.shard);
    *record = describe(replication);
    replication->started_us = replication_now_us(replication);
    if (!identity_saver_start(&replication->saver, broker->storage.options.disk,
                              replication->identity, &replication->doorbell.bell.waker, error))
        return false;
    replication->registry =
        registry_start(config, record, broker->logger, &replication->doorbell.bell.waker, error);
    return replication->registry != NULL;
}

void membership_stop(struct replication *replication)
{
    if (replication->registry)
        registry_stop(replication->registry);
    if (replication->saver.disk)
        identity_saver_close(&replication->saver);
}

static void take_identity(struct replication *replication, struct identity identity)
{
    struct identity *kept = &replication->identity;
    if (identity.shard_id != kept->shard_id || identity.epoch != kept->epoch)
        role_drift(replication);
    if (identity.shard_id != kept->shard_id)
        replication->last_led_epoch = 0;
    *kept = identity;
}

/* A folder that names a shard and has no term of it passes for damaged, and comes back as a new
 * node. So a founder, which is the only member, names it once its first term is durable. */
static void save_identity(struct replication *replication, const struct shard_view *shard)
{
    struct log *log = &replication->broker->log;
    if (!replication->saver.saved.shard_id && shard &&
        members_include(&shard->state.in_sync, replication->identity.node_id)) {
        if (replication->role != ROLE_LEADER)
            return;
        if (log_durable(log) < replication->quorum.term_end)
            return log_request_sync(log);
    }
    identity_saver_ask(&replication->saver, replication->identity);
}

/* A process that has just started may have answered a heartbeat in its last life. */
static bool may_propose(const struct replication *replication, enum part part, int64_t now_us)
{
    const struct registry *registry = replication->registry;
    int64_t answered_us =
        MAX_OF(heartbeat_answered_us(replication->heartbeat), replication->started_us);
    return registry->is_connected && registry->is_registered && !registry->is_proposing &&
           !replication->broker->stopping &&
           (part == PART_FOUNDER ||
            (part == PART_CLAIMANT && now_us - answered_us >= TAKEOVER_DELAY_US));
}

static bool is_following(const struct replication *replication, const struct node_record *leader)
{
    const struct node_address *address = &replication->upstream.leader;
    return replication->role == ROLE_FOLLOWER && address->port == leader->address.port &&
           strcmp(address->host, leader->address.host) == 0;
}

static bool act(struct replication *replication, const struct candidate *candidate,
                const struct verdict *verdict, int64_t now_us, struct error *error)
{
    struct registry *registry = replication->registry;
    bool is_saved = identity_is_saved(&replication->saver, replication->identity);
    if (verdict->part == PART_LEADER) {
        if (replication->role != ROLE_LEADER && !role_lead(replication, error))
            return false;
        replication->quorum.is_state_saved = is_saved;
        quorum_step(&replication->quorum, verdict->shard, replication_now_us(replication));
    } else if (verdict->part == PART_FOLLOWER && !registry->is_proposing) {
        /* Not while a claim of its own might yet succeed, or it would break a fresh promise. */
        if (!is_following(replication, verdict->leader) && is_saved)
            role_follow(replication, &verdict->leader->address);
        replication->upstream.recovered_epoch = verdict->shard->state.recovered_epoch;
    } else {
        role_drift(replication);
        const struct node_record *self =
            cluster_view_node(&registry->view, candidate->identity.node_id);
        if (self && may_propose(replication, verdict->part, now_us)) {
            struct proposal proposal = election_proposal(candidate, verdict, &registry->view, self);
            registry_propose(registry, &proposal);
        }
    }
    return true;
}

bool membership_step(struct replication *replication, int64_t now_us, struct error *error)
{
    struct broker *broker = replication->broker;
    struct registry *registry = replication->registry;
    bool has_news = registry_collect(registry);
    replication->has_news |= has_news;
    /* Until then, another process may be using this node's id. */
    replication->was_registered |= registry->is_registered;
    if (!replication->was_registered)
        return true;

    struct candidate candidate = {
        replication->identity,
        broker->config->replication.shard,
        replication->described.run,
        has_data(replication),
        (size_t)broker->config->replication.min_in_sync,
        replication->role == ROLE_LEADER ? replication->leader.epoch : 0,
        replication->last_led_epoch,
        replication->is_proven,
    };
    struct verdict verdict = election_judge(&candidate, &registry->view);
    if (verdict.trouble && verdict.trouble != replication->trouble)
        logger_write(broker->logger, LEVEL_WARNING, "This node neither leads nor follows: %s",
                     verdict.trouble);
    replication->trouble = verdict.trouble;
    take_identity(replication, verdict.identity);
    if (!identity_saver_collect(&replication->saver, error) ||
        !act(replication, &candidate, &verdict, now_us, error))
        return false;
    save_identity(replication, verdict.shard);
    if (has_news || replication->role == ROLE_ADRIFT ||
        replication->described.is_proven != replication->is_proven ||
        strcmp(replication->described.trouble, trouble_of(replication)) != 0 ||
        (size_t)replication->described.min_in_sync != candidate.min_in_sync)
        update_record(replication);
    return true;
}
