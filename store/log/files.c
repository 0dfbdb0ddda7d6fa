#include "store/log/files.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/base/sort.h"
#include "store/log/reader.h"

#define PAGE_BYTES (4 * KIB)

static void collect_start(void *starts, const char *name)
{
    uint64_t start;
    if (log_file_name_parse(name, &start))
        *BUFFER_PUSH(starts, uint64_t) = start;
}

static uint64_t start_at(const struct buffer *starts, size_t index)
{
    return ((const uint64_t *)starts->data)[index];
}

bool log_files_list(struct disk *disk, uint64_t position, struct buffer *starts, size_t *index,
                    struct error *error)
{
    if (!disk->list(disk, collect_start, starts, error))
        return false;
    size_t count = BUFFER_COUNT(starts, uint64_t);
    sort_uint64(buffer_begin(starts), count);
    for (*index = 0; *index + 1 < count && start_at(starts, *index + 1) <= position;)
        ++*index;
    return true;
}

bool log_files_find(struct disk *disk, uint64_t position, uint64_t *start, struct error *error)
{
    struct buffer starts = {0};
    size_t index;
    bool found = log_files_list(disk, position, &starts, &index, error);
    if (found && starts.data && start_at(&starts, index) <= position) {
        *start = start_at(&starts, index);
    } else if (found) {
        found = error_set(error, "the log in %s does not reach back to position %" PRIu64,
                          disk->path, position);
        error->code = ENOENT;
    }
    buffer_close(&starts);
    return found;
}

/* Names that are not synced one by one may go in any order. */
static bool remove_file(struct disk *disk, uint64_t start, bool in_order, struct error *error)
{
    return disk->remove(disk, log_file_name(start).text, error) &&
           (!in_order || disk->sync_folder(disk, error));
}

static bool remove_oldest(struct disk *disk, uint64_t position, uint64_t floor, bool in_order,
                          struct error *error)
{
    struct buffer starts = {0};
    size_t first_needed = 0;
    bool removed = log_files_list(disk, position, &starts, &first_needed, error);
    for (size_t i = 0; removed && i < first_needed && start_at(&starts, i) < floor; i++)
        removed = remove_file(disk, start_at(&starts, i), in_order, error);
    buffer_close(&starts);
    return removed;
}

bool log_remove_before(struct disk *disk, uint64_t position, struct error *error)
{
    return remove_oldest(disk, position, position, false, error);
}

bool log_trim_before(struct disk *disk, uint64_t position, uint64_t floor, struct error *error)
{
    return remove_oldest(disk, position, floor, true, error);
}

/* Newest first, so that what is left is always a whole log. */
static bool remove_after(struct disk *disk, uint64_t position, struct error *error)
{
    struct buffer starts = {0};
    size_t last_kept = 0;
    bool removed = log_files_list(disk, position, &starts, &last_kept, error);
    for (size_t count = BUFFER_COUNT(&starts, uint64_t); removed && count > last_kept + 1; count--)
        removed = remove_file(disk, start_at(&starts, count - 1), true, error);
    buffer_close(&starts);
    return removed;
}

static bool check_boundary(struct disk *disk, uint64_t start, uint64_t position,
                           struct error *error)
{
    struct log_reader reader;
    if (!log_reader_open(&reader, disk, start, error))
        return false;
    reader.position = position;
    struct slice body;
    enum log_read result = log_reader_offset(&reader) <= reader.file_bytes
                               ? log_reader_next(&reader, &body, error)
                               : LOG_READ_BAD_RECORD;
    log_reader_close(&reader);
    if (result == LOG_READ_BAD_RECORD)
        return error_set(error, "no record of %s/%s begins at position %" PRIu64, disk->path,
                         log_file_name(start).text, position);
    return result != LOG_READ_FAILED;
}

static bool shrink(struct disk *disk, struct disk_file *file, uint64_t size, struct error *error)
{
    return disk->truncate(file, size, error) && disk->sync(file, error);
}

/* A file system zeroes the rest of the last page before it stores the new size. Were the pages
 * after that still there, their records would vouch for the zeroed ones, which is damage. */
static bool shorten(struct disk *disk, uint64_t start, uint64_t position, struct error *error)
{
    struct disk_file *file = disk->open(disk, log_file_name(start).text, DISK_WRITE, error);
    if (!file)
        return false;
    uint64_t size, end = log_file_offset(start, position);
    uint64_t page_end = (end + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    bool shortened = disk->size(file, &size, error) &&
                     (size <= page_end || shrink(disk, file, page_end, error)) &&
                     shrink(disk, file, end, error);
    disk->close(file);
    return shortened;
}

bool log_cut_files(struct disk *disk, uint64_t position, struct error *error)
{
    uint64_t start = 0;
    return (log_files_find(disk, position, &start, error) &&
            check_boundary(disk, start, position, error) && remove_after(disk, position, error) &&
            shorten(disk, start, position, error)) ||
           error_wrap(error, "cannot cut the log");
}
