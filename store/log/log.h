/* The write-ahead log: a stream of checksummed records, written and synced off the calling thread.
 *
 * A position is a byte offset into that stream, counted from the first record ever written. A
 * record holds the effects of one or more whole commands, and survives a crash whole or not at
 * all. Everything here is called from the thread that owns the keyspace. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"
#include "store/base/error.h"
#include "store/base/logger.h"
#include "store/base/waker.h"

struct ballast;
struct disk;

/* What it takes for a record to count as committed. */
enum log_sync {
    LOG_SYNC_ALWAYS,   /* written and synced */
    LOG_SYNC_EVERYSEC, /* written; a sync follows within a second */
    LOG_SYNC_NO,       /* written */
};

struct log_options {
    struct disk *disk; /* NULL keeps nothing: a record commits as it is submitted, with no wake */
    struct logger *logger;
    enum log_sync sync;
    size_t file_bytes; /* start a new file past this size; 0 for the default */

    /* Woken when more is committed, or the log fails. With NULL no thread starts, and the caller
     * does the writing with log_write_submitted. */
    struct waker *waker;

    /* Given the body of each recovered record, in order. */
    bool (*replay)(void *context, struct slice body, struct error *error);
    void *context;

    uint64_t start;   /* replay begins here; what lies before is not read */
    uint64_t durable; /* a position known to have been synced: to end before it is damage */

    struct ballast *ballast; /* to draw on when the disk is full; may be NULL */
};

struct log_tap {
    /* Sees each record that is submitted, before it is written. */
    void (*sealed)(struct log_tap *tap, uint64_t position, struct slice body);
};

struct log {
    struct buffer record;      /* the body of the open record: append effects here */
    uint64_t sealed;           /* the position where the open record will begin */
    struct log_writer *writer; /* NULL without a disk */
    uint64_t recovered_from;   /* where the first file that was replayed begins */
    uint64_t handed_bytes;     /* all the memory ever given to the writer, less what it gave back */

    struct log_tap *tap;      /* optional */
    uint64_t unapplied_bytes; /* of the records from `sealed` on, which a follower has received */
    bool awaits_agreement;    /* a record counts as committed only once other nodes have it */
    uint64_t agreed;          /* which is up to here */

    enum log_sync sync;
    bool was_promised_sync; /* the open record was begun under LOG_SYNC_ALWAYS */
    bool has_unsynced;      /* something was queued, and no sync since */
    uint64_t received_at_tick;
    int64_t busy_at_ms, synced_at_ms;
};

/* Replays what the disk holds and makes ready to append. A torn tail is dropped. Damage anywhere
 * else fails, naming the file and offset, and changes nothing on disk. */
bool log_open(struct log *log, const struct log_options *options, struct error *error);

/* Submits, writes and syncs everything, and marks the shutdown as clean. Frees the log either way.
 */
bool log_close(struct log *log, struct error *error);

/* Everything appended so far is committed once log_committed reaches this. */
static inline uint64_t log_position(const struct log *log)
{
    /* Commits advance by whole records, so one byte into the open record stands for all of it. */
    return log->sealed + (log->record.end > 0);
}

/* Seals the open record, if it holds anything, and queues it for writing. Call between commands. */
void log_submit(struct log *log);

/* On this node's disk. */
uint64_t log_committed(const struct log *log);

/* How much of what the keyspace holds is committed for good, and may be shown. */
static inline uint64_t log_agreed(const struct log *log)
{
    uint64_t committed = log_committed(log);
    return log->awaits_agreement ? MIN_OF(MIN_OF(committed, log->sealed), log->agreed) : committed;
}

/* For a follower, whose open record stays empty: queues a leader's record for writing. `sealed`
 * moves past it only once it has been applied. */
void log_receive(struct log *log, struct slice body);
void log_note_applied(struct log *log, size_t body_bytes);

static inline uint64_t log_received(const struct log *log)
{
    return log->sealed + log->unapplied_bytes;
}

/* How much of `handed_bytes` the writer has freed. */
uint64_t log_freed_bytes(const struct log *log);

/* Submits, and has everything synced soon whatever the mode. The waker is told when it is. */
void log_request_sync(struct log *log);
uint64_t log_durable(const struct log *log);

/* Submits, and has the next record begin a new file. */
void log_start_file(struct log *log);

/* Whether that has yet to be done. The waker is told when it is. */
bool log_is_starting_file(const struct log *log);

/* These three need a disk. The first gives the position where the last file begins, and the second
 * the one up to which space is set aside. */
uint64_t log_file_start(const struct log *log);
uint64_t log_reserved(const struct log *log);

/* Whether commits are waiting for room on the disk. The log keeps trying. */
bool log_is_stalled(const struct log *log);

/* Records that begin at `position` or later wait as if the disk were full. Needs a disk. */
void log_set_limit(struct log *log, uint64_t position);

/* How long syncs have taken. A bucket counts those that took longer than the bound before its own,
 * and no longer than its own; the last has none. */
enum { SYNC_BUCKETS = 16 };
extern const int64_t sync_bounds_us[SYNC_BUCKETS - 1];

struct sync_times {
    uint64_t counts[SYNC_BUCKETS];
    uint64_t total_us;
};

/* Needs a disk. */
struct sync_times log_sync_times(const struct log *log);

/* The longest since the last call; 0 if there was none. */
uint64_t log_take_slowest_sync_us(struct log *log);

/* Removes the files that hold nothing from `position` on. Safe from any thread. */
bool log_remove_before(struct disk *disk, uint64_t position, struct error *error);

/* The same, but spares the files that begin at `floor` or later, and leaves no gap among the rest
 * if the power is cut. */
bool log_trim_before(struct disk *disk, uint64_t position, uint64_t floor, struct error *error);

/* For a follower: waits until all that is queued is written, but for the records from the first
 * that the disk has no room for. Those are dropped, so log_committed may then be less than
 * log_received, and only log_cut to there or before, or log_close, may follow. */
bool log_write_what_fits(struct log *log, struct error *error);

/* Drops the received records from `position` on, and waits until that is durable. A failure is
 * the log's. */
bool log_cut(struct log *log, uint64_t position, struct error *error);

/* Drops the records from `position` on, durably, in a folder whose log is not open. A power cut
 * leaves some longer prefix. */
bool log_cut_files(struct disk *disk, uint64_t position, struct error *error);

/* True once a write or sync has failed. Nothing commits after that. */
bool log_failed(const struct log *log, struct error *error);

/* Call about ten times a second, between commands. Starts timed syncs, and follows the last record
 * of a burst with an empty one, so that damage to it is not mistaken for a torn tail. */
void log_tick(struct log *log, int64_t steady_ms);

void log_set_sync(struct log *log, enum log_sync sync);

/* For a log without a waker: does now what its threads would do. */
void log_write_submitted(struct log *log);
