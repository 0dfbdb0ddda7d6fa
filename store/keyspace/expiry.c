#include "store/keyspace/expiry.h"

#include "store/keyspace/key_effects.h"

void expiry_index(struct database *database, struct key *key)
{
    if (database_is_staged(database))
        return;
    deadlines_add(&database->expiring, key, key->expires_ms);
    struct keyspace *keyspace = database->keyspace;
    keyspace->soonest_expiry_ms = MIN_OF(keyspace->soonest_expiry_ms, key->expires_ms);
}

void expiry_unindex(struct database *database, struct key *key)
{
    if (!database_is_staged(database))
        deadlines_remove(&database->expiring, key, key->expires_ms);
}

void key_set_expiry(struct database *database, struct key *key, int64_t expires_ms)
{
    if (expires_ms == key->expires_ms)
        return;
    effect_record(database, key, &expiry_effect, (uint64_t[]){(uint64_t)expires_ms}, NULL);
    if (key->expires_ms)
        expiry_unindex(database, key);
    key->expires_ms = expires_ms;
    if (expires_ms)
        expiry_index(database, key);
}

static bool replay_expiry(struct database *database, struct key *key,
                          const struct operands *operands)
{
    if (operands->numbers[0] > INT64_MAX)
        return false;
    key_set_expiry(database, key, (int64_t)operands->numbers[0]);
    return true;
}

const struct effect expiry_effect = {5, 1, 0, 0, 0, "expiry", replay_expiry};

void key_expire(struct database *database, struct key *key)
{
    database->keyspace->expired_count++;
    key_delete(database, key, EVENT_EXPIRED, "expired");
}

void keyspace_expire_due(struct keyspace *keyspace, size_t limit)
{
    keyspace->soonest_expiry_ms = INT64_MAX;
    for (unsigned i = 0; i < keyspace->database_count; i++) {
        struct database *database = &keyspace->databases[i];
        const struct key_deadline *first;
        while ((first = deadlines_first(&database->expiring)) && limit > 0 &&
               key_is_expired(keyspace, first->key)) {
            key_expire(database, first->key);
            limit--;
        }
        if (first)
            keyspace->soonest_expiry_ms = MIN_OF(keyspace->soonest_expiry_ms, first->due_ms);
    }
}
