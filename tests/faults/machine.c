/* Preloaded into a node, to give it a machine of its own.
 *
 * Its connections come from the loopback address MACHINE_ADDRESS, so that network.py can tell whose
 * they are. Of its folder MACHINE_DATA, the folder MACHINE_DISK keeps what a power cut would leave:
 *
 *     INODE         a link to each file, which outlasts its removal
 *     INODE.undo    for each change since that file's last sync:
 *                   | old file size 8 | offset 8 | size 8 | the bytes that were there |
 *     names         "INODE NAME" for each file, as of the folder's last sync
 *     hung          made by the test: no sync ends while it is there */
#include <arpa/inet.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum { SYNC_US = 2000 };

static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

struct path {
    char text[PATH_MAX];
};

static void require(bool condition)
{
    if (!condition) {
        perror("machine.c");
        abort();
    }
}

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    require(value);
    return value;
}

static struct path disk_path(const char *name)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", setting("MACHINE_DISK"), name);
    return path;
}

static struct path inode_path(ino_t inode, const char *ending)
{
    char name[32];
    snprintf(name, sizeof name, "%ju%s", (uintmax_t)inode, ending);
    return disk_path(name);
}

/* Returns false for a file that is gone for good. */
static bool keep_file(int folder, const char *name, ino_t inode)
{
    return linkat(folder, name, AT_FDCWD, inode_path(inode, "").text, AT_SYMLINK_FOLLOW) == 0 ||
           errno == EEXIST;
}

static void note_change(int file, off_t offset, off_t size)
{
    struct stat status;
    char name[32];
    snprintf(name, sizeof name, "/proc/self/fd/%d", file);
    require(fstat(file, &status) == 0);
    if (!keep_file(AT_FDCWD, name, status.st_ino))
        return;
    off_t rest = offset < status.st_size ? status.st_size - offset : 0;
    int64_t head[] = {status.st_size, offset, size < rest ? size : rest};
    size_t old_size = (size_t)head[2];
    char *old = malloc(old_size + 1);
    require(pread(file, old, old_size, offset) == head[2]);
    int undo = open(inode_path(status.st_ino, ".undo").text, O_WRONLY | O_CREAT | O_APPEND, 0600);
    struct iovec parts[] = {{head, sizeof head}, {old, old_size}};
    require(writev(undo, parts, 2) == (ssize_t)(sizeof head + old_size));
    close(undo);
    free(old);
}

static void note_names(void)
{
    DIR *folder = opendir(setting("MACHINE_DATA"));
    FILE *names = fopen(disk_path("names.tmp").text, "w");
    require(folder && names);
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode) &&
            keep_file(dirfd(folder), entry->d_name, status.st_ino))
            fprintf(names, "%ju %s\n", (uintmax_t)status.st_ino, entry->d_name);
    closedir(folder);
    require(fclose(names) == 0 &&
            rename(disk_path("names.tmp").text, disk_path("names").text) == 0);
}

static void forget_removed_files(void)
{
    DIR *folder = opendir(setting("MACHINE_DISK"));
    require(folder);
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char *end;
        ino_t inode = strtoull(entry->d_name, &end, 10);
        if (!*end && stat(inode_path(inode, "").text, &status) == 0 && status.st_nlink == 1) {
            unlink(inode_path(inode, ".undo").text);
            unlink(inode_path(inode, "").text);
        }
    }
    closedir(folder);
}

/* The system's headers give these functions' parameters reserved names. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

int fsync(int file)
{
    do
        usleep(SYNC_US);
    while (access(disk_path("hung").text, F_OK) == 0);
    struct stat status, data;
    require(fstat(file, &status) == 0);
    pthread_mutex_lock(&changing);
    if (S_ISREG(status.st_mode)) {
        unlink(inode_path(status.st_ino, ".undo").text);
    } else if (stat(setting("MACHINE_DATA"), &data) == 0 && data.st_ino == status.st_ino) {
        note_names();
        forget_removed_files();
    }
    pthread_mutex_unlock(&changing);
    return 0;
}

int fdatasync(int file)
{
    return fsync(file);
}

ssize_t pwritev(int file, const struct iovec *parts, int count, off_t offset)
{
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += parts[i].iov_len;
    pthread_mutex_lock(&changing);
    note_change(file, offset, (off_t)size);
    ssize_t result = REAL(pwritev)(file, parts, count, offset);
    pthread_mutex_unlock(&changing);
    return result;
}

int ftruncate(int file, off_t size)
{
    pthread_mutex_lock(&changing);
    note_change(file, size, INT64_MAX);
    int result = REAL(ftruncate)(file, size);
    pthread_mutex_unlock(&changing);
    return result;
}

int posix_fallocate(int file, off_t offset, off_t size)
{
    pthread_mutex_lock(&changing);
    note_change(file, 0, 0);
    int result = REAL(posix_fallocate)(file, offset, size);
    pthread_mutex_unlock(&changing);
    return result;
}

/* Locked only so that note_names sees the folder at one instant. */
int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    pthread_mutex_lock(&changing);
    int result = REAL(renameat)(from_folder, from, to_folder, to);
    pthread_mutex_unlock(&changing);
    return result;
}

int unlinkat(int folder, const char *name, int flags)
{
    pthread_mutex_lock(&changing);
    int result = REAL(unlinkat)(folder, name, flags);
    pthread_mutex_unlock(&changing);
    return result;
}

int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    struct sockaddr_in source = {AF_INET, .sin_addr = {inet_addr(setting("MACHINE_ADDRESS"))}};
    if (address.__sockaddr__->sa_family == AF_INET)
        require(bind(socket, (struct sockaddr *)&source, sizeof source) == 0 || errno == EINVAL);
    return REAL(connect)(socket, address, size);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
