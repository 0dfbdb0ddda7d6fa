/* Loops over many bytes at a time, in the compiler's portable vector types. */
#pragma once

#include <stdint.h>

enum { VECTOR_BYTES = 32 };

/* Either may lie at any address, and over bytes of any type. */
typedef uint8_t byte_vector __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef uint64_t word_vector __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

/* Compiles a static function a second time, for processors with AVX2 and POPCNT. The loader picks
 * one, which is too early for ThreadSanitizer. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif
