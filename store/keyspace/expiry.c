#include "store/keyspace/expiry.h"

#include "store/keyspace/key_effects.h"
#include "store/keyspace/ledger.h"

enum { LEAVING_RETRY_MS = 20, MOST_PASSED_OVER = 4096 };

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

static bool key_is_leaving(const struct keyspace *keyspace, const struct key *key)
{
    enum slot_state state = keyspace->ledger->states[slot_of(key_name(key))];
    return state == SLOT_LEAVING || state == SLOT_GONE;
}

static void expire_around_leaving(struct keyspace *keyspace, size_t limit)
{
    struct database *database = &keyspace->databases[0];
    struct buffer due = {0};
    struct btree_cursor cursor;
    size_t count = 0, passed_over = 0;
    for (const struct key_deadline *at = deadlines_seek(&database->expiring, 0, &cursor);
         at && key_is_expired(keyspace, at->key) && count < limit && passed_over < MOST_PASSED_OVER;
         at = btree_next(&cursor)) {
        if (key_is_leaving(keyspace, at->key)) {
            passed_over++;
        } else {
            *BUFFER_PUSH(&due, struct key *) = at->key;
            count++;
        }
    }
    struct key **keys = buffer_begin(&due);
    for (size_t i = 0; i < count; i++)
        key_expire(database, keys[i]);
    buffer_close(&due);
    keyspace->soonest_expiry_ms = keyspace->now_ms + (count < limit ? LEAVING_RETRY_MS : -1);
}

void keyspace_expire_due(struct keyspace *keyspace, size_t limit, bool is_in_cluster)
{
    const struct ledger *ledger = keyspace->ledger;
    if (is_in_cluster && ledger->counts[SLOT_LEAVING] + ledger->counts[SLOT_GONE] > 0)
        return expire_around_leaving(keyspace, limit);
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
