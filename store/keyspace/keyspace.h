/* Numbered databases of named values.
 *
 * Read a value directly. Change one only through the functions of this folder: each records an
 * effect (see effect.h), which is what reaches the log and the observer, and what recovery
 * replays through the same function. */
#pragma once

#include "store/base/random.h"
#include "store/blocks/backlog.h"
#include "store/ds/btree.h"
#include "store/ds/table.h"
#include "store/keyspace/lookahead.h"
#include "store/log/log.h"
#include "store/types/parcel.h"

/* Stored in the log: never renumber. */
enum value_type {
    TYPE_LIST = 1,
    TYPE_STREAM = 2,
    TYPE_STRING = 3,
    TYPE_HASH = 4,
    TYPE_SET = 5,
    TYPE_ZSET = 6,
    TYPE_SCHEDULE = 7, /* in the databases of schedules only: see schedule_changes.h */
    TYPE_LIMIT,
};

enum { DATABASES_MAX = 65536 };

/* What is added to a database's index to give that of its schedules. Stored in the log. */
enum { SCHEDULES_INDEX = 65536 };

/* The index of the database of staged keys (see ledger.h), which has schedules like any other.
 * Stored in the log. */
enum { STAGED_INDEX = 2 * SCHEDULES_INDEX };

/* Given the index of either database of a pair, that of the one of values. */
static inline uint64_t values_index_of(uint64_t index)
{
    return index & ~(uint64_t)SCHEDULES_INDEX;
}

enum { KEY_GENERATION_BITS = 27, KEY_GENERATION_MASK = (1 << KEY_GENERATION_BITS) - 1 };

struct key {
    void *value;        /* whatever its type's *_changes.h says */
    int64_t expires_ms; /* the last Unix millisecond of its life; 0 for no end */
    uint32_t usage;     /* see usage.h */
    unsigned type : 4;  /* enum value_type */
    unsigned is_being_saved : 1;
    unsigned generation : KEY_GENERATION_BITS; /* the keyspace's, once it needs no saving */
    struct table_node node;
};

/* How far a checkpoint has got with a database's keys. It follows them through SWAPDB. */
struct database_saving {
    unsigned origin; /* the database that they were in when it began */
    uint64_t cursor;
    bool is_scanned;
};

struct database {
    struct keyspace *keyspace;
    unsigned index;
    struct table keys;
    struct btree expiring; /* see expiry.h */
    struct btree alarms;   /* see alarm.h */
    struct btree by_slot;  /* see slot_index.h */
    struct database_saving saving;
    uint64_t parcel_counts[PARCEL_STATES]; /* if it holds schedules */
};

/* The classes of keyspace notification. */
enum event_class {
    EVENT_GENERIC = 1 << 0,
    EVENT_STRING = 1 << 1,
    EVENT_LIST = 1 << 2,
    EVENT_SET = 1 << 3,
    EVENT_HASH = 1 << 4,
    EVENT_ZSET = 1 << 5,
    EVENT_EXPIRED = 1 << 6,
    EVENT_EVICTED = 1 << 7,
    EVENT_STREAM = 1 << 8,
    EVENT_MISS = 1 << 9,
    EVENT_NEW = 1 << 10,
};

struct keyspace_observer {
    /* `key` is being added, changed or removed. `flags` are those of the effect. */
    void (*changing)(struct keyspace_observer *observer, struct database *database,
                     const struct key *key, unsigned flags);
    /* All of a database's keys are about to give way to those of `successor`, or to none. */
    void (*replacing)(struct keyspace_observer *observer, struct database *database,
                      struct database *successor);
    /* Called for the classes in `announced_classes` only. */
    void (*announce)(struct keyspace_observer *observer, const struct database *database,
                     struct slice name, const char *event);
};

/* A checkpoint under way. */
struct keyspace_saver {
    void (*save_key)(struct keyspace_saver *saver, unsigned database, struct key *key);
    /* A key that `is_being_saved` is now `moved`, or is gone if that is NULL. */
    void (*key_moved)(struct keyspace_saver *saver, struct key *key, struct key *moved);
};

enum usage_kind { USAGE_RECENCY, USAGE_FREQUENCY };

/* See lease_clock.h. */
struct lease_clock {
    int64_t origin_ms;   /* the Unix time at which it would have read 0; 0 while it stands still */
    int64_t recorded_ms; /* the last reading in the log */
};

struct keyspace {
    /* `database_count` of values, as many of schedules, and last the staged pair. */
    struct database *databases;
    unsigned database_count;
    struct log *log;                    /* NULL while the log is being replayed */
    struct keyspace_observer *observer; /* optional */
    unsigned announced_classes;
    struct key *selected; /* the key that the open record last named */
    struct random random;
    struct lookahead lookahead;
    struct backlog backlog;

    struct keyspace_saver *saver; /* or NULL */
    uint32_t generation;          /* counts checkpoints */
    uint64_t recipe_bytes;        /* what recipes have read since the last one began */
    struct chain discarded;       /* see reclaim.h */
    struct worker disposer;

    int64_t now_ms;            /* 0 while the log is being replayed, so that nothing expires */
    int64_t soonest_expiry_ms; /* no key expires before this */
    int64_t soonest_alarm_ms;  /* no alarm rings before this */
    uint64_t expired_count;
    bool keeps_expired; /* look-ups only hide such keys; nothing may be written meanwhile */

