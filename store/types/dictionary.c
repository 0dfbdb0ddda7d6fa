/* Packed:   | header | slot... | tag... | name value | name value | ...
 * A slot:   | where its entry ends: 25 bits | the size of its name: 7 |
 * A tag is one byte of a hash of the name. So a search is mostly one memchr, and any index is one
 * step away.
 *
 * Large:    | header | struct table |   with nodes   | node | name | varint size | value | */
#include "store/types/dictionary.h"

#include <assert.h>
#include <stdalign.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/number.h"
#include "store/base/varint.h"
#include "store/ds/table_build.h"

enum {
    NAME_SIZE_BITS = 7,
    PACKED_MAX_NAME_BYTES = (1 << NAME_SIZE_BITS) - 1,
    PACKED_MAX_COUNT = 512,
    /* Whatever Redis packs is packed here, and so is a job with a payload of some kilobytes. */
    PACKED_BYTES_PER_ENTRY = 128,
    PACKED_BYTES_AT_ANY_COUNT = 16 * 1024,
    SMALLEST_CAPACITY = 48,
    PREFETCH_MIN_COUNT = 2048,
};

struct dictionary {
    uint32_t capacity; /* of the whole allocation, while packed */
    uint16_t count;    /* while packed */
    uint8_t layout;
    alignas(struct table) uint32_t slots[];
};

static bool is_packed(const struct dictionary *dictionary)
{
    return dictionary->layout != DICTIONARY_TABLE;
}

/* The large layout. */

static struct table *table_of(const struct dictionary *dictionary)
{
    return (struct table *)(dictionary + 1);
}

static struct table_node *node_new(struct slice name, struct slice value)
{
    assert(name.size <= UINT32_MAX);
    struct table_node *node =
        memory_alloc(sizeof *node + name.size + varint_size(value.size) + value.size);
    node->key_size = name.size;
    slice_write(varint_write(slice_write((char *)(node + 1), name), value.size), value);
    return node;
}

/* A large dictionary to which `count` entries must be given with build_entry. */
static struct dictionary *build_large(size_t count)
{
    struct dictionary *large = memory_zeroed(sizeof *large + sizeof(struct table));
    large->layout = DICTIONARY_TABLE;
    if (count > 0)
        table_build_begin(table_of(large), count);
    return large;
}

static void build_entry(const struct dictionary_entry *entry, void *large)
{
    struct table_node *node = node_new(entry->name, entry->value);
    node->hash = entry->node ? entry->node->hash : table_hash(entry->name);
    table_build_add(table_of(large), node);
}

static void node_free(struct table_node *node, void *context UNUSED)
{
    free(node);
}

static struct dictionary_entry node_entry(struct table_node *node)
{
    struct slice name = table_key(node);
    uint64_t size;
    const char *value = varint_read(name.data + name.size, &size);
    return (struct dictionary_entry){name, {value, size}, .node = node};
}

/* The packed layout. */

/* Need not resist chosen names: a search compares PACKED_MAX_COUNT of them at worst. */
static uint8_t tag_of(struct slice name)
{
    const uint64_t mixer = 0x9e3779b97f4a7c15;
    uint64_t hash = 0, word = 0;
    if (name.size < sizeof word) {
        for (size_t i = 0; i < name.size; i++)
            word = word << 8 | (uint8_t)name.data[i];
    } else {
        for (size_t at = 0; at + sizeof word < name.size; at += sizeof word) {
            memcpy(&word, name.data + at, sizeof word);
            hash = (hash ^ word) * mixer;
        }
        memcpy(&word, name.data + name.size - sizeof word, sizeof word);
    }
    return ((hash ^ word) * mixer) >> 56;
}

/* Slots and tags come several at a time, so that adding an entry seldom moves all the others. */
static size_t slot_room(size_t count)
{
    return count <= 64 ? (count + 3) & ~(size_t)3 : (count + 31) & ~(size_t)31;
}

static uint8_t *tags_of(const struct dictionary *dictionary)
{
    return (uint8_t *)&dictionary->slots[slot_room(dictionary->count)];
}

static char *bytes_of(const struct dictionary *dictionary)
{
    return (char *)tags_of(dictionary) + slot_room(dictionary->count);
}

