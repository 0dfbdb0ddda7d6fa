#include "broker/core/eviction.h"

#include "store/keyspace/expiry.h"
#include "store/keyspace/usage.h"

enum { EVICT_US = 500, KEYS_PER_CLOCK_READ = 16, CALIBRATE_US = 1000 };

struct victim {
    struct database *database;
    struct key *key;
    int64_t merit; /* the lowest goes */
};

static bool spares_permanent_keys(enum eviction_policy policy)
{
    return policy <= EVICT_VOLATILE_TTL;
}

static uint64_t candidate_count(const struct database *database, enum eviction_policy policy)
{
    return spares_permanent_keys(policy) ? database->expiring.weight : database->keys.count;
}

static struct key *draw_key(struct database *database, enum eviction_policy policy)
{
    struct random *random = &database->keyspace->random;
    if (!spares_permanent_keys(policy))
        return key_of(table_random(&database->keys, random));
    uint64_t rank =
        policy == EVICT_VOLATILE_TTL ? 0 : random_below(random, database->expiring.weight);
    struct btree_cursor cursor;
    return ((struct expiring *)btree_seek_rank(&database->expiring, rank, &cursor))->key;
}

static int64_t merit(struct keyspace *keyspace, const struct key *key, enum eviction_policy policy)
{
    switch (policy) {
    case EVICT_VOLATILE_LRU:
    case EVICT_ALLKEYS_LRU:
        return -usage_idle_ms(keyspace, key);
    case EVICT_VOLATILE_LFU:
    case EVICT_ALLKEYS_LFU:
        return usage_frequency(keyspace, key);
    case EVICT_VOLATILE_TTL:
        return key->expires_ms;
    default:
        return (int64_t)(random_next(&keyspace->random) >> 1);
    }
}

/* The poorest of a sample. Redis also remembers earlier samples; this draws twice as many instead.
 */
static struct victim choose_victim(struct broker *broker)
{
    struct keyspace *keyspace = &broker->keyspace;
    enum eviction_policy policy = broker->config->maxmemory_policy;
    bool sampled = policy != EVICT_VOLATILE_TTL && policy != EVICT_VOLATILE_RANDOM &&
                   policy != EVICT_ALLKEYS_RANDOM;
    int64_t draws = sampled ? 2 * broker->config->maxmemory_samples : 1;
    struct victim victim = {0};
    for (unsigned i = 0; i < keyspace->database_count; i++) {
        struct database *database = &keyspace->databases[i];
        for (int64_t draw = 0; draw < draws && candidate_count(database, policy) > 0; draw++) {
            struct key *key = draw_key(database, policy);
            struct victim candidate = {database, key, merit(keyspace, key, policy)};
            if (!victim.key || candidate.merit < victim.merit)
                victim = candidate;
        }
    }
    return victim;
}

bool eviction_make_room(struct broker *broker)
{
    /* The gauge misses what other threads have freed, so look again before acting on it. */
    if (broker->steady_us - broker->calibrated_us >= CALIBRATE_US) {
        broker->calibrated_us = broker->steady_us;
        memory_gauge_calibrate(&broker->memory);
    }
    int64_t until_us = 0;
    for (unsigned evicted = 1; broker_is_past_maxmemory(broker); evicted++) {
        if (broker->config->maxmemory_policy == EVICT_NOTHING)
            return false;
        struct victim victim = choose_victim(broker);
        if (!victim.key)
            return false;
        key_delete(victim.database, victim.key, EVENT_EVICTED, "evicted");
        broker->stats.keys_evicted++;
        if (evicted % KEYS_PER_CLOCK_READ != 0)
            continue;
        int64_t now_us = broker->clock->steady_us(broker->clock);
        if (!until_us) {
            until_us = now_us + EVICT_US;
        } else if (now_us > until_us) {
            chain_append(&broker->ready, &broker->evict.link);
            break;
        }
    }
    return true;
}
