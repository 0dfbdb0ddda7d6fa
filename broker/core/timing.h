/* How long commands take. Reading the clock costs as much as a fast command, so a run of one fast
 * command is timed whole, and its calls count at their mean. The coarse clock is far cheaper: a
 * call during which that has moved is timed by itself, so a slow one cannot hide in a run. */
#pragma once

#include "broker/core/call.h"

/* The coarse clock's longest step on Linux. A lower threshold needs every call timed. */
enum { COARSE_STEP_US = 10000 };

/* Adds the run under way, which has lasted until `now_us`, to its command's times. */
void timing_end_run(struct broker *broker, int64_t now_us);

/* Times a top-level call that has just returned, and the run before it. `began_us` is what the
 * clock read when it began. */
void timing_end_call(const struct call *call, int64_t began_us);

/* Gives a call's time to its command's statistics, SLOWLOG and LATENCY. */
void timing_record(const struct call *call, int64_t took_us);

/* Follows the settings. */
void timing_configure(struct broker *broker);

/* Zeroes every command's statistics, and frees its histogram. */
void timing_reset(struct broker *broker);