/* `index` may be the count. */
static size_t start_of(const struct dictionary *dictionary, size_t index)
{
    return index ? dictionary->slots[index - 1] >> NAME_SIZE_BITS : 0;
}

static size_t byte_count(const struct dictionary *dictionary)
{
    return start_of(dictionary, dictionary->count);
}

static inline struct dictionary_entry packed_entry(const struct dictionary *dictionary,
                                                   size_t index)
{
    size_t start = start_of(dictionary, index);
    struct slice whole = {bytes_of(dictionary) + start, start_of(dictionary, index + 1) - start};
    size_t name_size = dictionary->slots[index] & PACKED_MAX_NAME_BYTES;
    return (struct dictionary_entry){
        {whole.data, name_size}, slice_skip(whole, name_size), .index = index};
}

static bool packs(size_t count, size_t bytes)
{
    return count <= PACKED_MAX_COUNT &&
           (bytes <= PACKED_BYTES_AT_ANY_COUNT || bytes <= count * PACKED_BYTES_PER_ENTRY);
}

/* Sizes the allocation for that many entries and bytes, in the allocator's own steps of four to
 * each doubling. It shrinks only once half is unused. */
static struct dictionary *fit(struct dictionary *dictionary, size_t count, size_t bytes)
{
    size_t size = sizeof *dictionary + slot_room(count) * (sizeof(uint32_t) + 1) + bytes;
    size = MAX_OF(size, (size_t)SMALLEST_CAPACITY);
    if (size <= dictionary->capacity && size >= dictionary->capacity / 2)
        return dictionary;
    size_t step = (size_t)1 << (61 - __builtin_clzll(size | 64));
    size_t capacity = (size + step - 1) & ~(step - 1);
    dictionary = memory_resize(dictionary, capacity);
    dictionary->capacity = capacity;
    return dictionary;
}

/* Moves the bytes of the entries after `index` so that its own ends at `end`. */
static void move_end(struct dictionary *dictionary, size_t index, size_t end)
{
    size_t old_end = start_of(dictionary, index + 1);
    char *bytes = bytes_of(dictionary);
    memmove(bytes + end, bytes + old_end, byte_count(dictionary) - old_end);
    for (size_t i = index, count = dictionary->count; i < count; i++)
        dictionary->slots[i] += (uint32_t)(end - old_end) << NAME_SIZE_BITS;
}

/* Moves the tags and the `size` bytes to where they lie with one entry more, or one less. */
static void set_count(struct dictionary *dictionary, size_t count, size_t size)
{
    size_t old_count = dictionary->count;
    const uint8_t *tags = tags_of(dictionary);
    const char *bytes = bytes_of(dictionary);
    dictionary->count = count;
    if (bytes_of(dictionary) > bytes) {
        memmove(bytes_of(dictionary), bytes, size);
        memmove(tags_of(dictionary), tags, old_count);
    } else if (bytes_of(dictionary) < bytes) {
        memmove(tags_of(dictionary), tags, count);
        memmove(bytes_of(dictionary), bytes, size);
    }
}

/* Moves the slots and tags from `from` up to `end`. */
static void move_slots(struct dictionary *dictionary, size_t to, size_t from, size_t end)
{
    if (from == end)
        return;
    memmove(&dictionary->slots[to], &dictionary->slots[from], (end - from) * sizeof(uint32_t));
    memmove(tags_of(dictionary) + to, tags_of(dictionary) + from, end - from);
}

/* Both are integers in canonical form. */
static bool is_less(struct slice a, struct slice b)
{
    bool is_negative = a.data[0] == '-';
    if (is_negative != (b.data[0] == '-'))
        return is_negative;
    int order = a.size == b.size ? memcmp(a.data, b.data, a.size) : a.size < b.size ? -1 : 1;
    return is_negative ? order > 0 : order < 0;
}

