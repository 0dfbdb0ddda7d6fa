/* A sorted set: distinct members, in order of score and then of bytes. No score is NaN.
 *
 * A small one is packed in one allocation. Once it has outgrown that, it is a hash table of members
 * and a counted B+tree. A change may move the set, and ends all its cursors and places. */
#pragma once

#include "store/ds/btree.h"
#include "store/ds/table.h"

struct zset;

struct zset_entry {
    struct slice member;
    double score;
    uint32_t hash; /* of the member, or 0 if that is not at hand */
};

static inline uint32_t zset_entry_hash(const struct zset_entry *entry)
{
    return entry->hash ? entry->hash : table_hash(entry->member);
}

static inline int zset_entry_compare(struct zset_entry a, struct zset_entry b)
{
    if (a.score != b.score)
        return a.score < b.score ? -1 : 1;
    return slice_compare(a.member, b.member);
}

static inline uint64_t zset_score_bits(double score)
{
    uint64_t bits;
    memcpy(&bits, &score, sizeof bits);
    return bits;
}

static inline double zset_score_from_bits(uint64_t bits)
{
    double score;
    memcpy(&score, &bits, sizeof score);
    return score;
}

struct zset *zset_new(void);

/* `entries` are in order, and their members distinct. */
struct zset *zset_from_sorted(const struct zset_entry *entries, size_t count);

/* A new set of `count` members from rank `first` on, which must exist. */
struct zset *zset_copy(struct zset *source, uint64_t first, uint64_t count);

/* A large set with room for `count` members, or NULL if so few might be packed. zset_build_add is
 * quickest from the top down, and returns false for a member that is there already. */
struct zset *zset_build_begin(size_t count);
bool zset_build_add(struct zset *zset, struct slice name, double score);

void zset_free(struct zset *zset);

uint64_t zset_size(const struct zset *zset);
bool zset_is_packed(const struct zset *zset);

/* As table_footprint. */
size_t zset_footprint(const struct zset *zset, size_t samples);

/* What a search for a member learned, so that a change need not search again. */
struct zset_place {
    struct slice member;
    bool found;
    double score; /* if found */

    uint32_t hash, packed_rank;
    struct table_node *node;
};

bool zset_find(struct zset *zset, struct slice member, struct zset_place *place);

/* The same, for the member of an entry from elsewhere. */
bool zset_find_entry(struct zset *zset, const struct zset_entry *entry, struct zset_place *place);

/* Of a member that was found. The lowest has rank 0. */
uint64_t zset_rank(struct zset *zset, const struct zset_place *place);

/* A point between members: just before those equal to a score or a name, or just after them. */
enum zset_side { ZSET_BEFORE, ZSET_AFTER };

/* How many members lie below such a point. The second presumes that all scores are equal. */
uint64_t zset_rank_of_score(struct zset *zset, double score, enum zset_side side);
uint64_t zset_rank_of_name(struct zset *zset, struct slice name, enum zset_side side);

struct zset_cursor {
    struct zset_entry entry;
    uint64_t rank;
    struct zset *zset;
    struct btree_cursor in_tree;
};

/* Each returns false if there is no such member; the cursor is then of no more use. */
bool zset_seek(struct zset *zset, uint64_t rank, struct zset_cursor *cursor);
bool zset_next(struct zset_cursor *cursor);
bool zset_previous(struct zset_cursor *cursor);

typedef void zset_visitor(struct zset_entry entry, void *context);

/* As table_scan. A packed set is visited whole, whatever the cursor. */
uint64_t zset_scan(struct zset *zset, uint64_t cursor, zset_visitor *visit, void *context);

/* Adds the member or changes its score. Its bytes must not lie in the set. -0 is kept as 0. */
void zset_set(struct zset **zset, const struct zset_place *place, double score);

/* Removes a member that was found. */
void zset_delete(struct zset **zset, const struct zset_place *place);

/* Removes `count` members from rank `first` on, which must exist. `farewell` is shown each one
 * before it goes, and must not use the set. */
void zset_delete_ranks(struct zset **zset, uint64_t first, uint64_t count, zset_visitor *farewell,
                       void *context);
