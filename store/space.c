#include "store/space.h"

#include "store/base/memory.h"
#include "store/storage.h"

#define DRAIN_MIN_BYTES (8 * MIB)
#define SLACK_MAX_BYTES (128 * MIB)
#define SPILL_BYTES (4 * MIB)
#define IDLE_LOG_BYTES (4 * MIB) /* less is not worth a checkpoint */

enum { INDEX_BYTES_PER_PAGE = 48, PACE_US = 100000, RELIEF_US = 500000, IDLE_US = 3000000 };

/* How much of the reserve for draining must be left, in sixteenths. */
static const int64_t KEPT_BY_USE[] = {
    [SPACE_FOR_PUSH] = 16, [SPACE_FOR_SCRIPTED_WRITE] = 12, [SPACE_FOR_POP] = 6,
    [SPACE_FOR_WRITE] = 4, [SPACE_FOR_DELETE] = 1,          [SPACE_FOR_FLUSH] = 0,
};

static int64_t sixteenths(const struct space *space, int64_t count)
{
    return (int64_t)space->drain_bytes / 16 * count;
}

static uint64_t excess(uint64_t amount, uint64_t limit)
{
    return amount - MIN_OF(amount, limit);
}

static uint64_t log_end(const struct storage *storage)
{
    return log_received(storage->log) + storage->log->record.end;
}

static int64_t now_us_of(const struct storage *storage)
{
    return storage->options.clock->steady_us(storage->options.clock);
}

/* The next checkpoint holds no more than the last one and the log since, less what has been
 * spilled. Nor does it hold more than memory does. */
static uint64_t estimate_checkpoint(const struct storage *storage, uint64_t end)
{
    const struct space *space = &storage->space;
    const struct pages *pages = &storage->keyspace->backlog.pages;
    const struct checkpoint_summary *last = &storage->checkpointer.installed;
    uint64_t by_log = excess(last->bytes + end - last->position,
                             pages->written_bytes - space->installed.spilled_bytes);
    uint64_t by_memory = excess(memory_used(), space->empty_memory + pages->cached_bytes);
    return MAX_OF(MIN_OF(by_log, by_memory), pages->unwritten_bytes) +
           pages->count * INDEX_BYTES_PER_PAGE;
}

static void survey(struct storage *storage)
{
    struct space *space = &storage->space;
    space->disk = storage->options.disk->space(storage->options.disk);
    space->surveyed_position = log_end(storage);
    space->checkpoint_bytes = estimate_checkpoint(storage, log_end(storage));
    uint64_t data = space->checkpoint_bytes + storage->keyspace->backlog.pages.segments.live_bytes;
    space->drain_bytes = MIN_OF(space->disk.total_bytes / 8, DRAIN_MIN_BYTES + data / 16);
}

static bool is_checkpointing(const struct storage *storage)
{
    return storage->checkpointer.begun > storage->space.settled;
}

/* The room that the checkpoint under way has taken. Once it is installed, the room that it frees
 * counts only until the ballast has it back. */
static uint64_t checkpoint_credit(const struct storage *storage)
{
    const struct space *space = &storage->space;
    uint64_t saved = is_checkpointing(storage) ? storage->checkpointer.saved_bytes : 0;
    if (storage->reported > space->settled)
        saved = MIN_OF(saved, space->disk.free_bytes);
    return MIN_OF(saved, space->checkpoint_bytes);
}

/* What the ballast holds beyond the log's debts and the next checkpoint. */
static int64_t spare_bytes(const struct storage *storage)
{
    const struct space *space = &storage->space;
    uint64_t end = log_end(storage);
    uint64_t owed = excess(end, log_reserved(storage->log)) + space->checkpoint_bytes -
                    checkpoint_credit(storage) + end - space->surveyed_position;
    return (int64_t)space->ballast.bytes - (int64_t)owed;
}

/* The size at which the ballast has the reserve, its slack and `extra` to spare. */
static uint64_t ballast_target(const struct storage *storage, uint64_t extra)
{
    const struct space *space = &storage->space;
    uint64_t wanted = space->drain_bytes + space->drain_bytes / 4 + space->slack_bytes + extra;
    return (uint64_t)((int64_t)(space->ballast.bytes + wanted) - spare_bytes(storage));
}

/* Only a follower can have begun a log file that its keyspace has not reached. */
static bool is_in_last_file(const struct log *log)
{
    return log_file_start(log) <= log->sealed;
}

/* A follower's checkpoint needs only what it has applied, and that has been written. */
static bool does_stall_hold_up_checkpoint(const struct log *log)
{
    return log_is_stalled(log) && log_durable(log) < log_position(log);
}

