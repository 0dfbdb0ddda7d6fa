/* The survey, written once for vectors of any width. The file that includes this defines
 * LANE_COUNT, and LANE_TARGET as the attribute for the instructions that it needs. */
#pragma once

#include <stdint.h>

#include "gateway/survey.h"
#include "store/base/util.h"

/* A comparison sets all the bits of each lane where it holds. */
typedef uint8_t lanes __attribute__((vector_size(LANE_COUNT)));
typedef int8_t signed_lanes __attribute__((vector_size(LANE_COUNT)));
typedef uint64_t lane_words __attribute__((vector_size(LANE_COUNT)));

enum { LOOK_BACK = 3, LONGEST_ESCAPE = 5, VECTORS_PER_SUM = UINT8_MAX / LONGEST_ESCAPE };

LANE_TARGET static inline lanes lanes_load(const void *in)
{
    lanes loaded;
    memcpy(&loaded, in, sizeof loaded);
    return loaded;
}

LANE_TARGET static inline bool lanes_have_high_bit(lanes bytes)
{
    uint64_t all = 0;
    for (size_t i = 0; i < LANE_COUNT / sizeof all; i++)
        all |= ((lane_words)bytes)[i];
    return all & 0x8080808080808080;
}

LANE_TARGET static inline size_t lanes_sum(lanes bytes)
{
    lane_words words = (lane_words)bytes;
    words = (words & 0x00ff00ff00ff00ff) + (words >> 8 & 0x00ff00ff00ff00ff);
    uint64_t sums = 0; /* four, of 16 bits */
    for (size_t i = 0; i < LANE_COUNT / sizeof sums; i++)
        sums += words[i];
    return sums * 0x0001000100010001 >> 48;
}

LANE_TARGET static inline lanes escape_bytes_of(lanes bytes)
{
    lanes is_control = (lanes)(bytes < ' ');
    lanes has_letter = (lanes)(((lanes)(bytes - '\b') <= '\r' - '\b') & (bytes != '\v'));
    lanes is_escaped = is_control | (lanes)((bytes == '"') | (bytes == '\\'));
    return (is_escaped & 1) | (is_control & ~has_letter & (LONGEST_ESCAPE - 1));
}

/* The bytes that cannot stand in UTF-8 after the LOOK_BACK before them. */
LANE_TARGET static inline lanes find_misplaced(const char *in)
{
    lanes bytes = lanes_load(in), before = lanes_load(in - 1);
    signed_lanes as_signed = (signed_lanes)bytes; /* continuations are the lowest */
    signed_lanes must_continue =
        (before >= 0xc0) | (lanes_load(in - 2) >= 0xe0) | (lanes_load(in - 3) >= 0xf0);
    signed_lanes below_90 = as_signed < (int8_t)0x90, below_a0 = as_signed < (int8_t)0xa0;
    signed_lanes is_overlong =
        ((bytes & 0xfe) == 0xc0) | ((before == 0xe0) & below_a0) | ((before == 0xf0) & below_90);
    signed_lanes is_surrogate = (before == 0xed) & ~below_a0;
    signed_lanes is_too_high = (bytes >= 0xf5) | ((before == 0xf4) & ~below_90);
    return (lanes)((must_continue ^ (as_signed < (int8_t)0xc0)) | is_overlong | is_surrogate |
                   is_too_high);
}

LANE_TARGET static inline bool is_utf8(struct slice bytes)
{
    /* The two ends, among zeroes. A character that is cut short fails at the zero after it. */
    char head[LOOK_BACK + LANE_COUNT] = {0}, tail[LOOK_BACK + LANE_COUNT] = {0};
    size_t whole = bytes.size - bytes.size % LANE_COUNT;
    memcpy(head + LOOK_BACK, bytes.data, LANE_COUNT);
    slice_write(tail, slice_skip(bytes, whole - LOOK_BACK));
    lanes misplaced = {0};
    for (size_t at = LANE_COUNT; at < whole; at += LANE_COUNT)
        misplaced |= find_misplaced(bytes.data + at);
    misplaced |= find_misplaced(head + LOOK_BACK) | find_misplaced(tail + LOOK_BACK);
    return !lanes_have_high_bit(misplaced);
}

/* `bytes` must fill one vector. */
LANE_TARGET static inline struct text_survey survey_lanes(struct slice bytes)
{
    static const uint8_t places[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                     11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                     22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    /* The last vector overlaps the others, and only its new lanes count. */
    size_t last = bytes.size - LANE_COUNT, escape_bytes = 0;
    lanes seen = lanes_load(bytes.data + last);
    lanes sums =
        escape_bytes_of(seen) & (lanes)(lanes_load(places) >= (uint8_t)(-bytes.size % LANE_COUNT));
    size_t at = 0;
    do {
        size_t end = MIN_OF(last, at + (size_t)(VECTORS_PER_SUM - 1) * LANE_COUNT);
        for (; at < end; at += LANE_COUNT) {
            lanes next = lanes_load(bytes.data + at);
            seen |= next;
            sums += escape_bytes_of(next);
        }
        escape_bytes += lanes_sum(sums);
        sums = (lanes){0};
    } while (at < last);
    return (struct text_survey){!lanes_have_high_bit(seen) || is_utf8(bytes), escape_bytes};
}
