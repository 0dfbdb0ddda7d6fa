#include "broker/replication/mesh_circle.h"

#include "broker/replication/roles.h"

enum { HELLO_US = 5000000, REMEMBER_US = 10000000 };

struct stranger {
    struct peer_link *frames;
    int64_t due_us;
};

static struct peer_link_options link_options(const struct circle *circle)
{
    return (struct peer_link_options){circle->replication->base, .frame_max_bytes = INT64_MAX};
}

static void inherit(struct heir *heir, struct conduit conduit)
{
    conduit_post(&CONTAINER_OF(heir, struct circle, heir)->arrivals, conduit);
}

void circle_init(struct circle *circle, struct replication *replication, struct mesh_side *side)
{
    *circle = (struct circle){replication, side, .heir = {inherit}};
    chain_init(&circle->peers);
    chain_init(&circle->leavers);
    mailbox_init(&circle->arrivals, &replication->doorbell.bell.waker);
}

static void adopt_arrivals(struct circle *circle)
{
    struct peer_link_options options = link_options(circle);
    struct buffer arrivals = mailbox_take(&circle->arrivals);
    const struct conduit *conduits = buffer_begin(&arrivals);
    for (size_t i = 0; i < BUFFER_COUNT(&arrivals, struct conduit); i++)
        *BUFFER_PUSH(&circle->strangers, struct stranger) = (struct stranger){
            peer_link_adopt(&options, conduits[i]), circle->side->broker->steady_us + HELLO_US};
    buffer_close(&arrivals);
}

void circle_close(struct circle *circle)
{
    adopt_arrivals(circle);
    const struct stranger *strangers = buffer_begin(&circle->strangers);
    for (size_t i = 0; i < BUFFER_COUNT(&circle->strangers, struct stranger); i++)
        peer_link_free(strangers[i].frames);
    buffer_close(&circle->strangers);
    mailbox_close(&circle->arrivals);
    chain_splice(&circle->leavers, &circle->peers);
    chain_each (place, &circle->leavers)
        mesh_peer_free(peer_at(place));
}

static struct mesh_peer *find_or_add(struct circle *circle, enum relation relation,
                                     uint64_t node_id)
{
    chain_each (place, &circle->peers)
        if (peer_at(place)->relation == relation && peer_at(place)->node_id == node_id)
            return peer_at(place);
    struct mesh_peer *peer = mesh_peer_new(circle->side, relation, node_id);
    if (relation == PEER_DISTANT)
        chain_append(&circle->peers, &peer->place);
    else
        chain_prepend(&circle->peers, &peer->place);
    circle->follower_count += relation == PEER_FOLLOWER;
    return peer;
}

static void dismiss(struct circle *circle, struct mesh_peer *peer)
{
    mesh_peer_unlink(peer, NULL);
    interest_doubt(&peer->interest);
    link_remove(&peer->place);
    chain_append(&circle->leavers, &peer->place);
    circle->follower_count -= peer->relation == PEER_FOLLOWER;
}

/* A member that has only lost its lease keeps its link. */
static void review_members(struct circle *circle)
{
    const struct replication *replication = circle->replication;
    const struct replication_config *config = &replication->broker->config->replication;
    chain_each (place, &circle->peers)
        peer_at(place)->is_listed = false;
    cluster_view_each_node (node, &replication->registry->view) {
        bool is_member = strcmp(node->shard, config->shard) == 0;
        if (node->id == replication->identity.node_id ||
            !(is_member || (config->is_in_cluster && node->is_in_cluster)))
            continue;
        struct mesh_peer *peer =
            find_or_add(circle, is_member ? PEER_MEMBER : PEER_DISTANT, node->id);
        peer->is_listed = true;
        peer->address = node->address;
        if (peer->run != node->run) {
            peer->run = node->run;
            peer->retry_us = 0;
            peer->excused_until = 0;
        }
    }
}

static bool follows_without_etcd(const struct replication *replication)
{
    return !replication->registry && replication->role >= ROLE_ADRIFT;
}

