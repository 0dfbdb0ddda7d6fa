#include "store/boot_marker.h"

#include <limits.h>
#include <stdio.h>

#include "store/base/buffer.h"

#define PREFIX "unsynced-"

struct name {
    char text[NAME_MAX + 1];
};

struct search {
    struct name own;
    struct buffer foreign; /* of struct name */
};

static struct name name_for(const char *boot_id)
{
    struct name name;
    snprintf(name.text, sizeof name.text, PREFIX "%s", boot_id);
    return name;
}

bool boot_marker_place(struct disk *disk, const char *boot_id, struct error *error)
{
    struct disk_file *file = disk->open(disk, name_for(boot_id).text, DISK_CREATE, error);
    if (!file)
        return false;
    disk->close(file);
    return disk->sync_folder(disk, error);
}

void boot_marker_remove(struct disk *disk, const char *boot_id)
{
    disk->remove(disk, name_for(boot_id).text, &(struct error){0});
}

static void note_file(void *context, const char *name)
{
    struct search *search = context;
    if (strncmp(name, PREFIX, strlen(PREFIX)) == 0 && strcmp(name, search->own.text) != 0)
        *BUFFER_PUSH(&search->foreign, struct name) = name_for(name + strlen(PREFIX));
}

bool boot_markers_find_foreign(struct disk *disk, const char *boot_id, bool *found,
                               struct error *error)
{
    struct search search = {.own = name_for(boot_id)};
    bool listed = disk->list(disk, note_file, &search, error);
    *found = buffer_size(&search.foreign) > 0;
    buffer_close(&search.foreign);
    return listed;
}

void boot_markers_remove_foreign(struct disk *disk, const char *boot_id)
{
    struct error ignored;
    struct search search = {.own = name_for(boot_id)};
    disk->list(disk, note_file, &search, &ignored);
    const struct name *names = buffer_begin(&search.foreign);
    for (size_t i = 0; i < BUFFER_COUNT(&search.foreign, struct name); i++)
        disk->remove(disk, names[i].text, &ignored);
    buffer_close(&search.foreign);
}
