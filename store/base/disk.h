/* The files of one data folder, behind operations that tests replace to lose power and inject
 * errors. Names hold no slash. Any thread may call these, and one may sync a file while another
 * writes to it. An error names the file.
 *
 * A file's bytes and size are durable only after `sync`, and its name only after `sync_folder`. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <sys/uio.h>

#include "store/base/error.h"
#include "store/base/slice.h"

enum disk_access {
    DISK_READ,
    DISK_WRITE,  /* an existing file */
    DISK_CREATE, /* an empty file, whether or not one exists */
};

struct disk_file;

struct disk_space {
    uint64_t total_bytes, free_bytes;
};

struct disk {
    const char *path; /* for messages */

    /* Visits every name, in no order. */
    bool (*list)(struct disk *disk, void (*visit)(void *context, const char *name), void *context,
                 struct error *error);
    struct disk_file *(*open)(struct disk *disk, const char *name, enum disk_access access,
                              struct error *error);
    /* Renames an open file, replacing any other of that name in one step. */
    bool (*rename)(struct disk_file *file, const char *name, struct error *error);
    bool (*remove)(struct disk *disk, const char *name, struct error *error);
    bool (*sync_folder)(struct disk *disk, struct error *error);

    bool (*size)(struct disk_file *file, uint64_t *size, struct error *error);
    /* These two move every byte, or fail. `write` may change `parts`. */
    bool (*read)(struct disk_file *file, uint64_t offset, void *bytes, size_t size,
                 struct error *error);
    bool (*write)(struct disk_file *file, uint64_t offset, struct iovec *parts, size_t count,
                  struct error *error);
    /* Sets space aside and grows the file to at least `size`. The new part reads as zeroes. A
     * failure takes no space. */
    bool (*reserve)(struct disk_file *file, uint64_t size, struct error *error);
    bool (*truncate)(struct disk_file *file, uint64_t size, struct error *error);
    /* A failure is reported once only, so never retry, and never run two at once on one file. */
    bool (*sync)(struct disk_file *file, struct error *error);
    void (*close)(struct disk_file *file);

    void (*free)(struct disk *disk);

    /* Of the whole file system. One that does not say counts as huge. */
    struct disk_space (*space)(struct disk *disk);

    /* A hint that the synced bytes from `offset` up to `end` need not stay in the system's cache.
     */
    void (*forget)(struct disk_file *file, uint64_t offset, uint64_t end);
};

static inline bool disk_is_full(const struct error *error)
{
    return error->code == ENOSPC || error->code == EDQUOT;
}

/* Opens the folder at `path`, creating it and its parents if need be, and locks it against other
 * processes. Changes nothing inside it. */
struct disk *disk_open(const char *path, struct error *error);

/* Creates nothing. If the lock is wanted and another process has it, the code is EWOULDBLOCK. */
struct disk *disk_open_existing(const char *path, bool lock, struct error *error);

/* Creates a small file, durably. */
bool disk_put(struct disk *disk, const char *name, struct slice bytes, struct error *error);

/* Renames a file that is not open. */
bool disk_rename(struct disk *disk, const char *name, const char *new_name, struct error *error);

/* Call once every file is closed. Accepts NULL. */
void disk_close(struct disk *disk);

/* Syncs any folder, so that the names in it are durable. */
bool disk_sync_path(const char *path, struct error *error);
