#include "store/keyspace/deadlines.h"

const struct btree_type key_deadline_type = {.item_size = sizeof(struct key_deadline)};

static int deadline_order(const void *item, const void *wanted)
{
    const struct key_deadline *left = item, *right = wanted;
    if (left->due_ms != right->due_ms)
        return left->due_ms < right->due_ms ? -1 : 1;
    return ((uintptr_t)left->key > (uintptr_t)right->key) -
           ((uintptr_t)left->key < (uintptr_t)right->key);
}

void deadlines_add(struct btree *deadlines, struct key *key, int64_t due_ms)
{
    struct key_deadline deadline = {due_ms, key};
    struct btree_cursor cursor;
    btree_seek(deadlines, deadline_order, &deadline, &cursor);
    btree_insert(&cursor, &deadline);
}

void deadlines_remove(struct btree *deadlines, struct key *key, int64_t due_ms)
{
    struct btree_cursor cursor;
    btree_seek(deadlines, deadline_order, &(struct key_deadline){due_ms, key}, &cursor);
    btree_remove(&cursor, 1);
}

const struct key_deadline *deadlines_seek(struct btree *deadlines, int64_t due_ms,
                                          struct btree_cursor *cursor)
{
    return btree_seek(deadlines, deadline_order, &(struct key_deadline){due_ms, NULL}, cursor);
}

const struct key_deadline *deadlines_first(struct btree *deadlines)
{
    struct btree_cursor cursor;
    return btree_first(deadlines, &cursor);
}
