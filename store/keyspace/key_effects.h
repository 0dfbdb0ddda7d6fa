/* The effects that name, add and remove keys, and the encoding of all effects. */
#pragma once

#include "store/keyspace/effect.h"

extern const struct effect select_effect, create_effect, flush_effect, delete_effect, expiry_effect,
    move_effect, swap_effect;

/* Takes the operands that follow an effect's code off the front of `in`. */
bool effect_take_operands(const struct effect *effect, struct slice *in, struct operands *operands);
