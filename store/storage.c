#include "store/storage.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/base/memory.h"
#include "store/boot_marker.h"
#include "store/inventory.h"
#include "store/keyspace/reclaim.h"
#include "store/storage_recovery.h"

enum { CHORES_US = 100000, RETRY_US = 2000000, QUIET_US = 3000000 };

/* The log that is kept for followers takes at most this part of the free disk. */
enum { KEPT_LOG_SHARE = 8 };

/* Ends a step even on a clock that stands still, as a test's does. */
enum { STEPS_MAX = 4096 };

struct removal {
    struct job job;
    struct disk *disk;
    struct buffer segments; /* of struct segment_name */
    uint64_t log_before;    /* 0 to leave the log alone */
    bool has_followers;     /* then the files that begin at `log_floor` or later stay */
    uint64_t log_floor;
    bool restore_markers;
    const char *boot_id;
};

static void remove_restore_markers(struct disk *disk, const char *boot_id)
{
    disk->remove(disk, BACKUP_COMPLETE_NAME, &(struct error){0});
    if (boot_id)
        boot_markers_remove_foreign(disk, boot_id);
}

static void run_removal(struct job *job)
{
    struct removal *removal = CONTAINER_OF(job, struct removal, job);
    /* The next start removes whatever is missed. */
    struct error ignored;
    const struct segment_name *names = buffer_begin(&removal->segments);
    for (size_t i = 0; i < BUFFER_COUNT(&removal->segments, struct segment_name); i++)
        removal->disk->remove(removal->disk, names[i].text, &ignored);
    if (removal->restore_markers)
        remove_restore_markers(removal->disk, removal->boot_id);
    if (removal->log_before && removal->has_followers)
        log_trim_before(removal->disk, removal->log_before, removal->log_floor, &ignored);
    else if (removal->log_before)
        log_remove_before(removal->disk, removal->log_before, &ignored);
}

static void end_removal(struct job *job)
{
    struct removal *removal = CONTAINER_OF(job, struct removal, job);
    buffer_close(&removal->segments);
    free(removal);
}

static void choose_log_files(struct storage *storage, struct removal *removal)
{
    uint64_t position = storage->checkpointer.installed.position, kept_bytes = 0;
    removal->has_followers = buffer_size(&storage->keyspace->terms) > 0;
    if (removal->has_followers && storage->space.state == SPACE_OK)
        kept_bytes =
            MIN_OF(storage->kept_log_bytes, storage->space.disk.free_bytes / KEPT_LOG_SHARE);
    removal->log_floor = position - MIN_OF(position, kept_bytes);
    if (storage->log_removed_to < removal->log_floor) {
        storage->log_removed_to = removal->log_floor;
        removal->log_before = position;
    }
}

static void remove_unneeded(struct storage *storage, bool log_too)
{
    if (storage->pins > 0 || storage->options.read_only)
        return;
    struct removal removal = {{.run = run_removal, .done = end_removal},
                              .disk = storage->options.disk,
                              .boot_id = storage->options.boot_id};
    segments_take_unneeded(&storage->keyspace->backlog.pages.segments, &removal.segments);
    if (log_too)
        choose_log_files(storage, &removal);
    removal.restore_markers =
        storage->is_restored && log_durable(storage->log) >= storage->restored_to;
    storage->is_restored &= !removal.restore_markers;
    if (!removal.segments.data && !removal.log_before && !removal.restore_markers)
        return;
    struct removal *job = memory_alloc(sizeof *job);
    *job = removal;
    worker_submit(&storage->writer, &job->job);
}

/* Half a command has run by now, and there is no honest way on. */
static char *stop_on_unreadable(void *context, const struct sealed_block *block UNUSED,
                                const struct error *error)
{
    const struct storage *storage = context;
    fprintf(stderr, "weir: %s. Run `weir check %s`.\n", error->message,
            storage->options.disk->path);
    _exit(EXIT_FAILURE);
}

