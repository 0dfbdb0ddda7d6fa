#include "broker/replication/leader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/base/memory.h"

enum { SILENCE_MAX_US = 3000000, FRAMES_PER_TURN = 1024 };

static void add_record(struct log_tap *tap, uint64_t position, struct slice body)
{
    struct leader *leader = CONTAINER_OF(tap, struct leader, tap);
    chain_each (link, &leader->replicas)
        shipment_add_record(&replica_of(link)->shipment, position, body);
}

void leader_open(struct leader *leader)
{
    chain_init(&leader->replicas);
    chain_init(&leader->dropped);
    leader->tap.sealed = add_record;
    leader->broker->log.tap = &leader->tap;
    heartbeat_lead(leader->heartbeat, leader->epoch);
}

static void drop(struct leader *leader, struct replica *replica, const char *reason)
{
    if (reason && replica->hello.node_id)
        logger_write(leader->broker->logger, LEVEL_NOTICE, "Follower %s:%d is disconnected: %s",
                     replica->hello.address.host, replica->hello.address.port, reason);
    link_remove(&replica->link);
    shipment_close(&replica->shipment);
    peer_link_free(replica->shipment.link);
    chain_append(&leader->dropped, &replica->link);
}

static void free_dropped(struct leader *leader)
{
    for (struct link *link; (link = chain_shift(&leader->dropped));)
        free(replica_of(link));
}

void leader_close(struct leader *leader)
{
    chain_each (link, &leader->replicas)
        drop(leader, replica_of(link), NULL);
    free_dropped(leader);
    leader->broker->log.tap = NULL;
    heartbeat_rest(leader->heartbeat);
}

void leader_admit(struct leader *leader, struct conduit conduit, int64_t now_us)
{
    struct peer_link_options options = {leader->base, .frame_max_bytes = 4 * KIB};
    struct replica *replica = memory_zeroed(sizeof *replica);
    replica->shipment.storage = &leader->broker->storage;
    replica->shipment.link = peer_link_adopt(&options, conduit);
    replica->linked_us = replica->marked_us = now_us;
    replica->mark = leader->broker->log.sealed;
    chain_append(&leader->replicas, &replica->link);
}

struct replica *leader_find_member(const struct leader *leader, uint64_t node_id)
{
    chain_each (link, &leader->replicas)
        if (replica_of(link)->hello.node_id == node_id && replica_of(link)->hello.shard_id)
            return replica_of(link);
    return NULL;
}

int64_t leader_silence_us(const struct leader *leader, const struct replica *replica,
                          int64_t now_us)
{
    int64_t confirmed_us = heartbeat_confirmed_us(leader->heartbeat, replica->hello.node_id);
    return now_us - MAX_OF(confirmed_us, replica->linked_us);
}

/* Replicas are in the order in which they came. Returns false if the node has a later link. */
static bool replace_earlier_links(struct leader *leader, const struct replica *replica,
                                  uint64_t node_id)
{
    bool is_earlier = true;
    chain_each (link, &leader->replicas) {
        struct replica *other = replica_of(link);
        is_earlier &= other != replica;
        if (other->hello.node_id != node_id)
            continue;
        if (!is_earlier)
            return false;
        other->is_replaced = true;
    }
    return true;
}

static bool greet(struct leader *leader, struct replica *replica, struct slice body,
                  struct error *error)
{
    struct broker *broker = leader->broker;
    struct hello hello;
    if (!hello_read(body, &hello))
        return error_set(error, "the two nodes' versions do not speak the same protocol");
    if (hello.shard_id && (hello.shard_id != leader->shard_id || hello.epoch != leader->epoch))
        return error_set(error, "this node does not lead that shard in epoch %" PRIu64,
                         hello.epoch);
    if (hello.database_count != broker->keyspace.database_count)
        return error_set(error, "`databases` is %u on the leader, and %" PRIu64 " on the follower",
                         broker->keyspace.database_count, hello.database_count);
    if (!replace_earlier_links(leader, replica, hello.node_id))
        return error_set(error, "the node has connected again since");
    replica->hello = hello;
    replica->told_commit = log_agreed(&broker->log);
    welcome_send(replica->shipment.link, history_of(&broker->keyspace.terms, broker->log.sealed),
                 replica->told_commit);
    return true;
}

