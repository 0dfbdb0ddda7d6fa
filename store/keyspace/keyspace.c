#include "store/keyspace/keyspace.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/blocks/sequence.h"
#include "store/keyspace/key_effects.h"
#include "store/types/stream.h"

static void *list_create(void)
{
    struct sequence *list = memory_alloc(sizeof *list);
    sequence_init(list);
    return list;
}

static void list_destroy(void *list)
{
    sequence_close(list);
    free(list);
}

static bool list_is_spent(const void *list)
{
    return ((const struct sequence *)list)->length == 0;
}

static void *stream_create(void)
{
    return stream_new();
}

static void stream_destroy(void *stream)
{
    stream_free(stream);
}

static const struct {
    const char *name;
    void *(*create)(void);
    void (*destroy)(void *value);
    bool (*is_spent)(const void *value); /* optional: whether its key should go */
} value_types[TYPE_LIMIT] = {
    [TYPE_LIST] = {"list", list_create, list_destroy, list_is_spent},
    [TYPE_STREAM] = {"stream", stream_create, stream_destroy, NULL},
};

const char *value_type_name(enum value_type type)
{
    return value_types[type].name;
}

static void key_free(struct table_node *node, void *context UNUSED)
{
    struct key *key = CONTAINER_OF(node, struct key, node);
    value_types[key->type].destroy(key->value);
    free(key);
}

void keyspace_init(struct keyspace *keyspace, unsigned database_count, uint64_t seed)
{
    *keyspace = (struct keyspace){
        .databases = memory_zeroed(database_count * sizeof(struct database)),
        .database_count = database_count,
        .random = {seed},
    };
    for (unsigned i = 0; i < database_count; i++)
        keyspace->databases[i] = (struct database){.keyspace = keyspace, .index = i};
}

void keyspace_close(struct keyspace *keyspace)
{
    for (unsigned i = 0; i < keyspace->database_count; i++)
        table_clear(&keyspace->databases[i].keys, key_free, NULL);
    free(keyspace->databases);
}

struct key *database_find(struct database *database, struct slice name)
{
    struct table_node *node = table_find(&database->keys, name);
    return node ? CONTAINER_OF(node, struct key, node) : NULL;
}

struct key *key_create(struct database *database, struct slice name, enum value_type type)
{
    struct keyspace *keyspace = database->keyspace;
    struct key *key = TABLE_ENTRY_NEW(struct key, node, name);
    key->type = type;
    key->value = value_types[type].create();
    table_add(&database->keys, &key->node);

    if (keyspace->log)
        effect_append(keyspace, &create_effect, (uint64_t[]){database->index, type}, &name);
    keyspace->selected = key;
    if (keyspace->observer)
        keyspace->observer->may_wake(keyspace->observer, database, key);
    return key;
}

void key_delete(struct database *database, struct key *key)
{
    struct keyspace *keyspace = database->keyspace;
    if (key->type == TYPE_STREAM && keyspace->observer)
        keyspace->observer->may_wake(keyspace->observer, database, key);
    effect_record(database, key, &delete_effect, NULL, NULL);
    keyspace->selected = NULL;
    table_remove(&database->keys, &key->node);
    key_free(&key->node, NULL);
}

void database_flush(struct database *database)
{
    struct keyspace *keyspace = database->keyspace;
    if (database->keys.count == 0)
        return;
    if (keyspace->observer)
        keyspace->observer->may_wake_all(keyspace->observer, database);
    if (keyspace->log)
        effect_append(keyspace, &flush_effect, (uint64_t[]){database->index}, NULL);
    keyspace->selected = NULL;
    table_clear(&database->keys, key_free, NULL);
}

void key_changed(struct database *database, struct key *key, enum event_class event_class UNUSED,
                 const char *event UNUSED)
{
    if (value_types[key->type].is_spent && value_types[key->type].is_spent(key->value))
        key_delete(database, key);
}

static bool replay_select(struct database *database, struct key *key UNUSED,
                          const struct operands *operands)
{
    database->keyspace->selected = database_find(database, operands->strings[0]);
    return database->keyspace->selected != NULL;
}

static bool replay_create(struct database *database, struct key *key UNUSED,
                          const struct operands *operands)
{
    uint64_t type = operands->numbers[1];
    if (type == 0 || type >= TYPE_LIMIT || database_find(database, operands->strings[0]))
        return false;
    key_create(database, operands->strings[0], (enum value_type)type);
    return true;
}

static bool replay_flush(struct database *database, struct key *key UNUSED,
                         const struct operands *operands UNUSED)
{
    database_flush(database);
    return true;
}

static bool replay_delete(struct database *database, struct key *key,
                          const struct operands *operands UNUSED)
{
    key_delete(database, key);
    return true;
}

const struct effect select_effect = {1, 1, 1, EFFECT_ON_DATABASE, 0, "select", replay_select};
const struct effect create_effect = {2, 2, 1, EFFECT_ON_DATABASE, 0, "create", replay_create};
const struct effect flush_effect = {3, 1, 0, EFFECT_ON_DATABASE, 0, "flush", replay_flush};
const struct effect delete_effect = {4, 0, 0, 0, 0, "delete", replay_delete};

const struct effect *const key_effects[] = {&select_effect, &create_effect, &flush_effect,
                                            &delete_effect, NULL};