static void review_leader(struct circle *circle)
{
    bool follows = follows_without_etcd(circle->replication);
    const struct node_address *leader = &circle->replication->upstream.leader;
    chain_each (place, &circle->peers) {
        struct mesh_peer *peer = peer_at(place);
        bool is_at_leader =
            peer->address.port == leader->port && strcmp(peer->address.host, leader->host) == 0;
        if (peer->relation == PEER_LEADER ? !follows || !is_at_leader : follows)
            dismiss(circle, peer);
    }
    if (!follows)
        return;
    struct mesh_peer *peer = find_or_add(circle, PEER_LEADER, 0);
    peer->is_listed = true;
    peer->address = *leader;
}

void circle_review(struct circle *circle)
{
    if (!circle->replication->registry)
        review_leader(circle);
    else if (circle->replication->was_registered)
        review_members(circle);
}

static void greet(struct circle *circle, struct peer_link *frames, struct peer_frame frame)
{
    const struct replication *replication = circle->replication;
    struct mesh_hello hello;
    if (!mesh_hello_read(frame, &hello))
        return mesh_refuse(frames, "the two nodes speak different versions of the protocol");
    if (hello.addressee_id && hello.addressee_id != replication->identity.node_id)
        return mesh_refuse(frames, "another node has this address now");
    if (follows_without_etcd(replication))
        return mesh_refuse(frames, "a follower cannot be followed");
    if (hello.is_distant && !replication->broker->config->replication.is_in_cluster)
        return mesh_refuse(frames, "it is in another shard, and runs without cluster-enabled");
    enum relation listed = hello.is_distant ? PEER_DISTANT : PEER_MEMBER;
    struct mesh_peer *peer =
        find_or_add(circle, hello.addressee_id ? listed : PEER_FOLLOWER, hello.node_id);
    peer->address = hello.address;
    mesh_peer_link(peer, frames, true);
}

static void greet_strangers(struct circle *circle)
{
    struct buffer waiting = circle->strangers;
    const struct stranger *strangers = buffer_begin(&waiting);
    circle->strangers = (struct buffer){0};
    for (size_t i = 0; i < BUFFER_COUNT(&waiting, struct stranger); i++) {
        struct peer_link *frames = strangers[i].frames;
        struct peer_frame frame;
        if (peer_link_receive(frames, &frame))
            greet(circle, frames, frame);
        else if (peer_link_failure(frames) || circle->side->polled_us > strangers[i].due_us)
            peer_link_free(frames);
        else
            *BUFFER_PUSH(&circle->strangers, struct stranger) = strangers[i];
    }
    buffer_close(&waiting);
}

static void dial(struct circle *circle, struct mesh_peer *peer)
{
    const struct replication *replication = circle->replication;
    struct peer_link_options options = link_options(circle);
    struct peer_link *frames =
        peer_link_dial(&options, replication->dialer, &peer->address, "pubsub");
    mesh_hello_send(frames, &(struct mesh_hello){replication->identity.node_id, peer->node_id,
                                                 config_announced(replication->broker->config),
                                                 peer->relation == PEER_DISTANT});
    mesh_peer_link(peer, frames, false);
}

static void tend_unlinked(struct circle *circle, struct mesh_peer *peer)
{
    const struct broker *broker = circle->side->broker;
    int64_t unlinked_for_us = broker->steady_us - peer->unlinked_us;
    bool dials =
        peer->relation == PEER_LEADER ||
        (peer->relation != PEER_FOLLOWER && peer->node_id > circle->replication->identity.node_id);
    if (!peer->is_listed && unlinked_for_us > REMEMBER_US)
        dismiss(circle, peer);
    else if (peer->is_listed && dials && unlinked_for_us >= peer->retry_us && !broker->stopping)
        dial(circle, peer);
}

bool circle_step(struct circle *circle)
{
    adopt_arrivals(circle);
    if (circle->strangers.data)
        greet_strangers(circle);
    chain_each (place, &circle->peers)
        if (!peer_at(place)->link.frames)
            tend_unlinked(circle, peer_at(place));
    struct link *leaver = chain_first(&circle->leavers);
    if (leaver && !interest_sweep(&peer_at(leaver)->interest))
        mesh_peer_free(peer_at(leaver));
    return !chain_is_empty(&circle->leavers);
}
