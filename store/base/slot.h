/* Redis Cluster's hash slots. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"

enum { SLOT_COUNT = 16384 };

/* CRC16 of the name, or of its hash tag if it has one. */
unsigned slot_of(struct slice name);

/* All zeroes is empty. Slot n is bit n % 8 of byte n / 8, also in the log and between nodes. */
struct slot_set {
    uint8_t bits[SLOT_COUNT / 8];
};

static inline bool slot_set_has(const struct slot_set *set, unsigned slot)
{
    return set->bits[slot / 8] >> (slot % 8) & 1;
}

static inline void slot_set_add(struct slot_set *set, unsigned slot)
{
    set->bits[slot / 8] |= (uint8_t)(1U << (slot % 8));
}

unsigned slot_set_count(const struct slot_set *set);
