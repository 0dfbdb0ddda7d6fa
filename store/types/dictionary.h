/* Names with values: the body of a hash, and with empty values that of a set.
 *
 * A small one is packed into one allocation, and keeps the order in which its names were added.
 * A large one is a hash table, and stays one. Any change may move the dictionary, and ends the life
 * of the entries read from it. */
#pragma once

#include "store/ds/table.h"

enum dictionary_layout {
    DICTIONARY_PACKED,
    DICTIONARY_INTEGERS, /* packed, and in numeric order until a name is not an integer */
    DICTIONARY_TABLE,
};

struct dictionary_entry {
    struct slice name, value;
    struct table_node *node; /* NULL if it is packed, and then it lies at `index` */
    size_t index;
};

/* `layout` is one of the two packed ones. */
struct dictionary *dictionary_new(enum dictionary_layout layout);
struct dictionary *dictionary_copy(const struct dictionary *dictionary);

/* A name read from a dictionary that has not changed since. */
struct dictionary_member {
    struct slice name;
    struct table_node *node; /* as in its entry */
};

/* A set of these members, which are all different. Quicker than adding them one by one. */
struct dictionary *dictionary_of_members(const struct dictionary_member *members, size_t count);

/* A large dictionary with room for `count` entries, or NULL if so few might be packed. Add them
 * with dictionary_build_add, which returns false for a name that is there already. */
struct dictionary *dictionary_build_begin(size_t count);
bool dictionary_build_add(struct dictionary *large, struct slice name, struct slice value);

void dictionary_free(struct dictionary *dictionary);

size_t dictionary_count(const struct dictionary *dictionary);
enum dictionary_layout dictionary_layout(const struct dictionary *dictionary);

/* As table_footprint. */
size_t dictionary_footprint(const struct dictionary *dictionary, size_t samples);

bool dictionary_find(struct dictionary *dictionary, struct slice name,
                     struct dictionary_entry *entry);

/* Whether it has the name of another dictionary's entry. Quicker than finding that name. */
bool dictionary_shares(struct dictionary *dictionary, const struct dictionary_entry *foreign);

enum { DICTIONARY_BATCH = 32 };

/* Readies the caches for dictionary_shares of up to DICTIONARY_BATCH entries. */
void dictionary_prefetch(const struct dictionary *dictionary,
                         const struct dictionary_entry *foreign, size_t count);

/* A near-uniformly chosen entry. There must be one. */
struct dictionary_entry dictionary_random(const struct dictionary *dictionary,
                                          struct random *random);

/* These return the dictionary as it now is. No name or value passed in may point into it, and the
 * name to add must be absent. */
struct dictionary *dictionary_add(struct dictionary *dictionary, struct slice name,
                                  struct slice value);
struct dictionary *dictionary_replace(struct dictionary *dictionary,
                                      const struct dictionary_entry *entry, struct slice value);
struct dictionary *dictionary_remove(struct dictionary *dictionary,
                                     const struct dictionary_entry *entry);

/* Must not change the dictionary, but may search it. */
typedef void dictionary_visitor(const struct dictionary_entry *entry, void *context);

void dictionary_each(const struct dictionary *dictionary, dictionary_visitor *visit, void *context);

/* Visits the entry of each name in turn, or NULL if it has none. Quicker than finding them one by
 * one. `dictionary` may be NULL, for an empty one. */
void dictionary_find_each(struct dictionary *dictionary, const struct slice *names, size_t count,
                          dictionary_visitor *visit, void *context);

/* As table_scan. A packed dictionary is visited whole, whatever the cursor. */
uint64_t dictionary_scan(const struct dictionary *dictionary, uint64_t cursor,
                         dictionary_visitor *visit, void *context);