static bool take_request(struct leader *leader, struct replica *replica, struct peer_frame frame)
{
    uint64_t position;
    if (frame.type == FRAME_ASK_COPY)
        shipment_begin_copy(&replica->shipment);
    else if (frame.type == FRAME_ASK_LOG && protocol_take(&frame.body, &position, 1) &&
             position <= leader->broker->log.sealed)
        shipment_begin_log(&replica->shipment, position);
    else
        return false;
    logger_write(leader->broker->logger, LEVEL_NOTICE, "Follower %s:%d is connected%s",
                 replica->hello.address.host, replica->hello.address.port,
                 frame.type == FRAME_ASK_COPY ? ", and needs a copy of the data" : "");
    return true;
}

static bool take_acknowledgement(struct replica *replica, struct peer_frame frame)
{
    uint64_t positions[2];
    if (frame.type != FRAME_ACK || !protocol_take(&frame.body, positions, 2) ||
        MAX_OF(positions[0], positions[1]) > replica->shipment.sent)
        return false;
    replica->acknowledged = positions[0];
    replica->synced = positions[1];
    return true;
}

static bool take_frame(struct leader *leader, struct replica *replica, struct peer_frame frame,
                       struct error *error)
{
    if (!replica->hello.node_id && frame.type == FRAME_HELLO)
        return greet(leader, replica, frame.body, error);
    bool is_in_order = replica->hello.node_id && (replica->shipment.phase == SHIPMENT_UNASKED
                                                      ? take_request(leader, replica, frame)
                                                      : take_acknowledgement(replica, frame));
    return is_in_order || error_set(error, "frame %u is out of place or malformed", frame.type);
}

static void refuse(struct leader *leader, struct replica *replica, const char *reason)
{
    protocol_send(replica->shipment.link, FRAME_REFUSAL, NULL, 0, slice_of(reason));
    peer_link_flush(replica->shipment.link);
    drop(leader, replica, reason);
}

static void receive(struct leader *leader, struct replica *replica, int64_t now_us)
{
    struct peer_link *link = replica->shipment.link;
    struct peer_frame frame;
    struct error error;
    for (int i = 0; i < FRAMES_PER_TURN && peer_link_receive(link, &frame); i++)
        if (!take_frame(leader, replica, frame, &error))
            return refuse(leader, replica, error.message);
    if (peer_link_failure(link))
        return drop(leader, replica, peer_link_failure(link));
    if (leader_silence_us(leader, replica, now_us) > SILENCE_MAX_US)
        return drop(leader, replica, "it answers no heartbeats");
    if (replica->acknowledged >= replica->mark) {
        replica->mark = leader->broker->log.sealed;
        replica->marked_us = now_us;
    }
}

void leader_receive(struct leader *leader, int64_t now_us)
{
    chain_each (link, &leader->replicas)
        receive(leader, replica_of(link), now_us);
    chain_each (link, &leader->replicas)
        if (replica_of(link)->is_replaced)
            drop(leader, replica_of(link), "it has connected again");
}

static void ship(struct leader *leader, struct replica *replica, uint64_t commit)
{
    struct shipment *shipment = &replica->shipment;
    struct error error;
    if (shipment->phase != SHIPMENT_LIVE)
        peer_link_flush(shipment->link);
    if (!shipment_step(shipment, replica->acknowledged, leader->broker->steady_us, &error))
        return refuse(leader, replica, error.message);
    /* A follower keeps in memory what it does not know to be committed. */
    if (commit > replica->told_commit && shipment->phase >= SHIPMENT_READING &&
        shipment->sent > replica->told_commit) {
        protocol_send(shipment->link, FRAME_COMMIT, &commit, 1, SLICE(""));
        replica->told_commit = commit;
    }
    peer_link_flush(shipment->link);
}

void leader_ship(struct leader *leader)
{
    uint64_t commit = log_agreed(&leader->broker->log);
    chain_each (link, &leader->replicas)
        ship(leader, replica_of(link), commit);
    free_dropped(leader);
}
