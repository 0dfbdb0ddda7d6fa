#include "store/log/writer.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/base/clock.h"
#include "store/base/memory.h"
#include "store/base/thread.h"
#include "store/log/tail.h"

#define DEFAULT_FILE_BYTES (64 * MIB)
#define LARGEST_SPARE_BYTES (2 * MIB)
#define ALL_SPARES_BYTES (8 * MIB)

/* These join enum log_request. */
enum { REQUEST_LOOK_AGAIN = 16, REQUEST_STOP = 32 };

enum { STALL_RETRY_US = 20000 };

const int64_t sync_bounds_us[SYNC_BUCKETS - 1] = {100,    250,    500,     1000,    2500,
                                                  5000,   10000,  25000,   50000,   100000,
                                                  250000, 500000, 1000000, 2500000, 5000000};

struct batch {
    struct buffer bodies; /* of struct buffer */
    unsigned requests;
    size_t old_file_count; /* with LOG_REQUEST_NEW_FILE, how many bodies come before it */
};

/* Semaphores, because waking from a condition variable costs glibc one more system call. */
struct log_thread {
    pthread_t thread;
    sem_t start;
    bool is_running;
};

struct log_writer {
    struct waker *waker;
    struct log_thread writing, syncing;

    pthread_mutex_t lock; /* never held across I/O; guards these six */
    struct batch queued;
    struct buffer spares; /* of struct buffer */
    size_t spare_bytes;
    bool is_asleep;
    struct sync_times sync_times;
    uint64_t slowest_sync_us;

    _Atomic uint64_t committed;
    _Atomic uint64_t durable;
    _Atomic uint64_t freed_bytes;
    _Atomic uint64_t vouched; /* the highest durable position recorded on disk */
    _Atomic uint64_t file_start, reserved, limit;
    atomic_bool is_stalled; /* `taken` is waiting for room */
    atomic_bool is_starting_file, is_stopping, may_drop;
    atomic_bool has_failed;
    struct error failure; /* constant once has_failed is set */

    /* The writing thread's own. While `is_syncing` it neither syncs nor changes files, so the
     * syncing thread may read `tail.file` and `sync_target`. */
    struct log_tail tail;
    struct batch taken;
    size_t written_count; /* of its bodies */
    bool wants_sync, is_syncing, has_synced_full_file;
    bool has_dropped; /* a record, so that no later one may be written before a cut */
    uint64_t sync_target;
    sem_t sync_finished;
};

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        assert(errno == EINTR);
}

static void wake_owner(struct log_writer *writer)
{
    if (writer->waker)
        writer->waker->wake(writer->waker);
}

static void fail(struct log_writer *writer, const struct error *error)
{
    pthread_mutex_lock(&writer->lock);
    if (!writer->has_failed) {
        writer->failure = *error;
        writer->has_failed = true;
    }
    pthread_mutex_unlock(&writer->lock);
    wake_owner(writer);
}

static void free_buffers(struct log_writer *writer, struct buffer *buffers)
{
    struct buffer *each = buffer_begin(buffers);
    for (size_t i = 0; i < BUFFER_COUNT(buffers, struct buffer); i++) {
        size_t bytes = buffer_footprint(&each[i]);
        buffer_close(&each[i]);
        writer->freed_bytes += bytes;
    }
    buffer_clear(buffers);
}

uint64_t log_writer_freed_bytes(const struct log_writer *writer)
{
    return writer->freed_bytes;
}

static struct buffer take_spare(struct log_writer *writer)
{
    if (!writer->spares.end)
        return (struct buffer){0};
    writer->spares.end -= sizeof(struct buffer);
    struct buffer spare = *(struct buffer *)(writer->spares.data + writer->spares.end);
    writer->spare_bytes -= spare.capacity;
    return spare;
}

