#include "store/keyspace/string_changes.h"

#include "store/keyspace/effect.h"
#include "store/keyspace/expiry.h"

static bool fits(uint64_t offset, struct slice bytes)
{
    return offset <= STRING_MAX_BYTES && bytes.size <= STRING_MAX_BYTES - offset;
}

/* | bytes | */
static bool replay_set(struct database *database, struct key *key, const struct operands *operands)
{
    if (!fits(0, operands->strings[0]))
        return false;
    string_set(database, key, operands->strings[0]);
    return true;
}

/* | offset | bytes | */
static bool replay_write(struct database *database, struct key *key,
                         const struct operands *operands)
{
    if (!fits(operands->numbers[0], operands->strings[0]))
        return false;
    string_write(database, key, operands->numbers[0], operands->strings[0]);
    return true;
}

static const struct effect set_effect = {64, 0, 1, 0, TYPE_STRING, "string-set", replay_set};
static const struct effect write_effect = {65, 1, 1, 0, TYPE_STRING, "string-write", replay_write};

const struct effect *const string_effects[] = {&set_effect, &write_effect, NULL};

void string_set(struct database *database, struct key *key, struct slice bytes)
{
    effect_record(database, key, &set_effect, NULL, &bytes);
    key->value = string_assign(key->value, bytes);
}

void string_write(struct database *database, struct key *key, size_t offset, struct slice bytes)
{
    effect_record(database, key, &write_effect, (uint64_t[]){offset}, &bytes);
    key->value = string_patch(key->value, offset, bytes);
}

struct key *string_put(struct database *database, struct key *old, struct slice name,
                       struct slice bytes, int64_t expires_ms)
{
    struct key *key =
        old && old->type == TYPE_STRING ? old : key_overwrite(database, old, name, TYPE_STRING);
    string_set(database, key, bytes);
    key_set_expiry(database, key, expires_ms);
    return key;
}