static bool start_workers(struct storage *storage, struct error *error)
{
    struct waker *waker = storage->options.waker;
    return !waker || (worker_start(&storage->reader, "weir-read", waker, error) &&
                      worker_start(&storage->writer, "weir-write", waker, error) &&
                      worker_start(&storage->keyspace->disposer, "weir-free", waker, error));
}

/* Segments that no checkpoint names go too: the log still holds what they do. */
static void release(struct storage *storage)
{
    struct keyspace *keyspace = storage->keyspace;
    checkpoint_cancel(&storage->checkpointer);
    worker_drain(&storage->reader);
    worker_drain(&storage->writer);
    keyspace_empty(keyspace);
    remove_unneeded(storage, false);
    worker_close(&storage->reader);
    worker_close(&storage->writer);
    ballast_close(&storage->space.ballast);
    keyspace_close(keyspace);
}

static bool allow_sync_mode(struct storage *storage, enum log_sync sync, struct error *error)
{
    const struct storage_options *options = &storage->options;
    if (sync == LOG_SYNC_ALWAYS || storage->has_boot_marker || !options->disk || !options->boot_id)
        return true;
    storage->has_boot_marker = boot_marker_place(options->disk, options->boot_id, error);
    return storage->has_boot_marker;
}

void storage_set_sync(struct storage *storage, enum log_sync sync)
{
    struct error error;
    if (allow_sync_mode(storage, sync, &error))
        log_set_sync(storage->log, sync);
    else
        logger_write(storage->options.logger, LEVEL_WARNING, "Every commit is still synced: %s",
                     error.message);
}

bool storage_open(struct storage *storage, struct keyspace *keyspace, struct log *log,
                  const struct storage_options *options, struct error *error)
{
    *storage = (struct storage){
        .options = *options,
        .keyspace = keyspace,
        .log = log,
        .checkpointer = {.keyspace = keyspace,
                         .disk = options->disk,
                         .writer = &storage->writer,
                         &storage->space.ballast},
    };
    worker_init(&storage->reader);
    worker_init(&storage->writer);
    struct backlog *backlog = &keyspace->backlog;
    backlog->pages.disk = options->disk;
    backlog->pages.logger = options->logger;
    backlog->pages.reader = &storage->reader;
    backlog->pages.writer = &storage->writer;
    backlog->pages.write_failed = options->read_only;
    if (options->file_bytes)
        backlog->pages.segments.file_bytes = options->file_bytes;
    if (!backlog->unreadable) {
        backlog->unreadable = stop_on_unreadable;
        backlog->context = storage;
    }
    space_open(storage);
    backlog_step(backlog);

    if (!start_workers(storage, error) ||
        !(options->recover ? options->recover : storage_recover)(storage, error)) {
        release(storage);
        return false;
    }
    keyspace->log = options->read_only ? NULL : log;
    if (!allow_sync_mode(storage, options->sync, error)) {
        storage_close(storage, &(struct error){0});
        return false;
    }
    const struct checkpoint_summary *last = &storage->checkpointer.installed;
    storage->saved_unix_seconds =
        last->bytes ? last->unix_seconds : options->clock->unix_us(options->clock) / 1000000;
    storage->checkpoint_at_us = options->clock->steady_us(options->clock);
    space_start(storage);
    return true;
}

bool storage_close(struct storage *storage, struct error *error)
{
    worker_drain(&storage->writer); /* its jobs may ask about the log as they end */
    bool closed = log_close(storage->log, error);
    if (closed && storage->has_boot_marker)
        boot_marker_remove(storage->options.disk, storage->options.boot_id);
    /* A follower that reloads must find the log as it left it, with nothing added. */
    if (closed && storage->is_restored)
        remove_restore_markers(storage->options.disk, storage->options.boot_id);
    release(storage);
    return closed;
}

