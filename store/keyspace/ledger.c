#include "store/keyspace/ledger.h"

#include <assert.h>

#include "store/base/memory.h"
#include "store/keyspace/lease_clock.h"
#include "store/keyspace/reclaim.h"
#include "store/keyspace/schedule_changes.h"
#include "store/keyspace/slot_index.h"

static void index_key(struct table_node *node, void *database)
{
    slot_index_add(database, key_of(node));
}

void ledger_enable(struct keyspace *keyspace)
{
    if (keyspace->ledger)
        return;
    keyspace->ledger = memory_zeroed(sizeof *keyspace->ledger);
    keyspace->ledger->counts[SLOT_NONE] = SLOT_COUNT;
    for (unsigned i = 0; i < keyspace_saved_total(keyspace); i++)
        table_each(&keyspace->databases[i].keys, index_key, &keyspace->databases[i]);
}

const char *slot_state_name(enum slot_state state)
{
    static const char *const names[SLOT_STATES] = {
        [SLOT_NONE] = "none", [SLOT_OWNED] = "owned",       [SLOT_LEAVING] = "leaving",
        [SLOT_GONE] = "gone", [SLOT_ARRIVING] = "arriving", [SLOT_ARRIVED] = "arrived",
    };
    return names[state];
}

static void record(struct keyspace *keyspace, const struct effect *effect, const uint64_t *numbers,
                   const struct slice *strings)
{
    keyspace->selected = NULL;
    if (keyspace->log)
        effect_write(&keyspace->log->record, effect, numbers, strings);
}

static struct slice bits_of(const struct slot_set *slots)
{
    return (struct slice){(const char *)slots->bits, sizeof slots->bits};
}

static void set_state(struct ledger *ledger, unsigned slot, enum slot_state state)
{
    ledger->counts[ledger->states[slot]]--;
    ledger->counts[state]++;
    ledger->states[slot] = (uint8_t)state;
}

void ledger_set(struct keyspace *keyspace, const struct slot_set *slots, enum slot_state state)
{
    struct ledger *ledger = keyspace->ledger;
    record(keyspace, &ledger_slots_effect, (uint64_t[]){0, state},
           (struct slice[]){bits_of(slots)});
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (slot_set_has(slots, slot))
            set_state(ledger, slot, state);
    ledger->is_used = true;
    ledger->changes++;
    /* Staged leases end by this clock, and whoever adopts them may have only the log's reading. */
    if (state == SLOT_ARRIVED && keyspace->log)
        lease_clock_record(keyspace);
}

void ledger_write(const struct keyspace *keyspace, struct buffer *out)
{
    const struct ledger *ledger = keyspace->ledger;
    for (unsigned state = 0; ledger && ledger->is_used && state < SLOT_STATES; state++) {
        if (ledger->counts[state] == 0)
            continue;
        struct slot_set slots = {0};
        for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
            if (ledger->states[slot] == state)
                slot_set_add(&slots, slot);
        effect_write(out, &ledger_slots_effect, (uint64_t[]){0, state},
                     (struct slice[]){bits_of(&slots)});
    }
}

void ledger_discard_staged(struct keyspace *keyspace)
{
    database_flush(keyspace_staged(keyspace));
}

static void take_out(struct database *database, struct key *key)
{
    key_preserve(database->keyspace, database->saving.origin, key);
    for (unsigned state = 0; key->type == TYPE_SCHEDULE && state < PARCEL_STATES; state++)
        database->parcel_counts[state] -= schedule_of(key)->counts[state];
    key_detach(database, key);
}

static void drop(struct database *database, struct key *key)
{
    struct keyspace *keyspace = database->keyspace;
    database_tell_observer(database, key, 0);
    take_out(database, key);
    key_free(keyspace, key);
}

/* A key stays at its address, so a checkpoint that is reading it carries on. It is saved as staged,
 * and replay then adopts it. */
