#include "store/base/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "store/base/memory.h"

enum { OPEN_FOLDER = O_RDONLY | O_DIRECTORY | O_CLOEXEC };

struct folder {
    struct disk disk;
    int descriptor; /* holds the lock */
    pthread_mutex_t syncing;
    int sync_failure; /* the first one's errno */
    char path[];
};

struct disk_file {
    struct folder *folder;
    int descriptor;
    char name[NAME_MAX + 1];
};

static struct folder *folder_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct folder, disk);
}

static bool refused(const struct folder *folder, const char *verb, const char *name,
                    struct error *error)
{
    bool is_full = errno == ENOSPC || errno == EDQUOT;
    return error_from_errno(error, "%scannot %s %s/%s", is_full ? "the disk is full: " : "", verb,
                            folder->path, name);
}

static bool file_refused(const struct disk_file *file, const char *verb, struct error *error)
{
    return refused(file->folder, verb, file->name, error);
}

static bool folder_list(struct disk *disk, void (*visit)(void *context, const char *name),
                        void *context, struct error *error)
{
    struct folder *folder = folder_of(disk);
    struct dirent **entries;
    int count = scandirat(folder->descriptor, ".", &entries, NULL, NULL);
    if (count < 0)
        return refused(folder, "list", "", error);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            visit(context, name);
        free(entries[i]);
    }
    free(entries);
    return true;
}

static bool folder_remove(struct disk *disk, const char *name, struct error *error)
{
    struct folder *folder = folder_of(disk);
    return unlinkat(folder->descriptor, name, 0) == 0 || refused(folder, "remove", name, error);
}

/* Linux reports a failure to one caller, though the names that were lost may be any thread's. So
 * syncs take turns, and a failure stands for all that follow. */
static bool folder_sync(struct disk *disk, struct error *error)
{
    struct folder *folder = folder_of(disk);
    pthread_mutex_lock(&folder->syncing);
    if (!folder->sync_failure && fsync(folder->descriptor) < 0)
        folder->sync_failure = errno;
    int failure = folder->sync_failure;
    pthread_mutex_unlock(&folder->syncing);
    errno = failure;
    return !failure || refused(folder, "sync", "", error);
}

static struct disk_space folder_space(struct disk *disk)
{
    struct statvfs status;
    if (fstatvfs(folder_of(disk)->descriptor, &status) < 0 || status.f_blocks == 0)
        return (struct disk_space){1024 * GIB, 1024 * GIB};
    return (struct disk_space){(uint64_t)status.f_blocks * status.f_frsize,
                               (uint64_t)status.f_bavail * status.f_frsize};
}

static void folder_free(struct disk *disk)
{
    close(folder_of(disk)->descriptor);
    pthread_mutex_destroy(&folder_of(disk)->syncing);
    free(folder_of(disk));
}

static struct disk_file *file_open(struct disk *disk, const char *name, enum disk_access access,
                                   struct error *error)
{
    static const int flags[] = {
        [DISK_READ] = O_RDONLY,
        [DISK_WRITE] = O_RDWR,
        [DISK_CREATE] = O_RDWR | O_CREAT | O_TRUNC,
    };
    struct folder *folder = folder_of(disk);
    int descriptor = openat(folder->descriptor, name, flags[access] | O_CLOEXEC, 0600);
    if (descriptor < 0) {
        refused(folder, access == DISK_CREATE ? "create" : "open", name, error);
        return NULL;
    }
    struct disk_file *file = memory_alloc(sizeof *file);
    file->folder = folder;
    file->descriptor = descriptor;
    snprintf(file->name, sizeof file->name, "%s", name);
    return file;
}

static bool file_rename(struct disk_file *file, const char *name, struct error *error)
{
    if (renameat(file->folder->descriptor, file->name, file->folder->descriptor, name) < 0)
        return file_refused(file, "rename", error);
    snprintf(file->name, sizeof file->name, "%s", name);
    return true;
}

static bool file_size(struct disk_file *file, uint64_t *size, struct error *error)
{
    struct stat status;
    if (fstat(file->descriptor, &status) < 0)
        return file_refused(file, "examine", error);
    *size = (uint64_t)status.st_size;
    return true;
}

static bool file_read(struct disk_file *file, uint64_t offset, void *bytes, size_t size,
                      struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(file->descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return error_set(error, "%s/%s ends too soon", file->folder->path, file->name);
        if (count < 0 && errno != EINTR)
            return file_refused(file, "read", error);
        done += (size_t)MAX_OF(count, 0);
    }
    return true;
}

static bool file_write(struct disk_file *file, uint64_t offset, struct iovec *parts, size_t count,
                       struct error *error)
{
    while (count) {
        ssize_t result =
            pwritev(file->descriptor, parts, (int)MIN_OF(count, IOV_MAX), (off_t)offset);
        if (result < 0 && errno != EINTR)
            return file_refused(file, "write", error);
        size_t written = (size_t)MAX_OF(result, 0);
        offset += written;
        for (; count && written >= parts->iov_len; parts++, count--)
            written -= parts->iov_len;
        if (count)
            *parts = (struct iovec){(char *)parts->iov_base + written, parts->iov_len - written};
    }
    return true;
}

