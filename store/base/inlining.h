/* For the few functions that run for every command. */
#pragma once

/* A rare path, whose registers and stack guard its caller should not pay for on every call. */
#define OUT_OF_LINE __attribute__((noinline))

#define ALWAYS_INLINE __attribute__((always_inline))
