#include "broker/core/rates.h"

void rates_add(struct rates *rates, const struct rate_reading *reading)
{
    rates->readings[rates->taken++ % RATE_READINGS] = *reading;
}

double rate_per_second(const struct rates *rates, enum rate rate)
{
    if (rates->taken < 2)
        return 0;
    const struct rate_reading *latest = &rates->readings[(rates->taken - 1) % RATE_READINGS];
    const struct rate_reading *oldest =
        &rates->readings[rates->taken < RATE_READINGS ? 0 : rates->taken % RATE_READINGS];
    return (double)(latest->totals[rate] - oldest->totals[rate]) * 1e6 /
           (double)(latest->steady_us - oldest->steady_us);
}
