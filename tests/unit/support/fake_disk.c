#include "tests/unit/support/fake_disk.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/random.h"

enum { SECTOR_BYTES = 64 /* small, so that short records tear too */, KINDS = 8, NAME_BYTES = 64 };

#define EACH(type, item, buffer)                          \
    for (__typeof__(type) *(item) = buffer_begin(buffer); \
         (item) && (char *)(item) < (buffer)->data + (buffer)->end; (item)++)

struct image {
    struct buffer bytes; /* zeroes follow, up to `size` */
    uint64_t size;
};

/* A write within one sector or, with no bytes, a change of size to `offset`. */
struct change {
    uint64_t offset;
    size_t size;
    char bytes[SECTOR_BYTES];
};

struct inode {
    struct image cached, stored;
    struct buffer unsynced; /* of struct change */
};

struct entry {
    char name[NAME_BYTES];
    struct inode *inode;
};

/* A creation has no old name, and a removal no new one. */
struct move {
    char old_name[NAME_BYTES];
    struct entry entry;
};

struct fake {
    struct disk disk;
    pthread_mutex_t lock;
    pthread_cond_t released;
    struct random random;
    struct buffer inodes;         /* of pointers */
    struct buffer cached, stored; /* of struct entry */
    struct buffer unsynced;       /* of struct move */
    uint64_t capacity, foreign_bytes;
    unsigned process;
    size_t counts[KINDS];
    unsigned failing_kinds;
    size_t spared;
    int failure_code;
    bool keeps_failing, holds_syncs;
};

struct fake_file {
    struct fake *fake;
    struct entry entry;
    unsigned process;
    bool is_writable, is_syncing;
};

static struct fake_file *file_of(struct disk_file *file)
{
    return (struct fake_file *)file;
}

static struct fake *lock(struct disk *disk)
{
    struct fake *fake = CONTAINER_OF(disk, struct fake, disk);
    pthread_mutex_lock(&fake->lock);
    return fake;
}

static bool unlock(struct fake *fake, bool result)
{
    pthread_mutex_unlock(&fake->lock);
    return result;
}

static bool refuse(int code, const char *name, struct error *error)
{
    errno = code;
    return error_from_errno(error, "fake/%s", name);
}

static bool admit(struct fake *fake, unsigned kind, const char *name, struct error *error)
{
    fake->counts[__builtin_ctz(kind)]++;
    if (!(fake->failing_kinds & kind))
        return true;
    if (fake->spared) {
        fake->spared--;
        return true;
    }
    if (!fake->keeps_failing)
        fake->failing_kinds = 0;
    return refuse(fake->failure_code, name, error);
}

static bool is_live(const struct fake_file *file)
{
    return file->process == file->fake->process;
}

static bool admit_file(struct fake_file *file, unsigned kind, struct error *error)
{
    assert(file->is_writable || kind == FAKE_READ);
    if (!is_live(file))
        return refuse(EIO, file->entry.name, error);
    return admit(file->fake, kind, file->entry.name, error);
}

static uint64_t free_bytes(const struct fake *fake)
{
    uint64_t used = fake->foreign_bytes;
    EACH(struct entry, entry, &fake->cached)
    {
        used += entry->inode->cached.size;
    }
    return fake->capacity - MIN_OF(used, fake->capacity);
}

static bool has_room(const struct fake_file *file, uint64_t size, struct error *error)
{
    return size <= file->entry.inode->cached.size + free_bytes(file->fake) ||
           refuse(ENOSPC, file->entry.name, error);
}

static void copy_buffer(struct buffer *to, const struct buffer *from)
{
    buffer_clear(to);
    buffer_append(to, buffer_slice(from));
}

static void pad(struct buffer *bytes, size_t size)
{
    size_t missing = size - MIN_OF(size, bytes->end);
    memset(buffer_extend(bytes, missing), 0, missing);
}

static void apply_change(struct image *image, const struct change *change)
{
    uint64_t end = change->offset + change->size;
    if (change->size) {
        pad(&image->bytes, end);
        memcpy(image->bytes.data + change->offset, change->bytes, change->size);
        image->size = MAX_OF(image->size, end);
    } else {
        image->bytes.end = MIN_OF(image->bytes.end, end);
        image->size = end;
    }
}

static void make_change(struct inode *inode, const struct change *change)
{
    apply_change(&inode->cached, change);
    *BUFFER_PUSH(&inode->unsynced, struct change) = *change;
}

static void write_bytes(struct inode *inode, uint64_t offset, struct slice bytes)
{
    while (bytes.size) {
        struct change change = {.offset = offset};
        change.size = MIN_OF(bytes.size, SECTOR_BYTES - offset % SECTOR_BYTES);
        memcpy(change.bytes, bytes.data, change.size);
        make_change(inode, &change);
        offset += change.size;
        bytes = slice_skip(bytes, change.size);
    }
}

