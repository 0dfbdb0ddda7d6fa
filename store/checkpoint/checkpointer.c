#include "store/checkpoint/checkpointer.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/varint.h"

#define FRAME_BYTES (512 * KIB)
#define QUEUED_MAX_BYTES (4 * MIB)

enum action { CREATE, APPEND, INSTALL, ABANDON };

struct file_job {
    struct job job;
    struct checkpointer *checkpointer;
    enum action action;
    uint64_t position;
    struct buffer body;
    bool failed;
    struct error error;
};

static bool act(struct file_job *job, struct checkpoint_file *file)
{
    struct slice body = buffer_slice(&job->body);
    if (job->action == CREATE)
        return checkpoint_file_create(file, job->checkpointer->disk, job->checkpointer->ballast,
                                      job->position, &job->error);
    if (job->action == APPEND)
        return checkpoint_file_append(file, FRAME_EFFECTS, body, &job->error);
    return checkpoint_file_append(file, FRAME_LAST, body, &job->error) &&
           checkpoint_file_install(file, &job->error);
}

static void run_job(struct job *work)
{
    struct file_job *job = CONTAINER_OF(work, struct file_job, job);
    struct checkpointer *checkpointer = job->checkpointer;
    if (job->action == CREATE)
        checkpointer->file_failed = false;
    if (!checkpointer->file_failed && job->action != ABANDON)
        checkpointer->file_failed = job->failed = !act(job, &checkpointer->file);
    if (job->failed || job->action == ABANDON)
        checkpoint_file_abandon(&checkpointer->file);
}

static void end_attempt(struct checkpointer *checkpointer)
{
    /* If installing failed, either checkpoint may be the one on disk. */
    bool may_be_installed = checkpointer->phase == CHECKPOINT_INSTALLING;
    struct segments *segments = &checkpointer->keyspace->backlog.pages.segments;
    struct btree_cursor cursor;
    for (struct segment *at = segments_first(segments, &cursor); at; at = segments_next(&cursor)) {
        at->in_checkpoint = (checkpointer->failed && at->in_checkpoint) ||
                            (may_be_installed && at->in_next_checkpoint);
        at->in_next_checkpoint = false;
    }
    if (!checkpointer->failed) {
        checkpointer->installed = checkpointer->next;
        checkpointer->installed.bytes = checkpointer->file.offset;
    }
    checkpointer->phase = CHECKPOINT_IDLE;
    checkpointer->ended++;
}

static void finish_job(struct job *work)
{
    struct file_job *job = CONTAINER_OF(work, struct file_job, job);
    struct checkpointer *checkpointer = job->checkpointer;
    checkpointer->queued_bytes -= buffer_size(&job->body);
    checkpointer->queued_memory -= buffer_footprint(&job->body);
    checkpointer->saved_bytes += checkpointer->failed || job->failed ? 0 : buffer_size(&job->body);
    if (job->failed) {
        checkpointer->failed = true;
        checkpointer->failure = job->error;
    }
    if (job->action == INSTALL || job->action == ABANDON)
        end_attempt(checkpointer);
    buffer_close(&job->body);
    free(job);
}

/* Takes the memory of `body`, if there is one. */
static void submit(struct checkpointer *checkpointer, enum action action, struct buffer *body)
{
    struct file_job *job = memory_zeroed(sizeof *job);
    job->job = (struct job){.run = run_job, .done = finish_job};
    job->checkpointer = checkpointer;
    job->action = action;
    job->position = checkpointer->next.position;
    if (body) {
        job->body = *body;
        *body = (struct buffer){0};
    }
    checkpointer->queued_bytes += buffer_size(&job->body);
    checkpointer->queued_memory += buffer_footprint(&job->body);
    worker_submit(checkpointer->writer, &job->job);
}

/* A small backlog goes into the checkpoint itself, since it may well be drained before the next. */
static bool is_worth_flushing(const struct backlog *backlog)
{
    return backlog->pages.unwritten_bytes + backlog->pages.segments.live_bytes >
           backlog->limit_bytes / 2;
}

