/* A file that holds nothing but disk space, so that no other program can take it. weir draws
 * on it once the disk has no more. Safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "store/base/disk.h"

#define BALLAST_NAME "reserve"

struct ballast {
    struct disk *disk;
    pthread_mutex_t lock; /* held across I/O, so that what is let go is not taken back too soon */
    struct disk_file *file;
    _Atomic uint64_t bytes;
    atomic_int failure_code; /* the errno of the latest attempt to grow, or 0 */
};

/* Takes over what an earlier run left, and changes no bytes. With a NULL disk it stays empty. */
void ballast_open(struct ballast *ballast, struct disk *disk);

/* The file stays, so that the next start has room. */
void ballast_close(struct ballast *ballast);

/* Both come as close to `bytes` as the disk allows. */
void ballast_grow(struct ballast *ballast, uint64_t bytes);
void ballast_shrink(struct ballast *ballast, uint64_t bytes);

/* As the disk's own operations, but these draw on the ballast if they must. It may be NULL. */
struct disk_file *ballast_create(struct ballast *ballast, struct disk *disk, const char *name,
                                 struct error *error);
bool ballast_reserve(struct ballast *ballast, struct disk *disk, struct disk_file *file,
                     uint64_t size, struct error *error);
