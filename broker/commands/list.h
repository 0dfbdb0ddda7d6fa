/* What the list commands share. */
#pragma once

#include "broker/core/cold.h"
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

/* Brings in the elements that a pop will take: see cold.h. */
static inline bool list_load_end(struct call *call, const struct key *key, enum sequence_end end,
                                 uint64_t most)
{
    struct sequence *list = list_of(key);
    uint64_t count = MIN_OF(most, list->length);
    return count <= list->ends[end].block.count ||
           call_load_range(call, list, end == SEQUENCE_HEAD ? 0 : list->length - count, count);
}

/* May delete `key`. */
static inline void list_drop_and_announce(struct call *call, struct key *key, enum sequence_end end,
                                          uint64_t count)
{
    call->broker->stats.jobs_popped += count;
    list_drop(call->database, key, end, count);
    key_changed(call->database, key, EVENT_LIST, end == SEQUENCE_HEAD ? "lpop" : "rpop");
}