/* Takes the memory of `body` if it is worth keeping. */
static void keep_spare(struct log_writer *writer, struct buffer *body)
{
    if (body->capacity > LARGEST_SPARE_BYTES ||
        writer->spare_bytes + body->capacity > ALL_SPARES_BYTES)
        return;
    buffer_clear(body);
    writer->spare_bytes += body->capacity;
    *BUFFER_PUSH(&writer->spares, struct buffer) = *body;
    *body = (struct buffer){0};
}

void log_writer_release_spares(struct log_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct buffer spares = writer->spares;
    writer->spares = (struct buffer){0};
    writer->spare_bytes = 0;
    pthread_mutex_unlock(&writer->lock);
    free_buffers(writer, &spares);
    buffer_close(&spares);
}

void log_writer_queue(struct log_writer *writer, struct buffer *body, unsigned requests)
{
    pthread_mutex_lock(&writer->lock);
    if (body) {
        *BUFFER_PUSH(&writer->queued.bodies, struct buffer) = *body;
        *body = take_spare(writer);
    }
    if (requests & LOG_REQUEST_NEW_FILE) {
        writer->queued.old_file_count = BUFFER_COUNT(&writer->queued.bodies, struct buffer);
        writer->is_starting_file = true;
    }
    writer->queued.requests |= requests;
    bool was_asleep = writer->is_asleep;
    writer->is_asleep = false;
    pthread_mutex_unlock(&writer->lock);
    if (was_asleep)
        sem_post(&writer->writing.start);
}

/* Returns false if nothing is queued. A thread must then wait for `writing.start`. */
static bool take_batch(struct log_writer *writer)
{
    if (writer->is_stalled)
        return true;
    writer->written_count = 0;
    pthread_mutex_lock(&writer->lock);
    struct batch batch = writer->queued;
    writer->queued = (struct batch){.bodies = writer->taken.bodies};
    writer->taken = batch;
    bool has_work = batch.bodies.end || batch.requests;
    writer->is_asleep = !has_work && writer->waker;
    pthread_mutex_unlock(&writer->lock);
    return has_work;
}

static void note_sync(struct log_writer *writer, int64_t took_us)
{
    size_t bucket = 0;
    while (bucket < COUNT_OF(sync_bounds_us) && took_us > sync_bounds_us[bucket])
        bucket++;
    pthread_mutex_lock(&writer->lock);
    writer->sync_times.counts[bucket]++;
    writer->sync_times.total_us += (uint64_t)took_us;
    writer->slowest_sync_us = MAX_OF(writer->slowest_sync_us, (uint64_t)took_us);
    pthread_mutex_unlock(&writer->lock);
}

struct sync_times log_writer_sync_times(struct log_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct sync_times times = writer->sync_times;
    pthread_mutex_unlock(&writer->lock);
    return times;
}

uint64_t log_writer_take_slowest_sync_us(struct log_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    uint64_t took_us = writer->slowest_sync_us;
    writer->slowest_sync_us = 0;
    pthread_mutex_unlock(&writer->lock);
    return took_us;
}

static void sync_up_to(struct log_writer *writer, uint64_t position)
{
    struct error error;
    if (writer->has_failed || !writer->tail.file)
        return;
    int64_t began_us = system_clock.steady_us(&system_clock);
    if (!writer->tail.disk->sync(writer->tail.file, &error))
        return fail(writer, &error);
    writer->durable = position;
    note_sync(writer, system_clock.steady_us(&system_clock) - began_us);
}

static void sync_in_background(struct log_writer *writer)
{
    sync_up_to(writer, writer->sync_target);
    sem_post(&writer->sync_finished);
    wake_owner(writer);
    log_writer_queue(writer, NULL, REQUEST_LOOK_AGAIN);
}

static void start_background_sync(struct log_writer *writer)
{
    writer->wants_sync = false;
    writer->is_syncing = true;
    writer->sync_target = writer->tail.end;
    if (writer->waker)
        sem_post(&writer->syncing.start);
    else
        sync_in_background(writer);
}

static void await_background_sync(struct log_writer *writer)
{
    if (writer->is_syncing)
        await(&writer->sync_finished);
    writer->is_syncing = false;
}