bool storage_cut_log(struct storage *storage, uint64_t position, struct error *error)
{
    if (!log_cut(storage->log, position, error))
        return false;
    space_note_cut(storage);
    return true;
}

/* Replaying a pop or a delivery may mean reading a block, and replaying a recipe its sources, so
 * those count toward the log's size. */
static bool has_log_outgrown(const struct storage *storage)
{
    const struct checkpoint_summary *last = &storage->checkpointer.installed;
    uint64_t logged = storage->log->sealed - last->position;
    uint64_t loaded = storage->keyspace->backlog.pages.loaded_bytes - storage->loaded_at_checkpoint;
    uint64_t read = loaded + storage->keyspace->recipe_bytes;
    return logged > 0 && logged + read / 4 >= MAX_OF(storage->policy.min_bytes,
                                                     last->bytes / 100 * storage->policy.percent);
}

/* Only a checkpoint lets go of the files that the last one named. */
static bool would_free_space(struct storage *storage, int64_t since_us)
{
    struct pages *pages = &storage->keyspace->backlog.pages;
    uint64_t cost = storage->checkpointer.installed.bytes;
    uint64_t gain = buffer_size(&pages->moving) || pages->is_cramped
                        ? 0
                        : segments_reclaimable_bytes(&pages->segments);
    if (gain > MAX_OF(storage->policy.min_bytes, 8 * cost))
        return true;
    return since_us >= QUIET_US && (gain > cost || (cost > 8 * MIB && cost / 2 > memory_used()));
}

static void do_chores(struct storage *storage, int64_t now_us)
{
    storage->chores_at_us = now_us + CHORES_US;
    remove_unneeded(storage, true);
    space_do_chores(storage, now_us);
    struct pages *pages = &storage->keyspace->backlog.pages;
    if (!pages->write_failed)
        storage->retry_at_us = now_us + RETRY_US;
    else if (now_us >= storage->retry_at_us && !storage->options.read_only)
        pages->write_failed = false;

    int64_t since_us = now_us - storage->checkpoint_at_us;
    if (storage->checkpointer.phase == CHECKPOINT_IDLE && storage->policy.percent > 0 &&
        (!storage->checkpointer.failed || since_us >= RETRY_US))
        storage->checkpoint_wanted |=
            has_log_outgrown(storage) || would_free_space(storage, since_us);
}

static void report_checkpoint(struct storage *storage, int64_t now_us)
{
    const struct checkpointer *checkpointer = &storage->checkpointer;
    /* On a full disk they go on failing, so only the 1st, 2nd, 4th and so on are warnings. */
    bool is_news = (storage->consecutive_failures & (storage->consecutive_failures + 1)) == 0;
    if (checkpointer->failed)
        logger_write(storage->options.logger, is_news ? LEVEL_WARNING : LEVEL_VERBOSE,
                     "A checkpoint failed: %s", checkpointer->failure.message);
    else
        logger_write(storage->options.logger, LEVEL_VERBOSE,
                     "Checkpoint of %" PRIu64 " bytes taken in %" PRId64 " ms",
                     checkpointer->installed.bytes, (now_us - storage->checkpoint_at_us) / 1000);
    if (!checkpointer->failed)
        storage->saved_unix_seconds = checkpointer->installed.unix_seconds;
    storage->saves += !checkpointer->failed;
    storage->consecutive_failures = checkpointer->failed ? storage->consecutive_failures + 1 : 0;
    storage->attempt_us = now_us - storage->checkpoint_at_us;
    storage->reported = checkpointer->ended;
    storage->log_removed_to = 0; /* it may have begun a file at the same position */
    storage->checkpoint_took_us = now_us - storage->checkpoint_at_us;
    storage->checkpoint_at_us = now_us;
    storage->chores_at_us = 0;
}

