#include "store/check/scan.h"

#include "store/check/log_walk.h"
#include "store/checkpoint/file.h"
#include "store/log/format.h"

/* 0 if it cannot be told. Whoever reads the file will learn why. */
static uint64_t size_of(struct disk *disk, const char *name)
{
    struct error ignored;
    uint64_t size = 0;
    struct disk_file *file = disk->open(disk, name, DISK_READ, &ignored);
    if (file) {
        disk->size(file, &size, &ignored);
        disk->close(file);
    }
    return size;
}

static bool was_stopped_cleanly(struct disk *disk, const struct inventory *inventory)
{
    size_t count = inventory_log_count(inventory);
    return count > 0 && size_of(disk, log_file_name(inventory_log(inventory, count - 1)).text) ==
                            LOG_FILE_HEADER_BYTES;
}

void scan_segments(struct disk *disk, const struct inventory *inventory, struct segments *named,
                   struct findings *findings)
{
    struct error error;
    struct btree_cursor cursor;
    for (struct segment *at = named ? segments_first(named, &cursor) : NULL; at;
         at = segments_next(&cursor))
        if (!segment_check_header(disk, at->number, at->id, at->length, &error))
            findings_add(findings, segment_name(at->number).text, &error);

    uint64_t total_bytes = 0;
    for (size_t i = 0; i < inventory_segment_count(inventory); i++)
        total_bytes += size_of(disk, segment_name(inventory_segment(inventory, i)).text);
    progress_begin(findings->progress, "Checking the segments", total_bytes);

    bool may_be_torn = named && !was_stopped_cleanly(disk, inventory);
    for (size_t i = 0; i < inventory_segment_count(inventory); i++) {
        uint32_t number = inventory_segment(inventory, i);
        struct segment_name name = segment_name(number);
        uint64_t sound_bytes;
        if (findings_is_flawed(findings, name.text) ||
            segment_verify(disk, number, findings->progress, &sound_bytes, &error))
            continue;
        const struct segment *segment = named ? segments_find(named, number) : NULL;
        if (may_be_torn && error.code == 0 && (!segment || sound_bytes >= segment->length)) {
            findings_mark_flawed(findings, name.text);
            findings_say(findings, "note: %s. A crash can leave that; the next start removes it.",
                         error.message);
        } else {
            findings_add(findings, name.text, &error);
        }
    }
}

static bool add_log_fault(void *findings, uint64_t start, const struct error *error)
{
    findings_add(findings, log_file_name(start).text, error);
    return true;
}

void scan_log(struct disk *disk, const struct inventory *inventory, uint64_t to,
              struct findings *findings)
{
    progress_begin(findings->progress, "Checking the log", 0);
    /* A power cut may undo the removal of any of the files before the checkpoint. */
    uint64_t gaps_end = to == UINT64_MAX || was_stopped_cleanly(disk, inventory) ? 0 : to;
    log_walk(&(struct log_walk){disk, inventory, 0, to, findings->progress, .fault = add_log_fault,
                                .context = findings, .gaps_end = gaps_end});
}

static bool scan_checkpoint(struct disk *disk, struct progress *progress, struct error *error)
{
    struct checkpoint_file file;
    if (!checkpoint_file_open(&file, disk, error))
        return false;
    progress_begin(progress, "Checking the checkpoint", file.size);
    struct buffer body = {0};
    bool sound = true;
    for (enum frame_kind kind = FRAME_EFFECTS; sound && kind != FRAME_LAST;) {
        sound = checkpoint_file_read(&file, &kind, &body, error);
        progress_add(progress, buffer_size(&body));
    }
    buffer_close(&body);
    checkpoint_file_close(&file);
    return sound;
}

void scan_folder(struct disk *disk, const struct inventory *inventory, struct findings *findings)
{
    struct error error;
    if (inventory->has_checkpoint && !scan_checkpoint(disk, findings->progress, &error))
        findings_add(findings, CHECKPOINT_NAME, &error);
    scan_segments(disk, inventory, NULL, findings);
    scan_log(disk, inventory, UINT64_MAX, findings);
    progress_clear(findings->progress);
}
