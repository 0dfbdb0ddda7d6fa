#include "tests/unit/support/test.h"

#include <inttypes.h>
#include <stdlib.h>

struct random test_random(void)
{
    const char *text = getenv("WEIR_TEST_SEED");
    uint64_t seed = text ? strtoull(text, NULL, 10) : 1;
    print_message("WEIR_TEST_SEED=%" PRIu64 "\n", seed);
    return (struct random){seed};
}