static size_t numeric_place(const struct dictionary *dictionary, struct slice name)
{
    size_t low = 0, high = dictionary->count;
    /* The last is tried first, since ids mostly rise. */
    for (size_t middle = high - 1; low < high; middle = (low + high) / 2) {
        if (is_less(packed_entry(dictionary, middle).name, name))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct dictionary *packed_add(struct dictionary *dictionary, struct slice name,
                                     struct slice value)
{
    int64_t number;
    if (dictionary->layout == DICTIONARY_INTEGERS && !number_parse(name, &number))
        dictionary->layout = DICTIONARY_PACKED;
    size_t count = dictionary->count, bytes = byte_count(dictionary);
    size_t index =
        dictionary->layout == DICTIONARY_INTEGERS ? numeric_place(dictionary, name) : count;
    size_t start = start_of(dictionary, index);

    dictionary = fit(dictionary, count + 1, bytes + name.size + value.size);
    set_count(dictionary, count + 1, bytes);
    move_slots(dictionary, index + 1, index, count);
    dictionary->slots[index] = start << NAME_SIZE_BITS | name.size;
    tags_of(dictionary)[index] = tag_of(name);
    if (index == count)
        dictionary->slots[index] += (name.size + value.size) << NAME_SIZE_BITS;
    else
        move_end(dictionary, index, start + name.size + value.size);
    slice_write(slice_write(bytes_of(dictionary) + start, name), value);
    return dictionary;
}

static struct dictionary *packed_remove(struct dictionary *dictionary, size_t index)
{
    move_end(dictionary, index, start_of(dictionary, index));
    size_t bytes = byte_count(dictionary), count = dictionary->count;
    move_slots(dictionary, index, index + 1, count);
    set_count(dictionary, count - 1, bytes);
    return fit(dictionary, count - 1, bytes);
}

/* Frees `packed`, and gives a table of its entries, with `value` for the one at `index`, if any. */
static struct dictionary *unpack(struct dictionary *packed, size_t index, struct slice value)
{
    struct dictionary *large = build_large(packed->count);
    for (size_t i = 0; i < packed->count; i++) {
        struct dictionary_entry entry = packed_entry(packed, i);
        if (i == index)
            entry.value = value;
        build_entry(&entry, large);
    }
    free(packed);
    return large;
}

static struct dictionary *packed_replace(struct dictionary *dictionary,
                                         const struct dictionary_entry *entry, struct slice value)
{
    size_t old_bytes = byte_count(dictionary), bytes = old_bytes - entry->value.size + value.size;
    if (!packs(dictionary->count, bytes))
        return unpack(dictionary, entry->index, value);
    size_t value_start = start_of(dictionary, entry->index) + entry->name.size;
    dictionary = fit(dictionary, dictionary->count, MAX_OF(old_bytes, bytes));
    move_end(dictionary, entry->index, value_start + value.size);
    slice_write(bytes_of(dictionary) + value_start, value);
    return fit(dictionary, dictionary->count, bytes);
}

/* Gives the members' indexes in numeric order, or returns false if one is not an integer. An
 * insertion sort, because they are few and mostly in order already. */
static bool order_integers(const struct dictionary_member *members, size_t count, uint16_t *order)
{
    int64_t numbers[PACKED_MAX_COUNT];
    for (size_t i = 0; i < count; i++) {
        if (!number_parse(members[i].name, &numbers[i]))
            return false;
        size_t place = i;
        for (; place > 0 && numbers[order[place - 1]] > numbers[i]; place--)
            order[place] = order[place - 1];
        order[place] = i;
    }
    return true;
}

/* Returns NULL if they do not pack. */
static struct dictionary *pack_members(const struct dictionary_member *members, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += members[i].name.size;
        if (members[i].name.size > PACKED_MAX_NAME_BYTES || !packs(count, bytes))
            return NULL;
    }
    uint16_t order[PACKED_MAX_COUNT] = {0};
    bool are_integers = order_integers(members, count, order);
    struct dictionary *packed =
        fit(dictionary_new(are_integers ? DICTIONARY_INTEGERS : DICTIONARY_PACKED), count, bytes);
    packed->count = count;
    uint8_t *tags = tags_of(packed);
    char *start = bytes_of(packed), *end = start;
    for (size_t i = 0; i < count; i++) {
        struct slice name = members[are_integers ? order[i] : i].name;
        end = slice_write(end, name);
        packed->slots[i] = (size_t)(end - start) << NAME_SIZE_BITS | name.size;
        tags[i] = tag_of(name);
    }
    return packed;
}

/* Either layout. */

struct dictionary *dictionary_new(enum dictionary_layout layout)
{
    struct dictionary *dictionary = memory_alloc(SMALLEST_CAPACITY);
    *dictionary = (struct dictionary){.capacity = SMALLEST_CAPACITY, .layout = layout};
    return dictionary;
}

struct dictionary *dictionary_copy(const struct dictionary *dictionary)
{
    if (is_packed(dictionary))
        return memcpy(memory_alloc(dictionary->capacity), dictionary, dictionary->capacity);
    struct dictionary *large = build_large(dictionary_count(dictionary));
    dictionary_each(dictionary, build_entry, large);
    return large;
}

struct dictionary *dictionary_of_members(const struct dictionary_member *members, size_t count)
{
    struct dictionary *dictionary = pack_members(members, count);
    if (dictionary)
        return dictionary;
    dictionary = build_large(count);
    for (const struct dictionary_member *each = members; each < members + count; each++)
        build_entry(&(struct dictionary_entry){each->name, SLICE(""), .node = each->node},
                    dictionary);
    return dictionary;
}

struct dictionary *dictionary_build_begin(size_t count)
{
    return count > PACKED_MAX_COUNT ? build_large(count) : NULL;
}

bool dictionary_build_add(struct dictionary *large, struct slice name, struct slice value)
{
    struct table *table = table_of(large);
    uint32_t hash = table_hash(name);
    if (table_find_hashed(table, name, hash))
        return false;
    struct table_node *node = node_new(name, value);
    node->hash = hash;
    table_build_add_or_grow(table, node);
    return true;
}

void dictionary_free(struct dictionary *dictionary)
{
    if (!is_packed(dictionary))
        table_clear(table_of(dictionary), node_free, NULL);
    free(dictionary);
}

size_t dictionary_count(const struct dictionary *dictionary)
{
    return is_packed(dictionary) ? dictionary->count : table_of(dictionary)->count;
}

size_t dictionary_footprint(const struct dictionary *dictionary, size_t samples)
{
    return memory_size(dictionary) +
           (is_packed(dictionary) ? 0 : table_footprint(table_of(dictionary), 0, samples));
}

enum dictionary_layout dictionary_layout(const struct dictionary *dictionary)
{
    return dictionary->layout;
}

bool dictionary_find(struct dictionary *dictionary, struct slice name,
                     struct dictionary_entry *entry)
{
    if (!is_packed(dictionary)) {
        struct table_node *node = table_find(table_of(dictionary), name);
        if (node)
            *entry = node_entry(node);
        return node != NULL;
    }
    if (name.size > PACKED_MAX_NAME_BYTES)
        return false;
    const uint8_t tag = tag_of(name), *tags = tags_of(dictionary), *end = tags + dictionary->count;
    for (const uint8_t *at = tags; (at = memchr(at, tag, end - at)); at++) {
        struct dictionary_entry candidate = packed_entry(dictionary, at - tags);
        if (slice_equal(candidate.name, name)) {
            *entry = candidate;
            return true;
        }
    }
    return false;
}

bool dictionary_shares(struct dictionary *dictionary, const struct dictionary_entry *foreign)
{
    if (foreign->node && !is_packed(dictionary))
        return table_find_hashed(table_of(dictionary), foreign->name, foreign->node->hash);
    struct dictionary_entry entry;
    return dictionary_find(dictionary, foreign->name, &entry);
}

/* One with fewer entries stays in the caches anyway. */
static bool is_worth_prefetching(const struct dictionary *dictionary)
{
    return dictionary_count(dictionary) >= PREFETCH_MIN_COUNT;
}

/* Each pass uses what the one before fetched. */
static void prefetch_chains(const struct table *table, const uint32_t *hashes, size_t count)
{
    struct table_node *const *links[DICTIONARY_BATCH];
    for (size_t i = 0; i < count; i++) {
        links[i] = table_bucket(table, hashes[i]);
        __builtin_prefetch(links[i]);
    }
    const struct table_node *heads[DICTIONARY_BATCH];
    size_t head_count = 0;
    for (size_t i = 0; i < count; i++) {
        heads[head_count] = *links[i];
        head_count += *links[i] != NULL;
        __builtin_prefetch(*links[i]);
    }
    for (size_t i = 0; i < head_count; i++)
        __builtin_prefetch(heads[i]->next);
}

void dictionary_prefetch(const struct dictionary *dictionary,
                         const struct dictionary_entry *foreign, size_t count)
{
    assert(count <= DICTIONARY_BATCH);
    if (!is_worth_prefetching(dictionary))
        return;
    uint32_t hashes[DICTIONARY_BATCH];
    size_t known = 0;
    for (size_t i = 0; i < count; i++)
        if (foreign[i].node)
            hashes[known++] = foreign[i].node->hash;
    prefetch_chains(table_of(dictionary), hashes, known);
}

static void find_batch(struct table *table, const struct slice *names, size_t count,
                       dictionary_visitor *visit, void *context)
{
    uint32_t hashes[DICTIONARY_BATCH];
    for (size_t i = 0; i < count; i++)
        hashes[i] = table_hash(names[i]);
    prefetch_chains(table, hashes, count);
    for (size_t i = 0; i < count; i++) {
        struct table_node *node = table_find_hashed(table, names[i], hashes[i]);
        struct dictionary_entry entry;
        if (node)
            entry = node_entry(node);
        visit(node ? &entry : NULL, context);
    }
}

void dictionary_find_each(struct dictionary *dictionary, const struct slice *names, size_t count,
                          dictionary_visitor *visit, void *context)
{
    if (dictionary && is_worth_prefetching(dictionary)) {
        for (size_t i = 0; i < count; i += DICTIONARY_BATCH)
            find_batch(table_of(dictionary), names + i, MIN_OF(count - i, (size_t)DICTIONARY_BATCH),
                       visit, context);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        struct dictionary_entry entry;
        visit(dictionary && dictionary_find(dictionary, names[i], &entry) ? &entry : NULL, context);
    }
}

struct dictionary_entry dictionary_random(const struct dictionary *dictionary,
                                          struct random *random)
{
    assert(dictionary_count(dictionary) > 0);
    return is_packed(dictionary) ? packed_entry(dictionary, random_below(random, dictionary->count))
                                 : node_entry(table_random(table_of(dictionary), random));
}

struct dictionary *dictionary_add(struct dictionary *dictionary, struct slice name,
                                  struct slice value)
{
    if (is_packed(dictionary)) {
        if (name.size <= PACKED_MAX_NAME_BYTES &&
            packs(dictionary->count + 1, byte_count(dictionary) + name.size + value.size))
            return packed_add(dictionary, name, value);
        dictionary = unpack(dictionary, SIZE_MAX, value);
    }
    table_add(table_of(dictionary), node_new(name, value));
    return dictionary;
}

struct dictionary *dictionary_replace(struct dictionary *dictionary,
                                      const struct dictionary_entry *entry, struct slice value)
{
    if (value.size == entry->value.size) {
        slice_write((char *)entry->value.data, value);
        return dictionary;
    }
    if (is_packed(dictionary))
        return packed_replace(dictionary, entry, value);
    struct table_node *node = node_new(entry->name, value);
    node->hash = entry->node->hash;
    dictionary = dictionary_remove(dictionary, entry);
    table_add_hashed(table_of(dictionary), node);
    return dictionary;
}

struct dictionary *dictionary_remove(struct dictionary *dictionary,
                                     const struct dictionary_entry *entry)
{
    if (is_packed(dictionary))
        return packed_remove(dictionary, entry->index);
    table_remove(table_of(dictionary), entry->node);
    free(entry->node);
    return dictionary;
}

struct tour {
    dictionary_visitor *visit;
    void *context;
};

static void visit_node(struct table_node *node, void *context)
{
    const struct tour *tour = context;
    struct dictionary_entry entry = node_entry(node);
    tour->visit(&entry, tour->context);
}

void dictionary_each(const struct dictionary *dictionary, dictionary_visitor *visit, void *context)
{
    if (!is_packed(dictionary))
        return table_each(table_of(dictionary), visit_node, &(struct tour){visit, context});
    for (size_t i = 0; i < dictionary->count; i++) {
        struct dictionary_entry entry = packed_entry(dictionary, i);
        visit(&entry, context);
    }
}

uint64_t dictionary_scan(const struct dictionary *dictionary, uint64_t cursor,
                         dictionary_visitor *visit, void *context)
{
    if (!is_packed(dictionary))
        return table_scan(table_of(dictionary), cursor, visit_node, &(struct tour){visit, context});
    dictionary_each(dictionary, visit, context);
    return 0;
}
