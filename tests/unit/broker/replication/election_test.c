#include "tests/unit/support/test.h"

#include <stdlib.h>

#include "broker/replication/election.h"
#include "store/base/memory.h"

/* A node's run is ten times its id, and its lease a hundred times. */
enum { ANN = 1, BOB = 2, CAT = 3, SHARD_ID = 77, OTHER_SHARD_ID = 78, REVISION = 40 };
enum { EPOCH = 5, VERSION = 7, NEXT = VERSION + 1 };

struct rig {
    struct cluster_view view;
    struct candidate bob;
};

static int set_up(void **state)
{
    struct rig *rig = *state = memory_zeroed(sizeof *rig);
    rig->bob = (struct candidate){{.node_id = BOB}, "main", .run = 10 * BOB, .min_in_sync = 2};
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    cluster_view_close(&rig->view);
    free(rig);
    return 0;
}

/* In the order of their ids. The result is valid until the next. */
static struct node_record *start_node(struct rig *rig, uint64_t id)
{
    struct node_record *node = BUFFER_PUSH(&rig->view.nodes, struct node_record);
    *node = (struct node_record){id, 10 * id, "main", .lease = 100 * (int64_t)id};
    return node;
}

/* All three are in sync, those from `first_running` on are running, and Ann led last. */
static struct shard_view *form_shard(struct rig *rig, uint64_t first_running)
{
    for (uint64_t id = first_running; id <= CAT; id++) {
        struct node_record *node = start_node(rig, id);
        node->shard_id = SHARD_ID;
        node->epoch = EPOCH;
        node->version = VERSION;
    }
    rig->bob.identity = (struct identity){BOB, SHARD_ID, EPOCH, VERSION};
    rig->bob.has_data = rig->bob.is_proven = true;
    struct shard_view *shard = BUFFER_PUSH(&rig->view.shards, struct shard_view);
    *shard = (struct shard_view){"main",
                                 {SHARD_ID, EPOCH, ANN, {3, {ANN, BOB, CAT}}, .version = VERSION},
                                 REVISION,
                                 .leader_run = first_running == ANN ? 10 * ANN : 0};
    return shard;
}

static struct verdict judge(const struct rig *rig)
{
    return election_judge(&rig->bob, &rig->view);
}

static struct proposal propose(const struct rig *rig)
{
    struct verdict verdict = judge(rig);
    return election_proposal(&rig->bob, &verdict, &rig->view, cluster_view_node(&rig->view, BOB));
}

static void expect_refusal(const struct rig *rig, const char *cause)
{
    struct verdict verdict = judge(rig);
    assert_int_equal(verdict.part, PART_NONE);
    assert_non_null(verdict.trouble);
    assert_non_null(strstr(verdict.trouble, cause));
    assert_true(strlen(verdict.trouble) < TROUBLE_MAX_BYTES);
    assert_memory_equal(&verdict.identity, &rig->bob.identity, sizeof verdict.identity);
}

static void empty_nodes_found_a_shard_once_they_are_enough(void **state)
{
    struct rig *rig = *state;
    start_node(rig, BOB);
    assert_int_equal(judge(rig).part, PART_NONE);
    struct node_record *cat = start_node(rig, CAT);
    assert_int_equal(judge(rig).part, PART_FOUNDER);

    struct proposal proposal = propose(rig);
    assert_int_equal(proposal.revision, 0);
    assert_int_equal(proposal.change, LEADER_CLAIMED);
    assert_int_not_equal(proposal.state.shard_id, 0);
    assert_int_equal(proposal.state.leader_id, BOB);
    assert_true(members_equal(&proposal.state.in_sync, &(struct members){1, {BOB}}));

    cat->shard[0] = 'x';
    assert_int_equal(judge(rig).part, PART_NONE);
}

static void an_empty_node_gives_way_to_a_lower_id_and_to_data(void **state)
{
    struct rig *rig = *state;
    start_node(rig, ANN);
    start_node(rig, BOB);
    assert_int_equal(judge(rig).part, PART_NONE);
    rig->bob.has_data = true;
    assert_int_equal(judge(rig).part, PART_FOUNDER);

    rig->bob.has_data = false;
    buffer_clear(&rig->view.nodes);
    start_node(rig, BOB);
    start_node(rig, CAT)->has_data = true;
    assert_int_equal(judge(rig).part, PART_NONE);
}

static void nobody_founds_a_shard_whose_state_was_lost(void **state)
{
    struct rig *rig = *state;
    form_shard(rig, BOB);
    buffer_clear(&rig->view.shards);
    expect_refusal(rig, "lost the shard's state");
    rig->bob.identity = (struct identity){.node_id = BOB};
    assert_int_equal(judge(rig).part, PART_NONE);
}

