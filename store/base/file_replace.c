#include "store/base/file_replace.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/base/buffer.h"
#include "store/base/disk.h"

/* Another group is harmless only if the mode treats a group like everyone else. */
static bool copy_access(int descriptor, const struct stat *old)
{
    bool is_group_special = (old->st_mode & S_IRWXG) >> 3 != (old->st_mode & S_IRWXO);
    return (fchown(descriptor, old->st_uid, old->st_gid) == 0 ||
            fchown(descriptor, (uid_t)-1, old->st_gid) == 0 || !is_group_special) &&
           fchmod(descriptor, old->st_mode & ACCESSPERMS) == 0;
}

static bool write_all(int descriptor, struct slice content)
{
    while (content.size) {
        ssize_t size = write(descriptor, content.data, content.size);
        if (size < 0)
            return false;
        content = slice_skip(content, (size_t)size);
    }
    return fsync(descriptor) == 0;
}

/* Without `old` it keeps the mode of a temporary file, which only its owner can read. */
static bool install(char *temporary, const char *path, const struct stat *old, struct slice content,
                    struct error *error)
{
    int descriptor = mkostemp(temporary, O_CLOEXEC);
    if (descriptor < 0)
        return error_from_errno(error, "cannot create a file beside %s", path);
    bool is_installed = (!old || copy_access(descriptor, old) ||
                         error_from_errno(error, "cannot keep the group and mode of %s", path)) &&
                        ((write_all(descriptor, content) && rename(temporary, path) == 0) ||
                         error_from_errno(error, "cannot replace %s", path));
    close(descriptor);
    if (!is_installed)
        unlink(temporary);
    return is_installed;
}

static bool replace(const char *path, const struct stat *old, struct slice content,
                    struct error *error)
{
    struct buffer temporary = {0};
    buffer_printf(&temporary, "%s.XXXXXX%c", path, '\0');
    bool is_replaced = install(temporary.data, path, old, content, error) &&
                       disk_sync_path(dirname(temporary.data), error);
    buffer_close(&temporary);
    return is_replaced;
}

bool file_replace(const char *path, struct slice content, struct error *error)
{
    struct stat old;
    if (stat(path, &old) < 0)
        return error_from_errno(error, "cannot open %s", path);
    return replace(path, &old, content, error);
}

bool file_replace_privately(const char *path, struct slice content, struct error *error)
{
    return replace(path, NULL, content, error);
}
