/* Takes in another shard's effects. They are logged as they came, so this node, its followers and
 * its recovery all apply the same bytes through the same functions. */
#include "store/keyspace/key_effects.h"
#include "store/keyspace/lease_clock.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/replay.h"

static bool is_expected(const struct ledger *ledger, struct slice name, struct error *error)
{
    unsigned slot = slot_of(name);
    return ledger->states[slot] == SLOT_ARRIVING || ledger->states[slot] == SLOT_ARRIVED ||
           error_set(error, "a key is in slot %u, which is not arriving", slot);
}

/* Any other effect applies to the key that one of these has named. */
static bool is_confined(const struct ledger *ledger, const struct effect *effect,
                        const struct operands *operands, struct error *error)
{
    if (!(effect->flags & EFFECT_ON_DATABASE) && effect != &move_effect)
        return true;
    bool names_key = effect == &select_effect || effect == &create_effect || effect == &move_effect;
    if ((!names_key && effect != &flush_effect && effect != &lease_clock_effect) ||
        values_index_of(operands->numbers[0]) != STAGED_INDEX)
        return error_set(error, "effect '%s' reaches beyond the staged keys", effect->name);
    return !names_key || is_expected(ledger, operands->strings[0], error);
}

/* Returns how many bytes were applied. */
static size_t apply(struct keyspace *keyspace, struct slice effects, struct error *error)
{
    struct replay replay;
    replay_init(&replay, keyspace);
    struct database *database = NULL;
    size_t applied = 0;
    for (struct slice rest = effects; rest.size > 0; applied = effects.size - rest.size) {
        const struct effect *effect;
        struct operands operands;
        if (!replay_take_effect(&replay, &rest, &effect, &operands, error) ||
            !is_confined(keyspace->ledger, effect, &operands, error) ||
            !replay_apply_effect(&replay, &database, effect, &operands, error))
            break;
    }
    return applied;
}

bool ledger_stage(struct keyspace *keyspace, struct slice effects, struct error *error)
{
    struct log *log = keyspace->log;
    int64_t now_ms = keyspace->now_ms;
    keyspace->log = NULL;
    keyspace->now_ms = 0;
    keyspace->selected = NULL;
    size_t applied = apply(keyspace, effects, error);
    keyspace->log = log;
    keyspace->now_ms = now_ms;
    keyspace->selected = NULL;
    if (log && applied > 0)
        buffer_append(&log->record, (struct slice){effects.data, applied});
    pages_shed(&keyspace->backlog.pages);
    return applied == effects.size;
}
