/* The allocator rounds sizes up by as much as a quarter, which would cost more than all else. So
 * where there are many messages they lie side by side in slabs. When two thirds of a slab are gone,
 * the rest are given allocations of their own. */
#include "store/types/schedule.h"

#include <stdlib.h>

#include "store/base/memory.h"

enum {
    SLAB_MAX_BYTES = 1 << 16, /* what `slab_offset` can span */
    SLAB_MIN_PARCELS = 16,
    SLAB_MAX_PARCELS = 128,
    OPEN_SLAB_SHARE = 16, /* it has room for about one in this many of the schedule's messages */
};

struct slab {
    uint32_t capacity, used; /* this header included */
    uint32_t live_bytes;
};

static const struct btree_type pointer_type = {.item_size = sizeof(struct packed_parcel *)};

/* What each index orders by. */
struct place {
    unsigned state;
    int64_t due;
    uint64_t serial;
    struct slice id;
};

static struct packed_parcel *packed_at(const void *item)
{
    return *(struct packed_parcel *const *)item;
}

static struct place place_of(const struct packed_parcel *packed)
{
    return (struct place){packed->state, (int64_t)packed->due, packed->serial,
                          packed_parcel_id(packed)};
}

static int serial_order(const void *item, const void *key)
{
    uint64_t serial = packed_at(item)->serial, wanted = ((const struct place *)key)->serial;
    return (serial > wanted) - (serial < wanted);
}

static int due_order(const void *item, const void *key)
{
    const struct packed_parcel *packed = packed_at(item);
    const struct place *wanted = key;
    if (packed->state != wanted->state)
        return packed->state < wanted->state ? -1 : 1;
    if ((int64_t)packed->due != wanted->due)
        return (int64_t)packed->due < wanted->due ? -1 : 1;
    return serial_order(item, key);
}

/* Tallies may share an id, and so may messages while the log catches up with a checkpoint. */
static int id_order(const void *item, const void *key)
{
    int order = slice_compare(packed_parcel_id(packed_at(item)), ((const struct place *)key)->id);
    return order ? order : due_order(item, key);
}

enum { INDEXES_MAX = 3 };

/* Points a cursor at the parcel's place in each index that has it, and returns their number. */
static size_t seek_all(struct schedule *schedule, const struct packed_parcel *packed,
                       struct btree_cursor cursors[INDEXES_MAX])
{
    struct place place = place_of(packed);
    btree_seek(&schedule->by_serial, serial_order, &place, &cursors[0]);
    btree_seek(&schedule->by_due, due_order, &place, &cursors[1]);
    if (place.id.size == 0)
        return INDEXES_MAX - 1;
    btree_seek(&schedule->by_id, id_order, &place, &cursors[2]);
    return INDEXES_MAX;
}

static void enter(struct schedule *schedule, struct packed_parcel *packed)
{
    struct btree_cursor cursors[INDEXES_MAX];
    for (size_t i = seek_all(schedule, packed, cursors); i-- > 0;)
        btree_insert(&cursors[i], &packed);
    schedule->counts[packed->state]++;
}

static struct packed_parcel *withdraw(struct schedule *schedule, uint64_t serial)
{
    struct btree_cursor cursors[INDEXES_MAX];
    struct packed_parcel *packed = packed_at(
        btree_seek(&schedule->by_serial, serial_order, &(struct place){.serial = serial}, cursors));
    for (size_t i = seek_all(schedule, packed, cursors); i-- > 0;)
        btree_remove(&cursors[i], 1);
    schedule->counts[packed->state]--;
    return packed;
}

static struct packed_parcel *allocate_alone(size_t size)
{
    struct packed_parcel *packed = memory_alloc(size);
    memset(packed, 0, sizeof *packed);
    return packed;
}