static void adopt_keys(struct database *staged, struct database *database, unsigned slot)
{
    for (struct key *key; (key = slot_index_any(staged, slot));) {
        struct table_node *namesake = table_find(&database->keys, key_name(key));
        if (namesake)
            drop(database, key_of(namesake));
        take_out(staged, key);
        for (unsigned state = 0; key->type == TYPE_SCHEDULE && state < PARCEL_STATES; state++)
            database->parcel_counts[state] += schedule_of(key)->counts[state];
        key_attach(database, key);
    }
}

void ledger_adopt(struct keyspace *keyspace, unsigned slot)
{
    assert(keyspace->ledger->states[slot] == SLOT_ARRIVED);
    struct database *staged = keyspace_staged(keyspace);
    const uint64_t *staged_parcels = database_schedules(staged)->parcel_counts;
    uint64_t staged_leases = staged_parcels[PARCEL_LEASED];
    record(keyspace, &ledger_adopt_effect, (uint64_t[]){0, slot}, NULL);
    set_state(keyspace->ledger, slot, SLOT_OWNED);
    keyspace->ledger->changes++;
    adopt_keys(staged, keyspace->databases, slot);
    adopt_keys(database_schedules(staged), database_schedules(keyspace->databases), slot);
    if (staged_parcels[PARCEL_LEASED] < staged_leases && keyspace->log)
        lease_clock_record(keyspace);
}

static void purge_key(struct database *database, struct key *key, unsigned slot)
{
    record(database->keyspace, &ledger_purge_effect, (uint64_t[]){database->index, slot},
           (struct slice[]){key_name(key)});
    drop(database, key);
}

size_t ledger_purge(struct keyspace *keyspace, unsigned slot, size_t limit)
{
    assert(keyspace->ledger->states[slot] == SLOT_GONE);
    struct database *pair[] = {keyspace->databases, database_schedules(keyspace->databases)};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(pair); i++)
        for (struct key *key; count < limit && (key = slot_index_any(pair[i], slot)); count++)
            purge_key(pair[i], key, slot);
    return count;
}

static bool is_in_state(const struct keyspace *keyspace, uint64_t slot, enum slot_state state)
{
    return keyspace->ledger && slot < SLOT_COUNT && keyspace->ledger->states[slot] == state;
}

static bool replay_slots(struct database *database, struct key *key UNUSED,
                         const struct operands *operands)
{
    struct slot_set slots;
    if (operands->numbers[1] >= SLOT_STATES || operands->strings[0].size != sizeof slots.bits)
        return false;
    memcpy(slots.bits, operands->strings[0].data, sizeof slots.bits);
    ledger_enable(database->keyspace);
    ledger_set(database->keyspace, &slots, (enum slot_state)operands->numbers[1]);
    return true;
}

static bool replay_adopt(struct database *database, struct key *key UNUSED,
                         const struct operands *operands)
{
    if (!is_in_state(database->keyspace, operands->numbers[1], SLOT_ARRIVED))
        return false;
    ledger_adopt(database->keyspace, (unsigned)operands->numbers[1]);
    return true;
}

static bool replay_purge(struct database *database, struct key *key UNUSED,
                         const struct operands *operands)
{
    unsigned slot = slot_of(operands->strings[0]);
    struct table_node *node = table_find(&database->keys, operands->strings[0]);
    if (!node || slot != operands->numbers[1] || !is_in_state(database->keyspace, slot, SLOT_GONE))
        return false;
    purge_key(database, key_of(node), slot);
    return true;
}

/* Code, numbers, strings, flags. */
const struct effect ledger_slots_effect = {209, 2, 1, EFFECT_ON_DATABASE, 0, "slots", replay_slots};
const struct effect ledger_adopt_effect = {210, 2, 0, EFFECT_ON_DATABASE, 0, "adopt", replay_adopt};
const struct effect ledger_purge_effect = {211, 2, 1, EFFECT_ON_DATABASE, 0, "purge", replay_purge};

const struct effect *const ledger_effects[] = {&ledger_slots_effect, &ledger_adopt_effect,
                                               &ledger_purge_effect, NULL};
