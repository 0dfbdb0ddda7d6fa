#include "store/keyspace/reclaim.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/keyspace/value.h"

enum { KEYS_PER_STEP = 64, LARGE_TREE = 100000 };

struct disposal {
    struct job job;
    void (*destroy)(void *value);
    void *value;
};

struct discarded {
    struct link link;
    struct table keys;
    uint64_t cursor;
    unsigned origin;
    uint32_t generation; /* a checkpoint begun since does not hold these keys */
};

static void run_disposal(struct job *job)
{
    struct disposal *disposal = CONTAINER_OF(job, struct disposal, job);
    disposal->destroy(disposal->value);
}

static void end_disposal(struct job *job)
{
    free(CONTAINER_OF(job, struct disposal, job));
}

void keyspace_dispose(struct keyspace *keyspace, void (*destroy)(void *value), void *value,
                      bool is_large)
{
    if (!is_large || !keyspace->disposer.waker)
        return destroy(value);
    struct disposal *disposal = memory_alloc(sizeof *disposal);
    *disposal = (struct disposal){{.run = run_disposal, .done = end_disposal}, destroy, value};
    worker_submit(&keyspace->disposer, &disposal->job);
}

void key_free(struct keyspace *keyspace, struct key *key)
{
    if (UNLIKELY(key->is_being_saved))
        keyspace->saver->key_moved(keyspace->saver, key, NULL);
    const struct value_kind *kind = key_kind(key);
    keyspace_dispose(keyspace, kind->destroy, key->value, kind->let_go && kind->let_go(key->value));
    free(key);
}

static void destroy_tree(void *tree)
{
    btree_clear(tree, NULL);
    free(tree);
}

static void collect(struct table_node *node, void *nodes)
{
    *BUFFER_PUSH(nodes, struct table_node *) = node;
}

static void free_some(struct keyspace *keyspace, struct discarded *discarded)
{
    struct buffer found = {0};
    for (int i = 0; i < KEYS_PER_STEP && discarded->keys.count > 0; i++) {
        discarded->cursor = table_scan(&discarded->keys, discarded->cursor, collect, &found);
        struct table_node **nodes = buffer_begin(&found);
        for (size_t at = 0; at < BUFFER_COUNT(&found, struct table_node *); at++) {
            if (discarded->generation == keyspace->generation)
                key_preserve(keyspace, discarded->origin, key_of(nodes[at]));
            table_remove(&discarded->keys, nodes[at]);
            key_free(keyspace, key_of(nodes[at]));
        }
        buffer_clear(&found);
    }
    buffer_close(&found);
    if (discarded->keys.count == 0) {
        link_remove(&discarded->link);
        free(discarded);
    }
}

/* Empties a tree whose items own nothing. */
static void discard_tree(struct keyspace *keyspace, struct btree *tree)
{
    struct btree *taken = memory_alloc(sizeof *taken);
    *taken = *tree;
    *tree = (struct btree){.type = tree->type};
    keyspace_dispose(keyspace, destroy_tree, taken, taken->weight > LARGE_TREE);
}

void database_discard(struct database *database)
{
    struct keyspace *keyspace = database->keyspace;
    discard_tree(keyspace, &database->expiring);
    discard_tree(keyspace, &database->alarms);
    discard_tree(keyspace, &database->by_slot);

    struct discarded *discarded = memory_alloc(sizeof *discarded);
    *discarded = (struct discarded){.keys = database->keys,
                                    .origin = database->saving.origin,
                                    .generation = keyspace->generation};
    database->keys = (struct table){0};
    memset(database->parcel_counts, 0, sizeof database->parcel_counts);
    chain_append(&keyspace->discarded, &discarded->link);
    free_some(keyspace, discarded);
}

bool keyspace_reclaim(struct keyspace *keyspace)
{
    struct link *first = chain_first(&keyspace->discarded);
    if (first)
        free_some(keyspace, CONTAINER_OF(first, struct discarded, link));
    return !chain_is_empty(&keyspace->discarded);
}
