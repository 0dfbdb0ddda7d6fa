#include "store/install.h"

#include <limits.h>
#include <stdio.h>

#include "store/blocks/segment_file.h"
#include "store/checkpoint/file.h"
#include "store/log/format.h"

#define WHOLE_NAME INCOMING_PREFIX "whole"

struct name {
    char text[NAME_MAX + 1];
};

static void note_incoming(void *names, const char *name)
{
    if (strncmp(name, INCOMING_PREFIX, strlen(INCOMING_PREFIX)) == 0)
        snprintf(BUFFER_PUSH(names, struct name)->text, sizeof(struct name), "%s", name);
}

static bool each_incoming(struct disk *disk,
                          bool (*act)(struct disk *disk, const char *name, struct error *error),
                          struct error *error)
{
    struct buffer found = {0};
    bool done = disk->list(disk, note_incoming, &found, error);
    const struct name *names = buffer_begin(&found);
    for (size_t i = 0; done && i < BUFFER_COUNT(&found, struct name); i++)
        done = act(disk, names[i].text, error);
    buffer_close(&found);
    return done;
}

bool install_mark_whole(struct disk *disk, struct error *error)
{
    return disk_put(disk, WHOLE_NAME, SLICE(""), error);
}

bool install_discard(struct disk *disk, struct error *error)
{
    return each_incoming(disk, disk->remove, error);
}

static bool read_set_aside(struct disk *disk, struct name *name, struct error *error)
{
    *name = (struct name){0};
    struct disk_file *file = disk->open(disk, INSTALL_CLEARING_NAME, DISK_READ, error);
    if (!file)
        return false;
    uint64_t size;
    bool was_read = disk->size(file, &size, error) &&
                    disk->read(file, 0, name->text, MIN_OF(size, NAME_MAX), error);
    disk->close(file);
    return was_read &&
           ((strlen(name->text) == size && name->text[0] != '.' && !strchr(name->text, '/')) ||
            error_set(error, "%s/" INSTALL_CLEARING_NAME " does not name a folder", disk->path));
}

/* `aside` may be NULL. */
static bool clear_file(struct disk *disk, const struct disk *aside, const char *name,
                       struct error *error)
{
    if (!aside)
        return disk->remove(disk, name, error);
    struct buffer from = {0}, to = {0};
    buffer_printf(&from, "%s/%s", disk->path, name);
    buffer_printf(&to, "%s/%s", aside->path, name);
    bool moved = rename(from.data, to.data) == 0 ||
                 error_from_errno(error, "cannot move %s to %s", from.data, to.data);
    buffer_close(&from);
    buffer_close(&to);
    return moved;
}

static bool clear_files(struct disk *disk, const struct inventory *old, const struct disk *aside,
                        struct error *error)
{
    bool cleared =
        (!old->has_checkpoint || clear_file(disk, aside, CHECKPOINT_NAME, error)) &&
        (!old->is_complete_backup || clear_file(disk, aside, BACKUP_COMPLETE_NAME, error));
    for (size_t i = 0; cleared && i < inventory_log_count(old); i++)
        cleared = clear_file(disk, aside, log_file_name(inventory_log(old, i)).text, error);
    for (size_t i = 0; cleared && i < inventory_segment_count(old); i++)
        cleared = clear_file(disk, aside, segment_name(inventory_segment(old, i)).text, error);
    return cleared;
}

static bool clear(struct disk *disk, const struct inventory *old, struct error *error)
{
    struct name set_aside;
    if (!read_set_aside(disk, &set_aside, error))
        return false;
    if (!set_aside.text[0])
        return clear_files(disk, old, NULL, error);
    struct buffer path = {0};
    buffer_printf(&path, "%s/%s", disk->path, set_aside.text);
    struct disk *aside = disk_open(path.data, error);
    bool cleared =
        aside && clear_files(disk, old, aside, error) && aside->sync_folder(aside, error);
    disk_close(aside);
    buffer_close(&path);
    return cleared;
}

static bool place(struct disk *disk, const char *name, struct error *error)
{
    return disk_rename(disk, name, name + strlen(INCOMING_PREFIX), error);
}

/* The folder is synced between any two steps. That includes before the first, since a process that
 * was killed may have renamed the marker and got no further. */
static bool carry_on(struct disk *disk, const struct inventory *inventory, struct error *error)
{
    if (inventory->is_clearing &&
        !(disk->sync_folder(disk, error) && clear(disk, inventory, error) &&
          disk->sync_folder(disk, error) &&
          disk_rename(disk, INSTALL_CLEARING_NAME, INSTALL_PLACING_NAME, error)))
        return false;
    return disk->sync_folder(disk, error) && each_incoming(disk, place, error) &&
           disk->sync_folder(disk, error) && disk->remove(disk, INSTALL_PLACING_NAME, error) &&
           disk->sync_folder(disk, error);
}

bool install_resume(struct disk *disk, struct error *error)
{
    struct inventory inventory;
    bool done =
        inventory_take(&inventory, disk, error) &&
        ((!inventory.is_clearing && !inventory.is_placing) || carry_on(disk, &inventory, error) ||
         error_wrap(error, "cannot put the copy of the leader's files in place"));
    inventory_close(&inventory);
    return done;
}

bool incoming_install(struct disk *disk, const char *set_aside, struct error *error)
{
    struct disk_file *marker = disk->open(disk, WHOLE_NAME, DISK_WRITE, error);
    if (!marker)
        return error_wrap(error, "there is no whole copy to install");
    struct iovec name = {(char *)set_aside, set_aside ? strlen(set_aside) : 0};
    bool has_begun =
        (!set_aside || (disk->write(marker, 0, &name, 1, error) && disk->sync(marker, error))) &&
        disk->rename(marker, INSTALL_CLEARING_NAME, error);
    disk->close(marker);
    return has_begun && install_resume(disk, error);
}