static void evacuate_if_sparse(struct schedule *schedule, struct slab *slab)
{
    if (slab == schedule->open_slab || slab->live_bytes > slab->capacity / 3)
        return;
    for (size_t offset = sizeof *slab; offset < slab->used;) {
        const struct packed_parcel *packed = (void *)((char *)slab + offset);
        offset += packed->size;
        if (packed->is_gone)
            continue;
        struct packed_parcel *moved = memcpy(memory_alloc(packed->size), packed, packed->size);
        moved->slab_offset = 0;
        struct btree_cursor cursors[INDEXES_MAX];
        for (size_t i = seek_all(schedule, packed, cursors); i-- > 0;)
            btree_replace(&cursors[i], &moved);
    }
    free(slab);
}

/* Returns the slab that it was in, if that still holds others. */
static struct slab *release(struct packed_parcel *packed, struct slab **open_slab)
{
    if (!packed->slab_offset) {
        free(packed);
        return NULL;
    }
    struct slab *slab = (void *)((char *)packed - packed->slab_offset);
    packed->is_gone = true;
    slab->live_bytes -= packed->size;
    if (slab->live_bytes > 0)
        return slab;
    if (open_slab && slab == *open_slab)
        *open_slab = NULL;
    free(slab);
    return NULL;
}

static void discard(struct schedule *schedule, struct packed_parcel *packed)
{
    struct slab *slab = release(packed, &schedule->open_slab);
    if (slab)
        evacuate_if_sparse(schedule, slab);
}

/* Unless it is aligned, a large allocation starts within a page, and so touches one more. */
static struct slab *slab_new(size_t capacity)
{
    enum { PAGE_BYTES = 4096 };
    struct slab *slab = aligned_alloc(MIN_OF(capacity, PAGE_BYTES), capacity);
    if (!slab)
        slab = memory_alloc(capacity);
    *slab = (struct slab){(uint32_t)capacity, sizeof *slab, 0};
    return slab;
}

static struct packed_parcel *allocate_message(struct schedule *schedule, size_t size)
{
    size_t wanted = MIN_OF(schedule->counts[PARCEL_DELAYED] / OPEN_SLAB_SHARE, SLAB_MAX_PARCELS);
    if (wanted < SLAB_MIN_PARCELS || size > SLAB_MAX_BYTES / SLAB_MIN_PARCELS)
        return allocate_alone(size);
    struct slab *slab = schedule->open_slab;
    if (!slab || slab->used + size > slab->capacity) {
        size_t capacity = SLAB_MAX_BYTES;
        while (capacity / 2 >= wanted * size)
            capacity /= 2;
        slab = schedule->open_slab = slab_new(capacity);
    }
    struct packed_parcel *packed = memset((char *)slab + slab->used, 0, sizeof *packed);
    packed->slab_offset = slab->used;
    slab->used += size;
    slab->live_bytes += size;
    return packed;
}

struct schedule *schedule_new(void)
{
    struct schedule *schedule = memory_zeroed(sizeof *schedule);
    schedule->by_due.type = schedule->by_serial.type = schedule->by_id.type = &pointer_type;
    return schedule;
}

static void release_item(void *item)
{
    release(packed_at(item), NULL);
}

void schedule_free(struct schedule *schedule)
{
    btree_clear(&schedule->by_due, NULL);
    btree_clear(&schedule->by_id, NULL);
    btree_clear(&schedule->by_serial, release_item);
    free(schedule);
}

size_t schedule_footprint(struct schedule *schedule, size_t samples)
{
    uint64_t count = schedule_size(schedule), sampled = MIN_OF(count, samples), bytes = 0;
    for (uint64_t i = 0; i < sampled; i++) {
        struct btree_cursor cursor;
        const struct packed_parcel *packed =
            packed_at(btree_seek_rank(&schedule->by_serial, i * count / sampled, &cursor));
        bytes += packed->slab_offset ? packed->size : memory_size(packed);
    }
    return memory_size(schedule) + btree_footprint(&schedule->by_due) +
           btree_footprint(&schedule->by_serial) + btree_footprint(&schedule->by_id) +
           (sampled ? bytes / sampled * count : 0);
}

void schedule_insert(struct schedule *schedule, const struct parcel *parcel)
{
    struct slab *was_open = schedule->open_slab;
    size_t size = parcel_packed_size(parcel);
    struct packed_parcel *packed =
        parcel->state == PARCEL_DELAYED ? allocate_message(schedule, size) : allocate_alone(size);
    parcel_pack(packed, parcel);
    enter(schedule, packed);
    if (was_open)
        evacuate_if_sparse(schedule, was_open);
}