static void publish_room(struct log_writer *writer)
{
    writer->file_start = writer->tail.header.start;
    writer->reserved = log_tail_room_end(&writer->tail);
}

static bool advance(struct log_writer *writer, struct error *error)
{
    struct log_tail *tail = &writer->tail;
    if (tail->end == tail->header.start)
        return true;
    await_background_sync(writer);
    if (log_writer_failed(writer, error) || !log_tail_advance(tail, error))
        return false;
    publish_room(writer);
    if (tail->end == tail->header.start) {
        writer->vouched = tail->end;
        writer->durable = tail->end;
        wake_owner(writer);
        writer->wants_sync = writer->has_synced_full_file = false;
    }
    return true;
}

/* Writes the batch's bodies up to the one numbered `until`. */
static enum log_room write_bodies(struct log_writer *writer, size_t until, struct error *error)
{
    struct log_tail *tail = &writer->tail;
    size_t count = until - writer->written_count;
    if (!count)
        return LOG_ROOM_MADE;
    const struct buffer *bodies =
        (struct buffer *)buffer_begin(&writer->taken.bodies) + writer->written_count;
    uint64_t bytes = count * LOG_RECORD_HEADER_BYTES;
    for (size_t i = 0; i < count; i++)
        bytes += buffer_size(&bodies[i]);
    if (tail->end + (count > 1 ? bytes : 0) >= writer->limit) {
        error_set(error, "the disk is full: what is left in %s is for a checkpoint",
                  tail->disk->path);
        return LOG_ROOM_LACKING;
    }
    enum log_room room = log_tail_make_room(tail, bytes, error);
    if (room != LOG_ROOM_MADE)
        return room;
    publish_room(writer);
    uint64_t durable = writer->durable;
    writer->vouched = durable;
    writer->written_count = until;
    bool written =
        log_tail_write(tail, bodies, count, durable, error) &&
        (!(writer->taken.requests & LOG_REQUEST_SYNC) || log_tail_fill_ahead(tail, bytes, error));
    return written ? LOG_ROOM_MADE : LOG_ROOM_FAILED;
}

/* A follower's batch may be larger than its disk, which the first part of it then helps to clear.
 */
static enum log_room write_what_fits(struct log_writer *writer, size_t until, struct error *error)
{
    enum log_room room = write_bodies(writer, until, error);
    if (room != LOG_ROOM_LACKING || writer->limit == UINT64_MAX)
        return room;
    do
        room = write_bodies(writer, writer->written_count + 1, error);
    while (room == LOG_ROOM_MADE && writer->written_count < until);
    return room;
}

/* After LOG_ROOM_LACKING, another call carries on from there. */
static enum log_room write_batch(struct log_writer *writer, struct error *error)
{
    struct batch *batch = &writer->taken;
    if (batch->requests & LOG_REQUEST_NEW_FILE) {
        enum log_room room = write_what_fits(writer, batch->old_file_count, error);
        if (room != LOG_ROOM_MADE)
            return room;
        batch->requests &= ~LOG_REQUEST_NEW_FILE;
        if (!advance(writer, error))
            return LOG_ROOM_FAILED;
        writer->is_starting_file = false;
        wake_owner(writer);
    }
    size_t count = BUFFER_COUNT(&batch->bodies, struct buffer);
    if (count || !(batch->requests & LOG_REQUEST_MARK) || !writer->tail.file)
        return write_what_fits(writer, count, error);
    uint64_t durable = writer->durable;
    writer->vouched = durable;
    bool marked = log_tail_write(&writer->tail, &(struct buffer){0}, 1, durable, error);
    return marked ? LOG_ROOM_MADE : LOG_ROOM_FAILED;
}