/* The most that a checkpoint could give back. */
static uint64_t garbage_bytes(struct storage *storage)
{
    const struct log *log = storage->log;
    uint64_t bytes = is_in_last_file(log)
                         ? log->sealed + log->record.end - storage->space.installed.log_start
                         : 0;
    struct btree_cursor cursor;
    for (struct segment *at = segments_first(&storage->keyspace->backlog.pages.segments, &cursor);
         at; at = segments_next(&cursor))
        bytes += at->in_checkpoint && !at->live_bytes ? at->length : 0;
    return bytes;
}

static bool is_checkpoint_worthwhile(struct storage *storage, int64_t now_us)
{
    const struct space *space = &storage->space;
    int64_t since_us = now_us - storage->checkpoint_at_us;
    bool has_rested = since_us >= RELIEF_US + 4 * storage->checkpoint_took_us;
    if (storage->pins > 0 || does_stall_hold_up_checkpoint(storage->log))
        return false;
    if (storage->checkpointer.failed)
        return has_rested && space->state != SPACE_OK &&
               log_end(storage) > storage->checkpointer.next.position;
    uint64_t garbage = garbage_bytes(storage);
    if (garbage >= MAX_OF(space->disk.free_bytes, space->drain_bytes / 8))
        return true;
    /* One short delete may have freed any amount. */
    if (space->state != SPACE_OK)
        return garbage > 0 && has_rested;
    return storage->policy.percent > 0 && now_us - space->busy_at_us >= IDLE_US &&
           garbage > IDLE_LOG_BYTES + 2 * space->checkpoint_bytes;
}

const char *space_state_name(enum space_state state)
{
    static const char *const names[] = {"ok", "low", "full", "stalled"};
    return names[state];
}

static void set_state(struct storage *storage, enum space_state state)
{
    static const char *const news[] = {
        [SPACE_OK] = "has room again: all writes are accepted",
        [SPACE_LOW] = "is nearly full: pushes are refused, and queues can be drained",
        [SPACE_FULL] = "is full: pops are refused too; free some space, or delete keys",
        [SPACE_STALLED] = "has no room for the log: replies wait until some space is freed",
    };
    struct space *space = &storage->space;
    space->state = state;
    if (state >= space->announced)
        space->announced_holds_us = now_us_of(storage);
    /* Near a limit each checkpoint brings a brief recovery, which is no news. */
    if (state == space->announced ||
        (state < space->announced && now_us_of(storage) - space->announced_holds_us < IDLE_US))
        return;
    const char *path = storage->options.disk->path;
    logger_write(storage->options.logger, state == SPACE_OK ? LEVEL_NOTICE : LEVEL_WARNING,
                 "The disk of %s %s", path, news[state]);
    int code = space->ballast.failure_code;
    if (state > space->announced && code && code != ENOSPC)
        logger_write(storage->options.logger, LEVEL_WARNING, "Cannot grow %s/" BALLAST_NAME ": %s",
                     path, strerror(code));
    space->announced = state;
}

/* A state is left at a higher level than it is entered, so that it does not flicker. */
static void judge(struct storage *storage)
{
    const struct space *space = &storage->space;
    int64_t spare = spare_bytes(storage);
    if (log_is_stalled(storage->log))
        set_state(storage, SPACE_STALLED);
    else if (spare < sixteenths(space, space->state >= SPACE_FULL ? 9 : 7))
        set_state(storage, SPACE_FULL);
    else if (spare < sixteenths(space, space->state >= SPACE_LOW ? 19 : 17))
        set_state(storage, SPACE_LOW);
    else
        set_state(storage, SPACE_OK);
}

/* Each byte logged may be needed twice: in the log, and in the checkpoint. */
static void set_allowance(struct storage *storage)
{
    struct space *space = &storage->space;
    int64_t room = (spare_bytes(storage) - sixteenths(space, 17)) / 2;
    space->open_until = space->state == SPACE_OK && room > 0 ? log_end(storage) + room : 0;
}

/* Spilling may draw on the ballast, since a checkpoint then needs as much less. Moving pages gains
 * nothing until later, so it gets only what the ballast does not want. */
static void govern_spilling(struct storage *storage)
{
    const struct space *space = &storage->space;
    struct pages *pages = &storage->keyspace->backlog.pages;
    uint64_t batch = MIN_OF(SPILL_BYTES, pages->segments.file_bytes);
    uint64_t wanted = excess(ballast_target(storage, 0), space->ballast.bytes);
    pages->is_cramped = space->disk.free_bytes < wanted + 2 * batch;
    pages->is_paused =
        pages->is_cramped && spare_bytes(storage) < sixteenths(space, 7) + (int64_t)batch;
    if (pages->is_cramped)
        pages_cancel_relocation(pages);
}

