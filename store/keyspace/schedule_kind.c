#include "store/keyspace/value.h"
#include "store/types/schedule.h"

static void *create(struct keyspace *keyspace UNUSED)
{
    return schedule_new();
}

static void destroy(void *schedule)
{
    schedule_free(schedule);
}

static size_t footprint(void *schedule, size_t samples)
{
    return schedule_footprint(schedule, samples);
}

static bool let_go(void *schedule)
{
    return schedule_size(schedule) > MANY_ALLOCATIONS;
}

static int64_t *alarm_ms(void *schedule)
{
    return &((struct schedule *)schedule)->alarm_ms;
}

/* A schedule stays with its name, so it is never copied, and OBJECT never sees it. */
const struct value_kind schedule_kind = {
    "schedule", create, destroy, .footprint = footprint, .let_go = let_go, .alarm = alarm_ms};
