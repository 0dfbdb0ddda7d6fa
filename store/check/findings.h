/* What a check has found, printed as it goes. */
#pragma once

#include "store/base/buffer.h"
#include "store/base/error.h"
#include "store/base/progress.h"

struct file_name {
    char text[32];
};

/* All zeroes but the first two fields to begin. */
struct findings {
    FILE *out; /* NULL to print nothing */
    struct progress *progress;

    size_t damage_count;
    bool gave_up; /* something could not be checked: */
    struct error obstacle;

    struct buffer flawed; /* of struct file_name: those that a repair gets rid of */
    struct buffer text;   /* all that was said */
};

void findings_close(struct findings *findings);

/* One line. */
PRINTF_LIKE(2) void findings_say(struct findings *findings, const char *format, ...);

/* Reports an error met in a file: as damage, once, or else as the reason to give up. `name` may be
 * NULL. */
void findings_add(struct findings *findings, const char *name, const struct error *error);

void findings_mark_flawed(struct findings *findings, const char *name);
bool findings_is_flawed(const struct findings *findings, const char *name);
