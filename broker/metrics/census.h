/* What the lists, streams, groups and schedules hold: the totals, and the largest of each by name.
 *
 * A small keyspace is counted on the spot. A large one
 * is counted a little in each turn, and its snapshot is reused until that has taken no more than a
 * hundredth of the time. No block is read from disk. */
#pragma once

#include "broker/core/call.h"

/* Each is ranked by its own size: depth, length, lag and pending together, and parcels. */
enum subject { SUBJECT_LIST, SUBJECT_STREAM, SUBJECT_GROUP, SUBJECT_SCHEDULE, SUBJECT_COUNT };

enum fact {
    FACT_LIST_DEPTH,
    FACT_LIST_BYTES,
    FACT_STREAM_LENGTH,
    FACT_STREAM_BYTES,
    FACT_GROUP_LAG,
    FACT_GROUP_PENDING,
    FACT_GROUP_OLDEST_PENDING_MS, /* since it was delivered; the total is the greatest */
    FACT_GROUP_CONSUMERS,
    FACT_GROUP_RELEASED, /* pending, and held by no consumer */
    FACT_GROUP_DEAD_LETTERED,
    FACT_GROUP_OBSTRUCTED, /* 1 if its dead letters cannot be moved */
    FACT_SCHEDULE_DELAYED,
    FACT_SCHEDULE_LEASED,
    FACT_SCHEDULE_FAILED,
    FACT_COUNT,
};

/* One with a longer name counts in the totals only. */
enum { CENSUS_NAME_MAX_BYTES = 1024 };

struct census_item {
    unsigned database;
    struct slice name, group; /* `name` is the key's */
    uint64_t size;
    uint64_t facts[FACT_COUNT]; /* 0 where they are another subject's */

    /* The rest is only for a census that has a scope. */
    uint64_t readers;     /* a list's waiters, or a stream's groups */
    float growth;         /* in elements a second */
    unsigned kind;        /* of a topic or a concern */
    enum value_type type; /* what a concern's name holds, or is meant to; 0 for no key */
    bool is_of_group;
    uint64_t client_id;
};

struct ranking {
    uint64_t count;        /* of all that there are */
    struct buffer largest; /* of struct census_item *, largest first */
};

struct snapshot {
    int64_t began_us;
    uint64_t totals[FACT_COUNT];
    struct ranking rankings[SUBJECT_COUNT];
    struct ranking idle_lists, concerns, topics; /* empty without a scope */
};

/* What an operator asks about: see inquiries.h. Nothing outside it is counted. */
struct census_scope {
    struct broker *broker;
    bool is_of_topics; /* or else of keys */
    size_t most_names;
    struct glob *glob; /* NULL for all */
    struct permissions *reader;
};

/* `scope` is borrowed. With NULL it is of all keys, and keeps `metrics-max-names` of each subject.
 */
struct census *census_new(struct broker *broker, const struct census_scope *scope);
void census_free(struct census *census);

/* Begins a count, unless one is under way or it is resting. */
void census_refresh(struct census *census);

bool census_is_counting(const struct census *census);

/* Of the latest count, so far. */
int64_t census_cost_us(const struct census *census);

/* For a handler, before its reply. Returns false if the command has been postponed until a count
 * ends. It waits for two seconds at most, and not at all in a transaction or a script: then it gets
 * the snapshot before, or NULL if there is none. A snapshot lasts until the command ends. */
bool census_consult(struct census *census, struct call *call, const struct snapshot **snapshot);
