/* Child processes and clocks. No child outlives its parent. */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#include "store/base/buffer.h"
#include "store/base/util.h"

enum { ANY_CORE = -1 };

/* Says why and ends this process. Each trial's generator is a process of its own, so a failed
 * check needs no unwinding and nothing in it is ever freed. */
PRINTF_LIKE(1) _Noreturn void fail(const char *format, ...);

void process_pin(int core);

/* As fork(). */
pid_t process_fork(void);

/* Runs a program in a process group of its own, with both its outputs going to `output_fd`.
 * Returns -1 if no process could be made. */
pid_t process_spawn(const char *const *arguments, int core, int output_fd);

/* Runs a program to its end, and appends what it printed and a NUL. False if it failed. */
bool process_run(const char *const *arguments, struct buffer *output);

int64_t clock_read_ns(clockid_t clock);
void sleep_ms(int duration_ms);
