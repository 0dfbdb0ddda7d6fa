/* Numbered databases of named values.
 *
 * Read a value directly. Change one only through the functions of this folder: each records an
 * effect (see effect.h), which is what reaches the log and the observer, and what recovery
 * replays through the same function. */
#pragma once

#include "store/base/random.h"
#include "store/ds/table.h"
#include "store/log/log.h"

/* Stored in the log: never renumber. */
enum value_type { TYPE_LIST = 1, TYPE_STREAM = 2, TYPE_LIMIT };

struct key {
    void *value; /* struct sequence or struct stream */
    enum value_type type;
    struct table_node node;
};

struct database {
    struct keyspace *keyspace;
    unsigned index;
    struct table keys;
};

/* The classes of keyspace notification. */
enum event_class {
    EVENT_GENERIC = 1 << 0,
    EVENT_LIST = 1 << 1,
    EVENT_STREAM = 1 << 2,
};

struct keyspace_observer {
    /* A client that waits on `key` may now get an answer. Called before the change is made. */
    void (*may_wake)(struct keyspace_observer *observer, struct database *database,
                     const struct key *key);
    /* The same, for every key of a database. */
    void (*may_wake_all)(struct keyspace_observer *observer, struct database *database);
};

struct keyspace {
    struct database *databases;
    unsigned database_count;
    struct log *log;                    /* NULL while the log is being replayed */
    struct keyspace_observer *observer; /* optional */
    struct key *selected;               /* the key that the open record last named */
    struct random random;
};

void keyspace_init(struct keyspace *keyspace, unsigned database_count, uint64_t seed);
void keyspace_close(struct keyspace *keyspace);

struct key *database_find(struct database *database, struct slice name);

static inline struct slice key_name(const struct key *key)
{
    return table_key(&key->node);
}

/* As TYPE names it. */
const char *value_type_name(enum value_type type);

/* Adds an empty value under `name`, which must be unused. */
struct key *key_create(struct database *database, struct slice name, enum value_type type);
void key_delete(struct database *database, struct key *key);
void database_flush(struct database *database);

/* Ends a command's changes to `key`: announces `event`, Redis's name for what was done, and then
 * deletes the key if it is a collection that has become empty. An empty stream stays. */
void key_changed(struct database *database, struct key *key, enum event_class event_class,
                 const char *event);
