/* What the list commands share. */
#pragma once

#include "broker/core/call.h"
#include "store/keyspace/list_changes.h"

/* Pushes `count` elements, creating the list under `name` if `key` is NULL, and announces it. */
static inline struct key *list_push_all(struct database *database, struct key *key,
                                        struct slice name, enum sequence_end end,
                                        const struct slice *elements, size_t count)
{
    if (!key)
        key = key_create(database, name, TYPE_LIST);
    for (size_t i = 0; i < count; i++)
        list_push(database, key, end, elements[i]);
    key_changed(database, key, EVENT_LIST, end == SEQUENCE_HEAD ? "lpush" : "rpush");
    return key;
}
