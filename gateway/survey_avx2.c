#include "gateway/survey.h"

#ifdef __x86_64__
#define LANE_COUNT AVX2_BYTES
#define LANE_TARGET __attribute__((target("avx2")))
#include "gateway/survey_lanes.h"

LANE_TARGET struct text_survey survey_with_avx2(struct slice bytes)
{
    return survey_lanes(bytes);
}
#endif
