#include "store/keyspace/replay.h"

#include <assert.h>
#include <inttypes.h>

#include "store/keyspace/history.h"
#include "store/keyspace/key_effects.h"
#include "store/keyspace/string_recipes.h"

void replay_init(struct replay *replay, struct keyspace *keyspace)
{
    static const struct effect *const *const families[] = {
        key_effects,       list_effects,     stream_effects, group_effects,   string_effects,
        hash_effects,      set_effects,      zset_effects,   policy_effects,  producer_effects,
        retention_effects, schedule_effects, recipe_effects, history_effects,
    };
    *replay = (struct replay){.keyspace = keyspace};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        replay_add(replay, families[i]);
}

void replay_add(struct replay *replay, const struct effect *const *effects)
{
    for (; *effects; effects++) {
        assert(!replay->by_code[(*effects)->code]);
        replay->by_code[(*effects)->code] = *effects;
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

bool replay_record(void *context, struct slice body, struct error *error)
{
    struct replay *replay = context;
    struct keyspace *keyspace = replay->keyspace;
    struct database *database = NULL;
    keyspace->selected = NULL;

    while (body.size > 0) {
        const struct effect *effect;
        struct operands operands;
        if (!replay_take_effect(replay, &body, &effect, &operands, error))
            return false;

        struct key *key = keyspace->selected;
        if (effect->flags & EFFECT_ON_DATABASE) {
            database = keyspace_database(keyspace, operands.numbers[0]);
            if (!database)
                return error_set(error, "the log uses database %" PRIu64 ", but `databases` is %u",
                                 operands.numbers[0] % SCHEDULES_INDEX, keyspace->database_count) ||
                       error_mark_unsupported(error);
            key = keyspace->selected = NULL;
        } else if (!key || !applies_to(effect, key)) {
            return error_set(error, "effect '%s' has no key of its type", effect->name);
        }
        if (!effect->replay(database, key, &operands))
            return error_set(error, "effect '%s' does not fit the data before it", effect->name);
    }
    return true;
}
