/* The layout of a small sorted set. For zset.c.
 *
 *   | header | slots, in order -> | free | <- members' bytes, in order of arrival |
 *
 * A removed member's bytes stay until the free part runs out, and the set is then packed afresh. */
#pragma once

#include "store/types/zset.h"

enum { ZSET_PACKED_MAX_COUNT = 128, ZSET_PACKED_MAX_MEMBER_BYTES = 64 };

struct __attribute__((packed)) zset_slot {
    double score;
    uint16_t offset; /* of the member, from the header */
    uint8_t size;
    uint8_t tag; /* a digest of the member, which spares a search most comparisons */
};

struct zset {
    uint16_t capacity; /* of the allocation; 0 marks the head of a large set */
    uint16_t count;
    uint16_t members_offset;
    uint16_t member_bytes; /* those still in use */
};

static inline struct zset_slot *zset_packed_slots(struct zset *zset)
{
    return (struct zset_slot *)(zset + 1);
}

static inline struct zset_entry zset_packed_entry(struct zset *zset, size_t rank)
{
    const struct zset_slot *slot = &zset_packed_slots(zset)[rank];
    return (struct zset_entry){{(const char *)zset + slot->offset, slot->size},
                               .score = slot->score};
}

struct zset *zset_packed_new(void);

/* The entries must be within the limits. A score of -0 becomes 0. */
struct zset *zset_packed_from_sorted(const struct zset_entry *entries, size_t count);

/* The member's rank, or the count if it is absent. */
size_t zset_packed_find(struct zset *zset, struct slice member);

/* These two return the set as it now is. The member must be absent, and within the limits. */
struct zset *zset_packed_insert(struct zset *zset, struct slice member, double score);
struct zset *zset_packed_remove(struct zset *zset, size_t first, size_t count);

void zset_packed_rescore(struct zset *zset, size_t rank, double score);