/* A follower cannot refuse records, so its log must stall while checkpoints can still free it. That
 * may take two, so each byte is counted three times. If they would free nothing, it goes on. */
static void govern_log(struct storage *storage)
{
    struct log *log = storage->log;
    struct disk *disk = storage->options.disk;
    bool is_following = log->awaits_agreement && !log->tap;
    if (!is_following)
        return log_set_limit(log, UINT64_MAX);
    uint64_t written = log_committed(log);
    uint64_t room = excess(log_reserved(log), written) + checkpoint_credit(storage);
    room += storage->space.ballast.bytes + disk->space(disk).free_bytes;
    uint64_t next = estimate_checkpoint(storage, MAX_OF(written, log->sealed));
    uint64_t needed =
        next + excess(next, storage->checkpointer.installed.bytes) + storage->space.drain_bytes / 4;
    bool is_at_its_least = written <= storage->space.installed.log_start;
    log_set_limit(log, written + excess(room, needed) / 3 + is_at_its_least);
}

static bool is_checkpoint_coming(const struct storage *storage)
{
    return storage->checkpoint_wanted || is_checkpointing(storage);
}

/* Until it ends, such work counts against the ballast twice. */
static bool is_relief_coming(const struct storage *storage)
{
    return is_checkpoint_coming(storage) || storage->keyspace->backlog.pages.is_writing;
}

/* Takes what room there is, here and now. Things get worse only if no checkpoint can help. */
static void review(struct storage *storage, uint64_t extra, int64_t now_us)
{
    struct space *space = &storage->space;
    survey(storage);
    if (space->disk.free_bytes > 0 && spare_bytes(storage) < sixteenths(space, 19) + (int64_t)extra)
        ballast_grow(&space->ballast, ballast_target(storage, extra));
    survey(storage);
    if (!is_checkpoint_coming(storage) && is_checkpoint_worthwhile(storage, now_us))
        storage_request_checkpoint(storage);
    if (!is_relief_coming(storage) || log_is_stalled(storage->log))
        judge(storage);
    govern_spilling(storage);
    govern_log(storage);
    set_allowance(storage);
}

static bool state_allows(enum space_state state, enum space_use use)
{
    if (state == SPACE_FULL)
        return use > SPACE_FOR_POP;
    return state == SPACE_OK || (state == SPACE_LOW && use > SPACE_FOR_PUSH);
}

static bool fits(const struct storage *storage, enum space_use use, size_t bytes)
{
    const struct space *space = &storage->space;
    int64_t kept = sixteenths(space, KEPT_BY_USE[use]);
    if (use < SPACE_FOR_DELETE)
        return spare_bytes(storage) - 2 * (int64_t)bytes >= kept;
    /* A delete may use the checkpoint's room, since it leaves less to save. */
    return log_reserved(storage->log) + space->ballast.bytes >=
           log_end(storage) + bytes + (uint64_t)kept;
}

enum space_verdict space_request(struct storage *storage, enum space_use use, size_t bytes)
{
    struct space *space = &storage->space;
    bool is_allowed = state_allows(space->state, use);
    if (!is_allowed && space->disk.free_bytes < space->drain_bytes)
        return SPACE_REFUSED;
    if (is_allowed && space->state != SPACE_OK && fits(storage, use, bytes))
        return SPACE_GRANTED;
    /* Taking all that is free would only keep it from others. */
    struct disk *disk = storage->options.disk;
    bool is_possible = 2 * bytes <= disk->space(disk).free_bytes + space->ballast.bytes;
    review(storage, is_possible ? 2 * bytes : 0, now_us_of(storage));
    if (!state_allows(space->state, use))
        return SPACE_REFUSED;
    if (fits(storage, use, bytes))
        return SPACE_GRANTED;
    return is_relief_coming(storage) && bytes < space->disk.total_bytes / 2 ? SPACE_COMING
                                                                            : SPACE_REFUSED;
}

static void run_refill(struct job *job)
{
    struct space *space = CONTAINER_OF(job, struct space, refill);
    ballast_grow(&space->ballast, space->refill_bytes);
}

