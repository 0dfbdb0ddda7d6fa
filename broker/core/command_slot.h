/* The hash slot that a command's keys, or its shard channels, are in. */
#pragma once

#include "broker/core/command.h"
#include "store/base/slot.h"

enum { NO_SLOT = -1, MANY_SLOTS = -2 };

/* For a call of the right arity. NO_SLOT if it names no key. */
int command_slot(const struct command *command, const struct slice *argv, size_t argc);

/* The slot of two things together. */
static inline int slots_join(int first, int second)
{
    if (first == NO_SLOT || second == NO_SLOT)
        return first == NO_SLOT ? second : first;
    return first == second ? first : MANY_SLOTS;
}
