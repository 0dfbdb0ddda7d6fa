/* A data folder in memory that can lose power and fail. Safe from any thread.
 *
 * When power is lost, each unsynced sector of each write is kept, dropped or garbled, whatever
 * became of the others. Each unsynced change to a file's size or to the folder is kept or dropped
 * likewise. Bytes that no unsynced write touched stay as they were. A failed sync does the same to
 * its file, and a failed write takes effect in part. */
#pragma once

#include "store/base/buffer.h"
#include "store/base/disk.h"

enum fake_operation {
    FAKE_READ = 1, /* also listing, and asking for a size */
    FAKE_OPEN = 2, /* of an existing file */
    FAKE_CREATE = 4,
    FAKE_WRITE = 8,
    FAKE_RESIZE = 16,
    FAKE_SYNC = 32,
    FAKE_RENAME = 64, /* also removal */
    FAKE_SYNC_FOLDER = 128,
    FAKE_ANY = 255,
    FAKE_CHANGE = FAKE_ANY & ~(FAKE_READ | FAKE_OPEN),
};

/* Free it with disk_close. */
struct disk *fake_disk_new(uint64_t seed);

/* Chooses anew what failures and losses of power will keep. */
void fake_disk_seed(struct disk *disk, uint64_t seed);

/* What does not fit in `bytes` fails with ENOSPC. There is no such limit until this is called. */
void fake_disk_set_capacity(struct disk *disk, uint64_t bytes);

/* Another program takes all the space that is free, or gives back all that it took. */
void fake_disk_fill(struct disk *disk);
void fake_disk_unfill(struct disk *disk);

/* How many operations of these kinds have been tried. */
size_t fake_disk_count(struct disk *disk, unsigned kinds);

/* Lets `spared` operations of these kinds through, then fails one with the errno `code`. */
void fake_disk_fail(struct disk *disk, unsigned kinds, size_t spared, int code);

/* Lets `spared` operations through, then fails all until a kill or a loss of power. */
void fake_disk_halt(struct disk *disk, size_t spared);

/* Ends the process: every open file fails from now on, but what is unsynced stays in the cache. */
void fake_disk_kill(struct disk *disk);
void fake_disk_lose_power(struct disk *disk);

/* While held, a file's sync does not return. It covers only what was written before it began. */
void fake_disk_hold_syncs(struct disk *disk, bool is_held);

/* These go behind the back of whatever uses the disk, and are not counted. The caller closes the
 * buffer. */
struct buffer fake_disk_get(struct disk *disk, const char *name);
void fake_disk_put(struct disk *disk, const char *name, struct slice bytes);
