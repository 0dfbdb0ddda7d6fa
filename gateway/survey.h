/* What it takes to write some bytes as a JSON string, found many bytes at a time. */
#pragma once

#include "store/base/slice.h"

struct text_survey {
    bool is_utf8;
    size_t escape_bytes; /* what escaping adds, if it is UTF-8 */
};

/* Uses the widest vectors that the processor has and that `bytes` fill. */
struct text_survey survey_text(struct slice bytes);

#ifdef __x86_64__
#define AVX2_BYTES 32

/* Needs AVX2, and at least AVX2_BYTES. */
struct text_survey survey_with_avx2(struct slice bytes);
#endif
