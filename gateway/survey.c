/* Every x86-64 and arm64 processor has vectors of this width. */
#define LANE_COUNT 16
#define LANE_TARGET
#include "gateway/survey_lanes.h"
#include "store/base/utf8.h"

static struct text_survey survey_padded(struct slice bytes)
{
    char padded[LANE_COUNT];
    memset(padded, ' ', sizeof padded);
    slice_write(padded, bytes);
    return survey_lanes((struct slice){padded, sizeof padded});
}

/* Most are names, for which filling a vector costs more than it saves. */
static struct text_survey survey_short(struct slice bytes)
{
    size_t escape_bytes = 0;
    for (size_t at = 0, size; at < bytes.size; at += size) {
        uint8_t first = (uint8_t)bytes.data[at];
        if (UNLIKELY(first < ' '))
            return survey_padded(bytes);
        size = UNLIKELY(first >= 0x80) ? utf8_character_size(slice_skip(bytes, at)) : 1;
        if (!size)
            return (struct text_survey){.is_utf8 = false};
        escape_bytes += first == '"' || first == '\\';
    }
    return (struct text_survey){true, escape_bytes};
}

struct text_survey survey_text(struct slice bytes)
{
    if (bytes.size < LANE_COUNT)
        return survey_short(bytes);
#ifdef __x86_64__
    if (bytes.size >= AVX2_BYTES && __builtin_cpu_supports("avx2"))
        return survey_with_avx2(bytes);
#endif
    return survey_lanes(bytes);
}
