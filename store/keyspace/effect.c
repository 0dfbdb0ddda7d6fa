#include "store/keyspace/effect.h"

#include <assert.h>

#include "store/base/varint.h"
#include "store/keyspace/key_effects.h"
#include "store/keyspace/retention_changes.h"

void effect_write(struct buffer *record, const struct effect *effect, const uint64_t *numbers,
                  const struct slice *strings)
{
    size_t number_count = effect->number_count, string_count = effect->string_count;
    size_t room = 1 + (EFFECT_MAX_NUMBERS + EFFECT_MAX_STRINGS) * VARINT_MAX_BYTES;
    for (size_t i = 0; i < string_count; i++)
        room += strings[i].size;

    char *out = buffer_reserve(record, room);
    *out++ = (char)effect->code;
    for (size_t i = 0; i < number_count; i++)
        out = varint_write(out, numbers[i]);
    for (size_t i = 0; i < string_count; i++)
        out = slice_write(varint_write(out, strings[i].size), strings[i]);
    buffer_commit(record, out);
}

bool effect_take_operands(const struct effect *effect, struct slice *in, struct operands *operands)
{
    for (size_t i = 0; i < effect->number_count; i++)
        if (!varint_take(in, &operands->numbers[i]))
            return false;
    for (size_t i = 0; i < effect->string_count; i++)
        if (!varint_take_bytes(in, &operands->strings[i]))
            return false;
    return true;
}

void effect_record(struct database *database, struct key *key, const struct effect *effect,
                   const uint64_t *numbers, const struct slice *strings)
{
    struct keyspace *keyspace = database->keyspace;
    key_preserve(keyspace, database->saving.origin, key);
    database_tell_observer(database, key, effect->flags);
    if (key->type == TYPE_STREAM)
        retention_note_change(database, key);
    if (!keyspace->log)
        return;
    if (keyspace->selected != key || buffer_size(&keyspace->log->record) == 0) {
        assert(select_effect.number_count == 1 && select_effect.string_count == 1);
        struct slice name = key_name(key);
        effect_write(&keyspace->log->record, &select_effect, (uint64_t[]){database->index}, &name);
        keyspace->selected = key;
    }
    effect_write(&keyspace->log->record, effect, numbers, strings);
}