static void begin_checkpoint(struct storage *storage, int64_t now_us)
{
    const struct clock *clock = storage->options.clock;
    storage->checkpoint_wanted = false;
    storage->checkpoint_at_us = now_us;
    storage->loaded_at_checkpoint = storage->keyspace->backlog.pages.loaded_bytes;
    space_prepare_checkpoint(storage);
    checkpoint_begin(&storage->checkpointer, clock->unix_us(clock) / 1000000);
}

static bool has_loose_ends(const struct keyspace *keyspace)
{
    return !chain_is_empty(&keyspace->discarded) || backlog_has_work(&keyspace->backlog);
}

bool storage_has_work(const struct storage *storage)
{
    return storage->busy || storage->progressed || has_loose_ends(storage->keyspace);
}

static bool collect(struct worker *worker)
{
    size_t pending = worker->pending;
    worker_collect(worker);
    return worker->pending != pending;
}

bool storage_collect(struct storage *storage)
{
    bool progressed = storage->progressed;
    storage->progressed = false;
    progressed |= collect(&storage->reader);
    progressed |= collect(&storage->writer);
    progressed |= collect(&storage->keyspace->disposer);
    /* Now, so that whoever is told that a checkpoint has ended finds it counted. */
    const struct clock *clock = storage->options.clock;
    if (storage->reported != storage->checkpointer.ended)
        report_checkpoint(storage, clock->steady_us(clock));
    return progressed;
}

void storage_step(struct storage *storage, int64_t now_us, int64_t budget_us)
{
    struct keyspace *keyspace = storage->keyspace;
    struct checkpointer *checkpointer = &storage->checkpointer;
    const struct clock *clock = storage->options.clock;
    storage->progressed |=
        storage->busy || has_loose_ends(keyspace) || storage->reported != checkpointer->ended;
    if (storage->reported != checkpointer->ended)
        report_checkpoint(storage, now_us);
    if (storage->options.disk && now_us >= storage->chores_at_us)
        do_chores(storage, now_us);
    /* The last one's retired pages go first, or back-to-back checkpoints would keep them for ever.
     */
    if (storage->checkpoint_wanted && checkpointer->phase == CHECKPOINT_IDLE &&
        buffer_size(&keyspace->backlog.pages.retired) == 0 &&
        storage->space.settled == checkpointer->ended)
        begin_checkpoint(storage, now_us);
    backlog_step(&keyspace->backlog);

    int64_t until_us = 0;
    for (int steps = 0;; steps++) {
        storage->busy = keyspace_reclaim(keyspace);
        storage->busy |= backlog_reclaim(&keyspace->backlog);
        storage->busy |= checkpoint_step(checkpointer);
        if (!storage->busy || steps == STEPS_MAX)
            break;
        int64_t read_us = clock->steady_us(clock);
        until_us = until_us ? until_us : read_us + budget_us;
        if (read_us >= until_us)
            break;
    }
    storage->busy |= storage->checkpoint_wanted && checkpointer->phase == CHECKPOINT_IDLE;
}

uint64_t storage_request_checkpoint(struct storage *storage)
{
    storage->checkpoint_wanted = storage->busy = true;
    return storage->checkpointer.begun + 1;
}

void storage_run_jobs(struct storage *storage)
{
    if (!storage->options.waker)
        log_write_submitted(storage->log);
    storage->progressed |= storage->reader.pending || storage->writer.pending;
    worker_drain(&storage->reader);
    worker_drain(&storage->writer);
}

bool storage_checkpoint_now(struct storage *storage, struct error *error)
{
    const struct clock *clock = storage->options.clock;
    for (uint64_t ticket = storage_request_checkpoint(storage); storage->reported < ticket;) {
        if (log_failed(storage->log, error))
            return false;
        storage_collect(storage);
        storage_step(storage, clock->steady_us(clock), CHORES_US);
        storage_run_jobs(storage);
    }
    *error = storage->checkpointer.failure;
    return !storage->checkpointer.failed;
}
