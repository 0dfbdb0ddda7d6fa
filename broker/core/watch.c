#include "broker/core/watch.h"

#include <stdlib.h>

#include "broker/core/router.h"

/* Counting changes makes one cost the same however many clients watch. */
struct watched_key {
    struct database *database;
    size_t watcher_count;
    uint64_t changes;
    struct table_node node;
};

/* In its client's `watches`, under the address of `key`. */
struct watch {
    struct watched_key *key;
    uint64_t changes_before;
    struct table_node node;
};

static struct watched_key *watched_key_of(struct table_node *node)
{
    return CONTAINER_OF(node, struct watched_key, node);
}

/* Each watcher of a key is charged as if it were the only one. */
static size_t watch_bytes(const struct watched_key *key)
{
    return sizeof(struct watch) + sizeof *key + table_key(&key->node).size;
}

void watch_add(struct client *client, struct database *database, struct slice name)
{
    /* A key that has already expired goes now, so that its going is not a change. */
    database_peek(database, name);

    struct table *watched = &client->broker->watched[database->index];
    struct table_node *node = table_find(watched, name);
    struct watched_key *key =
        node ? watched_key_of(node) : TABLE_ENTRY_NEW(struct watched_key, node, name);
    if (!node) {
        key->database = database;
        table_add(watched, &key->node);
    }
    uintptr_t address = (uintptr_t)key;
    struct slice identity = {(const char *)&address, sizeof address};
    if (table_find_hashed(&client->watches, identity, key->node.hash))
        return;
    struct watch *watch = TABLE_ENTRY_NEW(struct watch, node, identity);
    watch->key = key;
    watch->changes_before = key->changes;
    watch->node.hash = key->node.hash;
    client->broker->watching_clients += client->watches.count == 0;
    table_add_hashed(&client->watches, &watch->node);
    key->watcher_count++;
    client_charge(client, watch_bytes(key));
}

static void watch_free(struct table_node *node, void *context)
{
    struct client *client = context;
    struct watch *watch = CONTAINER_OF(node, struct watch, node);
    struct watched_key *key = watch->key;
    client_discharge(client, watch_bytes(key));
    if (--key->watcher_count == 0) {
        table_remove(&client->broker->watched[key->database->index], &key->node);
        free(key);
    }
    free(watch);
}

void watch_clear(struct client *client)
{
    if (client->watches.count == 0)
        return;
    client->broker->watching_clients--;
    table_clear(&client->watches, watch_free, client);
}

/* A slot that is changing hands may already be taking writes elsewhere. */
static void check_watch(struct table_node *node, void *broken)
{
    const struct watch *watch = CONTAINER_OF(node, struct watch, node);
    struct database *database = watch->key->database;
    struct slice name = table_key(&watch->key->node);
    bool is_served =
        name_is_served(CONTAINER_OF(database->keyspace, struct broker, keyspace), name);
    if (is_served)
        database_peek(database, name);
    *(bool *)broken |= !is_served || watch->key->changes != watch->changes_before;
}

bool watch_is_broken(struct client *client)
{
    bool broken = false;
    table_each(&client->watches, check_watch, &broken);
    return broken;
}

void watch_key_changed(struct broker *broker, const struct database *database,
                       const struct key *key)
{
    struct table_node *node =
        table_find_hashed(&broker->watched[database->index], key_name(key), key->node.hash);
    if (node)
        watched_key_of(node)->changes++;
}

static void note_if_left(struct table_node *node, void *slots)
{
    watched_key_of(node)->changes += slot_set_has(slots, slot_of(table_key(node)));
}

void watch_slots_left(struct broker *broker, struct slot_set *slots)
{
    table_each(&broker->watched[0], note_if_left, slots);
}

static bool holds(struct database *database, const struct table_node *name)
{
    return database && table_find_hashed(&database->keys, table_key(name), name->hash);
}

static void note_replacement(struct table_node *node, void *successor)
{
    struct watched_key *key = watched_key_of(node);
    key->changes += holds(key->database, node) || holds(successor, node);
}

void watch_database_replaced(struct broker *broker, struct database *database,
                             struct database *successor)
{
    table_each(&broker->watched[database->index], note_replacement, successor);
}
