/* Matching a command's name in any letter case, a word at a time. */
#pragma once

#include "broker/core/command.h"

#define LOWER_CASE_BITS 0x2020202020202020

static inline uint64_t name_four_bytes(const char *at)
{
    uint32_t bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* The first and last four bytes of a name, which for most is all of it. It must not be empty. */
static inline uint64_t name_ends(const char *name, size_t size)
{
    if (size >= 4)
        return name_four_bytes(name) | name_four_bytes(name + size - 4) << 32;
    const unsigned char *bytes = (const unsigned char *)name;
    return bytes[0] | bytes[size / 2] << 8 | bytes[size - 1] << 16;
}

/* Only a letter has bit 6 and bit 5 set in a name, and only there may bit 5 differ. */
static inline bool name_bytes_match(uint64_t given, uint64_t wanted)
{
    return (given | (wanted & wanted >> 1 & LOWER_CASE_BITS)) == wanted;
}

static inline bool command_is_named(const struct command_entry *entry, struct slice name)
{
    const char *wanted = entry->command.name;
    if (entry->name_size != name.size ||
        !name_bytes_match(name_ends(name.data, name.size), name_ends(wanted, name.size)))
        return false;
    for (size_t i = 4; i + 4 < name.size; i += 4)
        if (!name_bytes_match(name_four_bytes(name.data + i), name_four_bytes(wanted + i)))
            return false;
    return true;
}

static inline bool command_is_subcommand(const struct command_entry *entry)
{
    return entry->full_name[entry->name_size] != '\0';
}