static void a_new_node_follows_but_cannot_claim(void **state)
{
    struct rig *rig = *state;
    struct shard_view *shard = form_shard(rig, ANN);
    members_remove(&shard->state.in_sync, BOB);
    rig->bob.identity = (struct identity){.node_id = BOB};
    rig->bob.has_data = false;
    struct verdict verdict = judge(rig);
    assert_int_equal(verdict.part, PART_FOLLOWER);
    assert_int_equal(verdict.leader->id, ANN);
    assert_int_equal(verdict.identity.shard_id, SHARD_ID);
    assert_int_equal(verdict.identity.epoch, EPOCH);
    shard->leader_run = 0;
    assert_int_equal(judge(rig).part, PART_NONE);
}

static void a_claim_raises_the_epoch_and_drops_the_dead_down_to_min_insync(void **state)
{
    struct rig *rig = *state;
    form_shard(rig, BOB);
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
    struct proposal proposal = propose(rig);
    assert_int_equal(proposal.revision, REVISION);
    assert_int_equal(proposal.change, LEADER_CLAIMED);
    assert_int_equal(proposal.leader_run, 10 * BOB);
    assert_int_equal(proposal.leader_lease, 100 * BOB);
    assert_int_equal(proposal.state.shard_id, SHARD_ID);
    assert_int_equal(proposal.state.epoch, NEXT);
    assert_int_equal(proposal.state.leader_id, BOB);
    assert_true(members_equal(&proposal.state.in_sync, &(struct members){2, {BOB, CAT}}));
    rig->bob.min_in_sync = 3;
    assert_int_equal(propose(rig).state.in_sync.count, 3);
}

static void nobody_claims_while_there_is_a_leader_key(void **state)
{
    struct rig *rig = *state;
    form_shard(rig, BOB)->leader_run = 10 * ANN;
    assert_int_equal(judge(rig).part, PART_NONE);
}

static void an_epoch_is_led_once_and_by_one_process(void **state)
{
    struct rig *rig = *state;
    struct shard_view *shard = form_shard(rig, ANN);
    shard->state.leader_id = BOB;
    shard->leader_run = 10 * BOB;
    assert_int_equal(judge(rig).part, PART_LEADER);

    /* It outlasts its lease. */
    rig->bob.leading_epoch = rig->bob.last_led_epoch = EPOCH;
    shard->leader_run = 0;
    assert_int_equal(judge(rig).part, PART_LEADER);

    /* Once it has stepped down, it needs a new epoch. */
    rig->bob.leading_epoch = 0;
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
    shard->leader_run = 10 * BOB;
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
    assert_int_equal(propose(rig).change, LEADER_GIVEN);

    /* So does its next run. */
    rig->bob.last_led_epoch = 0;
    shard->leader_run = 10 * BOB + 1;
    assert_int_equal(judge(rig).part, PART_NONE);
}

static void a_leader_steps_down_for_any_later_epoch(void **state)
{
    struct rig *rig = *state;
    struct shard_view *shard = form_shard(rig, ANN);
    rig->bob.leading_epoch = rig->bob.last_led_epoch = EPOCH;
    shard->state.epoch = shard->state.version = NEXT;
    assert_int_equal(judge(rig).part, PART_FOLLOWER);

    /* As `weir cluster recover` stops a shard. */
    shard->state.leader_id = BOB;
    shard->state.in_sync.count = 0;
    shard->leader_run = 0;
    assert_int_equal(judge(rig).part, PART_NONE);
    assert_int_equal(judge(rig).identity.epoch, NEXT);
}

static void data_stays_out_of_a_state_that_is_not_its_own(void **state)
{
    struct rig *rig = *state;
    struct shard_view *shard = form_shard(rig, ANN);
    rig->bob.identity.version++;
    expect_refusal(rig, "earlier epoch or state");
    /* A restored state that has since moved on, in an epoch that began before what Bob saw. */
    shard->state.epoch = NEXT;
    shard->state.version = NEXT + 5;
    expect_refusal(rig, "earlier epoch");
    rig->bob.identity.shard_id = OTHER_SHARD_ID;
    expect_refusal(rig, "not the one");
    rig->bob.has_data = false;
    expect_refusal(rig, "another shard's data");
    shard->is_unreadable = true;
    expect_refusal(rig, "cannot be read");
}

static void a_node_with_its_own_data_joins_only_when_chosen(void **state)
{
    struct rig *rig = *state;
    struct shard_view *shard = form_shard(rig, BOB);
    rig->bob.identity = (struct identity){.node_id = BOB};
    members_remove(&shard->state.in_sync, BOB);
    expect_refusal(rig, "data of its own");
    shard->state = (struct shard_state){OTHER_SHARD_ID, NEXT, BOB, {1, {BOB}}, NEXT, NEXT};
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
    assert_int_equal(judge(rig).identity.shard_id, OTHER_SHARD_ID);
}

static void a_stale_member_does_not_claim_a_restored_state_that_others_have_outlived(void **state)
{
    struct rig *rig = *state;
    form_shard(rig, BOB);
    struct node_record *later = start_node(rig, CAT + 1);
    later->shard_id = SHARD_ID;
    later->epoch = later->version = NEXT;
    expect_refusal(rig, "gone back");
    later->shard_id = OTHER_SHARD_ID;
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
}

