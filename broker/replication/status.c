/* The part of replication.h that only reports. */
#include "broker/replication/roles.h"

static enum link_state upstream_state(const struct upstream *upstream, const struct log *log)
{
    if (upstream->phase == UPSTREAM_COPYING)
        return LINK_COPYING;
    if (upstream->phase != UPSTREAM_STREAMING)
        return LINK_CONNECTING;
    return log->sealed < upstream->first_commit ? LINK_CATCHING_UP : LINK_LIVE;
}

static void describe_upstream(const struct replication *replication,
                              struct replication_status *status)
{
    const struct upstream *upstream = &replication->upstream;
    int64_t answered_us = heartbeat_answered_us(replication->heartbeat);
    status->leader = upstream->leader;
    status->link = upstream_state(upstream, &replication->broker->log);
    status->leader_commit = upstream->commit;
    status->silent_us = answered_us ? replication_now_us(replication) - answered_us : -1;
    if (upstream->incoming) {
        status->copied_bytes = upstream->incoming->received_bytes;
        status->copy_bytes = upstream->incoming->total_bytes;
    }
    if (*upstream->trouble.message)
        status->trouble = upstream->trouble.message;
}

struct replication_status replication_status(const struct replication *replication)
{
    const struct broker *broker = replication->broker;
    struct history history = history_of(&broker->keyspace.terms, broker->log.sealed);
    struct replication_status status = {
        .node_id = replication->identity.node_id,
        .epoch = replication->identity.epoch,
        .term_id = history.terms && history.count ? history.terms[history.count - 1].id : 0,
        .follows = replication->role >= ROLE_ADRIFT,
        .is_handing_over = replication->role == ROLE_LEADER && replication->quorum.handover.phase,
        .trouble = replication->trouble,
        .silent_us = -1,
        .role_changes = replication->role_changes,
        .full_copies = replication->counts.full_copies,
        .rebuilds = replication->counts.rebuilds,
    };
    if (replication->role == ROLE_FOLLOWER)
        describe_upstream(replication, &status);
    if (!status.trouble)
        status.trouble = role_disk_trouble(replication);
    if (replication->role == ROLE_LEADER && broker->standing.write_refusal)
        status.trouble = "too few nodes are in sync";
    if (!status.trouble && replication->registry && *replication->registry->trouble)
        status.trouble = replication->registry->trouble;
    return status;
}

void replication_list_followers(const struct replication *replication, struct buffer *followers)
{
    static const enum link_state states[] = {
        [SHIPMENT_UNASKED] = LINK_CONNECTING,
        [SHIPMENT_COPYING] = LINK_COPYING,
        [SHIPMENT_READING] = LINK_CATCHING_UP,
        [SHIPMENT_LIVE] = LINK_LIVE,
    };
    if (replication->role != ROLE_LEADER)
        return;
    int64_t now_us = replication_now_us(replication);
    chain_each (link, &replication->leader.replicas) {
        const struct replica *replica = replica_of(link);
        const struct hello *hello = &replica->hello;
        if (!hello->node_id)
            continue;
        *BUFFER_PUSH(followers, struct follower_status) = (struct follower_status){
            hello->node_id,
            hello->address,
            states[replica->shipment.phase],
            hello->shard_id != 0,
            members_include(&replication->quorum.in_sync, hello->node_id),
            replica->acknowledged,
            replica->synced,
            replica->acknowledged < replica->mark ? now_us - replica->marked_us : 0,
        };
    }
}

size_t replication_count_followers(const struct replication *replication, uint64_t position,
                                   bool synced)
{
    size_t count = 0;
    if (replication->role == ROLE_LEADER)
        chain_each (link, &replication->leader.replicas)
            count += (synced ? replica_of(link)->synced : replica_of(link)->acknowledged) >=
                     MAX_OF(position, (uint64_t)1);
    return count;
}
