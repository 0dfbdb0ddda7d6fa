#include "store/inventory.h"

#include "store/base/sort.h"
#include "store/blocks/segment_file.h"
#include "store/checkpoint/file.h"
#include "store/log/format.h"

static void note_file(void *context, const char *name)
{
    struct inventory *inventory = context;
    inventory->has_checkpoint |= strcmp(name, CHECKPOINT_NAME) == 0;
    inventory->has_temporary_checkpoint |= strcmp(name, CHECKPOINT_TEMPORARY_NAME) == 0;
    inventory->is_partial_backup |= strcmp(name, BACKUP_PARTIAL_NAME) == 0;
    inventory->is_complete_backup |= strcmp(name, BACKUP_COMPLETE_NAME) == 0;
    inventory->has_incoming |= strncmp(name, INCOMING_PREFIX, strlen(INCOMING_PREFIX)) == 0;
    inventory->is_clearing |= strcmp(name, INSTALL_CLEARING_NAME) == 0;
    inventory->is_placing |= strcmp(name, INSTALL_PLACING_NAME) == 0;
    uint64_t start;
    if (log_file_name_parse(name, &start))
        *BUFFER_PUSH(&inventory->logs, uint64_t) = start;
    uint32_t number;
    if (segment_name_parse(name, &number))
        *BUFFER_PUSH(&inventory->segments, uint64_t) = number;
}

static void sort(struct buffer *numbers)
{
    sort_uint64(buffer_begin(numbers), BUFFER_COUNT(numbers, uint64_t));
}

bool inventory_take(struct inventory *inventory, struct disk *disk, struct error *error)
{
    *inventory = (struct inventory){0};
    if (!disk->list(disk, note_file, inventory, error))
        return false;
    sort(&inventory->logs);
    sort(&inventory->segments);
    return true;
}

void inventory_close(struct inventory *inventory)
{
    buffer_close(&inventory->logs);
    buffer_close(&inventory->segments);
}

bool inventory_is_settled(const struct inventory *inventory, const struct disk *disk,
                          struct error *error)
{
    return (!inventory->is_clearing && !inventory->is_placing) ||
           error_set(error,
                     "%s is part-way through taking a copy of its leader's files: its server or "
                     "`weir check` completes that",
                     disk->path) ||
           error_mark_unsupported(error);
}

bool inventory_is_whole(const struct inventory *inventory, const struct disk *disk,
                        struct error *error)
{
    return !inventory->is_partial_backup ||
           error_set(error, "%s is a backup that was never finished: remove it, and take another",
                     disk->path) ||
           error_mark_unsupported(error);
}
