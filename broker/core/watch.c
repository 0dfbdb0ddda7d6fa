#include "broker/core/watch.h"

#include <stdlib.h>

/* Counting changes makes one cost the same however many clients watch. */
struct watched_key {
    struct database *database;
    size_t watcher_count;
    uint64_t changes;
    struct table_node node;
};

struct watch {
    struct watched_key *key;
    uint64_t changes_before;
};

static struct watched_key *watched_key_of(struct table_node *node)
{
    return CONTAINER_OF(node, struct watched_key, node);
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
    const struct watch *watches = buffer_begin(&client->watches);
    size_t count = BUFFER_COUNT(&client->watches, struct watch);
    if (count > 0 && watches[count - 1].key == key)
        return;
    key->watcher_count++;
    *BUFFER_PUSH(&client->watches, struct watch) = (struct watch){key, key->changes};
}

void watch_clear(struct client *client)
{
    const struct watch *watches = buffer_begin(&client->watches);
    for (size_t i = 0; i < BUFFER_COUNT(&client->watches, struct watch); i++) {
        struct watched_key *key = watches[i].key;
        if (--key->watcher_count == 0) {
            table_remove(&client->broker->watched[key->database->index], &key->node);
            free(key);
        }
    }
    buffer_close(&client->watches);
}

bool watch_is_broken(struct client *client)
{
    const struct watch *watches = buffer_begin(&client->watches);
    for (size_t i = 0; i < BUFFER_COUNT(&client->watches, struct watch); i++) {
        struct watched_key *key = watches[i].key;
        database_peek(key->database, table_key(&key->node));
        if (key->changes != watches[i].changes_before)
            return true;
    }
    return false;
}

void watch_key_changed(struct broker *broker, const struct database *database,
                       const struct key *key)
{
    struct table_node *node =
        table_find_hashed(&broker->watched[database->index], key_name(key), key->node.hash);
    if (node)
        watched_key_of(node)->changes++;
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
