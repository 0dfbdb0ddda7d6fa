#include "store/incoming.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/backup_writer.h"
#include "store/base/memory.h"

struct delivery {
    struct incoming incoming;
    struct storage *storage;
    struct job closing;
    bool keeps_files;

    /* The worker's. */
    struct backup_writer writer;
    bool has_stopped;
};

struct step {
    struct job job;
    struct delivery *delivery;
    bool is_first;
    struct buffer chunk;
    bool is_whole, failed;
    struct error error;
};

/* The ballast is not drawn on: it belongs to the storage that is still running. */
static bool prepare(struct backup_writer *writer, struct error *error)
{
    struct disk *disk = writer->disk;
    if (!install_discard(disk, error))
        return false;
    uint64_t free_bytes = disk->space(disk).free_bytes;
    if (writer->total_bytes < free_bytes)
        return true;
    error_set(error, "the copy takes %" PRIu64 " bytes, and the disk of %s has %" PRIu64 " free",
              writer->total_bytes, disk->path, free_bytes);
    error->code = ENOSPC;
    return false;
}

static bool take_step(struct step *step, struct error *error)
{
    struct backup_writer *writer = &step->delivery->writer;
    if (!(step->is_first ? prepare(writer, error)
                         : backup_writer_write(writer, buffer_slice(&step->chunk), error)))
        return false;
    if (!backup_writer_has_all(writer))
        return true;
    step->is_whole = backup_writer_finish(writer, error) && install_mark_whole(writer->disk, error);
    return step->is_whole;
}

static void run_step(struct job *job)
{
    struct step *step = CONTAINER_OF(job, struct step, job);
    if (!step->delivery->has_stopped)
        step->delivery->has_stopped = step->failed = !take_step(step, &step->error);
}

static void finish_step(struct job *job)
{
    struct step *step = CONTAINER_OF(job, struct step, job);
    struct incoming *incoming = &step->delivery->incoming;
    incoming->queued_bytes -= buffer_size(&step->chunk);
    if (step->failed) {
        incoming->failed = true;
        incoming->error = step->error;
    }
    incoming->is_whole = (incoming->is_whole || step->is_whole) && !incoming->failed;
    buffer_close(&step->chunk);
    free(step);
}

static void submit(struct delivery *delivery, bool is_first, struct slice chunk)
{
    struct step *step = memory_zeroed(sizeof *step);
    step->job = (struct job){.run = run_step, .done = finish_step};
    step->delivery = delivery;
    step->is_first = is_first;
    buffer_append(&step->chunk, chunk);
    delivery->incoming.queued_bytes += chunk.size;
    worker_submit(&delivery->storage->writer, &step->job);
}

struct incoming *incoming_begin(struct storage *storage, const struct backup_file *files,
                                size_t count, uint64_t end)
{
    struct delivery *delivery = memory_zeroed(sizeof *delivery);
    struct incoming *incoming = &delivery->incoming;
    delivery->storage = storage;
    incoming->failed = !backup_writer_init(&delivery->writer, files, count, end, &incoming->error);
    incoming->total_bytes = delivery->writer.total_bytes;
    delivery->writer.disk = storage->options.disk;
    delivery->writer.prefix = INCOMING_PREFIX;
    if (!incoming->failed)
        submit(delivery, true, SLICE(""));
    return incoming;
}

void incoming_write(struct incoming *incoming, struct slice chunk)
{
    incoming->received_bytes += chunk.size;
    if (!incoming->failed)
        submit(CONTAINER_OF(incoming, struct delivery, incoming), false, chunk);
}

static void run_close(struct job *job)
{
    struct delivery *delivery = CONTAINER_OF(job, struct delivery, closing);
    backup_writer_close(&delivery->writer);
    /* The next copy, or the next start, removes whatever is missed. */
    if (!delivery->keeps_files)
        install_discard(delivery->writer.disk, &(struct error){0});
}

static void release(struct job *job)
{
    free(CONTAINER_OF(job, struct delivery, closing));
}

void incoming_end(struct incoming *incoming, bool keeps_files)
{
    if (!incoming)
        return;
    struct delivery *delivery = CONTAINER_OF(incoming, struct delivery, incoming);
    delivery->keeps_files = keeps_files && incoming->is_whole;
    delivery->closing = (struct job){.run = run_close, .done = release};
    worker_submit(&delivery->storage->writer, &delivery->closing);
}