void checkpoint_begin(struct checkpointer *checkpointer, int64_t unix_seconds)
{
    struct keyspace *keyspace = checkpointer->keyspace;
    log_submit(keyspace->log);
    checkpointer->next = (struct checkpoint_summary){.position = keyspace->log->sealed,
                                                     .unix_seconds = unix_seconds};
    checkpointer->next.change_count = keyspace_count_change(keyspace);
    checkpointer->begun++;
    checkpointer->saved_bytes = 0;
    checkpointer->failed = false;
    checkpointer->phase = CHECKPOINT_FLUSHING;
    saver_begin(&checkpointer->saver, keyspace);
    keyspace->backlog.flushing = is_worth_flushing(&keyspace->backlog);
    submit(checkpointer, CREATE, NULL);
}

static void abandon(struct checkpointer *checkpointer)
{
    if (checkpointer->phase <= CHECKPOINT_SAVING)
        saver_end(&checkpointer->saver);
    checkpointer->keyspace->backlog.flushing = false;
    checkpointer->phase = CHECKPOINT_ABANDONING;
    submit(checkpointer, ABANDON, NULL);
}

static bool can_abandon(const struct checkpointer *checkpointer)
{
    return checkpointer->phase != CHECKPOINT_IDLE && checkpointer->phase < CHECKPOINT_INSTALLING;
}

void checkpoint_cancel(struct checkpointer *checkpointer)
{
    if (!can_abandon(checkpointer))
        return;
    checkpointer->failed = true;
    error_set(&checkpointer->failure, "it was cancelled");
    abandon(checkpointer);
}

static void end_saving(struct checkpointer *checkpointer)
{
    struct log *log = checkpointer->keyspace->log;
    submit(checkpointer, APPEND, &checkpointer->saver.out);
    saver_end(&checkpointer->saver);
    log_request_sync(log);
    checkpointer->next.end = log->sealed;
    checkpointer->phase = CHECKPOINT_SYNCING;
}

static void push_number(struct buffer *body, uint64_t number)
{
    buffer_commit(body, varint_write(buffer_reserve(body, VARINT_MAX_BYTES), number));
}

static void install(struct checkpointer *checkpointer)
{
    struct buffer body = {0};
    push_number(&body, checkpointer->next.end);
    push_number(&body, (uint64_t)checkpointer->next.unix_seconds);
    struct segments *segments = &checkpointer->keyspace->backlog.pages.segments;
    struct btree_cursor cursor;
    for (struct segment *at = segments_first(segments, &cursor); at; at = segments_next(&cursor)) {
        if (at->in_next_checkpoint) {
            push_number(&body, at->number);
            push_number(&body, at->id);
            push_number(&body, at->length);
        }
    }
    checkpointer->phase = CHECKPOINT_INSTALLING;
    submit(checkpointer, INSTALL, &body);
}

/* A checkpoint cannot be undone, so it holds nothing that a leader may yet cut from the log. */
static bool can_install(const struct checkpointer *checkpointer)
{
    const struct log *log = checkpointer->keyspace->log;
    const struct checkpoint_summary *next = &checkpointer->next;
    return (!log_is_starting_file(log) || log_file_start(log) >= next->position) &&
           log_durable(log) >= next->end &&
           (!log->awaits_agreement || log_agreed(log) >= next->end);
}

bool checkpoint_step(struct checkpointer *checkpointer)
{
    if (checkpointer->failed && can_abandon(checkpointer))
        abandon(checkpointer);
    if (buffer_size(&checkpointer->saver.out) >= FRAME_BYTES)
        submit(checkpointer, APPEND, &checkpointer->saver.out);
    if (checkpointer->phase == CHECKPOINT_FLUSHING && !checkpointer->keyspace->backlog.flushing)
        checkpointer->phase = CHECKPOINT_SAVING;
    if (checkpointer->phase == CHECKPOINT_SAVING && checkpointer->queued_bytes < QUEUED_MAX_BYTES) {
        if (saver_step(&checkpointer->saver))
            return true;
        end_saving(checkpointer);
    }
    if (checkpointer->phase == CHECKPOINT_SYNCING && can_install(checkpointer))
        install(checkpointer);
    return false;
}