static void a_process_whose_id_another_has_taken_stands_aside(void **state)
{
    struct rig *rig = *state;
    form_shard(rig, ANN);
    rig->bob.run++;
    expect_refusal(rig, "another process");
}

static void set_map(struct rig *rig, const char *text)
{
    free(rig->view.slot_map);
    rig->view.slot_map = text ? slot_map_parse(slice_of(text)) : NULL;
}

static void a_node_outside_cluster_mode_takes_part_only_while_its_shard_has_every_slot(void **state)
{
    struct rig *rig = *state;
    struct shard_view *shard = form_shard(rig, BOB);
    struct node_record *nodes = buffer_begin(&rig->view.nodes);
    set_map(rig, "{\"owners\":{\"other\":[[0,16383]]}}");
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
    nodes[1].holds_slots = true;
    expect_refusal(rig, "cluster-enabled");
    set_map(rig, NULL);
    expect_refusal(rig, "cluster-enabled");
    set_map(rig, "{\"owners\":{\"main\":[[0,16383]]}}");
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
    set_map(rig, "{\"owners\":{\"main\":[[1,16383]],\"other\":[[0,0]]}}");
    expect_refusal(rig, "cluster-enabled");
    set_map(rig, "{\"owners\":{\"main\":[[0,16383]]},\"wanted\":{\"other\":[[0,0]]}}");
    expect_refusal(rig, "cluster-enabled");

    shard->state.leader_id = BOB;
    shard->leader_run = rig->bob.run;
    expect_refusal(rig, "cluster-enabled");
    rig->bob.leading_epoch = EPOCH;
    assert_int_equal(judge(rig).part, PART_LEADER);
}

static void a_node_in_cluster_mode_leaves_a_shard_outside_the_cluster_to_the_others(void **state)
{
    struct rig *rig = *state;
    form_shard(rig, BOB);
    struct node_record *nodes = buffer_begin(&rig->view.nodes);
    nodes[0].is_in_cluster = true;
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
    set_map(rig, "{\"owners\":{\"other\":[[0,16383]]}}");
    assert_int_equal(judge(rig).part, PART_NONE);
    nodes[1].is_in_cluster = true;
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
}

static void a_restarted_member_gives_way_to_one_that_may_have_more(void **state)
{
    struct rig *rig = *state;
    struct shard_view *shard = form_shard(rig, BOB);
    struct node_record *bob = buffer_begin(&rig->view.nodes), *cat = bob + 1;
    rig->bob.is_proven = false;
    bob->log_epoch = cat->log_epoch = EPOCH;
    bob->log_position = cat->log_position = 500;
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
    cat->log_position++;
    assert_int_equal(judge(rig).part, PART_NONE);
    cat->log_epoch--;
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
    cat->is_proven = true;
    assert_int_equal(judge(rig).part, PART_NONE);

    /* Each would wait for the other: that one leaves the lead to nodes outside the cluster. */
    set_map(rig, "{\"owners\":{\"other\":[[0,16383]]}}");
    cat->is_in_cluster = true;
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
    cat->is_in_cluster = false;
    members_remove(&shard->state.in_sync, CAT);
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
}

static void a_restarted_member_claims_alone_only_if_it_could_commit_alone(void **state)
{
    struct rig *rig = *state;
    struct shard_view *shard = form_shard(rig, BOB);
    rig->view.nodes.end -= sizeof(struct node_record);
    rig->bob.is_proven = false;
    expect_refusal(rig, "it has restarted");
    rig->bob.min_in_sync = 1;
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
    rig->bob.min_in_sync = 2;
    shard->state.in_sync = (struct members){1, {BOB}};
    assert_int_equal(judge(rig).part, PART_CLAIMANT);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(empty_nodes_found_a_shard_once_they_are_enough),
        TEST(an_empty_node_gives_way_to_a_lower_id_and_to_data),
        TEST(nobody_founds_a_shard_whose_state_was_lost),
        TEST(a_new_node_follows_but_cannot_claim),
        TEST(a_claim_raises_the_epoch_and_drops_the_dead_down_to_min_insync),
        TEST(nobody_claims_while_there_is_a_leader_key),
        TEST(an_epoch_is_led_once_and_by_one_process),
        TEST(a_leader_steps_down_for_any_later_epoch),
        TEST(data_stays_out_of_a_state_that_is_not_its_own),
        TEST(a_node_with_its_own_data_joins_only_when_chosen),
        TEST(a_stale_member_does_not_claim_a_restored_state_that_others_have_outlived),
        TEST(a_process_whose_id_another_has_taken_stands_aside),
        TEST(a_node_outside_cluster_mode_takes_part_only_while_its_shard_has_every_slot),
        TEST(a_node_in_cluster_mode_leaves_a_shard_outside_the_cluster_to_the_others),
        TEST(a_restarted_member_gives_way_to_one_that_may_have_more),
        TEST(a_restarted_member_claims_alone_only_if_it_could_commit_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
