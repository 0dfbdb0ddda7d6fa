#include "store/storage_recovery.h"

#include "store/boot_marker.h"
#include "store/install.h"
#include "store/inventory.h"
#include "store/keyspace/history.h"
#include "store/keyspace/reclaim.h"
#include "store/keyspace/replay.h"
#include "store/keyspace/stream_changes.h"
#include "store/log/format.h"
#include "store/log/recovery.h"

static bool load(struct storage *storage, const struct inventory *inventory, struct error *error)
{
    struct disk *disk = storage->options.disk;
    struct segments *segments = &storage->keyspace->backlog.pages.segments;
    for (size_t i = 0; i < inventory_segment_count(inventory); i++)
        segments->last_number = MAX_OF(segments->last_number, inventory_segment(inventory, i));
    if (!inventory->has_checkpoint)
        return true;
    if (!checkpoint_load(storage->keyspace, disk, &storage->checkpointer.installed,
                         storage->options.progress, error))
        return false;
    struct btree_cursor cursor;
    for (struct segment *at = segments_first(segments, &cursor); at; at = segments_next(&cursor))
        if (!segment_check_header(disk, at->number, at->id, at->length, error))
            return false;
    return true;
}

bool storage_replay(void *context, struct slice body, struct error *error)
{
    struct replay *replay = context;
    progress_add(replay->progress, LOG_RECORD_HEADER_BYTES + body.size);
    if (!replay_record(replay, body, error))
        return false;
    while (keyspace_reclaim(replay->keyspace))
        continue;
    backlog_relieve(&replay->keyspace->backlog);
    return true;
}

bool storage_open_log(struct storage *storage, struct error *error)
{
    const struct storage_options *options = &storage->options;
    struct replay replay;
    replay_init(&replay, storage->keyspace);
    replay.progress = options->progress;
    progress_begin(options->progress, "Replaying the log", 0);
    struct log_options log_options = {
        .disk = options->disk,
        .logger = options->logger,
        .sync = options->sync,
        .file_bytes = options->file_bytes,
        .waker = options->waker,
        .start = storage->checkpointer.installed.position,
        .durable = storage->checkpointer.installed.end,
        .replay = storage_replay,
        .context = &replay,
        .ballast = &storage->space.ballast,
    };
    if (!options->read_only)
        return log_open(storage->log, &log_options, error);
    struct log_end end;
    bool recovered = log_recover(&log_options, &end, error);
    *storage->log = (struct log){.sealed = end.position};
    return recovered;
}

/* These only take up room, so a failure is no reason not to start. */
static void remove_leftovers(struct storage *storage, const struct inventory *inventory)
{
    struct disk *disk = storage->options.disk;
    struct error ignored;
    if (inventory->has_incoming)
        install_discard(disk, &ignored);
    if (inventory->has_temporary_checkpoint)
        disk->remove(disk, CHECKPOINT_TEMPORARY_NAME, &ignored);
    for (size_t i = 0; i < inventory_segment_count(inventory); i++) {
        struct segment_name name = segment_name(inventory_segment(inventory, i));
        const struct segment *segment = segments_find(&storage->keyspace->backlog.pages.segments,
                                                      inventory_segment(inventory, i));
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

/* Readers may have seen entries that are no longer there, and their ids may be used again.
 * Other nodes may hold records that this log has lost, so it parts from theirs first. */
static void reincarnate(struct storage *storage)
{
    storage->keyspace->log = storage->log;
    if (buffer_size(&storage->keyspace->terms) > 0)
        history_begin_term(storage->keyspace, 0);
    streams_incarnate_all(storage->keyspace);
    log_request_sync(storage->log);
    storage->is_restored = true;
    storage->restored_to = storage->log->sealed;
}

static void point_to_check(const struct disk *disk, struct error *error)
{
    struct error cause = *error;
    error_set(error, "%s. Run `weir check %s`.", cause.message, disk->path);
    error->code = cause.code;
}

bool storage_recover(struct storage *storage, struct error *error)
{
    struct disk *disk = storage->options.disk;
    if (!disk)
        return storage_open_log(storage, error);
    if (!storage->options.read_only && !install_resume(disk, error))
        return false;
    const char *boot_id = storage->options.boot_id;
    bool has_lost_power = false;
    if (boot_id && !boot_markers_find_foreign(disk, boot_id, &has_lost_power, error))
        return false;
    struct inventory inventory;
    /* Opening the log syncs the folder. So the checkpoint that was loaded is there for good, before
     * anything that only an older one needed is removed. */
    bool recovered = inventory_take(&inventory, disk, error) &&
                     inventory_is_settled(&inventory, disk, error) &&
                     inventory_is_whole(&inventory, disk, error) &&
                     load(storage, &inventory, error) && storage_open_log(storage, error);
    progress_clear(storage->options.progress);
    if (recovered && !storage->options.read_only) {
        remove_leftovers(storage, &inventory);
        if (boot_id) /* what an earlier run on this boot left unsynced has now been synced */
            boot_marker_remove(disk, boot_id);
        if (inventory.is_complete_backup || has_lost_power)
            reincarnate(storage);
    }
    if (!recovered && error_is_damage(error))
        point_to_check(disk, error);
    inventory_close(&inventory);
    return recovered;
}
