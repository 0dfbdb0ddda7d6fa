#include "store/check/salvage.h"

#include <sodium.h>

#include "store/check/scan.h"
#include "store/keyspace/stream_changes.h"
#include "store/log/recovery.h"
#include "store/log/tail.h"
#include "store/storage_recovery.h"

#define BACKLOG_BYTES (128 * MIB)

static bool lose_hope(struct salvage *salvage, struct error *error)
{
    salvage->plan.is_hopeless = true;
    return error_set(error, "nothing can be saved");
}

static bool has_whole_log(const struct inventory *inventory)
{
    return inventory_log_count(inventory) > 0 && inventory_log(inventory, 0) == 0;
}

static bool load_checkpoint(struct salvage *salvage, struct error *error)
{
    struct findings *findings = salvage->findings;
    if (!salvage->inventory->has_checkpoint || salvage->plan.skips_checkpoint) {
        if (has_whole_log(salvage->inventory))
            return true;
        error_set(error, "%s has neither a checkpoint nor the beginning of the log",
                  salvage->disk->path);
        findings_add(findings, NULL, error);
        return lose_hope(salvage, error);
    }
    if (checkpoint_load(&salvage->keyspace, salvage->disk, &salvage->storage.checkpointer.installed,
                        findings->progress, error))
        return true;
    findings_add(findings, CHECKPOINT_NAME, error);
    if (findings->gave_up)
        return false;
    /* Part of a checkpoint is no use: any key may have had some of its value in the rest. */
    if (!has_whole_log(salvage->inventory))
        return lose_hope(salvage, error);
    salvage->plan.skips_checkpoint = salvage->must_restart = true;
    return false;
}

static bool replay_next(void *context, struct slice body, struct error *error)
{
    struct salvage *salvage = context;
    if (salvage->plan.cuts_log && salvage->position == salvage->plan.log_end)
        return error_set(error, "the log is cut here");
    salvage->must_restart = !storage_replay(&salvage->replay, body, error);
    if (!salvage->must_restart)
        salvage->position += LOG_RECORD_HEADER_BYTES + body.size;
    return !salvage->must_restart;
}

static bool replay_log(struct salvage *salvage, struct error *error)
{
    const struct checkpoint_summary *checkpoint = &salvage->storage.checkpointer.installed;
    replay_init(&salvage->replay, &salvage->keyspace);
    stand_ins_teach(&salvage->stand_ins, &salvage->replay);
    salvage->replay.progress = salvage->findings->progress;
    progress_begin(salvage->replay.progress, "Replaying the log", 0);
    salvage->position = checkpoint->position;
    struct log_options options = {
        .disk = salvage->disk,
        .logger = &salvage->logger,
        .start = checkpoint->position,
        .durable = checkpoint->end,
        .replay = replay_next,
        .context = salvage,
    };
    struct log_end end;
    bool is_whole = log_recover(&options, &end, error);
    if (!is_whole && !(salvage->plan.cuts_log && salvage->position == salvage->plan.log_end)) {
        findings_add(salvage->findings, NULL, error);
        salvage->plan.cuts_log = true;
    }
    salvage->plan.log_end = salvage->position;
    if (salvage->findings->gave_up || salvage->must_restart)
        return false;
    return !salvage->plan.cuts_log || salvage->position > 0 || checkpoint->bytes > 0 ||
           lose_hope(salvage, error);
}

/* Past every position that an old file holds, so that none of them has to be touched. */
static bool begin_log_afresh(struct salvage *salvage, uint64_t *position, struct error *error)
{
    struct disk *disk = salvage->disk;
    *position = MAX_OF(*position, salvage->storage.checkpointer.installed.end);
    size_t count = inventory_log_count(salvage->inventory);
    if (count > 0) {
        uint64_t start = inventory_log(salvage->inventory, count - 1), size = 0;
        struct disk_file *file = disk->open(disk, log_file_name(start).text, DISK_READ, error);
        bool is_measured = file && disk->size(file, &size, error);
        if (file)
            disk->close(file);
        if (!is_measured)
            return false;
        *position = MAX_OF(*position, start + size);
    }
    return log_finish_at(disk, ++*position, error);
}

static bool open_log(struct salvage *salvage, struct error *error)
{
    uint64_t position = salvage->position;
    if (salvage->plan.cuts_log && !begin_log_afresh(salvage, &position, error))
        return false;
    struct checkpoint_summary *installed = &salvage->storage.checkpointer.installed;
    struct checkpoint_summary kept = *installed;
    installed->position = installed->end = position; /* so that nothing is replayed twice */
    bool opened = storage_open_log(&salvage->storage, error);
    *installed = kept;
    return opened;
}

static bool recover(struct storage *storage, struct error *error)
{
    struct salvage *salvage = CONTAINER_OF(storage, struct salvage, storage);
    struct findings *findings = salvage->findings;
    struct segments *segments = &salvage->keyspace.backlog.pages.segments;
    size_t count = inventory_segment_count(salvage->inventory);
    segments->last_number = count ? inventory_segment(salvage->inventory, count - 1) : 0;
    if (!load_checkpoint(salvage, error))
        return false;
    if (storage->options.read_only) {
        scan_segments(salvage->disk, salvage->inventory, segments, findings);
        scan_log(salvage->disk, salvage->inventory, storage->checkpointer.installed.position,
                 findings);
    }
    stand_ins_place(&salvage->stand_ins, findings);
    salvage->plan.lost_blocks = salvage->stand_ins.placed;
    if (findings->gave_up || !replay_log(salvage, error))
        return false;
    stand_ins_remove(&salvage->stand_ins, findings);
    /* What is left is no longer what any other node has at the same position. */
    buffer_close(&salvage->keyspace.terms);
    if (salvage->plan.cuts_log)
        streams_incarnate_all(&salvage->keyspace);
    if (!storage->options.read_only)
        return open_log(salvage, error);
    salvage->log = (struct log){.sealed = salvage->position};
    return true;
}

bool salvage_open(struct salvage *salvage, bool writable, struct error *error)
{
    if (sodium_init() < 0)
        return error_set(error, "cannot initialise libsodium");
    struct findings *findings = salvage->findings;
    salvage->logger =
        (struct logger){findings->out, .level = findings->out ? LEVEL_WARNING : LEVEL_NOTHING};
    struct storage_options options = {
        .disk = salvage->disk,
        .logger = &salvage->logger,
        .clock = &system_clock,
        .read_only = !writable,
        .recover = recover,
    };
    do {
        uint64_t seed;
        randombytes_buf(&seed, sizeof seed);
        keyspace_init(&salvage->keyspace, salvage->database_count, seed);
        salvage->keyspace.backlog.limit_bytes = BACKLOG_BYTES;
        stand_ins_init(&salvage->stand_ins, &salvage->keyspace);
        salvage->must_restart = false;
        if (storage_open(&salvage->storage, &salvage->keyspace, &salvage->log, &options, error))
            return true;
        stand_ins_close(&salvage->stand_ins);
    } while (salvage->must_restart && !findings->gave_up && !writable);
    if (findings->gave_up)
        *error = findings->obstacle;
    return false;
}

bool salvage_close(struct salvage *salvage, struct error *error)
{
    stand_ins_close(&salvage->stand_ins);
    return storage_close(&salvage->storage, error);
}
