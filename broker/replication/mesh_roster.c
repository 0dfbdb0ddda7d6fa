#include "broker/replication/mesh_roster.h"

#include "broker/replication/roles.h"

enum { HELLO_US = 5000000, REMEMBER_US = 10000000 };

struct stranger {
    struct peer_link *frames;
    int64_t due_us;
};

static struct peer_link_options link_options(const struct roster *roster)
{
    return (struct peer_link_options){roster->replication->base, .frame_max_bytes = INT64_MAX};
}

static void inherit(struct heir *heir, struct conduit conduit)
{
    struct buffer batch = {0};
    *BUFFER_PUSH(&batch, struct conduit) = conduit;
    mailbox_post(&CONTAINER_OF(heir, struct roster, heir)->arrivals, &batch);
    buffer_close(&batch);
}

void roster_init(struct roster *roster, struct replication *replication, struct mesh_side *side)
{
    *roster = (struct roster){replication, side, .heir = {inherit}};
    chain_init(&roster->peers);
    chain_init(&roster->leavers);
    mailbox_init(&roster->arrivals, &replication->doorbell.waker);
}

static void adopt_arrivals(struct roster *roster)
{
    struct peer_link_options options = link_options(roster);
    struct buffer arrivals = mailbox_take(&roster->arrivals);
    const struct conduit *conduits = buffer_begin(&arrivals);
    for (size_t i = 0; i < BUFFER_COUNT(&arrivals, struct conduit); i++)
        *BUFFER_PUSH(&roster->strangers, struct stranger) = (struct stranger){
            peer_link_adopt(&options, conduits[i]), roster->side->broker->steady_us + HELLO_US};
    buffer_close(&arrivals);
}

void roster_close(struct roster *roster)
{
    adopt_arrivals(roster);
    const struct stranger *strangers = buffer_begin(&roster->strangers);
    for (size_t i = 0; i < BUFFER_COUNT(&roster->strangers, struct stranger); i++)
        peer_link_free(strangers[i].frames);
    buffer_close(&roster->strangers);
    mailbox_close(&roster->arrivals);
    chain_splice(&roster->leavers, &roster->peers);
    chain_each (place, &roster->leavers)
        mesh_peer_free(peer_at(place));
}

static struct mesh_peer *find_or_add(struct roster *roster, enum relation relation,
                                     uint64_t node_id)
{
    chain_each (place, &roster->peers)
        if (peer_at(place)->relation == relation && peer_at(place)->node_id == node_id)
            return peer_at(place);
    struct mesh_peer *peer = mesh_peer_new(roster->side, relation, node_id);
    chain_append(&roster->peers, &peer->place);
    roster->follower_count += relation == PEER_FOLLOWER;
    return peer;
}

static void dismiss(struct roster *roster, struct mesh_peer *peer)
{
    mesh_peer_unlink(peer, NULL);
    interest_doubt(&peer->interest);
    link_remove(&peer->place);
    chain_append(&roster->leavers, &peer->place);
    roster->follower_count -= peer->relation == PEER_FOLLOWER;
}

/* A member that has only lost its lease keeps its link. */
static void review_members(struct roster *roster)
{
    const struct replication *replication = roster->replication;
    chain_each (place, &roster->peers)
        peer_at(place)->is_listed = false;
    cluster_view_each_node (node, &replication->registry->view) {
        if (node->id == replication->identity.node_id ||
            strcmp(node->shard, replication->broker->config->replication.shard) != 0)
            continue;
        struct mesh_peer *peer = find_or_add(roster, PEER_MEMBER, node->id);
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

static void review_leader(struct roster *roster)
{
    bool follows = follows_without_etcd(roster->replication);
    const struct node_address *leader = &roster->replication->upstream.leader;
    chain_each (place, &roster->peers) {
        struct mesh_peer *peer = peer_at(place);
        bool is_at_leader =
            peer->address.port == leader->port && strcmp(peer->address.host, leader->host) == 0;
        if (peer->relation == PEER_LEADER ? !follows || !is_at_leader : follows)
            dismiss(roster, peer);
    }
    if (!follows)
        return;
    struct mesh_peer *peer = find_or_add(roster, PEER_LEADER, 0);
    peer->is_listed = true;
    peer->address = *leader;
}

void roster_review(struct roster *roster)
{
    if (!roster->replication->registry)
        review_leader(roster);
    else if (roster->replication->was_registered)
        review_members(roster);
}

static void greet(struct roster *roster, struct peer_link *frames, struct peer_frame frame)
{
    const struct replication *replication = roster->replication;
    struct mesh_hello hello;
    if (!mesh_hello_read(frame, &hello))
        return mesh_refuse(frames, "the two nodes speak different versions of the protocol");
    if (hello.addressee_id && hello.addressee_id != replication->identity.node_id)
        return mesh_refuse(frames, "another node has this address now");
    if (follows_without_etcd(replication))
        return mesh_refuse(frames, "a follower cannot be followed");
    struct mesh_peer *peer =
        find_or_add(roster, hello.addressee_id ? PEER_MEMBER : PEER_FOLLOWER, hello.node_id);
    peer->address = hello.address;
    mesh_peer_link(peer, frames, true);
}

static void greet_strangers(struct roster *roster)
{
    struct buffer waiting = roster->strangers;
    const struct stranger *strangers = buffer_begin(&waiting);
    roster->strangers = (struct buffer){0};
    for (size_t i = 0; i < BUFFER_COUNT(&waiting, struct stranger); i++) {
        struct peer_link *frames = strangers[i].frames;
        struct peer_frame frame;
        if (peer_link_receive(frames, &frame))
            greet(roster, frames, frame);
        else if (peer_link_failure(frames) || roster->side->polled_us > strangers[i].due_us)
            peer_link_free(frames);
        else
            *BUFFER_PUSH(&roster->strangers, struct stranger) = strangers[i];
    }
    buffer_close(&waiting);
}

static void dial(struct roster *roster, struct mesh_peer *peer)
{
    const struct replication *replication = roster->replication;
    struct peer_link_options options = link_options(roster);
    struct peer_link *frames =
        peer_link_dial(&options, replication->dialer, &peer->address, "pubsub");
    mesh_hello_send(frames, &(struct mesh_hello){replication->identity.node_id, peer->node_id,
                                                 config_announced(replication->broker->config)});
    mesh_peer_link(peer, frames, false);
}

static void tend_unlinked(struct roster *roster, struct mesh_peer *peer)
{
    const struct broker *broker = roster->side->broker;
    int64_t unlinked_for_us = broker->steady_us - peer->unlinked_us;
    bool dials =
        peer->relation == PEER_LEADER ||
        (peer->relation == PEER_MEMBER && peer->node_id > roster->replication->identity.node_id);
    if (!peer->is_listed && unlinked_for_us > REMEMBER_US)
        dismiss(roster, peer);
    else if (peer->is_listed && dials && unlinked_for_us >= peer->retry_us && !broker->stopping)
        dial(roster, peer);
}

bool roster_step(struct roster *roster)
{
    adopt_arrivals(roster);
    if (roster->strangers.data)
        greet_strangers(roster);
    chain_each (place, &roster->peers)
        if (!peer_at(place)->link.frames)
            tend_unlinked(roster, peer_at(place));
    struct link *leaver = chain_first(&roster->leavers);
    if (leaver && !interest_sweep(&peer_at(leaver)->interest))
        mesh_peer_free(peer_at(leaver));
    return !chain_is_empty(&roster->leavers);
}
