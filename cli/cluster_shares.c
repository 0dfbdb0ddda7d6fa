#include "cli/cluster_shares.h"

static bool takes(enum share_role role)
{
    return role == SHARE_EVEN || role == SHARE_TAKES;
}

/* How many slots each shard has to give, or if that is negative, to take. */
static void find_surpluses(const uint16_t slots[SLOT_COUNT], const enum share_role *roles,
                           int surpluses[SHARDS_MAX + 1])
{
    int counts[SHARDS_MAX + 1] = {0}, shares[SHARDS_MAX + 1], loose = SLOT_COUNT;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        counts[slots[slot]]++;
    for (unsigned shard = 0; shard <= SHARDS_MAX; shard++) {
        shares[shard] =
            roles[shard] == SHARE_EVEN || roles[shard] == SHARE_GIVES ? 0 : counts[shard];
        loose -= shares[shard];
    }
    /* An odd slot goes to a shard that has it already. */
    for (; loose > 0; loose--) {
        unsigned poorest = 0;
        for (unsigned shard = 1; shard <= SHARDS_MAX; shard++)
            if (takes(roles[shard]) &&
                (!poorest || shares[shard] < shares[poorest] ||
                 (shares[shard] == shares[poorest] && counts[shard] > counts[poorest])))
                poorest = shard;
        shares[poorest]++;
    }
    for (unsigned shard = 0; shard <= SHARDS_MAX; shard++)
        surpluses[shard] = counts[shard] - shares[shard];
}

static void offer(uint16_t *slot, uint16_t taker, int *surpluses)
{
    if (surpluses[*slot] <= 0 || surpluses[taker] >= 0)
        return;
    surpluses[*slot]--;
    surpluses[taker]++;
    *slot = taker;
}

void shares_deal(uint16_t slots[SLOT_COUNT], const enum share_role roles[SHARDS_MAX + 1])
{
    int surpluses[SHARDS_MAX + 1];
    find_surpluses(slots, roles, surpluses);

    /* A range that grows into its neighbours makes no new one. */
    for (unsigned slot = 1; slot < SLOT_COUNT; slot++)
        offer(&slots[slot], slots[slot - 1], surpluses);
    for (unsigned slot = SLOT_COUNT - 1; slot > 0; slot--)
        offer(&slots[slot - 1], slots[slot], surpluses);

    /* The rest cuts at most one range for each giver and each taker. */
    uint16_t taker = SHARDS_MAX;
    for (unsigned slot = SLOT_COUNT; slot-- > 0;) {
        while (taker > 0 && surpluses[taker] >= 0)
            taker--;
        offer(&slots[slot], taker, surpluses);
    }
}