static void end_refill(struct job *job)
{
    struct storage *storage = CONTAINER_OF(job, struct storage, space.refill);
    struct space *space = &storage->space;
    space->is_refilling = false;
    if (space->refill_settles > space->settled) {
        space->settled = space->refill_settles;
        survey(storage);
        if (spare_bytes(storage) < sixteenths(space, 19))
            ballast_grow(&space->ballast, ballast_target(storage, 0));
        survey(storage);
        if (!storage->keyspace->backlog.pages.is_writing)
            judge(storage);
        govern_spilling(storage);
    }
    if (storage->reported > space->settled)
        storage->chores_at_us = 0;
    set_allowance(storage);
}

/* A busy log gets enough slack that its commands need not stop to grow the ballast. */
static void measure_pace(struct storage *storage, int64_t now_us)
{
    struct space *space = &storage->space;
    if (now_us - space->paced_us < PACE_US)
        return;
    uint64_t logged = log_end(storage) - space->paced_position;
    uint64_t most = MIN_OF(SLACK_MAX_BYTES, space->disk.free_bytes / 8);
    space->slack_bytes = MIN_OF(most, MAX_OF(4 * logged, space->slack_bytes / 8 * 7));
    space->paced_position += logged;
    space->paced_us = now_us;
    if (logged > 0)
        space->busy_at_us = now_us;
}

void space_do_chores(struct storage *storage, int64_t now_us)
{
    struct space *space = &storage->space;
    if (storage->options.read_only)
        return;
    /* It cannot end before the log moves on, and it may be holding the room for that. */
    if (does_stall_hold_up_checkpoint(storage->log))
        checkpoint_cancel(&storage->checkpointer);
    bool settles = storage->reported > space->settled;
    if (settles && !storage->checkpointer.failed)
        space->installed = space->next;
    measure_pace(storage, now_us);
    review(storage, 0, now_us);
    if (space->is_refilling)
        return;

    uint64_t target = ballast_target(storage, 0);
    if (settles) /* its room is no longer to its credit */
        target += checkpoint_credit(storage);
    uint64_t tolerated = MIN_OF(target / 2, space->disk.free_bytes) + space->drain_bytes / 8;
    if (!is_checkpointing(storage) && space->ballast.bytes > target + tolerated)
        ballast_shrink(&space->ballast, target);
    if (settles || (space->ballast.bytes < target && space->disk.free_bytes > 0)) {
        space->refill = (struct job){.run = run_refill, .done = end_refill};
        space->refill_bytes = target;
        space->refill_settles = storage->reported;
        space->is_refilling = true;
        worker_submit(&storage->writer, &space->refill);
    }
    set_allowance(storage);
}

/* A new log file lets the checkpoint free all of the old. That makes commits wait for a moment, so
 * it is not done while the log is busy and there is room. */
void space_prepare_checkpoint(struct storage *storage)
{
    struct space *space = &storage->space;
    struct log *log = storage->log;
    survey(storage);
    govern_spilling(storage);
    bool cuts = space->state != SPACE_OK || log_end(storage) == space->paced_position ||
                space->disk.free_bytes < 4 * MAX_OF(garbage_bytes(storage), space->drain_bytes);
    uint64_t log_start = is_in_last_file(log) ? log_file_start(log) : space->installed.log_start;
    if (cuts && is_in_last_file(log))
        log_start_file(log);
    /* A follower's new file begins after all that it has received, and may take a second one. */
    if (cuts && log->unapplied_bytes == 0)
        log_start = log->sealed;
    space->next = (struct space_marks){log_start, storage->keyspace->backlog.pages.written_bytes};
}

void space_note_cut(struct storage *storage)
{
    storage->space.paced_position = MIN_OF(storage->space.paced_position, log_end(storage));
    review(storage, 0, now_us_of(storage));
}

void space_open(struct storage *storage)
{
    struct space *space = &storage->space;
    struct disk *disk = storage->options.read_only ? NULL : storage->options.disk;
    *space = (struct space){.open_until = UINT64_MAX, .empty_memory = memory_used()};
    ballast_open(&space->ballast, disk);
    if (!disk)
        return;
    /* A segment is freed only whole. */
    struct segments *segments = &storage->keyspace->backlog.pages.segments;
    space->disk = disk->space(disk);
    segments->file_bytes = MIN_OF(segments->file_bytes, space->disk.total_bytes / 64);
}

void space_start(struct storage *storage)
{
    struct space *space = &storage->space;
    if (!space->ballast.disk)
        return;
    storage->keyspace->backlog.pages.ballast = &space->ballast;
    space->installed.log_start = storage->log->recovered_from;
    space->paced_position = log_end(storage);
    space->paced_us = space->busy_at_us = now_us_of(storage);
    review(storage, 0, space->paced_us);
}
