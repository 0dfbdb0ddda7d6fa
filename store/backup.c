#include "store/backup.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/inventory.h"
#include "store/log/format.h"
#include "store/pin.h"

#define CHUNK_BYTES (512 * KIB)

struct source {
    struct backup backup;
    struct pin pin;

    struct inventory inventory;
    size_t index; /* in `files` */
    uint64_t offset;
    struct disk_file *file; /* that one, if it is open */
};

static void add_file(struct source *source, const char *name, uint64_t size)
{
    struct backup_file *file = BUFFER_PUSH(&source->backup.files, struct backup_file);
    snprintf(file->name, sizeof file->name, "%s", name);
    file->size = size;
}

/* The checkpoint is opened now, since the next one takes its name. */
static bool open_folder(struct source *source, struct error *error)
{
    struct disk *disk = source->pin.storage->options.disk;
    if (!inventory_take(&source->inventory, disk, error))
        return false;
    if (!source->inventory.has_checkpoint)
        return true;
    uint64_t size;
    source->file = disk->open(disk, CHECKPOINT_NAME, DISK_READ, error);
    if (!source->file || !disk->size(source->file, &size, error))
        return false;
    add_file(source, CHECKPOINT_NAME, size);
    return true;
}

static void run_open(struct job *job)
{
    struct source *source = CONTAINER_OF(job, struct source, pin.job);
    source->backup.failed = !open_folder(source, &source->backup.error);
}

/* The same worker installs checkpoints, and its jobs end in order. So what the storage now knows of
 * the installed checkpoint is true of the one that was opened. */
static void list_files(struct job *job)
{
    struct source *source = CONTAINER_OF(job, struct source, pin.job);
    struct segments *segments = &source->pin.storage->keyspace->backlog.pages.segments;
    struct btree_cursor cursor;
    for (struct segment *at = segments_first(segments, &cursor); at; at = segments_next(&cursor))
        if (at->in_checkpoint)
            add_file(source, segment_name(at->number).text, at->length);

    for (size_t i = 0; i < inventory_log_count(&source->inventory); i++) {
        uint64_t start = inventory_log(&source->inventory, i);
        uint64_t end = MIN_OF(inventory_log_end(&source->inventory, i), source->backup.end);
        if (end > start && end > source->pin.storage->checkpointer.installed.position)
            add_file(source, log_file_name(start).text, log_file_offset(start, end));
    }
    source->backup.is_busy = false;
}

static void submit(struct source *source, struct worker *worker, struct job job)
{
    source->backup.is_busy = true;
    pin_submit(&source->pin, worker, job);
}

static void close_file(struct source *source)
{
    if (source->file)
        source->pin.storage->options.disk->close(source->file);
    source->file = NULL;
}

static void close_files(struct pin *pin)
{
    close_file(CONTAINER_OF(pin, struct source, pin));
}

static void release(struct pin *pin)
{
    struct source *source = CONTAINER_OF(pin, struct source, pin);
    inventory_close(&source->inventory);
    buffer_close(&source->backup.files);
    buffer_close(&source->backup.chunk);
    free(source);
}

struct backup *backup_begin(struct storage *storage)
{
    struct source *source = memory_zeroed(sizeof *source);
    /* A checkpoint needs the log as far as it was durable, which may be ahead for a moment.
     * What a follower has not applied may yet be cut. */
    const struct log *log = storage->log;
    source->backup.end = MIN_OF(MAX_OF(log_committed(log), log_durable(log)), log->sealed);
    pin_begin(&source->pin, storage, close_files, release);
    submit(source, &storage->writer, (struct job){.run = run_open, .done = list_files});
    return &source->backup;
}

static bool read_chunk(struct source *source, struct error *error)
{
    struct disk *disk = source->pin.storage->options.disk;
    struct backup *backup = &source->backup;
    buffer_clear(&backup->chunk);
    if (source->index == BUFFER_COUNT(&backup->files, struct backup_file))
        return true;
    const struct backup_file *file = (struct backup_file *)backup->files.data + source->index;
    if (!source->file)
        source->file = disk->open(disk, file->name, DISK_READ, error);
    size_t size = MIN_OF(CHUNK_BYTES, file->size - source->offset);
    if (!source->file ||
        !disk->read(source->file, source->offset, buffer_extend(&backup->chunk, size), size, error))
        return false;
    source->offset += size;
    if (source->offset == file->size) {
        close_file(source);
        source->index++;
        source->offset = 0;
    }
    return true;
}

static void run_read(struct job *job)
{
    struct source *source = CONTAINER_OF(job, struct source, pin.job);
    source->backup.failed = source->backup.failed || !read_chunk(source, &source->backup.error);
}

static void finish_read(struct job *job)
{
    CONTAINER_OF(job, struct source, pin.job)->backup.is_busy = false;
}

void backup_read(struct backup *backup)
{
    struct source *source = CONTAINER_OF(backup, struct source, backup);
    submit(source, &source->pin.storage->reader,
           (struct job){.run = run_read, .done = finish_read});
}

void backup_end(struct backup *backup)
{
    if (backup)
        pin_end(&CONTAINER_OF(backup, struct source, backup)->pin);
}
