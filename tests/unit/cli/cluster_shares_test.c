#include "tests/unit/support/test.h"

#include "cli/cluster_shares.h"

enum { SHARDS = 9, ROUNDS = 60 };

struct tally {
    unsigned counts[SHARDS + 1], ranges;
};

static struct tally count(const uint16_t *slots)
{
    struct tally tally = {0};
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        tally.counts[slots[slot]]++;
        tally.ranges += slot == 0 || slots[slot] != slots[slot - 1];
    }
    return tally;
}

static void check_share(const enum share_role *roles, const struct tally *before,
                        const struct tally *after, unsigned shard)
{
    unsigned had = before->counts[shard], has = after->counts[shard];
    if (roles[shard] == SHARE_APART || roles[shard] == SHARE_GIVES) {
        assert_int_equal(has, roles[shard] == SHARE_APART ? had : 0);
        return;
    }
    assert_true(roles[shard] == SHARE_EVEN || has >= had);
    for (unsigned other = 1; other <= SHARDS; other++) {
        if (roles[other] != roles[shard] || has <= after->counts[other])
            continue;
        assert_true(has == after->counts[other] + 1 || (roles[shard] == SHARE_TAKES && has == had));
        /* Or leaving the odd slot with the other would have saved a move. */
        assert_false(has > had && after->counts[other] < before->counts[other]);
    }
}

static void deal_and_check(uint16_t *slots, const enum share_role *roles)
{
    uint16_t old[SLOT_COUNT];
    memcpy(old, slots, sizeof old);
    shares_deal(slots, roles);
    struct tally before = count(old), after = count(slots);
    unsigned moved = 0, gained = 0, changed = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        moved += slots[slot] != old[slot];
    for (unsigned shard = 1; shard <= SHARDS; shard++) {
        check_share(roles, &before, &after, shard);
        gained += after.counts[shard] - MIN_OF(before.counts[shard], after.counts[shard]);
        changed += after.counts[shard] != before.counts[shard];
    }
    assert_int_equal(after.counts[0], 0);
    assert_int_equal(moved, gained);
    assert_in_range(after.ranges, 1, before.ranges + changed);

    memcpy(old, slots, sizeof old);
    shares_deal(slots, roles);
    assert_memory_equal(slots, old, sizeof old);
}

static void give_all_to_first(uint16_t *slots)
{
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        slots[slot] = 1;
}

static void shares_are_even_and_the_fewest_slots_move(void **state UNUSED)
{
    struct random random = test_random();
    uint16_t slots[SLOT_COUNT];
    give_all_to_first(slots);
    for (int round = 0; round < ROUNDS; round++) {
        enum share_role roles[SHARDS_MAX + 1] = {0};
        enum share_role taker = random_below(&random, 2) ? SHARE_EVEN : SHARE_TAKES;
        const enum share_role choices[] = {SHARE_APART, SHARE_GIVES, taker, taker, taker};
        for (unsigned shard = 1; shard <= SHARDS; shard++)
            roles[shard] = choices[random_below(&random, COUNT_OF(choices))];
        roles[1 + random_below(&random, SHARDS)] = taker;
        deal_and_check(slots, roles);
    }
}

static void draining_the_newest_shard_undoes_its_coming(void **state UNUSED)
{
    uint16_t slots[SLOT_COUNT], halves[SLOT_COUNT];
    give_all_to_first(slots);
    deal_and_check(slots, (enum share_role[SHARDS_MAX + 1]){0, SHARE_EVEN, SHARE_EVEN});
    assert_int_equal(count(slots).ranges, 2);
    memcpy(halves, slots, sizeof halves);
    deal_and_check(slots, (enum share_role[SHARDS_MAX + 1]){0, SHARE_EVEN, SHARE_EVEN, SHARE_EVEN});
    deal_and_check(slots,
                   (enum share_role[SHARDS_MAX + 1]){0, SHARE_TAKES, SHARE_TAKES, SHARE_GIVES});
    assert_memory_equal(slots, halves, sizeof halves);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_are_even_and_the_fewest_slots_move),
        cmocka_unit_test(draining_the_newest_shard_undoes_its_coming),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
