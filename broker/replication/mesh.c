#include "broker/replication/mesh.h"

#include <stdlib.h>

#include "broker/pubsub/packing.h"
#include "broker/replication/mesh_circle.h"
#include "broker/replication/mesh_gate.h"
#include "broker/replication/roles.h"
#include "store/base/memory.h"

enum { RECEIPT_US = 500000, PARTING_US = 1000000, RECEIVE_US = 2000, SHARE_MAX_US = 50000 };

/* A client's output is fenced off until the peers' receipts have reached `marks`. */
struct confirmation {
    struct link place;
    uint64_t client_id, marks[CIRCUIT_COUNT];
    int64_t due_us;
    bool has_next;
    uint64_t next_offset;   /* where the client's next one begins */
    struct table_node node; /* keyed by the client's id, unless it has a next */
};

struct mesh {
    struct mesh_side side;
    struct circle circle;
    struct pubsub_bridge bridge;
    struct replication_listener listener;
    struct task next_turn;
    int64_t paused_us;    /* when it left input for the next turn, or 0 */
    int64_t behind_count; /* of the links that it left some on */

    struct gate gate;
    uint64_t rebuilds; /* of the log that its positions are in */
    bool leads;

    struct buffer changes[CIRCUIT_COUNT]; /* of topics, since the last mark */
    uint64_t needed_marks[CIRCUIT_COUNT]; /* the first that cover all topics that are wanted now */
    struct chain confirmations;           /* oldest first */
    struct table last_confirmations;

    uint64_t sent_when_marked; /* these three are for a shutdown */
    int64_t parts_by_us;
    bool lingers;
};

static struct mesh *mesh_of(struct pubsub_bridge *bridge)
{
    return CONTAINER_OF(bridge, struct mesh, bridge);
}

/* The next peer that wants the message, or NULL. Starts at the first if `after` is NULL. */
static struct mesh_peer *next_taker(struct mesh *mesh, const struct mesh_peer *after,
                                    const struct message *message)
{
    const struct chain *peers = &mesh->circle.peers;
    for (struct link *place = after ? chain_next(peers, &after->place) : chain_first(peers);
         place && mesh_peer_may_hear(peer_at(place), message); place = chain_next(peers, place))
        if (mesh_peer_wants(peer_at(place), message))
            return peer_at(place);
    return NULL;
}

static void send_to_peers(struct mesh *mesh, const struct message *message)
{
    for (struct mesh_peer *peer = NULL; (peer = next_taker(mesh, peer, message));)
        mesh_peer_send(peer, message);
}

/* Nodes in etcd hear from each other directly, and a follower without it only through this one. */
static void pass_on(struct mesh_peer *origin, const struct message *message)
{
    struct mesh *mesh = CONTAINER_OF(origin->side, struct mesh, side);
    if (mesh->circle.follower_count == 0)
        return;
    for (struct mesh_peer *peer = NULL; (peer = next_taker(mesh, peer, message));)
        if (peer != origin &&
            (origin->relation == PEER_FOLLOWER || peer->relation == PEER_FOLLOWER))
            mesh_peer_send(peer, message);
}

static void drop_held(struct mesh *mesh, const char *reason)
{
    if (mesh->gate.count == 0)
        return;
    logger_write(mesh->side.broker->logger, LEVEL_WARNING,
                 "Dropping %zu messages for other nodes, which wait for a commit: %s",
                 mesh->gate.count, reason);
    mesh->side.totals.dropped += mesh->gate.count;
    gate_close(&mesh->gate);
}

static void release_committed(struct mesh *mesh)
{
    if (mesh->rebuilds != mesh->circle.replication->counts.rebuilds)
        return drop_held(mesh, "the log has been replaced");
    struct message message;
    for (struct buffer batch; gate_release(&mesh->gate, mesh->side.broker->committed, &batch);) {
        for (struct slice rest = buffer_slice(&batch); message_unpack(&rest, &message);)
            send_to_peers(mesh, &message);
        buffer_close(&batch);
    }
}

static void carry(struct pubsub_bridge *bridge, const struct message *message, uint64_t depends_on)
{
    struct mesh *mesh = mesh_of(bridge);
    const struct broker *broker = mesh->side.broker;
    if (mesh->gate.count > 0)
        release_committed(mesh);
    if (depends_on <= broker->committed)
        return send_to_peers(mesh, message);
    if (!next_taker(mesh, NULL, message))
        return;
    size_t limit_bytes = (size_t)broker->config->maxmemory_clients_bytes;
    if (limit_bytes && mesh->gate.bytes > limit_bytes)
        drop_held(mesh, "they are past maxmemory-clients");
    mesh->rebuilds = mesh->circle.replication->counts.rebuilds;
    gate_hold(&mesh->gate, message, depends_on);
}

static enum mesh_circuit widest_circuit(const struct mesh *mesh, enum topic_kind kind)
{
    bool is_in_cluster = mesh->side.broker->config->replication.is_in_cluster;
    return is_in_cluster && kind != TOPIC_SHARD ? CIRCUIT_DISTANT : CIRCUIT_NEAR;
}

