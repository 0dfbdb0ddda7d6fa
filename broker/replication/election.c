#include "broker/replication/election.h"

#define RECOVER "Start all of the shard's nodes, and run `weir cluster recover`"

/* A node that brings data founds the shard at once. Empty ones give way to it, and wait until they
 * are enough to take writes. */
static bool may_found(const struct candidate *candidate, const struct cluster_view *view)
{
    size_t count = 0;
    cluster_view_each_node (node, view) {
        if (strcmp(node->shard, candidate->shard) != 0)
            continue;
        if (node->shard_id ||
            (!candidate->has_data && (node->has_data || node->id < candidate->identity.node_id)))
            return false;
        count++;
    }
    return candidate->has_data || count >= candidate->min_in_sync;
}

/* Whether a state can have come after one that a node has seen. Each change raises the version, and
 * an epoch is numbered by the version that began it. */
static bool follows_on(const struct shard_state *state, uint64_t epoch, uint64_t version)
{
    return state->version >= version && (state->epoch == epoch || state->epoch > version);
}

/* A node that missed the later states cannot tell by itself, and its data is the stalest. */
static bool has_gone_back(const struct shard_state *state, const struct cluster_view *view)
{
    cluster_view_each_node (node, view)
        if (node->shard_id == state->shard_id && !follows_on(state, node->epoch, node->version))
            return true;
    return false;
}

/* Returns why the node's data does not belong with that state, or else takes on its id and epoch.
 */
static const char *join(struct identity *identity, const struct shard_state *state,
                        const struct cluster_view *view, bool has_data)
{
    if (identity->shard_id != state->shard_id) {
        bool was_chosen = members_include(&state->in_sync, identity->node_id);
        if (has_data && identity->shard_id)
            return "etcd's shard is not the one that this node's data comes from. Check `shard` "
                   "and `cluster-name`. To keep this node's data instead, run `weir cluster "
                   "recover`";
        if (has_data && !was_chosen)
            return "this node has data of its own, which joining would overwrite. Give it an empty "
                   "`dir`, or make its data the shard's with `weir cluster recover`";
        if (identity->shard_id && was_chosen)
            return "etcd lists this node as in sync with another shard's data. " RECOVER;
        *identity = (struct identity){identity->node_id, .shard_id = state->shard_id};
    }
    if (!follows_on(state, identity->epoch, identity->version) || has_gone_back(state, view))
        return "etcd has gone back to an earlier epoch or state than a node has seen. " RECOVER;
    identity->epoch = state->epoch;
    identity->version = state->version;
    return NULL;
}

static enum part find_part(const struct candidate *candidate, const struct verdict *verdict)
{
    const struct shard_view *shard = verdict->shard;
    uint64_t id = candidate->identity.node_id;
    bool is_member = members_include(&shard->state.in_sync, id);
    bool is_same_shard = verdict->identity.shard_id == candidate->identity.shard_id;
    if (shard->state.leader_id == id && is_member) {
        /* It may outlast its lease: no successor can arise without its commits stopping. */
        if (is_same_shard && candidate->leading_epoch == shard->state.epoch)
            return PART_LEADER;
        if (shard->leader_run == candidate->run &&
            (!is_same_shard || shard->state.epoch > candidate->last_led_epoch))
            return PART_LEADER;
    }
    if (verdict->leader && verdict->leader->id != id)
        return PART_FOLLOWER;
    /* It may still hold the key for an epoch in which it has stepped down. */
    bool is_vacant = !shard->leader_run || shard->leader_run == candidate->run;
    return is_member && is_vacant ? PART_CLAIMANT : PART_NONE;
}

/* Whether a node that knows nothing of slots would miss keys, or take some that belong elsewhere.
 * It may stay while its shard has every slot, so that cluster-enabled can change node by node. A
 * transfer changes the giver's state, so no claim that was judged before it can succeed after it.
 */
static bool needs_cluster_mode(const char *shard, const struct cluster_view *view)
{
    const struct slot_map *map = view->slot_map;
    unsigned number = map ? slot_map_find(map, shard) : 0;
    if (number)
        return map->owned_counts[number] < SLOT_COUNT || map->wanted_counts[number] < SLOT_COUNT;
    cluster_view_each_node (node, view)
        if (node->holds_slots && strcmp(node->shard, shard) == 0)
            return true;
    return false;
}

/* A shard may share a cluster's name and stay out of it. A node that led it in cluster mode would
 * send its clients to other shards. */
static bool has_member_outside_cluster(const struct shard_view *shard,
                                       const struct cluster_view *view)
{
    if (!view->slot_map || slot_map_find(view->slot_map, shard->name))
        return false;
    cluster_view_each_node (node, view)
        if (!node->is_in_cluster && !*node->trouble &&
            members_include(&shard->state.in_sync, node->id))
            return true;
    return false;
}