static void commit_batch(struct log_writer *writer)
{
    struct buffer *bodies = buffer_begin(&writer->taken.bodies);
    size_t count = BUFFER_COUNT(&writer->taken.bodies, struct buffer);
    if (!count)
        return;
    pthread_mutex_lock(&writer->lock);
    if (!writer->has_failed)
        writer->committed = writer->tail.end;
    for (size_t i = 0; i < count; i++)
        keep_spare(writer, &bodies[i]);
    pthread_mutex_unlock(&writer->lock);
    wake_owner(writer);
    free_buffers(writer, &writer->taken.bodies);
    if (writer->taken.bodies.capacity > 64 * KIB)
        buffer_close(&writer->taken.bodies);
}

/* Writes wait while a file is finished, so the bulk of it is first synced in the background. */
static void leave_full_file(struct log_writer *writer)
{
    if (writer->durable < writer->tail.end && !writer->has_synced_full_file) {
        writer->wants_sync = writer->has_synced_full_file = true;
        return;
    }
    struct error error;
    if (!advance(writer, &error))
        fail(writer, &error);
}

/* What has been committed must not wait for its sync as long as this may last. */
static void stall(struct log_writer *writer)
{
    await_background_sync(writer);
    if (writer->durable < writer->tail.end)
        sync_up_to(writer, writer->tail.end);
    if (writer->committed < writer->tail.end && !writer->has_failed) {
        writer->committed = writer->tail.end;
        wake_owner(writer);
    }
    /* A follower's checkpoint does not need the records that wait, and may free this file. */
    struct error error;
    if (writer->is_starting_file && !advance(writer, &error))
        fail(writer, &error);
    writer->is_stalled = true;
    if (writer->waker)
        usleep(STALL_RETRY_US);
}

static void process_batch(struct log_writer *writer)
{
    struct error error;
    enum log_room room =
        writer->has_failed || writer->has_dropped ? LOG_ROOM_MADE : write_batch(writer, &error);
    if (room == LOG_ROOM_LACKING && !writer->is_stopping)
        return stall(writer);
    writer->is_stalled = false;
    if (room == LOG_ROOM_LACKING && writer->may_drop)
        writer->has_dropped = true;
    else if (room != LOG_ROOM_MADE)
        fail(writer, &error);
    if (writer->taken.requests & LOG_REQUEST_SYNC) {
        await_background_sync(writer);
        sync_up_to(writer, writer->tail.end);
    }
    commit_batch(writer);

    if (writer->taken.requests & LOG_REQUEST_BACKGROUND_SYNC)
        writer->wants_sync = true;
    if (writer->is_syncing && sem_trywait(&writer->sync_finished) < 0)
        return;
    writer->is_syncing = false;
    if (writer->has_failed || writer->taken.requests & REQUEST_STOP)
        return;
    if (writer->taken.requests & LOG_REQUEST_SYNC)
        log_tail_forget(&writer->tail);
    if (log_tail_is_full(&writer->tail))
        leave_full_file(writer);
    if (writer->wants_sync)
        start_background_sync(writer);
}

void log_writer_run(struct log_writer *writer)
{
    assert(!writer->waker);
    while (take_batch(writer)) {
        process_batch(writer);
        if (writer->is_stalled)
            break;
    }
}

static void *run_writing(void *context)
{
    struct log_writer *writer = context;
    while (!(writer->taken.requests & REQUEST_STOP)) {
        if (take_batch(writer))
            process_batch(writer);
        else
            await(&writer->writing.start);
    }
    await_background_sync(writer);
    return NULL;
}

static void *run_syncing(void *context)
{
    struct log_writer *writer = context;
    /* Being started with no sync to do is the signal to stop. */
    for (await(&writer->syncing.start); writer->is_syncing; await(&writer->syncing.start))
        sync_in_background(writer);
    return NULL;
}

static bool start_worker(struct log_writer *writer, struct log_thread *worker, const char *name,
                         void *(*run)(void *), struct error *error)
{
    worker->is_running = thread_start(&worker->thread, name, run, writer, error);
    return worker->is_running;
}

static bool start_workers(struct log_writer *writer, struct error *error)
{
    return !writer->waker ||
           (start_worker(writer, &writer->writing, "weir-log-write", run_writing, error) &&
            start_worker(writer, &writer->syncing, "weir-log-sync", run_syncing, error));
}

