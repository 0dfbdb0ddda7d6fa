#include "store/types/zset_packed.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/util.h"

/* The least holds a member as long as a UUID, so a set of one is allocated only once. */
enum { LEAST_CAPACITY = 64, CAPACITY_STEP = 16 };

static struct zset *allocate_at_least(size_t size)
{
    size_t capacity =
        (MAX_OF(size, LEAST_CAPACITY) + CAPACITY_STEP - 1) / CAPACITY_STEP * CAPACITY_STEP;
    struct zset *zset = memory_alloc(capacity);
    *zset = (struct zset){.capacity = capacity, .members_offset = capacity};
    return zset;
}

struct zset *zset_packed_new(void)
{
    return allocate_at_least(0);
}

/* Ids mostly differ toward their ends. */
static uint8_t tag_of(struct slice member)
{
    enum { TAGGED_BYTES = 4 };
    unsigned tag = 0;
    for (size_t i = member.size - MIN_OF(member.size, TAGGED_BYTES); i < member.size; i++)
        tag = tag * 31 + (uint8_t)member.data[i];
    return (uint8_t)tag;
}

size_t zset_packed_find(struct zset *zset, struct slice member)
{
    const struct zset_slot *slots = zset_packed_slots(zset);
    uint8_t tag = tag_of(member);
    for (size_t rank = 0; rank < zset->count; rank++)
        if (slots[rank].tag == tag && slice_equal(zset_packed_entry(zset, rank).member, member))
            return rank;
    return zset->count;
}

static size_t slots_end(const struct zset *zset)
{
    return sizeof *zset + zset->count * sizeof(struct zset_slot);
}

/* Returns the offset of the copy. */
static uint16_t keep_member(struct zset *zset, struct slice member)
{
    zset->members_offset -= member.size;
    zset->member_bytes += member.size;
    slice_write((char *)zset + zset->members_offset, member);
    return zset->members_offset;
}

struct zset *zset_packed_from_sorted(const struct zset_entry *entries, size_t count)
{
    size_t needed = sizeof(struct zset) + count * sizeof(struct zset_slot);
    for (size_t rank = 0; rank < count; rank++)
        needed += entries[rank].member.size;
    struct zset *zset = allocate_at_least(needed);
    for (; zset->count < count; zset->count++) {
        struct zset_entry entry = entries[zset->count];
        zset_packed_slots(zset)[zset->count] =
            (struct zset_slot){entry.score == 0 ? 0 : entry.score, keep_member(zset, entry.member),
                               entry.member.size, tag_of(entry.member)};
    }
    return zset;
}

/* Leaves `room` bytes free, and a quarter more, so that this is rare. */
static struct zset *repack(struct zset *old, size_t room)
{
    size_t needed = slots_end(old) + old->member_bytes + room;
    struct zset *zset = allocate_at_least(needed + needed / 4);
    struct zset_slot *slots = zset_packed_slots(zset);
    zset->count = old->count;
    memcpy(slots, zset_packed_slots(old), old->count * sizeof *slots);
    for (size_t rank = 0; rank < old->count; rank++)
        slots[rank].offset = keep_member(zset, zset_packed_entry(old, rank).member);
    free(old);
    return zset;
}

static size_t rank_for(struct zset *zset, struct slice member, double score)
{
    struct zset_entry entry = {member, .score = score};
    size_t low = 0;
    for (size_t high = zset->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (zset_entry_compare(zset_packed_entry(zset, middle), entry) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Moves `slot`, whose place was `from`, to `to`; those between close up. */
static void move_slot(struct zset *zset, struct zset_slot slot, size_t from, size_t to)
{
    struct zset_slot *slots = zset_packed_slots(zset);
    if (to < from)
        memmove(slots + to + 1, slots + to, (from - to) * sizeof slot);
    else if (to > from)
        memmove(slots + from, slots + from + 1, (to - from) * sizeof slot);
    slots[to] = slot;
}

struct zset *zset_packed_insert(struct zset *zset, struct slice member, double score)
{
    size_t room = sizeof(struct zset_slot) + member.size;
    if (slots_end(zset) + room > zset->members_offset)
        zset = repack(zset, room);
    struct zset_slot slot = {score, keep_member(zset, member), member.size, tag_of(member)};
    move_slot(zset, slot, zset->count, rank_for(zset, member, score));
    zset->count++;
    return zset;
}

void zset_packed_rescore(struct zset *zset, size_t rank, double score)
{
    struct zset_slot slot = zset_packed_slots(zset)[rank];
    slot.score = score;
    size_t below = rank_for(zset, zset_packed_entry(zset, rank).member, score);
    move_slot(zset, slot, rank, below > rank ? below - 1 : below);
}

struct zset *zset_packed_remove(struct zset *zset, size_t first, size_t count)
{
    struct zset_slot *slots = zset_packed_slots(zset);
    for (size_t rank = first; rank < first + count; rank++)
        zset->member_bytes -= slots[rank].size;
    zset->count -= count;
    memmove(slots + first, slots + first + count, (zset->count - first) * sizeof *slots);
    bool is_sparse = slots_end(zset) + zset->member_bytes + LEAST_CAPACITY < zset->capacity / 3U;
    return is_sparse ? repack(zset, 0) : zset;
}