    struct buffer terms;   /* of struct term: see history.h */
    struct ledger *ledger; /* NULL outside a cluster: see ledger.h */
    struct lease_clock lease_clock;
    uint64_t last_serial, serial_offset; /* see keyspace_issue_serial */

    bool has_uncounted_change; /* set by the observer */
    uint64_t change_count;

    enum usage_kind usage_kind;
    uint32_t started_ticks; /* when recovery ended */
    bool usage_frozen;      /* look-ups do not count as uses */
};

void keyspace_init(struct keyspace *keyspace, unsigned database_count, uint64_t seed);
void keyspace_close(struct keyspace *keyspace);

/* The length of `databases`, without the staged pair. */
static inline unsigned keyspace_database_total(const struct keyspace *keyspace)
{
    return 2 * keyspace->database_count;
}

/* With it. */
static inline unsigned keyspace_saved_total(const struct keyspace *keyspace)
{
    return keyspace_database_total(keyspace) + 2;
}

static inline struct database *keyspace_staged(const struct keyspace *keyspace)
{
    return &keyspace->databases[keyspace_database_total(keyspace)];
}

/* The database of either sort that has that index, or NULL. */
struct database *keyspace_database(struct keyspace *keyspace, uint64_t index);

static inline bool database_holds_schedules(const struct database *database)
{
    return database->index & SCHEDULES_INDEX;
}

static inline bool database_is_staged(const struct database *database)
{
    return UNLIKELY(database->index >= STAGED_INDEX);
}

/* Given either database of a pair, these return the one of values and the one of schedules. */
static inline struct database *database_values(const struct database *database)
{
    if (database_is_staged(database))
        return keyspace_staged(database->keyspace);
    return &database->keyspace->databases[database->index % SCHEDULES_INDEX];
}

static inline struct database *database_schedules(const struct database *database)
{
    if (database_is_staged(database))
        return keyspace_staged(database->keyspace) + 1;
    return database_values(database) + database->keyspace->database_count;
}

/* Frees every key now, recording nothing. */
void keyspace_empty(struct keyspace *keyspace);

/* Counts all that has changed since the last call as one change, and returns the total. */
static inline uint64_t keyspace_count_change(struct keyspace *keyspace)
{
    keyspace->change_count += keyspace->has_uncounted_change;
    keyspace->has_uncounted_change = false;
    return keyspace->change_count;
}

/* Whether an effect may name the keys that its result is made from. Replay finds those as they were
 * only outside a checkpoint's saving, a follower takes its checkpoints when it likes, and a slot
 * moves without the others. */
static inline bool keyspace_takes_recipes(const struct keyspace *keyspace)
{
    return !keyspace->saver && buffer_size(&keyspace->terms) == 0 && !keyspace->ledger;
}

/* Lets a checkpoint have the key as it is, before it changes. */
static inline void key_preserve(struct keyspace *keyspace, unsigned origin, struct key *key)
{
    if (UNLIKELY(keyspace->saver) && key->generation != keyspace->generation)
        keyspace->saver->save_key(keyspace->saver, origin, key);
}

/* Both delete a key whose time is up, and return NULL for it. Only the first counts as a use. */
struct key *database_find(struct database *database, struct slice name);
struct key *database_peek(struct database *database, struct slice name);

static inline struct key *key_of(const struct table_node *node)
{
    return CONTAINER_OF(node, struct key, node);
}

static inline struct slice key_name(const struct key *key)
{
    return table_key(&key->node);
}

/* Adds an empty value under `name`, which must be unused. */
struct key *key_create(struct database *database, struct slice name, enum value_type type);

/* The same, in place of `old` if that is not NULL. `name` must not point into `old`. */
struct key *key_overwrite(struct database *database, struct key *old, struct slice name,
                          enum value_type type);

/* Gives `key` another name or database, in place of `old` if that is not NULL. Returns the key as
 * it now is. */
struct key *key_move(struct database *database, struct key *key, struct database *to,
                     struct key *old, struct slice name);

/* Deletes `key`, and then announces `event` unless that is NULL. */
void key_delete(struct database *database, struct key *key, enum event_class event_class,
                const char *event);

/* For this folder: these put a key into a database and its indexes, or take it out, and record
 * nothing. */
void key_attach(struct database *database, struct key *key);
void key_detach(struct database *database, struct key *key);

static inline void database_tell_observer(struct database *database, const struct key *key,
                                          unsigned flags)
{
    struct keyspace_observer *observer = database->keyspace->observer;
    if (observer && !database_is_staged(database))
        observer->changing(observer, database, key, flags);
}

/* Both take databases of values, and do the same to their schedules. */
void database_flush(struct database *database);
void database_swap(struct database *database, struct database *other);

/* Sends a keyspace notification. `event` is Redis's name for what was done. */
static inline void database_announce(const struct database *database, struct slice name,
                                     enum event_class event_class, const char *event)
{
    struct keyspace *keyspace = database->keyspace;
    if (UNLIKELY(keyspace->announced_classes & event_class) && !database_is_staged(database))
        keyspace->observer->announce(keyspace->observer, database, name, event);
}

/* Ends a command's changes to `key`: announces `event`, and then deletes the key if it is a
 * collection that has become empty. An empty stream stays. */
void key_changed(struct database *database, struct key *key, enum event_class event_class,
                 const char *event);
