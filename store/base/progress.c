#include "store/base/progress.h"

#include <unistd.h>

#include "store/base/util.h"

#define ERASE_LINE "\r\033[K"

enum { QUIET_US = 1000000, REDRAW_US = 200000, LINE_US = 5000000, CHECK_EVERY_BYTES = 65536 };

struct progress progress_on_stderr(void)
{
    return (struct progress){stderr, &system_clock, .is_terminal = isatty(STDERR_FILENO)};
}

void progress_begin(struct progress *progress, const char *task, uint64_t total_bytes)
{
    if (!progress)
        return;
    progress_clear(progress);
    progress->task = task;
    progress->done_bytes = 0;
    progress->total_bytes = total_bytes;
    progress->due_us = progress->clock->steady_us(progress->clock) + QUIET_US;
}

static void show(struct progress *progress)
{
    double done = (double)progress->done_bytes / MIB, total = (double)progress->total_bytes / MIB;
    fprintf(progress->file, "%s%s: %.0f", progress->is_terminal ? ERASE_LINE : "", progress->task,
            done);
    if (done <= total)
        fprintf(progress->file, " of %.0f MiB (%.0f%%)", total, 100 * done / total);
    else
        fputs(" MiB", progress->file);
    if (!progress->is_terminal)
        fputc('\n', progress->file);
    fflush(progress->file);
    progress->is_drawn = progress->is_terminal;
}

void progress_add(struct progress *progress, uint64_t bytes)
{
    if (!progress)
        return;
    progress->done_bytes += bytes;
    progress->unchecked_bytes += bytes;
    if (progress->unchecked_bytes < CHECK_EVERY_BYTES)
        return;
    progress->unchecked_bytes = 0;
    int64_t now_us = progress->clock->steady_us(progress->clock);
    if (now_us < progress->due_us)
        return;
    progress->due_us = now_us + (progress->is_terminal ? REDRAW_US : LINE_US);
    show(progress);
    if (progress->on_shown)
        progress->on_shown(progress);
}

void progress_clear(struct progress *progress)
{
    if (!progress || !progress->is_drawn)
        return;
    fputs(ERASE_LINE, progress->file);
    fflush(progress->file);
    progress->is_drawn = false;
}