static void topic_changed(struct pubsub_bridge *bridge, enum topic_kind kind, struct slice name,
                          bool is_wanted)
{
    struct mesh *mesh = mesh_of(bridge);
    for (enum mesh_circuit circuit = 0; circuit <= widest_circuit(mesh, kind); circuit++) {
        mesh_pack_topic(&mesh->changes[circuit], kind, name, is_wanted);
        if (is_wanted)
            mesh->needed_marks[circuit] = mesh->side.marks[circuit] + 1;
    }
    chain_append(&mesh->side.broker->ready, &mesh->next_turn.link);
}

static bool is_awaited(const struct mesh_peer *peer, const uint64_t *marks)
{
    return peer->relation != PEER_FOLLOWER && peer->link.receipt < marks[mesh_peer_circuit(peer)] &&
           peer->link.receipt >= peer->excused_until;
}

static bool is_any_awaited(struct mesh *mesh, const uint64_t *marks)
{
    chain_each (place, &mesh->circle.peers)
        if (is_awaited(peer_at(place), marks))
            return true;
    return false;
}

static void subscribed(struct pubsub_bridge *bridge, struct client *client, enum topic_kind kind)
{
    struct mesh *mesh = mesh_of(bridge);
    struct slice key = {(const char *)&client->id, sizeof client->id};
    struct table_node *node = table_find(&mesh->last_confirmations, key);
    struct confirmation *last = node ? CONTAINER_OF(node, struct confirmation, node) : NULL;
    uint64_t marks[CIRCUIT_COUNT] = {0};
    size_t marks_bytes = (widest_circuit(mesh, kind) + 1) * sizeof *marks;
    memcpy(marks, mesh->needed_marks, marks_bytes);
    if ((last && memcmp(last->marks, marks, marks_bytes) == 0) || !is_any_awaited(mesh, marks))
        return;
    if (last) {
        last->has_next = true;
        last->next_offset = outbox_total(&client->outbox);
        table_remove(&mesh->last_confirmations, node);
    } else {
        outbox_set_fence(&client->outbox, outbox_total(&client->outbox));
    }
    struct confirmation *confirmation = TABLE_ENTRY_NEW(struct confirmation, node, key);
    confirmation->client_id = client->id;
    memcpy(confirmation->marks, marks, sizeof marks);
    confirmation->due_us = mesh->side.broker->steady_us + RECEIPT_US;
    chain_append(&mesh->confirmations, &confirmation->place);
    table_add(&mesh->last_confirmations, &confirmation->node);
}

static void confirm(struct mesh *mesh, struct confirmation *confirmation)
{
    struct client *client = client_find(mesh->side.broker, confirmation->client_id);
    if (client) {
        if (confirmation->has_next)
            outbox_set_fence(&client->outbox, confirmation->next_offset);
        else
            outbox_lift_fence(&client->outbox);
        client_queue_flush(client);
    }
    if (!confirmation->has_next)
        table_remove(&mesh->last_confirmations, &confirmation->node);
    link_remove(&confirmation->place);
    free(confirmation);
}

static void excuse_late_peers(struct mesh *mesh, const uint64_t *marks)
{
    chain_each (place, &mesh->circle.peers) {
        struct mesh_peer *peer = peer_at(place);
        if (!is_awaited(peer, marks))
            continue;
        peer->excused_until = mesh_peer_mark(peer);
        mesh_peer_log(peer, LEVEL_WARNING,
                      "is late, so new subscribers may miss messages from that node");
    }
}

static void confirm_subscriptions(struct mesh *mesh)
{
    chain_each (place, &mesh->confirmations) {
        struct confirmation *confirmation = CONTAINER_OF(place, struct confirmation, place);
        if (confirmation->due_us <= mesh->side.polled_us)
            excuse_late_peers(mesh, confirmation->marks);
        if (is_any_awaited(mesh, confirmation->marks))
            return;
        confirm(mesh, confirmation);
    }
}

static void send_mark(struct mesh *mesh, enum mesh_circuit circuit)
{
    mesh->side.marks[circuit]++;
    chain_each (place, &mesh->circle.peers)
        if (mesh_peer_circuit(peer_at(place)) == circuit)
            mesh_peer_send_mark(peer_at(place), buffer_slice(&mesh->changes[circuit]));
    buffer_close(&mesh->changes[circuit]);
}

static void send_marks(struct mesh *mesh)
{
    bool is_parting =
        mesh->side.broker->stopping && mesh->sent_when_marked != mesh->side.totals.sent;
    if (is_parting)
        mesh->sent_when_marked = mesh->side.totals.sent;
    for (enum mesh_circuit circuit = 0; circuit < CIRCUIT_COUNT; circuit++)
        if (mesh->changes[circuit].data || is_parting)
            send_mark(mesh, circuit);
}

