/* What the wide rows for queues, streams and scripts can run, beside those in workloads.h. */
#pragma once

#include "tests/bench/harness/trial.h"

/* mailboxes.c */
void run_mailboxes(struct trial *trial);

/* group.c */
void run_group_each(struct trial *trial);
void run_scattered_acknowledgements(struct trial *trial);

/* cold_replay.c */
void run_cold_replay(struct trial *trial);

/* atomic.c */
void run_transactions(struct trial *trial);
void run_short_script(struct trial *trial);
void run_long_script(struct trial *trial);
