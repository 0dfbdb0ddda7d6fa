/* A table without buckets holds at most one entry, in `recent`.
 *
 * A group is the entries whose hashes agree in the bits of the smaller mask: one bucket, or during
 * a resize one in the smaller array and several in the larger. Groups below `moved` lie in
 * `buckets` and the rest in `old_buckets`, so a key has just one chain to search, and a new bucket
 * needs no clearing until its group arrives. Only adding and removing move groups. */
#include "store/ds/table.h"

#include <assert.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "store/base/memory.h"
#include "store/base/util.h"
#include "store/ds/table_build.h"

enum {
    FEWEST_BUCKETS = 4,
    SHRINK_BELOW_ONE_IN = 8,
    SHRINK_FACTOR = 4,
    GROUPS_MOVED_PER_CHANGE = 8, /* enough to end one resize before the next is due */
    GROUPS_PER_DISCARD = 128 * 1024,
    REMEMBERED_KEY_MAX_BYTES = 56,
    CHAINS_AT_ONCE = 64,
};

static unsigned char hash_secret[crypto_shorthash_KEYBYTES];

__attribute__((constructor)) static void draw_hash_secret(void)
{
    if (sodium_init() < 0)
        abort();
    crypto_shorthash_keygen(hash_secret);
}

static uint32_t compute_hash(struct slice key)
{
    unsigned char digest[crypto_shorthash_BYTES];
    crypto_shorthash(digest, (const unsigned char *)(key.size ? key.data : ""), key.size,
                     hash_secret);
    uint32_t hash;
    memcpy(&hash, digest, sizeof hash);
    return hash;
}

uint32_t table_hash(struct slice key)
{
    /* A key that was missed is often added next, or sought in another table. */
    static _Thread_local struct {
        uint32_t hash, size;
        char key[REMEMBERED_KEY_MAX_BYTES];
    } last;

    if (key.size == 0 || key.size > sizeof last.key)
        return compute_hash(key);
    if (!slice_equal(key, (struct slice){last.key, last.size})) {
        last.hash = compute_hash(key);
        last.size = key.size;
        slice_write(last.key, key);
    }
    return last.hash;
}

void *table_entry_new(size_t node_offset, struct slice key)
{
    assert(key.size <= UINT32_MAX);
    size_t key_offset = node_offset + sizeof(struct table_node);
    char *entry = memory_alloc(key_offset + key.size);
    memset(entry, 0, key_offset);
    ((struct table_node *)(entry + node_offset))->key_size = key.size;
    slice_write(entry + key_offset, key);
    return entry;
}

static uint32_t group_mask(const struct table *table)
{
    return table->old_buckets ? table->mask & table->old_mask : table->mask;
}

static bool awaits_move(const struct table *table, uint32_t hash)
{
    return UNLIKELY(table->old_buckets) && (hash & group_mask(table)) >= table->moved;
}

static struct table_node **bucket_for(const struct table *table, uint32_t hash)
{
    return awaits_move(table, hash) ? &table->old_buckets[hash & table->old_mask]
                                    : &table->buckets[hash & table->mask];
}

struct table_node *const *table_bucket(const struct table *table, uint32_t hash)
{
    return bucket_for(table, hash);
}

static void push(struct table_node **bucket, struct table_node *node)
{
    node->next = *bucket;
    *bucket = node;
}

/* The visitor may free or relink the node it is given. */
static inline void visit_group(const struct table *table, uint32_t group, table_visitor *visit,
                               void *context)
{
    if (!table->buckets) {
        if (table->recent)
            visit(table->recent, context);
        return;
    }
    bool is_old = awaits_move(table, group);
    struct table_node **buckets = is_old ? table->old_buckets : table->buckets;
    size_t last = is_old ? table->old_mask : table->mask;
    size_t stride = (size_t)group_mask(table) + 1;
    for (size_t index = group; index <= last; index += stride) {
        for (struct table_node *node = buckets[index], *next; node; node = next) {
            next = node->next;
            visit(node, context);
        }
    }
}

