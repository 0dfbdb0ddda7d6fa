/* The tree is one of deadlines, with the slot in place of the time. */
#include "store/keyspace/slot_index.h"

#include "store/keyspace/deadlines.h"
#include "store/keyspace/ledger.h"

void slot_index_add(struct database *database, struct key *key)
{
    deadlines_add(&database->by_slot, key, slot_of(key_name(key)));
}

void slot_index_remove(struct database *database, struct key *key)
{
    deadlines_remove(&database->by_slot, key, slot_of(key_name(key)));
}

struct key *slot_index_any(struct database *database, unsigned slot)
{
    struct btree_cursor cursor;
    const struct key_deadline *first = deadlines_seek(&database->by_slot, slot, &cursor);
    return first && first->due_ms == slot ? first->key : NULL;
}

static uint64_t count_before(struct database *database, unsigned slot)
{
    struct btree_cursor cursor;
    return deadlines_seek(&database->by_slot, slot, &cursor) ? btree_rank(&cursor)
                                                             : database->by_slot.weight;
}

uint64_t slot_key_count(struct database *database, unsigned slot)
{
    return count_before(database, slot + 1) - count_before(database, slot);
}

void slot_list_keys(struct database *database, unsigned slot, size_t limit, struct buffer *keys)
{
    struct btree_cursor cursor;
    for (const struct key_deadline *at = deadlines_seek(&database->by_slot, slot, &cursor);
         at && at->due_ms == slot && limit > 0; at = btree_next(&cursor), limit--)
        *BUFFER_PUSH(keys, struct key *) = at->key;
}
