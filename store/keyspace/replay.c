#include "store/keyspace/replay.h"

#include <assert.h>
#include <inttypes.h>

#include "store/keyspace/history.h"
#include "store/keyspace/key_effects.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/restore_effects.h"
#include "store/keyspace/string_recipes.h"

void replay_init(struct replay *replay, struct keyspace *keyspace)
{
    static const struct effect *const *const families[] = {
        key_effects,    list_effects,     stream_effects,    group_effects,
        string_effects, hash_effects,     set_effects,       zset_effects,
        policy_effects, producer_effects, retention_effects, schedule_effects,
        recipe_effects, history_effects,  ledger_effects,    restore_effects,
    };
    *replay = (struct replay){.keyspace = keyspace};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct effect *const *at = families[i]; *at; at++) {
            assert(!replay->by_code[(*at)->code]);
            replay->by_code[(*at)->code] = *at;
        }
}

bool replay_take_effect(const struct replay *replay, struct slice *body,
                        const struct effect **effect, struct operands *operands,
                        struct error *error)
{
    uint8_t code = (uint8_t)body->data[0];
    *effect = replay->by_code[code];
    *operands = (struct operands){0};
    *body = slice_skip(*body, 1);
    if (!*effect) {
        error_set(error, "unknown effect %u; a newer weir may have written it", code);
        error_mark_unsupported(error);
        return false;
    }
    return effect_take_operands(*effect, body, operands) ||
           error_set(error, "effect '%s' is cut short", (*effect)->name);
}

static bool applies_to(const struct effect *effect, const struct key *key)
{
    if (effect->type)
        return effect->type == key->type;
    return key->type != TYPE_SCHEDULE || effect == &delete_effect;
}

static bool is_in_place(const struct replay *replay, const struct database *database,
                        const struct effect *effect)
{
    if (effect->flags & EFFECT_RECIPE)
        return !database_is_staged(database);
    return replay->is_checkpoint ||
           (database_is_staged(database) && effect != &stored_block_effect);
}

bool replay_apply_effect(const struct replay *replay, struct database **database,
                         const struct effect *effect, const struct operands *operands,
                         struct error *error)
{
    struct keyspace *keyspace = replay->keyspace;
    struct key *key = keyspace->selected;
    if (effect->flags & EFFECT_ON_DATABASE) {
        *database = keyspace_database(keyspace, operands->numbers[0]);
        if (!*database)
            return error_set(error, "the log uses database %" PRIu64 ", but `databases` is %u",
                             values_index_of(operands->numbers[0]), keyspace->database_count) ||
                   error_mark_unsupported(error);
        key = keyspace->selected = NULL;
    } else if (!key || !*database || !applies_to(effect, key)) {
        return error_set(error, "effect '%s' has no key of its type", effect->name);
    } else if (UNLIKELY(effect->flags & (EFFECT_RESTORES | EFFECT_RECIPE))) {
        if (!is_in_place(replay, *database, effect))
            return error_set(error, "effect '%s' is out of place", effect->name);
        key_preserve(keyspace, (*database)->saving.origin, key);
    }
    return effect->replay(*database, key, operands) ||
           error_set(error, "effect '%s' does not fit the data before it", effect->name);
}

bool replay_record(void *context, struct slice body, struct error *error)
{
    struct replay *replay = context;
    struct database *database = NULL;
    replay->keyspace->selected = NULL;
    while (body.size > 0) {
        const struct effect *effect;
        struct operands operands;
        if (!replay_take_effect(replay, &body, &effect, &operands, error) ||
            !replay_apply_effect(replay, &database, effect, &operands, error))
            return false;
    }
    return true;
}