static void move_node(struct table_node *node, void *context)
{
    struct table *table = context;
    push(&table->buckets[node->hash & table->mask], node);
}

/* Freeing hundreds of megabytes at once takes tens of milliseconds, so the pages of the groups
 * moved last go back to the system ahead of that. */
static void discard_moved_pages(const struct table *table, size_t groups)
{
    uintptr_t page_mask = (uintptr_t)sysconf(_SC_PAGESIZE) - 1;
    for (size_t end = table->moved; end <= table->old_mask; end += groups) {
        uintptr_t from = (uintptr_t)&table->old_buckets[end - GROUPS_PER_DISCARD];
        uintptr_t to = (uintptr_t)&table->old_buckets[end] & ~page_mask;
        from = (from + page_mask) & ~page_mask;
        madvise((void *)from, to - from, MADV_DONTNEED);
    }
}

static void continue_resize(struct table *table)
{
    size_t groups = (size_t)group_mask(table) + 1;
    size_t end = MIN_OF(groups, (size_t)table->moved + GROUPS_MOVED_PER_CHANGE);
    for (; table->moved < end; table->moved++) {
        for (size_t index = table->moved; index <= table->mask; index += groups)
            table->buckets[index] = NULL;
        visit_group(table, table->moved, move_node, table);
    }
    if (end == groups) {
        free(table->old_buckets);
        table->old_buckets = NULL;
    } else if (end % GROUPS_PER_DISCARD == 0) {
        discard_moved_pages(table, groups);
    }
}

static void begin_resize(struct table *table, size_t bucket_count)
{
    table->old_buckets = table->buckets;
    table->old_mask = table->mask;
    table->buckets = memory_alloc(bucket_count * sizeof *table->buckets);
    table->mask = bucket_count - 1;
    table->moved = 0;
}

static void resize_as_needed(struct table *table)
{
    size_t buckets = (size_t)table->mask + 1;
    if (!table->old_buckets) {
        if (table->count > buckets && table->mask < UINT32_MAX)
            begin_resize(table, buckets * 2);
        else if (table->count < buckets / SHRINK_BELOW_ONE_IN)
            begin_resize(table, buckets / SHRINK_FACTOR);
        else
            return;
    }
    continue_resize(table);
}

static bool is_recent(const struct table *table, struct slice key)
{
    return table->recent && slice_equal(table_key(table->recent), key);
}

struct table_node *table_find(struct table *table, struct slice key)
{
    if (is_recent(table, key))
        return table->recent;
    return table->buckets ? table_find_hashed(table, key, table_hash(key)) : NULL;
}

struct table_node *table_find_hashed(struct table *table, struct slice key, uint32_t hash)
{
    struct table_node *node = table->buckets ? *bucket_for(table, hash) : table->recent;
    for (; node; node = node->next)
        if (node->hash == hash && slice_equal(table_key(node), key))
            return table->recent = node;
    return NULL;
}

void table_add(struct table *table, struct table_node *node)
{
    node->hash = table_hash(table_key(node));
    table_add_hashed(table, node);
}

void table_add_hashed(struct table *table, struct table_node *node)
{
    if (table->count++ == 0) {
        node->next = NULL;
        table->recent = node;
        return;
    }
    if (!table->buckets) {
        table->buckets = memory_zeroed(FEWEST_BUCKETS * sizeof *table->buckets);
        table->mask = FEWEST_BUCKETS - 1;
        move_node(table->recent, table);
    }
    push(bucket_for(table, node->hash), node);
    table->recent = node;
    resize_as_needed(table);
}

void table_build_begin(struct table *table, size_t count)
{
    assert(table->count == 0 && count > 0);
    size_t buckets = FEWEST_BUCKETS;
    while (buckets < count && buckets <= UINT32_MAX)
        buckets *= 2;
    table->buckets = memory_zeroed(buckets * sizeof *table->buckets);
    table->mask = buckets - 1;
}

