#include "broker/core/eviction.h"

#include "store/keyspace/expiry.h"
#include "store/keyspace/reclaim.h"
#include "store/keyspace/usage.h"

enum { EVICT_US = 500, KEYS_PER_CLOCK_READ = 16, CALIBRATE_US = 1000 };

struct victim {
    struct database *database;
    struct key *key;
};

static bool spares_permanent_keys(enum eviction_policy policy)
{
    return policy <= EVICT_VOLATILE_TTL;
}

static uint64_t candidate_count(const struct database *database, enum eviction_policy policy)
{
    return spares_permanent_keys(policy) ? database->expiring.weight : database->keys.count;
}

static uint64_t candidate_total(const struct keyspace *keyspace, enum eviction_policy policy)
{
    uint64_t total = 0;
    for (unsigned i = 0; policy != EVICT_NOTHING && i < keyspace->database_count; i++)
        total += candidate_count(&keyspace->databases[i], policy);
    return total;
}

static struct key *expiring_at(struct database *database, uint64_t rank)
{
    struct btree_cursor cursor;
    return ((struct key_deadline *)btree_seek_rank(&database->expiring, rank, &cursor))->key;
}

static struct victim soonest_to_expire(struct keyspace *keyspace)
{
    struct victim victim = {0};
    for (unsigned i = 0; i < keyspace->database_count; i++) {
        struct database *database = &keyspace->databases[i];
        struct key *key = database->expiring.weight ? expiring_at(database, 0) : NULL;
        if (key && (!victim.key || key->expires_ms < victim.key->expires_ms))
            victim = (struct victim){database, key};
    }
    return victim;
}

/* Each of the `total` candidates is as likely as any other, or a small database would soon be
 * emptied for the sake of a large one. */
static struct victim draw(struct keyspace *keyspace, enum eviction_policy policy, uint64_t total)
{
    uint64_t rank = random_below(&keyspace->random, total);
    struct database *database = keyspace->databases;
    while (rank >= candidate_count(database, policy))
        rank -= candidate_count(database++, policy);
    return (struct victim){database,
                           spares_permanent_keys(policy)
                               ? expiring_at(database, rank)
                               : key_of(table_random(&database->keys, &keyspace->random))};
}

static int64_t merit(const struct keyspace *keyspace, const struct key *key)
{
    return keyspace->usage_kind == USAGE_RECENCY ? -usage_idle_ms(keyspace, key)
                                                 : usage_frequency(keyspace, key);
}

/* The poorest of a sample. Redis also remembers earlier samples; this draws twice as many instead.
 */
static struct victim choose_victim(struct broker *broker)
{
    struct keyspace *keyspace = &broker->keyspace;
    enum eviction_policy policy = broker->config->maxmemory_policy;
    if (policy == EVICT_VOLATILE_TTL)
        return soonest_to_expire(keyspace);
    uint64_t total = candidate_total(keyspace, policy);
    if (total == 0)
        return (struct victim){0};

    struct victim victim = draw(keyspace, policy, total);
    if (policy == EVICT_VOLATILE_RANDOM || policy == EVICT_ALLKEYS_RANDOM)
        return victim;
    for (int64_t i = 1; i < 2 * broker->config->maxmemory_samples; i++) {
        struct victim rival = draw(keyspace, policy, total);
        if (merit(keyspace, rival.key) < merit(keyspace, victim.key))
            victim = rival;
    }
    return victim;
}

bool broker_is_out_of_memory(const struct broker *broker)
{
    if (LIKELY(!broker_is_past_maxmemory(broker)))
        return false;
    size_t limit = (size_t)broker->config->maxmemory_bytes, lead = MAX_OF(limit / 16, MIB);
    return candidate_total(&broker->keyspace, broker->config->maxmemory_policy) == 0 ||
           memory_gauge_read(&broker->memory) > limit + lead + broker_exempt_memory(broker);
}

void broker_calibrate_memory(struct broker *broker)
{
    broker->calibrated_us = broker->steady_us;
    broker->log_freed_bytes = log_freed_bytes(&broker->log);
    memory_gauge_calibrate(&broker->memory);
    size_t used = memory_gauge_read(&broker->memory);
    if (used > broker->peak_memory) {
        broker->peak_memory = used;
        broker->peak_memory_us = broker->steady_us;
    }
}

static bool make_room(struct broker *broker)
{
    /* The gauge misses what other threads have freed, so look again before acting on it. */
    if (broker->steady_us - broker->calibrated_us >= CALIBRATE_US)
        broker_calibrate_memory(broker);
    int64_t until_us = 0;
    for (unsigned evicted = 1; broker_is_past_maxmemory(broker); evicted++) {
        if (keyspace_is_reclaiming(&broker->keyspace))
            break;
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

bool eviction_make_room(struct broker *broker)
{
    if (broker->pause.level) /* whatever needs the room waits, and asks again */
        return true;
    int64_t began_us = latency_begin(broker);
    bool has_room = make_room(broker);
    latency_end(broker, LATENCY_EVICTION, began_us);
    return has_room;
}
