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
    ledger->adopted_below = 0;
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
static void adopt(struct database *staged, struct key *key)
{
    struct database *database = staged->keyspace->databases;
    if (database_holds_schedules(staged))
        database = database_schedules(database);
    struct table_node *namesake = table_find(&database->keys, key_name(key));
    if (namesake)
        drop(database, key_of(namesake));
    take_out(staged, key);
    for (unsigned state = 0; key->type == TYPE_SCHEDULE && state < PARCEL_STATES; state++)
        database->parcel_counts[state] += schedule_of(key)->counts[state];
    key_attach(database, key);
}

static uint64_t count_staged_leases(const struct keyspace *keyspace)
{
    return database_schedules(keyspace_staged(keyspace))->parcel_counts[PARCEL_LEASED];
}

/* While no lease was out, the log was not told the time. */
static void note_adopted_leases(struct keyspace *keyspace, uint64_t staged_before)
{
    if (count_staged_leases(keyspace) < staged_before && keyspace->log)
        lease_clock_record(keyspace);
}

static void adopt_slot(struct keyspace *keyspace, unsigned slot)
{
    struct database *staged = keyspace_staged(keyspace);
    struct database *pair[] = {database_schedules(staged), staged};
    uint64_t leases = count_staged_leases(keyspace);
    record(keyspace, &ledger_adopt_effect, (uint64_t[]){0, slot}, NULL);
    for (size_t i = 0; i < COUNT_OF(pair); i++)
        for (struct key *key; (key = slot_index_any(pair[i], slot));)
            adopt(pair[i], key);
    note_adopted_leases(keyspace, leases);
}

/* A list's tallies are in its schedule, so the two come together. */
static void adopt_name(struct keyspace *keyspace, struct slice name)
{
    struct database *staged = keyspace_staged(keyspace);
    struct database *pair[] = {database_schedules(staged), staged};
    uint64_t leases = count_staged_leases(keyspace);
    record(keyspace, &ledger_adopt_key_effect, (uint64_t[]){0, slot_of(name)}, &name);
    for (size_t i = 0; i < COUNT_OF(pair); i++) {
        struct table_node *node = table_find(&pair[i]->keys, name);
        if (node)
            adopt(pair[i], key_of(node));
    }
    note_adopted_leases(keyspace, leases);
}

static bool has_staged_keys(const struct keyspace *keyspace)
{
    const struct database *staged = keyspace_staged(keyspace);
    return staged->keys.count + database_schedules(staged)->keys.count > 0;
}

bool ledger_is_adopting(const struct keyspace *keyspace)
{
    return keyspace->ledger->adopted_below < SLOT_COUNT && has_staged_keys(keyspace);
}

void ledger_adopt(struct keyspace *keyspace, size_t limit)
{
    struct ledger *ledger = keyspace->ledger;
    struct database *staged = keyspace_staged(keyspace), *schedules = database_schedules(staged);
    for (; ledger_is_adopting(keyspace); ledger->adopted_below++) {
        unsigned slot = ledger->adopted_below;
        if (ledger->states[slot] != SLOT_OWNED)
            continue;
        uint64_t count = slot_key_count(staged, slot) + slot_key_count(schedules, slot);
        if (count > limit) {
            /* Schedules first, since what is due in them waits for this. */
            for (struct key *key; limit > 0 && ((key = slot_index_any(schedules, slot)) ||
                                                (key = slot_index_any(staged, slot)));
                 limit--)
                adopt_name(keyspace, key_name(key));
            return;
        }
        if (count > 0)
            adopt_slot(keyspace, slot);
        limit -= count;
    }
}

struct key *ledger_peek_unadopted(struct database *database, struct slice name)
{
    struct keyspace *keyspace = database->keyspace;
    if (!keyspace->log || values_index_of(database->index) != 0 || !ledger_is_adopting(keyspace))
        return NULL;
    struct table_node *node =
        table_find(&keyspace_database(keyspace, STAGED_INDEX + database->index)->keys, name);
    return node && keyspace->ledger->states[slot_of(name)] == SLOT_OWNED ? key_of(node) : NULL;
}

struct key *ledger_find_unadopted(struct database *database, struct slice name)
{
    struct key *key = ledger_peek_unadopted(database, name);
    if (key && !database->keyspace->keeps_expired)
        adopt_name(database->keyspace, name);
    return key;
}

void ledger_drop_unadopted(struct keyspace *keyspace)
{
    const unsigned *counts = keyspace->ledger->counts;
    if (!keyspace->log || !ledger_is_adopting(keyspace))
        return;
    if (counts[SLOT_ARRIVING] + counts[SLOT_ARRIVED] == 0)
        ledger_discard_staged(keyspace);
    else
        ledger_adopt(keyspace, SIZE_MAX);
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

/* The slot may still be arrived, and then this makes it owned. */
static bool replay_adopt(struct database *database, struct key *key UNUSED,
                         const struct operands *operands)
{
    struct keyspace *keyspace = database->keyspace;
    uint64_t slot = operands->numbers[1];
    if (is_in_state(keyspace, slot, SLOT_ARRIVED)) {
        set_state(keyspace->ledger, (unsigned)slot, SLOT_OWNED);
        keyspace->ledger->changes++;
    }
    if (!is_in_state(keyspace, slot, SLOT_OWNED))
        return false;
    adopt_slot(keyspace, (unsigned)slot);
    return true;
}

static bool replay_adopt_key(struct database *database, struct key *key UNUSED,
                             const struct operands *operands)
{
    unsigned slot = slot_of(operands->strings[0]);
    if (slot != operands->numbers[1] || !is_in_state(database->keyspace, slot, SLOT_OWNED))
        return false;
    adopt_name(database->keyspace, operands->strings[0]);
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
const struct effect ledger_adopt_key_effect = {
    212, 2, 1, EFFECT_ON_DATABASE, 0, "adopt-key", replay_adopt_key};

const struct effect *const ledger_effects[] = {&ledger_slots_effect, &ledger_adopt_effect,
                                               &ledger_adopt_key_effect, &ledger_purge_effect,
                                               NULL};