/* All that is queued is written first. */
static void stop_workers(struct log_writer *writer)
{
    writer->is_stopping = true;
    log_writer_queue(writer, NULL, REQUEST_STOP);
    if (writer->writing.is_running)
        pthread_join(writer->writing.thread, NULL);
    if (writer->syncing.is_running) {
        sem_post(&writer->syncing.start);
        pthread_join(writer->syncing.thread, NULL);
    }
    if (!writer->waker)
        log_writer_run(writer);
    writer->writing.is_running = writer->syncing.is_running = false;
    writer->is_stopping = false;
    writer->taken.requests = 0;
}

static void release(struct log_writer *writer)
{
    log_tail_abandon(&writer->tail);
    log_writer_release_spares(writer);
    buffer_close(&writer->queued.bodies);
    buffer_close(&writer->taken.bodies);
    sem_destroy(&writer->writing.start);
    sem_destroy(&writer->syncing.start);
    sem_destroy(&writer->sync_finished);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}

struct log_writer *log_writer_new(const struct log_options *options, const struct log_end *end,
                                  struct error *error)
{
    struct log_writer *writer = memory_zeroed(sizeof *writer);
    writer->waker = options->waker;
    writer->limit = UINT64_MAX;
    writer->committed = writer->durable = writer->vouched = end->position;
    pthread_mutex_init(&writer->lock, NULL);
    sem_init(&writer->writing.start, 0, 0);
    sem_init(&writer->syncing.start, 0, 0);
    sem_init(&writer->sync_finished, 0, 0);

    size_t file_bytes = options->file_bytes ? options->file_bytes : DEFAULT_FILE_BYTES;
    bool opened = log_tail_open(&writer->tail, options, file_bytes, end, error);
    publish_room(writer);
    if (opened && start_workers(writer, error))
        return writer;
    stop_workers(writer);
    release(writer);
    return NULL;
}

bool log_writer_free(struct log_writer *writer, struct error *error)
{
    stop_workers(writer);
    bool closed = !log_writer_failed(writer, error) && log_tail_close(&writer->tail, error);
    release(writer);
    return closed;
}

bool log_writer_drain(struct log_writer *writer, struct error *error)
{
    writer->may_drop = true;
    stop_workers(writer);
    writer->may_drop = writer->is_starting_file = false;
    if (!log_writer_failed(writer, error) && start_workers(writer, error))
        return true;
    fail(writer, error);
    return false;
}

bool log_writer_cut(struct log_writer *writer, uint64_t position, struct error *error)
{
    stop_workers(writer);
    if (!log_writer_failed(writer, error) && log_tail_cut(&writer->tail, position, error)) {
        writer->committed = writer->durable = writer->vouched = position;
        writer->wants_sync = writer->has_synced_full_file = writer->has_dropped = false;
        publish_room(writer);
        if (start_workers(writer, error))
            return true;
    }
    fail(writer, error);
    return false;
}

void log_writer_set_limit(struct log_writer *writer, uint64_t position)
{
    writer->limit = position;
}

uint64_t log_writer_committed(const struct log_writer *writer)
{
    return writer->committed;
}

uint64_t log_writer_durable(const struct log_writer *writer)
{
    return writer->durable;
}

uint64_t log_writer_file_start(const struct log_writer *writer)
{
    return writer->file_start;
}

uint64_t log_writer_reserved(const struct log_writer *writer)
{
    return writer->reserved;
}

bool log_writer_is_starting_file(const struct log_writer *writer)
{
    return writer->is_starting_file;
}

bool log_writer_is_stalled(const struct log_writer *writer)
{
    return writer->is_stalled;
}

bool log_writer_failed(const struct log_writer *writer, struct error *error)
{
    if (LIKELY(!writer->has_failed))
        return false;
    *error = writer->failure;
    return true;
}

bool log_writer_needs_mark(const struct log_writer *writer)
{
    return writer->durable > writer->vouched;
}
