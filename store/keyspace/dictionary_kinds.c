/* Hashes and sets, which have the same body. */
#include "store/keyspace/hash_changes.h"
#include "store/keyspace/set_changes.h"
#include "store/keyspace/value.h"

static void *create_hash(struct keyspace *keyspace UNUSED)
{
    return dictionary_new(DICTIONARY_PACKED);
}

static void *create_set(struct keyspace *keyspace UNUSED)
{
    return dictionary_new(DICTIONARY_INTEGERS);
}

static void destroy(void *dictionary)
{
    dictionary_free(dictionary);
}

static bool is_spent(const void *dictionary)
{
    return dictionary_count(dictionary) == 0;
}

static void copy(struct database *database, struct key *key, void *source)
{
    (key->type == TYPE_HASH ? hash_adopt : set_adopt)(database, key, dictionary_copy(source));
}

static size_t footprint(void *dictionary, size_t samples)
{
    return dictionary_footprint(dictionary, samples);
}

static const char *encoding(const void *dictionary)
{
    static const char *const names[] = {
        [DICTIONARY_PACKED] = "listpack",
        [DICTIONARY_INTEGERS] = "intset",
        [DICTIONARY_TABLE] = "hashtable",
    };
    return names[dictionary_layout(dictionary)];
}

static bool let_go(void *dictionary)
{
    return dictionary_count(dictionary) > MANY_ALLOCATIONS;
}

const struct value_kind hash_kind = {"hash",    create_hash, destroy, is_spent, copy,
                                     footprint, encoding,    let_go,  NULL};
const struct value_kind set_kind = {"set",     create_set, destroy, is_spent, copy,
                                    footprint, encoding,   let_go,  NULL};
