#include "store/keyspace/hash_changes.h"

#include <assert.h>

#include "store/keyspace/effect_run.h"

/* | field | value | */
static bool replay_put(struct database *database, struct key *key, const struct operands *operands)
{
    hash_put(database, key, operands->strings[0], operands->strings[1]);
    return true;
}

/* | field | */
static bool replay_remove(struct database *database, struct key *key,
                          const struct operands *operands)
{
    hash_remove(database, key, operands->strings[0]);
    return true;
}

const struct effect hash_put_effect = {80, .string_count = 2, .type = TYPE_HASH, .name = "hash-put",
                                       .replay = replay_put};
static const struct effect remove_effect = {81, .string_count = 1, .type = TYPE_HASH,
                                            .name = "hash-remove", .replay = replay_remove};

const struct effect *const hash_effects[] = {&hash_put_effect, &remove_effect, NULL};

bool hash_put(struct database *database, struct key *key, struct slice field, struct slice value)
{
    effect_record(database, key, &hash_put_effect, NULL, (struct slice[]){field, value});
    struct dictionary_entry entry;
    bool is_new = !dictionary_find(hash_of(key), field, &entry);
    key->value = is_new ? dictionary_add(hash_of(key), field, value)
                        : dictionary_replace(hash_of(key), &entry, value);
    return is_new;
}

bool hash_remove(struct database *database, struct key *key, struct slice field)
{
    struct dictionary_entry entry;
    if (!dictionary_find(hash_of(key), field, &entry))
        return false;
    effect_record(database, key, &remove_effect, NULL, &field);
    key->value = dictionary_remove(hash_of(key), &entry);
    return true;
}

static void record_field(const struct dictionary_entry *entry, void *run)
{
    effect_run_record(run, &hash_put_effect, NULL, (struct slice[]){entry->name, entry->value});
}

void hash_adopt(struct database *database, struct key *key, struct dictionary *fields)
{
    assert(dictionary_count(hash_of(key)) == 0);
    if (effects_are_followed(database->keyspace))
        dictionary_each(fields, record_field, &(struct effect_run){database, .key = key});
    dictionary_free(hash_of(key));
    key->value = fields;
}
