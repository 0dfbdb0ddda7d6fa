/* Keeps a keyspace in a data folder: recovers it, and then spills, checkpoints and clears up in the
 * background. For the thread that owns the keyspace. */
#pragma once

#include "store/base/progress.h"
#include "store/checkpoint/checkpointer.h"
#include "store/space.h"

struct storage;

struct storage_options {
    struct disk *disk; /* NULL keeps nothing */
    struct logger *logger;
    const struct clock *clock;
    enum log_sync sync;
    size_t file_bytes; /* of a log or segment file; 0 for the defaults */

    /* Woken when there is cause for a step. With NULL no thread starts, and the caller does their
     * work with storage_run_jobs. */
    struct waker *waker;

    /* Recovers, but changes nothing on disk; the keyspace then has no log. */
    bool read_only;

    struct progress *progress; /* of recovery; optional */

    /* Names this boot of the machine: see boot_marker.h. NULL, as for a tool, keeps no marker. */
    const char *boot_id;

    /* For `weir check`: fills the keyspace and opens the log, in place of the usual recovery. */
    bool (*recover)(struct storage *storage, struct error *error);
};

/* When to take a checkpoint: once the log has grown by both of these since the last. */
struct checkpoint_policy {
    uint64_t min_bytes;
    uint64_t percent; /* of the last one's size; 0 for no automatic checkpoints */
};

struct storage {
    struct storage_options options;
    struct keyspace *keyspace;
    struct log *log;
    struct worker reader, writer;
    struct checkpointer checkpointer;
    struct checkpoint_policy policy;
    struct space space;

    bool checkpoint_wanted;
    uint64_t kept_log_bytes; /* for followers: the most that stays before the checkpoint */
    unsigned pins;           /* while there are any, no file is removed */

    /* Of the attempts that have ended. Before the first, the time is that of the start. */
    int64_t saved_unix_seconds, attempt_us;
    uint64_t saves, consecutive_failures;

    bool has_boot_marker;
    /* From a backup or a power cut, whose marker goes once the log is durable up to `restored_to`.
     */
    bool is_restored;
    uint64_t restored_to;

    bool busy, progressed;
    uint64_t reported;       /* the attempt whose end has been logged */
    uint64_t log_removed_to; /* the position before which no log file is kept */
    uint64_t loaded_at_checkpoint;
    int64_t checkpoint_at_us, chores_at_us, retry_at_us;
    int64_t checkpoint_took_us;
};

/* `keyspace` must be empty, and its backlog's limit set. A failure closes it. */
bool storage_open(struct storage *storage, struct keyspace *keyspace, struct log *log,
                  const struct storage_options *options, struct error *error);

/* Closes the keyspace and the log too. Returns false if the log could not be finished. */
bool storage_close(struct storage *storage, struct error *error);

/* Keeps the present mode, and logs why, if it cannot note that commits will be unsynced. */
void storage_set_sync(struct storage *storage, enum log_sync sync);

/* For a follower: drops the records from `position` on, none of which has been applied, and waits
 * until that is durable. After a failure the process must exit. */
bool storage_cut_log(struct storage *storage, uint64_t position, struct error *error);

/* A turn is: storage_collect, commands, storage_step. One is due after each wake, and ten times a
 * second. */

/* Takes in what other threads have finished. Returns whether anything has happened that a command
 * might be waiting for. Blocks that were loaded stay in memory until the step. */
bool storage_collect(struct storage *storage);

/* Does about `budget_us` of work. */
void storage_step(struct storage *storage, int64_t now_us, int64_t budget_us);

/* Whether another turn is due at once. */
bool storage_has_work(const struct storage *storage);

/* Asks for a checkpoint that holds all that has been done so far. That attempt is over once
 * `checkpointer.ended` reaches the result. There must be a disk. */
uint64_t storage_request_checkpoint(struct storage *storage);

/* Whether a checkpoint is under way or about to be. */
static inline bool storage_is_saving(const struct storage *storage)
{
    return storage->checkpoint_wanted || storage->reported != storage->checkpointer.begun;
}

/* Waits for the jobs that are under way; without threads, runs them and the log's. */
void storage_run_jobs(struct storage *storage);

/* For a tool with nothing else to do: takes a checkpoint, clears up after it, and waits for both.
 */
bool storage_checkpoint_now(struct storage *storage, struct error *error);