void schedule_replace(struct schedule *schedule, const struct parcel *parcel)
{
    struct packed_parcel *packed = allocate_alone(parcel_packed_size(parcel));
    parcel_pack(packed, parcel);
    schedule_remove(schedule, parcel->serial);
    enter(schedule, packed);
}

void schedule_remove(struct schedule *schedule, uint64_t serial)
{
    discard(schedule, withdraw(schedule, serial));
}

void schedule_set_due(struct schedule *schedule, uint64_t serial, int64_t due)
{
    struct packed_parcel *packed = withdraw(schedule, serial);
    packed->due = (uint64_t)due;
    enter(schedule, packed);
}

static bool read_item(const void *item, struct parcel *parcel)
{
    if (item)
        *parcel = parcel_unpack(packed_at(item));
    return item != NULL;
}

bool schedule_find(struct schedule *schedule, uint64_t serial, struct parcel *parcel)
{
    struct btree_cursor cursor;
    struct place place = {.serial = serial};
    return read_item(btree_find(&schedule->by_serial, serial_order, &place, &cursor), parcel);
}

bool schedule_find_below(struct schedule *schedule, uint64_t serial, struct parcel *parcel)
{
    struct btree_cursor cursor;
    btree_seek(&schedule->by_serial, serial_order, &(struct place){.serial = serial}, &cursor);
    return read_item(btree_previous(&cursor), parcel);
}

/* The first with that id, from that state and due time on. */
static bool find_by_id(struct schedule *schedule, const struct place *place, struct parcel *parcel)
{
    struct btree_cursor cursor;
    return read_item(btree_seek(&schedule->by_id, id_order, place, &cursor), parcel) &&
           slice_equal(parcel->id, place->id);
}

static bool find_unnamed(struct schedule *schedule, struct slice id, struct parcel *parcel)
{
    uint64_t serial;
    return serial_parse(id, &serial) && schedule_find(schedule, serial, parcel) &&
           parcel->id.size == 0;
}

bool schedule_find_message(struct schedule *schedule, struct slice id, struct parcel *parcel)
{
    return (find_by_id(schedule, &(struct place){.id = id}, parcel) ||
            find_unnamed(schedule, id, parcel)) &&
           parcel->state <= PARCEL_DELAYED;
}

bool schedule_find_lease(struct schedule *schedule, struct slice id, struct parcel *parcel)
{
    return find_unnamed(schedule, id, parcel) && parcel->state == PARCEL_LEASED;
}

bool schedule_find_tally(struct schedule *schedule, struct slice hash, int64_t row,
                         struct parcel *parcel)
{
    return find_by_id(schedule, &(struct place){PARCEL_TALLY, row, 0, hash}, parcel) &&
           parcel->due == row;
}

bool schedule_at(struct schedule *schedule, uint64_t rank, struct parcel *parcel)
{
    struct btree_cursor cursor;
    return read_item(btree_seek_rank(&schedule->by_due, rank, &cursor), parcel);
}

bool schedule_first(struct schedule *schedule, enum parcel_state state, struct parcel *parcel)
{
    return schedule->counts[state] > 0 &&
           schedule_at(schedule, schedule_state_rank(schedule, state), parcel);
}

uint64_t schedule_state_rank(const struct schedule *schedule, enum parcel_state state)
{
    uint64_t rank = 0;
    for (unsigned earlier = 0; earlier < state; earlier++)
        rank += schedule->counts[earlier];
    return rank;
}

static uint64_t tally_rank(struct schedule *schedule, int64_t row, uint64_t serial)
{
    struct btree_cursor cursor;
    struct place place = {.state = PARCEL_TALLY, .due = row, .serial = serial};
    btree_seek(&schedule->by_due, due_order, &place, &cursor);
    return btree_rank(&cursor);
}

uint64_t schedule_count_ahead(struct schedule *schedule, int64_t row, uint64_t serial)
{
    return tally_rank(schedule, row, serial) - tally_rank(schedule, row, 0);
}
