/* Which of weir's files a folder holds. */
#pragma once

#include "store/base/buffer.h"
#include "store/base/disk.h"

/* Two empty files. A backup has the first while it is being made, and then the second until a
 * server has started on it. */
#define BACKUP_PARTIAL_NAME "backup.partial"
#define BACKUP_COMPLETE_NAME "backup.complete"

/* See install.h. */
#define INCOMING_PREFIX "incoming-"
#define INSTALL_CLEARING_NAME "install.clearing"
#define INSTALL_PLACING_NAME "install.placing"

struct inventory {
    bool has_checkpoint, has_temporary_checkpoint;
    bool is_partial_backup, is_complete_backup;
    bool has_incoming, is_clearing, is_placing;
    struct buffer logs;     /* of uint64_t: where each starts, in order */
    struct buffer segments; /* of uint64_t: their numbers, in order */
};

/* Close it even after a failure. */
bool inventory_take(struct inventory *inventory, struct disk *disk, struct error *error);
void inventory_close(struct inventory *inventory);

/* Fails if an install was interrupted. */
bool inventory_is_settled(const struct inventory *inventory, const struct disk *disk,
                          struct error *error);

/* Fails for a backup that was never finished. */
bool inventory_is_whole(const struct inventory *inventory, const struct disk *disk,
                        struct error *error);

static inline size_t inventory_log_count(const struct inventory *inventory)
{
    return BUFFER_COUNT(&inventory->logs, uint64_t);
}

static inline uint64_t inventory_log(const struct inventory *inventory, size_t index)
{
    return ((const uint64_t *)inventory->logs.data)[index];
}

/* Where the next log file starts; UINT64_MAX for the last. */
static inline uint64_t inventory_log_end(const struct inventory *inventory, size_t index)
{
    return index + 1 < inventory_log_count(inventory) ? inventory_log(inventory, index + 1)
                                                      : UINT64_MAX;
}

static inline size_t inventory_segment_count(const struct inventory *inventory)
{
    return BUFFER_COUNT(&inventory->segments, uint64_t);
}

static inline uint32_t inventory_segment(const struct inventory *inventory, size_t index)
{
    return (uint32_t)((const uint64_t *)inventory->segments.data)[index];
}

static inline bool inventory_is_empty(const struct inventory *inventory)
{
    return !inventory->has_checkpoint && !inventory->logs.data && !inventory->segments.data &&
           !inventory->is_clearing && !inventory->is_placing;
}
