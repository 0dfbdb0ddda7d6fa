#include "store/storage_recovery.h"

#include "store/keyspace/reclaim.h"
#include "store/keyspace/replay.h"
#include "store/log/recovery.h"

struct survey {
    bool has_checkpoint, has_temporary;
    struct buffer segments; /* of uint32_t */
};

static void note_file(void *context, const char *name)
{
    struct survey *survey = context;
    uint32_t number;
    survey->has_checkpoint |= strcmp(name, CHECKPOINT_NAME) == 0;
    survey->has_temporary |= strcmp(name, CHECKPOINT_TEMPORARY_NAME) == 0;
    if (segment_name_parse(name, &number))
        *BUFFER_PUSH(&survey->segments, uint32_t) = number;
}

static bool load(struct storage *storage, const struct survey *survey, struct error *error)
{
    struct disk *disk = storage->options.disk;
    struct segments *segments = &storage->keyspace->backlog.pages.segments;
    const uint32_t *numbers = buffer_begin(&survey->segments);
    for (size_t i = 0; i < BUFFER_COUNT(&survey->segments, uint32_t); i++)
        segments->last_number = MAX_OF(segments->last_number, numbers[i]);
    if (!survey->has_checkpoint)
        return true;
    if (!checkpoint_load(storage->keyspace, disk, &storage->checkpointer.installed, error))
        return false;
    struct btree_cursor cursor;
    for (struct segment *at = segments_first(segments, &cursor); at; at = segments_next(&cursor))
        if (!segment_check_header(disk, at->number, at->id, at->length, error))
            return false;
    return true;
}

static bool replay_and_relieve(void *context, struct slice body, struct error *error)
{
    struct replay *replay = context;
    if (!replay_record(replay, body, error))
        return false;
    while (keyspace_reclaim(replay->keyspace))
        continue;
    backlog_relieve(&replay->keyspace->backlog);
    return true;
}

static bool open_log(struct storage *storage, struct error *error)
{
    const struct storage_options *options = &storage->options;
    struct replay replay;
    replay_init(&replay, storage->keyspace);
    struct log_options log_options = {
        .disk = options->disk,
        .logger = options->logger,
        .sync = options->sync,
        .file_bytes = options->file_bytes,
        .waker = options->waker,
        .start = storage->checkpointer.installed.position,
        .durable = storage->checkpointer.installed.end,
        .replay = replay_and_relieve,
        .context = &replay,
    };
    if (!options->read_only)
        return log_open(storage->log, &log_options, error);
    struct log_end end;
    bool recovered = log_recover(&log_options, &end, error);
    *storage->log = (struct log){.sealed = end.position};
    return recovered;
}

/* These only take up room, so a failure is no reason not to start. */
static void remove_leftovers(struct storage *storage, const struct survey *survey)
{
    struct disk *disk = storage->options.disk;
    struct error ignored;
    if (survey->has_temporary)
        disk->remove(disk, CHECKPOINT_TEMPORARY_NAME, &ignored);
    const uint32_t *numbers = buffer_begin(&survey->segments);
    for (size_t i = 0; i < BUFFER_COUNT(&survey->segments, uint32_t); i++) {
        struct segment_name name = segment_name(numbers[i]);
        const struct segment *segment =
            segments_find(&storage->keyspace->backlog.pages.segments, numbers[i]);
        if (!segment) {
            disk->remove(disk, name.text, &ignored);
            continue;
        }
        uint64_t size;
        struct disk_file *file = disk->open(disk, name.text, DISK_WRITE, &ignored);
        if (file && disk->size(file, &size, &ignored) && size > segment->length)
            disk->truncate(file, segment->length, &ignored);
        if (file)
            disk->close(file);
    }
}

bool storage_recover(struct storage *storage, struct error *error)
{
    struct disk *disk = storage->options.disk;
    if (!disk)
        return open_log(storage, error);
    struct survey survey = {0};
    /* Opening the log syncs the folder. So the checkpoint that was loaded is there for good, before
     * anything that only an older one needed is removed. */
    bool recovered = disk->list(disk, note_file, &survey, error) && load(storage, &survey, error) &&
                     open_log(storage, error);
    if (recovered && !storage->options.read_only)
        remove_leftovers(storage, &survey);
    buffer_close(&survey.segments);
    return recovered;
}
