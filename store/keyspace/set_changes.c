#include "store/keyspace/set_changes.h"

#include <assert.h>

#include "store/keyspace/effect_run.h"

/* | member | */
static bool replay_add(struct database *database, struct key *key, const struct operands *operands)
{
    set_add(database, key, operands->strings[0]);
    return true;
}

/* | member | */
static bool replay_remove(struct database *database, struct key *key,
                          const struct operands *operands)
{
    set_remove(database, key, operands->strings[0]);
    return true;
}

const struct effect set_add_effect = {96, .string_count = 1, .type = TYPE_SET, .name = "set-add",
                                      .replay = replay_add};
static const struct effect remove_effect = {97, .string_count = 1, .type = TYPE_SET,
                                            .name = "set-remove", .replay = replay_remove};

const struct effect *const set_effects[] = {&set_add_effect, &remove_effect, NULL};

bool set_add(struct database *database, struct key *key, struct slice member)
{
    if (set_has(key, member))
        return false;
    effect_record(database, key, &set_add_effect, NULL, &member);
    key->value = dictionary_add(set_of(key), member, SLICE(""));
    return true;
}

void set_remove_entry(struct database *database, struct key *key,
                      const struct dictionary_entry *entry)
{
    effect_record(database, key, &remove_effect, NULL, &entry->name);
    key->value = dictionary_remove(set_of(key), entry);
}

bool set_remove(struct database *database, struct key *key, struct slice member)
{
    struct dictionary_entry entry;
    if (!dictionary_find(set_of(key), member, &entry))
        return false;
    set_remove_entry(database, key, &entry);
    return true;
}

static void record_member(const struct dictionary_entry *entry, void *run)
{
    effect_run_record(run, &set_add_effect, NULL, &entry->name);
}

void set_adopt(struct database *database, struct key *key, struct dictionary *members)
{
    assert(dictionary_count(set_of(key)) == 0);
    if (effects_are_followed(database->keyspace))
        dictionary_each(members, record_member, &(struct effect_run){database, .key = key});
    dictionary_free(set_of(key));
    key->value = members;
}
