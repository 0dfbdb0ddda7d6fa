#include "store/check/sequences.h"

#include <stdlib.h>

#include "store/keyspace/value.h"

struct collector {
    struct database *database;
    struct buffer keys;
};

static void collect(struct table_node *node, void *context)
{
    struct collector *collector = context;
    if (key_sequence(key_of(node)))
        *BUFFER_PUSH(&collector->keys, struct placed_key) =
            (struct placed_key){collector->database, key_of(node)};
}

static int compare_places(const void *left, const void *right)
{
    const struct placed_key *a = left, *b = right;
    if (a->database != b->database)
        return a->database->index < b->database->index ? -1 : 1;
    return slice_compare(key_name(a->key), key_name(b->key));
}

struct buffer sequence_keys(struct keyspace *keyspace)
{
    struct collector collector = {0};
    for (unsigned i = 0; i < keyspace_saved_total(keyspace); i++) {
        collector.database = &keyspace->databases[i];
        table_each(&collector.database->keys, collect, &collector);
    }
    if (collector.keys.data)
        qsort(collector.keys.data, BUFFER_COUNT(&collector.keys, struct placed_key),
              sizeof(struct placed_key), compare_places);
    return collector.keys;
}

const struct placed_key *placed_key_take(struct buffer *keys)
{
    if (buffer_size(keys) == 0) {
        buffer_close(keys);
        return NULL;
    }
    const struct placed_key *first = buffer_begin(keys);
    keys->start += sizeof *first;
    return first;
}