static void store_changes(struct inode *inode, size_t count)
{
    for (; count; count--) {
        apply_change(&inode->stored, buffer_begin(&inode->unsynced));
        buffer_consume(&inode->unsynced, sizeof(struct change));
    }
}

/* Extremes find as many faults as even odds do. */
static unsigned pick_percent(struct fake *fake)
{
    static const unsigned percents[] = {0, 50, 50, 90, 100};
    return percents[random_below(&fake->random, COUNT_OF(percents))];
}

static void drop_cache(struct fake *fake, struct inode *inode)
{
    unsigned percent = pick_percent(fake);
    EACH(struct change, change, &inode->unsynced)
    {
        bool is_kept = random_below(&fake->random, 100) < percent;
        bool is_garbled = !is_kept && percent && change->size && !random_below(&fake->random, 4);
        for (size_t i = 0; is_garbled && i < change->size; i++)
            change->bytes[i] = (char)random_next(&fake->random);
        if (is_kept || is_garbled)
            apply_change(&inode->stored, change);
    }
    buffer_close(&inode->unsynced);
    copy_buffer(&inode->cached.bytes, &inode->stored.bytes);
    inode->cached.size = inode->stored.size;
}

static struct entry *find(const struct buffer *entries, const char *name)
{
    EACH(struct entry, entry, entries)
    {
        if (strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

static void apply_move(struct buffer *entries, const struct move *move)
{
    struct entry *old = find(entries, move->old_name);
    if (old && old->inode == move->entry.inode) {
        entries->end -= sizeof *old;
        memmove(old, entries->data + entries->end, sizeof *old);
    }
    if (move->entry.name[0]) {
        struct entry *replaced = find(entries, move->entry.name);
        *(replaced ? replaced : BUFFER_PUSH(entries, struct entry)) = move->entry;
    }
}

static struct move make_move(struct fake *fake, struct inode *inode, const char *old_name,
                             const char *name)
{
    struct move move = {.entry.inode = inode};
    snprintf(move.old_name, NAME_BYTES, "%s", old_name);
    snprintf(move.entry.name, NAME_BYTES, "%s", name);
    apply_move(&fake->cached, &move);
    *BUFFER_PUSH(&fake->unsynced, struct move) = move;
    return move;
}

static struct move create(struct fake *fake, const char *name)
{
    struct inode *inode = memory_zeroed(sizeof *inode);
    *BUFFER_PUSH(&fake->inodes, struct inode *) = inode;
    return make_move(fake, inode, "", name);
}

static bool fake_list(struct disk *disk, void (*visit)(void *context, const char *name),
                      void *context, struct error *error)
{
    struct fake *fake = lock(disk);
    struct buffer entries = {0};
    copy_buffer(&entries, &fake->cached);
    bool admitted = unlock(fake, admit(fake, FAKE_READ, "", error));
    /* Backwards, since a real folder promises no order. */
    for (size_t i = BUFFER_COUNT(&entries, struct entry); admitted && i--;)
        visit(context, ((struct entry *)entries.data)[i].name);
    buffer_close(&entries);
    return admitted;
}

static struct disk_file *fake_open(struct disk *disk, const char *name, enum disk_access access,
                                   struct error *error)
{
    struct fake *fake = lock(disk);
    struct fake_file *file = NULL;
    const struct entry *entry = find(&fake->cached, name);
    if (admit(fake, access == DISK_CREATE ? FAKE_CREATE : FAKE_OPEN, name, error)) {
        if (entry || access == DISK_CREATE) {
            file = memory_alloc(sizeof *file);
            *file = (struct fake_file){fake, entry ? *entry : create(fake, name).entry,
                                       fake->process, access != DISK_READ, false};
            if (access == DISK_CREATE)
                make_change(file->entry.inode, &(struct change){0});
        } else {
            refuse(ENOENT, name, error);
        }
    }
    unlock(fake, true);
    return (struct disk_file *)file;
}

static bool fake_rename(struct disk_file *handle, const char *name, struct error *error)
{
    struct fake_file *file = file_of(handle);
    struct fake *fake = lock(&file->fake->disk);
    if (!admit_file(file, FAKE_RENAME, error))
        return unlock(fake, false);
    file->entry = make_move(fake, file->entry.inode, file->entry.name, name).entry;
    return unlock(fake, true);
}

static bool fake_remove(struct disk *disk, const char *name, struct error *error)
{
    struct fake *fake = lock(disk);
    const struct entry *entry = find(&fake->cached, name);
    if (!admit(fake, FAKE_RENAME, name, error))
        return unlock(fake, false);
    if (!entry)
        return unlock(fake, refuse(ENOENT, name, error));
    make_move(fake, entry->inode, name, "");
    return unlock(fake, true);
}

static bool fake_sync_folder(struct disk *disk, struct error *error)
{
    struct fake *fake = lock(disk);
    if (!admit(fake, FAKE_SYNC_FOLDER, "", error))
        return unlock(fake, false);
    copy_buffer(&fake->stored, &fake->cached);
    buffer_close(&fake->unsynced);
    return unlock(fake, true);
}

static bool fake_size(struct disk_file *handle, uint64_t *size, struct error *error)
{
    struct fake_file *file = file_of(handle);
    struct fake *fake = lock(&file->fake->disk);
    *size = file->entry.inode->cached.size;
    return unlock(fake, admit_file(file, FAKE_READ, error));
}

static bool fake_read(struct disk_file *handle, uint64_t offset, void *bytes, size_t size,
                      struct error *error)
{
    struct fake_file *file = file_of(handle);
    struct fake *fake = lock(&file->fake->disk);
    const struct image *image = &file->entry.inode->cached;
    if (!admit_file(file, FAKE_READ, error))
        return unlock(fake, false);
    if (offset + size > image->size)
        return unlock(fake, error_set(error, "fake/%s ends too soon", file->entry.name));
    memset(bytes, 0, size);
    if (offset < image->bytes.end)
        memcpy(bytes, image->bytes.data + offset, MIN_OF(size, image->bytes.end - offset));
    return unlock(fake, true);
}

static bool fake_write(struct disk_file *handle, uint64_t offset, struct iovec *parts, size_t count,
                       struct error *error)
{
    struct fake_file *file = file_of(handle);
    struct fake *fake = lock(&file->fake->disk);
    struct buffer bytes = {0};
    for (size_t i = 0; i < count; i++)
        buffer_append(&bytes, (struct slice){parts[i].iov_base, parts[i].iov_len});
    bool admitted = admit_file(file, FAKE_WRITE, error);
    if (!admitted)
        bytes.end = is_live(file) ? random_below(&fake->random, bytes.end) : 0;
    if (!has_room(file, offset + bytes.end, error)) {
        admitted = false;
        bytes.end = 0;
    }
    write_bytes(file->entry.inode, offset, buffer_slice(&bytes));
    buffer_close(&bytes);
    return unlock(fake, admitted);
}

static bool resize(struct fake_file *file, uint64_t size, bool may_shrink, struct error *error)
{
    struct fake *fake = lock(&file->fake->disk);
    bool admitted = admit_file(file, FAKE_RESIZE, error) && has_room(file, size, error);
    if (admitted && (may_shrink || size > file->entry.inode->cached.size))
        make_change(file->entry.inode, &(struct change){.offset = size});
    return unlock(fake, admitted);
}

static bool fake_reserve(struct disk_file *file, uint64_t size, struct error *error)
{
    return resize(file_of(file), size, false, error);
}

static bool fake_truncate(struct disk_file *file, uint64_t size, struct error *error)
{
    return resize(file_of(file), size, true, error);
}

static bool fake_sync(struct disk_file *handle, struct error *error)
{
    struct fake_file *file = file_of(handle);
    struct fake *fake = lock(&file->fake->disk);
    struct inode *inode = file->entry.inode;
    size_t covered = BUFFER_COUNT(&inode->unsynced, struct change);
    bool admitted = admit_file(file, FAKE_SYNC, error);
    assert(!file->is_syncing);
    file->is_syncing = true;
    while (fake->holds_syncs)
        pthread_cond_wait(&fake->released, &fake->lock);
    file->is_syncing = false;
    if (!is_live(file))
        return unlock(fake, refuse(EIO, file->entry.name, error));
    if (admitted)
        store_changes(inode, covered);
    else if (!fake->keeps_failing)
        drop_cache(fake, inode);
    return unlock(fake, admitted);
}

static void fake_close(struct disk_file *file)
{
    assert(!file_of(file)->is_syncing);
    free(file);
}

static void fake_free(struct disk *disk)
{
    struct fake *fake = CONTAINER_OF(disk, struct fake, disk);
    EACH(struct inode *, inode, &fake->inodes)
    {
        buffer_close(&(*inode)->cached.bytes);
        buffer_close(&(*inode)->stored.bytes);
        buffer_close(&(*inode)->unsynced);
        free(*inode);
    }
    buffer_close(&fake->inodes);
    buffer_close(&fake->cached);
    buffer_close(&fake->stored);
    buffer_close(&fake->unsynced);
    pthread_cond_destroy(&fake->released);
    pthread_mutex_destroy(&fake->lock);
    free(fake);
}

static struct disk_space fake_space(struct disk *disk)
{
    struct fake *fake = lock(disk);
    struct disk_space space = {fake->capacity, free_bytes(fake)};
    unlock(fake, true);
    return space;
}

static void fake_forget(UNUSED struct disk_file *file, UNUSED uint64_t offset, UNUSED uint64_t end)
{
}

struct disk *fake_disk_new(uint64_t seed)
{
    struct fake *fake = memory_zeroed(sizeof *fake);
    fake->disk = (struct disk){"fake",      fake_list,        fake_open,     fake_rename,
                               fake_remove, fake_sync_folder, fake_size,     fake_read,
                               fake_write,  fake_reserve,     fake_truncate, fake_sync,
                               fake_close,  fake_free,        fake_space,    fake_forget};
    fake->capacity = 1024 * GIB;
    fake->random.state = seed;
    pthread_mutex_init(&fake->lock, NULL);
    pthread_cond_init(&fake->released, NULL);
    return &fake->disk;
}

void fake_disk_seed(struct disk *disk, uint64_t seed)
{
    struct fake *fake = lock(disk);
    fake->random.state = seed;
    unlock(fake, true);
}

void fake_disk_set_capacity(struct disk *disk, uint64_t bytes)
{
    struct fake *fake = lock(disk);
    fake->capacity = bytes;
    unlock(fake, true);
}

void fake_disk_fill(struct disk *disk)
{
    struct fake *fake = lock(disk);
    fake->foreign_bytes += free_bytes(fake);
    unlock(fake, true);
}

void fake_disk_unfill(struct disk *disk)
{
    struct fake *fake = lock(disk);
    fake->foreign_bytes = 0;
    unlock(fake, true);
}

size_t fake_disk_count(struct disk *disk, unsigned kinds)
{
    struct fake *fake = lock(disk);
    size_t count = 0;
    for (unsigned i = 0; i < KINDS; i++)
        count += kinds & (1U << i) ? fake->counts[i] : 0;
    unlock(fake, true);
    return count;
}

static void plan_failure(struct disk *disk, unsigned kinds, size_t spared, int code, bool lasts)
{
    struct fake *fake = lock(disk);
    fake->failing_kinds = kinds;
    fake->spared = spared;
    fake->failure_code = code;
    fake->keeps_failing = lasts;
    unlock(fake, true);
}

void fake_disk_fail(struct disk *disk, unsigned kinds, size_t spared, int code)
{
    plan_failure(disk, kinds, spared, code, false);
}

void fake_disk_halt(struct disk *disk, size_t spared)
{
    plan_failure(disk, FAKE_ANY, spared, EIO, true);
}

static void end_process(struct fake *fake)
{
    fake->process++;
    fake->failing_kinds = 0;
}

void fake_disk_kill(struct disk *disk)
{
    struct fake *fake = lock(disk);
    end_process(fake);
    unlock(fake, true);
}

void fake_disk_lose_power(struct disk *disk)
{
    struct fake *fake = lock(disk);
    end_process(fake);
    EACH(struct inode *, inode, &fake->inodes)
    {
        drop_cache(fake, *inode);
    }
    unsigned percent = pick_percent(fake);
    EACH(struct move, move, &fake->unsynced)
    {
        if (random_below(&fake->random, 100) < percent)
            apply_move(&fake->stored, move);
    }
    buffer_close(&fake->unsynced);
    copy_buffer(&fake->cached, &fake->stored);
    unlock(fake, true);
}

void fake_disk_hold_syncs(struct disk *disk, bool is_held)
{
    struct fake *fake = lock(disk);
    fake->holds_syncs = is_held;
    pthread_cond_broadcast(&fake->released);
    unlock(fake, true);
}

struct buffer fake_disk_get(struct disk *disk, const char *name)
{
    struct fake *fake = lock(disk);
    const struct entry *entry = find(&fake->cached, name);
    assert(entry);
    struct buffer bytes = {0};
    copy_buffer(&bytes, &entry->inode->cached.bytes);
    pad(&bytes, entry->inode->cached.size);
    unlock(fake, true);
    return bytes;
}

void fake_disk_put(struct disk *disk, const char *name, struct slice bytes)
{
    struct fake *fake = lock(disk);
    struct move move = create(fake, name);
    struct inode *inode = move.entry.inode;
    write_bytes(inode, 0, bytes);
    store_changes(inode, BUFFER_COUNT(&inode->unsynced, struct change));
    apply_move(&fake->stored, &move);
    unlock(fake, true);
}
