/* What SETBIT and GETBIT share with BITFIELD. */
#pragma once

#include "broker/commands/string.h"
#include "store/types/bitmap.h"

#define ERR_BIT_OFFSET "ERR bit offset is not an integer or out of range"

/* Reads an offset that counts in steps of `unit_bits`. Replies with an error if it is none. */
bool call_bit_offset(struct call *call, struct slice text, unsigned unit_bits, uint64_t *offset);

/* Records only the bytes that hold the field. The string grows if need be. */
void bitmap_store(struct database *database, struct key *key, struct bitmap_field field,
                  uint64_t value);
