#include "store/base/ballast.h"

#define BLOCK_BYTES (4 * KIB)

/* A file system needs some room of its own, and another program may get in first. So each try lets
 * go of a larger margin. */
#define FIRST_MARGIN_BYTES (2 * BLOCK_BYTES)
#define LAST_MARGIN_BYTES (2 * MIB)

void ballast_open(struct ballast *ballast, struct disk *disk)
{
    *ballast = (struct ballast){.disk = disk};
    pthread_mutex_init(&ballast->lock, NULL);
    struct error ignored;
    uint64_t size;
    ballast->file = disk ? disk->open(disk, BALLAST_NAME, DISK_WRITE, &ignored) : NULL;
    /* In a folder that was copied, the file may have a size but no space. */
    if (ballast->file && disk->size(ballast->file, &size, &ignored) &&
        disk->reserve(ballast->file, size, &ignored))
        ballast->bytes = size;
}

void ballast_close(struct ballast *ballast)
{
    if (ballast->file)
        ballast->disk->close(ballast->file);
    pthread_mutex_destroy(&ballast->lock);
}

static void grow(struct ballast *ballast, uint64_t bytes)
{
    struct disk *disk = ballast->disk;
    struct error error = {0};
    if (bytes <= ballast->bytes)
        return;
    if (!ballast->file)
        ballast->file = disk->open(disk, BALLAST_NAME, DISK_CREATE, &error);
    /* Under a quota, less is to be had than seems free. */
    uint64_t step = MIN_OF(bytes - ballast->bytes + BLOCK_BYTES - 1, disk->space(disk).free_bytes);
    for (; ballast->file && (step -= step % BLOCK_BYTES) > 0; step /= 2) {
        if (disk->reserve(ballast->file, ballast->bytes + step, &error)) {
            ballast->bytes += step;
            break;
        }
    }
    ballast->failure_code = error.code;
}

static void shrink(struct ballast *ballast, uint64_t bytes)
{
    bytes -= bytes % BLOCK_BYTES;
    if (bytes < ballast->bytes && ballast->disk->truncate(ballast->file, bytes, &(struct error){0}))
        ballast->bytes = bytes;
}

void ballast_grow(struct ballast *ballast, uint64_t bytes)
{
    pthread_mutex_lock(&ballast->lock);
    grow(ballast, bytes);
    pthread_mutex_unlock(&ballast->lock);
}

void ballast_shrink(struct ballast *ballast, uint64_t bytes)
{
    pthread_mutex_lock(&ballast->lock);
    shrink(ballast, bytes);
    pthread_mutex_unlock(&ballast->lock);
}

/* To grow `file` to `size`, or if there is a `name`, to create it. */
struct claim {
    struct disk *disk;
    struct disk_file *file;
    const char *name;
    uint64_t size;
};

static bool try_claim(struct claim *claim, struct error *error)
{
    if (!claim->name)
        return claim->disk->reserve(claim->file, claim->size, error);
    claim->file = claim->disk->open(claim->disk, claim->name, DISK_CREATE, error);
    return claim->file != NULL;
}

static bool draw(struct ballast *ballast, struct claim *claim, uint64_t bytes, struct error *error)
{
    uint64_t before = ballast->bytes;
    bool claimed = false;
    for (uint64_t margin = FIRST_MARGIN_BYTES;
         !claimed && disk_is_full(error) && margin <= LAST_MARGIN_BYTES; margin *= 4) {
        uint64_t missing = bytes - MIN_OF(bytes, claim->disk->space(claim->disk).free_bytes);
        if (margin > FIRST_MARGIN_BYTES && !missing)
            missing = bytes;
        if (!ballast->bytes || missing > ballast->bytes)
            break;
        shrink(ballast, ballast->bytes - MIN_OF(ballast->bytes, missing + margin));
        claimed = try_claim(claim, error);
    }
    if (ballast->bytes < before)
        grow(ballast, before);
    return claimed;
}

static bool make_claim(struct ballast *ballast, struct claim *claim, struct error *error)
{
    if (try_claim(claim, error))
        return true;
    uint64_t size = 0;
    if (!ballast || !disk_is_full(error) ||
        (claim->file && !claim->disk->size(claim->file, &size, error)))
        return false;
    pthread_mutex_lock(&ballast->lock);
    bool claimed = draw(ballast, claim, claim->size - MIN_OF(size, claim->size), error);
    pthread_mutex_unlock(&ballast->lock);
    return claimed;
}

struct disk_file *ballast_create(struct ballast *ballast, struct disk *disk, const char *name,
                                 struct error *error)
{
    struct claim claim = {.disk = disk, .name = name};
    make_claim(ballast, &claim, error);
    return claim.file;
}

bool ballast_reserve(struct ballast *ballast, struct disk *disk, struct disk_file *file,
                     uint64_t size, struct error *error)
{
    return make_claim(ballast, &(struct claim){.disk = disk, .file = file, .size = size}, error);
}