static bool file_truncate(struct disk_file *file, uint64_t size, struct error *error)
{
    return ftruncate(file->descriptor, (off_t)size) == 0 || file_refused(file, "truncate", error);
}

static bool file_reserve(struct disk_file *file, uint64_t size, struct error *error)
{
    struct stat status;
    if (fstat(file->descriptor, &status) < 0)
        return file_refused(file, "examine", error);
    /* Copying a file may leave holes in it. */
    off_t from = status.st_blocks * S_BLKSIZE < status.st_size ? 0 : status.st_size;
    if ((off_t)size <= from)
        return true;
    do
        errno = posix_fallocate(file->descriptor, from, (off_t)size - from);
    while (errno == EINTR);
    if (errno == 0)
        return true;
    file_refused(file, "reserve space for", error);
    file_truncate(file, (uint64_t)status.st_size, &(struct error){0});
    return false;
}

static bool file_sync(struct disk_file *file, struct error *error)
{
    if (fdatasync(file->descriptor) == 0)
        return true;
    file_refused(file, "sync", error);
    /* Linux marks the pages it failed to write as clean. Evict them, or the next process would
     * read them back and take them for durable. */
    posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    return false;
}

static void file_forget(struct disk_file *file, uint64_t offset, uint64_t end)
{
    if (offset < end)
        posix_fadvise(file->descriptor, (off_t)offset, (off_t)(end - offset), POSIX_FADV_DONTNEED);
}

static void file_close(struct disk_file *file)
{
    close(file->descriptor);
    free(file);
}

bool disk_sync_path(const char *path, struct error *error)
{
    int descriptor = open(path, OPEN_FOLDER);
    if (descriptor < 0)
        return error_from_errno(error, "cannot open the folder %s", path);
    bool synced =
        fsync(descriptor) == 0 || error_from_errno(error, "cannot sync the folder %s", path);
    close(descriptor);
    return synced;
}

/* Creates `path` and whichever of its parents are missing, each of them durably. */
static bool make_folder(const char *path, struct error *error)
{
    if (access(path, F_OK) == 0 || errno != ENOENT)
        return true; /* opening it will say what else is wrong */
    char *copy = memory_text(slice_of(path));
    const char *parent = dirname(copy);
    bool made = (strcmp(parent, path) == 0 || make_folder(parent, error)) &&
                (mkdir(path, 0700) == 0 || errno == EEXIST ||
                 error_from_errno(error, "cannot create the folder %s", path)) &&
                disk_sync_path(parent, error);
    free(copy);
    return made;
}

/* Locks the folder itself: a lock file would change its contents, and could be deleted. */
static int open_folder(const char *path, bool lock, struct error *error)
{
    int descriptor = open(path, OPEN_FOLDER);
    if (descriptor < 0) {
        error_from_errno(error, "cannot open the data folder %s", path);
        return -1;
    }
    if (!lock || flock(descriptor, LOCK_EX | LOCK_NB) == 0)
        return descriptor;
    if (errno == EWOULDBLOCK) {
        error_set(error, "the data folder %s is in use by another process", path);
        error->code = EWOULDBLOCK;
    } else {
        error_from_errno(error, "cannot lock the data folder %s", path);
    }
    close(descriptor);
    return -1;
}

struct disk *disk_open(const char *path, struct error *error)
{
    return make_folder(path, error) ? disk_open_existing(path, true, error) : NULL;
}

struct disk *disk_open_existing(const char *path, bool lock, struct error *error)
{
    int descriptor = open_folder(path, lock, error);
    if (descriptor < 0)
        return NULL;
    size_t path_bytes = strlen(path) + 1;
    struct folder *folder = memory_alloc(sizeof *folder + path_bytes);
    memcpy(folder->path, path, path_bytes);
    folder->descriptor = descriptor;
    pthread_mutex_init(&folder->syncing, NULL);
    folder->sync_failure = 0;
    folder->disk = (struct disk){
        .path = folder->path,
        .list = folder_list,
        .open = file_open,
        .rename = file_rename,
        .remove = folder_remove,
        .sync_folder = folder_sync,
        .size = file_size,
        .read = file_read,
        .write = file_write,
        .reserve = file_reserve,
        .truncate = file_truncate,
        .sync = file_sync,
        .close = file_close,
        .free = folder_free,
        .space = folder_space,
        .forget = file_forget,
    };
    return &folder->disk;
}

bool disk_put(struct disk *disk, const char *name, struct slice bytes, struct error *error)
{
    struct disk_file *file = disk->open(disk, name, DISK_CREATE, error);
    if (!file)
        return false;
    bool written =
        disk->write(file, 0, &(struct iovec){(char *)bytes.data, bytes.size}, 1, error) &&
        disk->sync(file, error);
    disk->close(file);
    return written && disk->sync_folder(disk, error);
}

bool disk_rename(struct disk *disk, const char *name, const char *new_name, struct error *error)
{
    struct disk_file *file = disk->open(disk, name, DISK_WRITE, error);
    if (!file)
        return false;
    bool renamed = disk->rename(file, new_name, error);
    disk->close(file);
    return renamed;
}

void disk_close(struct disk *disk)
{
    if (disk)
        disk->free(disk);
}