void table_remove(struct table *table, struct table_node *node)
{
    if (table->count == 1) {
        table_clear(table, NULL, NULL);
        return;
    }
    struct table_node **link = bucket_for(table, node->hash);
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    if (table->recent == node)
        table->recent = NULL;
    table->count--;
    resize_as_needed(table);
}

/* Counting with the bits reversed keeps the groups already visited the same under any mask. */
uint64_t table_scan(const struct table *table, uint64_t cursor, table_visitor *visit, void *context)
{
    uint32_t mask = group_mask(table);
    uint32_t group = cursor & mask;
    visit_group(table, group, visit, context);
    if (group == mask)
        return 0;
    uint32_t highest_zero = (UINT32_C(1) << 31) >> __builtin_clz(~group & mask);
    return (group & (highest_zero - 1)) | highest_zero;
}

/* Walks many chains side by side, so that their cache misses overlap and their ends need no
 * branch. The visitor may free the node it is given. */
static void visit_buckets(struct table_node *const *at, struct table_node *const *end,
                          table_visitor *visit, void *context)
{
    struct table_node *nodes[CHAINS_AT_ONCE] = {0};
    size_t count = 0;
    while (at < end || count > 0) {
        for (; at < end && count < CHAINS_AT_ONCE; at++) {
            nodes[count] = *at;
            count += *at != NULL;
        }
        for (size_t i = 0; i < count; i++) {
            __builtin_prefetch(nodes[i]);
            __builtin_prefetch(nodes[i] + 1);
        }
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            struct table_node *node = nodes[i];
            assert(node);
            nodes[kept] = node->next;
            kept += node->next != NULL;
            visit(node, context);
        }
        count = kept;
    }
}

void table_each(const struct table *table, table_visitor *visit, void *context)
{
    if (!table->buckets)
        return visit_group(table, 0, visit, context);
    size_t groups = (size_t)group_mask(table) + 1;
    size_t moved = table->old_buckets ? table->moved : groups;
    for (size_t first = 0; first <= table->mask; first += groups)
        visit_buckets(table->buckets + first, table->buckets + first + moved, visit, context);
    for (size_t first = 0; table->old_buckets && first <= table->old_mask; first += groups)
        visit_buckets(table->old_buckets + first + moved, table->old_buckets + first + groups,
                      visit, context);
}

struct survey {
    size_t node_offset, count, bytes;
};

static void survey_entry(struct table_node *node, void *context)
{
    struct survey *survey = context;
    survey->count++;
    survey->bytes += memory_size((char *)node - survey->node_offset);
}

size_t table_footprint(const struct table *table, size_t node_offset, size_t samples)
{
    struct survey survey = {.node_offset = node_offset};
    uint64_t cursor = 0;
    do
        cursor = table_scan(table, cursor, survey_entry, &survey);
    while (cursor && survey.count < samples);
    return memory_size(table->buckets) + memory_size(table->old_buckets) +
           (survey.count ? survey.bytes * table->count / survey.count : 0);
}

void table_clear(struct table *table, table_visitor *release, void *context)
{
    struct table detached = *table;
    *table = (struct table){0};
    if (release)
        table_each(&detached, release, context);
    if (detached.buckets) {
        free(detached.buckets);
        free(detached.old_buckets);
    }
}

struct draw {
    struct random *random;
    struct table_node *chosen;
    uint64_t seen;
};

static void draw_node(struct table_node *node, void *context)
{
    struct draw *draw = context;
    if (random_below(draw->random, ++draw->seen) == 0)
        draw->chosen = node;
}

struct table_node *table_random(const struct table *table, struct random *random)
{
    /* A group is accepted in proportion to its size, which is fair to all but longer chains. */
    enum { LONGEST_FAIR_CHAIN = 4 };
    while (table->count) {
        struct draw draw = {.random = random};
        visit_group(table, random_next(random) & group_mask(table), draw_node, &draw);
        if (random_below(random, LONGEST_FAIR_CHAIN) < draw.seen)
            return draw.chosen;
    }
    return NULL;
}
