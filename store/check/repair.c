#include <errno.h>
#include <unistd.h>

#include "store/blocks/sequence.h"
#include "store/check/check.h"
#include "store/check/sequences.h"
#include "store/keyspace/value.h"

/* A link needs no room, and keeps even the bytes that cannot be read. */
static bool keep_file(const struct disk *disk, const struct disk *keep, const char *name,
                      struct error *error)
{
    struct buffer from = {0}, to = {0};
    buffer_printf(&from, "%s/%s", disk->path, name);
    buffer_printf(&to, "%s/%s", keep->path, name);
    bool kept = link(from.data, to.data) == 0 || errno == ENOENT || errno == EEXIST ||
                error_from_errno(error, "cannot link %s to %s", from.data, to.data);
    buffer_close(&from);
    buffer_close(&to);
    return kept;
}

bool repair_keep_files(struct check *check, struct disk *keep, struct error *error)
{
    const struct findings *findings = &check->findings;
    const struct file_name *names = buffer_begin(&findings->flawed);
    for (size_t i = 0; i < BUFFER_COUNT(&findings->flawed, struct file_name); i++)
        if (!keep_file(check->disk, keep, names[i].text, error))
            return false;
    return keep_file(check->disk, keep, CHECKPOINT_NAME, error) &&
           disk_put(keep, "report.txt", buffer_slice(&findings->text), error);
}

/* Copies the blocks that are still good out of the segments that have to go. */
static bool evacuate(struct salvage *salvage, const struct findings *findings, struct error *error)
{
    struct backlog *backlog = &salvage->keyspace.backlog;
    struct buffer keys = sequence_keys(&salvage->keyspace);
    backlog->pages.is_cramped = backlog->pages.is_paused = false; /* there is no other way on */
    uint32_t number = 0;                                          /* the segment last asked about */
    bool is_flawed = false;
    for (const struct placed_key *at; (at = placed_key_take(&keys));) {
        struct btree_cursor cursor;
        for (const struct sealed_block *block =
                 btree_first(&key_sequence(at->key)->sealed, &cursor);
             block; block = btree_next(&cursor)) {
            if (number != block->page->extent.segment) {
                number = block->page->extent.segment;
                is_flawed = number && findings_is_flawed(findings, segment_name(number).text);
            }
            if (is_flawed)
                page_relocate(&backlog->pages, block->page);
        }
    }
    do {
        if (!pages_can_write(&backlog->pages))
            return error_set(error, "cannot write a new segment in %s: the disk is full or failing",
                             salvage->disk->path);
        backlog_step(backlog);
        storage_run_jobs(&salvage->storage);
    } while (buffer_size(&backlog->pages.moving) > 0 || backlog->pages.write_failed);
    return true;
}

static bool remove_flawed_segments(struct check *check, struct error *error)
{
    struct disk *disk = check->disk;
    for (size_t i = 0; i < inventory_segment_count(&check->inventory); i++) {
        struct segment_name name = segment_name(inventory_segment(&check->inventory, i));
        if (findings_is_flawed(&check->findings, name.text) &&
            !disk->remove(disk, name.text, error) && error->code != ENOENT)
            return false;
    }
    return disk->sync_folder(disk, error);
}

/* A block that the check could read, and that then could not be moved, must not be left behind. */
static bool has_left_flawed_segments(struct salvage *salvage, const struct findings *findings,
                                     struct error *error)
{
    while (backlog_reclaim(&salvage->keyspace.backlog))
        continue;
    struct btree_cursor cursor;
    for (struct segment *at = segments_first(&salvage->keyspace.backlog.pages.segments, &cursor);
         at; at = segments_next(&cursor))
        if (at->live_bytes > 0 && findings_is_flawed(findings, segment_name(at->number).text))
            return error_set(error, "more of %s/%s has become unreadable", salvage->disk->path,
                             segment_name(at->number).text);
    return true;
}

/* What was reported and kept must be all that goes. */
static bool is_as_checked(const struct check *check, const struct salvage *salvage,
                          struct error *error)
{
    return (salvage->plan.log_end == check->plan.log_end &&
            salvage->plan.lost_blocks == check->plan.lost_blocks) ||
           error_set(error, "the damage in %s has changed since it was checked", check->disk->path);
}

bool repair_run(struct check *check, struct error *error)
{
    struct findings again = {.progress = check->findings.progress};
    struct salvage salvage = {check->disk, check->database_count, &check->inventory, &again,
                              .plan = check->plan};
    bool repaired = salvage_open(&salvage, true, error);
    if (repaired) {
        repaired = is_as_checked(check, &salvage, error) &&
                   evacuate(&salvage, &check->findings, error) &&
                   has_left_flawed_segments(&salvage, &check->findings, error) &&
                   storage_checkpoint_now(&salvage.storage, error);
        repaired &= salvage_close(&salvage, repaired ? error : &(struct error){0});
    }
    progress_clear(again.progress);
    findings_close(&again);
    return repaired && remove_flawed_segments(check, error);
}
