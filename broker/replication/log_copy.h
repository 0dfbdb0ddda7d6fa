/* A follower's log, which is a prefix of some leader's. A record is written as it arrives and
 * applied once it is committed, so readers never wait, and a tail that the next leader lacks is cut
 * from the disk alone. Only a node that has led or restarted has applied more than that.
 *
 * A failure here leaves the broker unusable, and the process must exit. */
#pragma once

#include "broker/core/broker.h"
#include "store/keyspace/history.h"
#include "store/keyspace/replay.h"

struct rebuild_counts {
    uint64_t rebuilds, full_copies;
};

struct log_copy {
    struct broker *broker;
    struct rebuild_counts *counts;
    struct buffer terms;     /* of the log that it is a prefix of */
    struct buffer unapplied; /* each record is | size 8 | body | */
    struct replay replay;
};

/* Nothing else may write to the log or the keyspace until it is closed. */
void log_copy_open(struct log_copy *copy, struct broker *broker, struct rebuild_counts *counts);
void log_copy_close(struct log_copy *copy);

struct history log_copy_history(const struct log_copy *copy);
uint64_t log_copy_highest_epoch(const struct log_copy *copy);

/* Up to where its records are known to be committed. No leader may lack those. */
uint64_t log_copy_floor(const struct log_copy *copy);

/* Whether there is neither a key nor a record that might bring one. */
bool log_copy_is_empty(const struct log_copy *copy);

/* Drops the records from `position` on, which is at the floor or past it. Earlier ones that are
 * waiting for room on the disk may go too. `terms` are the new leader's. */
bool log_copy_cut(struct log_copy *copy, uint64_t position, const struct buffer *terms,
                  struct error *error);

/* Replaces everything by the files that incoming.h has kept. */
bool log_copy_replace(struct log_copy *copy, const char *set_aside, const struct buffer *terms,
                      struct error *error);

void log_copy_append(struct log_copy *copy, struct slice body);

/* Whether to take no more records for now, because its disk or its keyspace is behind. */
bool log_copy_is_full(const struct log_copy *copy);

/* Applies committed records for a few milliseconds. */
bool log_copy_apply(struct log_copy *copy, struct error *error);
bool log_copy_can_apply(const struct log_copy *copy);

/* Applies the rest too, for a node that is about to lead. */
bool log_copy_apply_all(struct log_copy *copy, struct error *error);
