/* Every x86-64 and arm64 processor has vectors of this width. */
#define LANE_COUNT 16
#define LANE_TARGET
#include "gateway/survey_lanes.h"

/* Most are names, in which nothing is out of the ordinary. */
static struct survey survey_short(struct slice bytes)
{
    size_t plain = 0;
    while (plain < bytes.size && (signed char)bytes.data[plain] > '"' && bytes.data[plain] != '\\')
        plain++;
    if (plain == bytes.size)
        return (struct survey){.is_utf8 = true};
    char padded[LANE_COUNT];
    memset(padded, ' ', sizeof padded);
    slice_write(padded, bytes);
    return survey_lanes((struct slice){padded, sizeof padded});
}

struct survey survey_text(struct slice bytes)
{
    if (bytes.size < LANE_COUNT)
        return survey_short(bytes);
#ifdef __x86_64__
    if (bytes.size >= AVX2_BYTES && __builtin_cpu_supports("avx2"))
        return survey_with_avx2(bytes);
#endif
    return survey_lanes(bytes);
}