/* A socket that is closed too soon takes the last messages with it. */
static void linger_for_receipts(struct mesh *mesh)
{
    struct loop *loop = mesh->circle.replication->doorbell.loop;
    int64_t now_us = mesh->side.broker->steady_us;
    if (!mesh->parts_by_us)
        mesh->parts_by_us = now_us + PARTING_US;
    loop->lingering -= mesh->lingers;
    mesh->lingers = false;
    chain_each (place, &mesh->circle.peers) {
        const struct mesh_link *link = &peer_at(place)->link;
        mesh->lingers |= link->is_up && link->receipt < mesh_peer_mark(peer_at(place));
    }
    mesh->lingers &= now_us < mesh->parts_by_us;
    loop->lingering += mesh->lingers;
}

static void follow_circle(struct mesh *mesh)
{
    const struct circle *circle = &mesh->circle;
    pubsub_set_bridge(mesh->side.broker->pubsub,
                      chain_is_empty(&circle->peers) ? NULL : &mesh->bridge);
    bool wants_everything = circle->follower_count > 0;
    if (wants_everything != mesh->side.wants_everything)
        topic_changed(&mesh->bridge, TOPIC_EVERYTHING, SLICE(""), wants_everything);
    mesh->side.wants_everything = wants_everything;
}

/* A link speaks for all of a node's publishers. So while the links are behind, they get as long as
 * this node's own clients took. Returns whether they still are. */
static bool receive(struct mesh *mesh)
{
    struct broker *broker = mesh->side.broker;
    int64_t share_us = mesh->paused_us ? broker->steady_us - mesh->paused_us : 0;
    int64_t budget_us =
        (RECEIVE_US + MIN_OF(share_us, (int64_t)SHARE_MAX_US)) / MAX_OF(mesh->behind_count, 1);
    mesh->behind_count = 0;
    chain_each (place, &mesh->circle.peers)
        mesh->behind_count += mesh_peer_receive(peer_at(place), budget_us);
    bool is_behind = mesh->behind_count > 0;
    mesh->paused_us = is_behind ? broker->clock->steady_us(broker->clock) : 0;
    return is_behind;
}

void mesh_step(struct mesh *mesh)
{
    struct broker *broker = mesh->side.broker;
    bool has_work = circle_step(&mesh->circle);
    follow_circle(mesh);
    if (mesh->gate.count > 0)
        release_committed(mesh);
    has_work |= receive(mesh);
    send_marks(mesh);
    chain_each (place, &mesh->circle.peers)
        has_work |= mesh_peer_flush(peer_at(place));
    confirm_subscriptions(mesh);
    if (broker->stopping)
        linger_for_receipts(mesh);
    mesh->side.polled_us = broker->steady_us;
    link_remove(&mesh->next_turn.link);
    if (has_work)
        chain_append(&broker->ready, &mesh->next_turn.link);
}

static void replication_changed(struct replication_listener *listener)
{
    struct mesh *mesh = CONTAINER_OF(listener, struct mesh, listener);
    const struct replication *replication = mesh->circle.replication;
    bool leads = replication->registry && replication->role == ROLE_LEADER;
    if (mesh->leads && !leads) {
        release_committed(mesh);
        drop_held(mesh, "this node no longer leads");
    }
    mesh->leads = leads;
    circle_review(&mesh->circle);
    follow_circle(mesh);
}

/* The turn that it causes is all that is wanted. */
static void cause_turn(struct task *task UNUSED)
{
}

struct mesh *mesh_new(struct replication *replication)
{
    struct mesh *mesh = memory_alloc(sizeof *mesh);
    *mesh = (struct mesh){
        .side = {.broker = replication->broker, .marks = {1, 1}, .pass_on = pass_on},
        .bridge = {carry, topic_changed, subscribed},
        .listener = {.changed = replication_changed},
        .next_turn = {.run = cause_turn},
        .needed_marks = {1, 1},
    };
    chain_init(&mesh->confirmations);
    circle_init(&mesh->circle, replication, &mesh->side);
    replication_listen(replication, &mesh->listener);
    return mesh;
}

void mesh_free(struct mesh *mesh)
{
    pubsub_set_bridge(mesh->side.broker->pubsub, NULL);
    link_remove(&mesh->listener.link);
    link_remove(&mesh->next_turn.link);
    circle_close(&mesh->circle);
    gate_close(&mesh->gate);
    for (enum mesh_circuit circuit = 0; circuit < CIRCUIT_COUNT; circuit++)
        buffer_close(&mesh->changes[circuit]);
    chain_each (place, &mesh->confirmations)
        confirm(mesh, CONTAINER_OF(place, struct confirmation, place));
    free(mesh);
}

struct heir *mesh_heir(struct mesh *mesh)
{
    return &mesh->circle.heir;
}

struct mesh_status mesh_status(const struct replication *replication)
{
    struct mesh *mesh = replication ? replication->mesh : NULL;
    if (!mesh)
        return (struct mesh_status){0};
    struct mesh_status status = mesh->side.totals;
    status.backlog_bytes = mesh->gate.bytes;
    chain_each (place, &mesh->circle.peers) {
        const struct mesh_peer *peer = peer_at(place);
        status.peers += peer->is_listed || peer->link.is_up;
        status.linked_peers += peer->link.is_up && peer->link.has_listed && peer->link.receipt > 0;
        status.backlog_bytes += peer->link.frames ? peer_link_unsent(peer->link.frames) : 0;
    }
    return status;
}
