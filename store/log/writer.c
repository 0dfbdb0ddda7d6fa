#include "store/log/writer.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/thread.h"
#include "store/log/tail.h"

#define DEFAULT_FILE_BYTES (64 * MIB)
#define LARGEST_SPARE_BYTES (2 * MIB)
#define ALL_SPARES_BYTES (8 * MIB)

/* These join enum log_request. */
enum { REQUEST_LOOK_AGAIN = 8, REQUEST_STOP = 16 };

struct batch {
    struct buffer bodies; /* of struct buffer */
    unsigned requests;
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

    pthread_mutex_t lock; /* never held across I/O; guards these four */
    struct batch queued;
    struct buffer spares; /* of struct buffer */
    size_t spare_bytes;
    bool is_asleep;

    _Atomic uint64_t committed;
    _Atomic uint64_t durable;
    _Atomic uint64_t freed_bytes;
    _Atomic uint64_t vouched; /* the highest durable position recorded on disk */
    atomic_bool has_failed;
    struct error failure; /* constant once has_failed is set */

    /* The writing thread's own. While `is_syncing` it neither syncs nor changes files, so the
     * syncing thread may read `tail.file` and `sync_target`. */
    struct log_tail tail;
    struct batch taken;
    bool wants_sync, is_syncing, has_synced_full_file;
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
    pthread_mutex_lock(&writer->lock);
    struct batch batch = writer->queued;
    writer->queued = (struct batch){.bodies = writer->taken.bodies};
    writer->taken = batch;
    bool has_work = batch.bodies.end || batch.requests;
    writer->is_asleep = !has_work && writer->waker;
    pthread_mutex_unlock(&writer->lock);
    return has_work;
}

static void sync_up_to(struct log_writer *writer, uint64_t position)
{
    struct error error;
    if (writer->has_failed)
        return;
    if (writer->tail.disk->sync(writer->tail.file, &error))
        writer->durable = position;
    else
        fail(writer, &error);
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

static bool write_batch(struct log_writer *writer, struct error *error)
{
    struct log_tail *tail = &writer->tail;
    const struct batch *batch = &writer->taken;
    size_t count = BUFFER_COUNT(&batch->bodies, struct buffer);
    uint64_t durable = writer->durable;
    uint64_t start = tail->end;
    if (!count && !(batch->requests & LOG_REQUEST_MARK))
        return true;
    writer->vouched = durable;
    if (!count)
        return log_tail_write(tail, &(struct buffer){0}, 1, durable, error);
    return log_tail_write(tail, buffer_begin(&batch->bodies), count, durable, error) &&
           (!(batch->requests & LOG_REQUEST_SYNC) ||
            log_tail_fill_ahead(tail, tail->end - start, error));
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
    if (!log_tail_advance(&writer->tail, &error)) {
        fail(writer, &error);
    } else if (!log_tail_is_full(&writer->tail)) {
        writer->vouched = writer->tail.end;
        writer->durable = writer->tail.end;
        writer->wants_sync = writer->has_synced_full_file = false;
    }
}

static void process_batch(struct log_writer *writer)
{
    struct error error;
    if (!writer->has_failed && !write_batch(writer, &error))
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
    if (log_tail_is_full(&writer->tail))
        leave_full_file(writer);
    if (writer->wants_sync)
        start_background_sync(writer);
}

void log_writer_run(struct log_writer *writer)
{
    assert(!writer->waker);
    while (take_batch(writer))
        process_batch(writer);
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

static void stop_workers(struct log_writer *writer)
{
    log_writer_queue(writer, NULL, REQUEST_STOP);
    if (writer->writing.is_running)
        pthread_join(writer->writing.thread, NULL);
    if (writer->syncing.is_running) {
        sem_post(&writer->syncing.start);
        pthread_join(writer->syncing.thread, NULL);
    }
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
    writer->committed = writer->durable = writer->vouched = end->position;
    pthread_mutex_init(&writer->lock, NULL);
    sem_init(&writer->writing.start, 0, 0);
    sem_init(&writer->syncing.start, 0, 0);
    sem_init(&writer->sync_finished, 0, 0);

    size_t file_bytes = options->file_bytes ? options->file_bytes : DEFAULT_FILE_BYTES;
    if (log_tail_open(&writer->tail, options->disk, file_bytes, end, error) &&
        (!writer->waker ||
         (start_worker(writer, &writer->writing, "weir-log-write", run_writing, error) &&
          start_worker(writer, &writer->syncing, "weir-log-sync", run_syncing, error))))
        return writer;
    stop_workers(writer);
    release(writer);
    return NULL;
}

bool log_writer_free(struct log_writer *writer, struct error *error)
{
    stop_workers(writer);
    if (!writer->waker)
        log_writer_run(writer);
    bool closed = !log_writer_failed(writer, error) && log_tail_close(&writer->tail, error);
    release(writer);
    return closed;
}

uint64_t log_writer_committed(const struct log_writer *writer)
{
    return writer->committed;
}

uint64_t log_writer_durable(const struct log_writer *writer)
{
    return writer->durable;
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