/* No slot moves while a node without cluster-enabled leads, so one that does may go on. */
static void judge_mode(const struct candidate *candidate, const struct node_record *self,
                       const struct cluster_view *view, struct verdict *verdict)
{
    if (self->is_in_cluster) {
        if (verdict->part == PART_CLAIMANT && !verdict->shard->leader_run &&
            has_member_outside_cluster(verdict->shard, view))
            verdict->part = PART_NONE;
    } else if (!(verdict->part == PART_LEADER &&
                 candidate->leading_epoch == verdict->shard->state.epoch) &&
               needs_cluster_mode(candidate->shard, view)) {
        verdict->part = PART_NONE;
        verdict->trouble = "its shard is part of a cluster. Start it with `cluster-enabled yes`";
    }
}

bool election_has_newer_log(const struct node_record *one, const struct node_record *other)
{
    return one->log_epoch != other->log_epoch ? one->log_epoch > other->log_epoch
                                              : one->log_position > other->log_position;
}

static bool is_mode_fit_to_lead(const struct node_record *node, const struct shard_view *shard,
                                const struct cluster_view *view)
{
    return node->is_in_cluster ? !has_member_outside_cluster(shard, view)
                               : !needs_cluster_mode(shard->name, view);
}

/* A node that has just started cannot tell whether its folder, or etcd, has gone back in time. Only
 * others can, and it loses nothing by waiting for as many as it would need to commit. */
static void judge_unproven_claim(const struct candidate *candidate, const struct node_record *self,
                                 const struct cluster_view *view, struct verdict *verdict)
{
    const struct shard_state *state = &verdict->shard->state;
    size_t running = 1;
    cluster_view_each_node (node, view) {
        if (node == self || node->shard_id != state->shard_id)
            continue;
        running++;
        if (members_include(&state->in_sync, node->id) &&
            (node->is_proven || election_has_newer_log(node, self)) &&
            is_mode_fit_to_lead(node, verdict->shard, view))
            verdict->part = PART_NONE;
    }
    if (running < MIN_OF(candidate->min_in_sync, state->in_sync.count)) {
        verdict->part = PART_NONE;
        verdict->trouble = "it has restarted, and leads only once min-insync of the shard's nodes "
                           "are running, since they may have newer writes";
    }
}

struct verdict election_judge(const struct candidate *candidate, const struct cluster_view *view)
{
    const struct shard_view *shard = cluster_view_shard(view, candidate->shard);
    struct verdict verdict = {.identity = candidate->identity};
    const struct node_record *self = cluster_view_node(view, candidate->identity.node_id);
    if (self && self->run != candidate->run) {
        verdict.trouble = "another process runs with this node's id, on a copy of its folder";
    } else if (shard && shard->is_unreadable) {
        verdict.trouble = "the shard's state in etcd cannot be read. " RECOVER;
    } else if (!shard || !shard->revision) {
        if (candidate->identity.shard_id)
            verdict.trouble = "etcd has lost the shard's state, or `shard` or `cluster-name` has "
                              "changed. " RECOVER;
        else if (may_found(candidate, view))
            verdict.part = PART_FOUNDER;
    } else {
        verdict.shard = shard;
        verdict.leader = cluster_view_leader(view, shard);
        verdict.trouble = join(&verdict.identity, &shard->state, view, candidate->has_data);
        if (!verdict.trouble)
            verdict.part = find_part(candidate, &verdict);
    }
    if (self && !verdict.trouble)
        judge_mode(candidate, self, view, &verdict);
    if (self && verdict.part == PART_CLAIMANT && !candidate->is_proven)
        judge_unproven_claim(candidate, self, view, &verdict);
    return verdict;
}

struct proposal election_proposal(const struct candidate *candidate, const struct verdict *verdict,
                                  const struct cluster_view *view, const struct node_record *self)
{
    struct proposal proposal = {
        .change = LEADER_CLAIMED, .leader_run = self->run, .leader_lease = self->lease};
    struct shard_state *state = &proposal.state;
    if (verdict->part == PART_FOUNDER) {
        *state =
            (struct shard_state){identity_random_id(), 1, self->id, {1, {self->id}}, .version = 1};
        return proposal;
    }
    proposal.revision = verdict->shard->revision;
    *state = verdict->shard->state;
    state->epoch = ++state->version;
    state->leader_id = self->id;
    if (verdict->shard->leader_run)
        proposal.change = LEADER_GIVEN;
    /* Taking out the dead now saves waiting for them. The last leader may well have to reload. */
    struct members *members = &state->in_sync;
    for (size_t i = members->count; i-- > 0 && members->count > candidate->min_in_sync;)
        if (!cluster_view_node(view, members->ids[i]))
            members_remove(members, members->ids[i]);
    uint64_t last_leader_id = verdict->shard->state.leader_id;
    if (last_leader_id != self->id && members->count > candidate->min_in_sync &&
        members_include(members, last_leader_id))
        members_remove(members, last_leader_id);
    return proposal;
}
