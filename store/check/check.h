/* Verifies a data folder, and repairs it. */
#pragma once

#include "store/check/salvage.h"

/* Also the exit status of `weir check`. */
enum check_result { CHECK_SOUND = 0, CHECK_DAMAGED = 1, CHECK_IMPOSSIBLE = 2 };

/* All zeroes but the first two fields, and those of `findings`, to begin. */
struct check {
    struct disk *disk;
    unsigned database_count; /* at least as many as the folder uses */
    struct findings findings;
    struct inventory inventory;
    struct salvage_plan plan;
    uint64_t key_count; /* after a repair, if one is needed */
};

/* Changes nothing. Sets the error for CHECK_IMPOSSIBLE. */
enum check_result check_run(struct check *check, struct error *error);
void check_close(struct check *check);

/* These follow a check that found damage, and whose plan is not hopeless. */

/* Gives the checkpoint, and every file that the repair will remove, a second name in the folder
 * `keep`. Adds the findings as report.txt. Both folders must be real ones. */
bool repair_keep_files(struct check *check, struct disk *keep, struct error *error);

/* One rename makes the change, so the folder is as damaged as it was or else starts. */
bool repair_run(struct check *check, struct error *error);
