/* What SCAN, HSCAN, SSCAN and ZSCAN share: their arguments, how much one call does, and the reply.
 */
#pragma once

#include "broker/core/call.h"

struct scan {
    struct call *call;
    const struct slice *type; /* the argument of SCAN's TYPE, or NULL */
    bool with_values;         /* false for a set, and after NOVALUES or NOSCORES */

    void (*describe)(struct call *call, struct slice name); /* see scan_names */
    uint64_t count, offered;
    struct glob *glob;
    struct buffer found; /* of struct slice */
};

/* Offers what lies at `cursor`, and returns the next cursor, as table_scan does. `key` is NULL for
 * the keyspace. A small collection offers everything, and returns 0. */
typedef uint64_t scan_step(struct scan *scan, struct key *key, uint64_t cursor);

/* Counts a name towards COUNT, and says whether MATCH lets it through. */
bool scan_offer(struct scan *scan, struct slice name);

/* Adds a string to the reply. Its bytes must last until the command ends. */
static inline void scan_add(struct scan *scan, struct slice string)
{
    *BUFFER_PUSH(&scan->found, struct slice) = string;
}

/* Each runs a whole command: `cursor [option ...]`, and `key cursor [option ...]`. */
void scan_keyspace(struct call *call, scan_step *step);
void scan_collection(struct call *call, enum value_type type, scan_step *step);

/* As scan_keyspace, for names that have no type. `describe` replies for each that was found. */
void scan_names(struct call *call, scan_step *step,
                void (*describe)(struct call *call, struct slice name));

/* The step for a hash or a set. */
uint64_t scan_dictionary(struct scan *scan, struct key *key, uint64_t cursor);
