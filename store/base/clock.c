#include "store/base/clock.h"

#include <time.h>

#include "store/base/util.h"

static int64_t read_us(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int64_t system_unix_us(const struct clock *clock UNUSED)
{
    return read_us(CLOCK_REALTIME);
}

static int64_t system_steady_us(const struct clock *clock UNUSED)
{
    return read_us(CLOCK_MONOTONIC);
}

static int64_t system_coarse_us(const struct clock *clock UNUSED)
{
    return read_us(CLOCK_MONOTONIC_COARSE);
}

static int64_t system_boot_us(const struct clock *clock UNUSED)
{
    return read_us(CLOCK_BOOTTIME);
}

const struct clock system_clock = {system_unix_us, system_steady_us, system_coarse_us,
                                   system_boot_us};
