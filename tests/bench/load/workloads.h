/* What a row can run. Each sets the trial's sample, or fails. */
#pragma once

#include "tests/bench/harness/trial.h"

/* pubsub.c */
void run_pubsub(struct trial *trial);
void run_pubsub_beside_writes(struct trial *trial);
void run_pattern_growth(struct trial *trial);
void run_stream_against_channel(struct trial *trial);
void run_stalled_subscribers(struct trial *trial);
void run_idle_subscribers(struct trial *trial);

/* scatter.c. The row's variant is the name to subscribe to, with # for each digit of a channel's
 * number; the channels are like SCATTER_CHANNEL. */
#define SCATTER_CHANNEL "room.######.chat"
void run_scatter(struct trial *trial);

/* churn.c. The variant is a name as above. */
void run_churn(struct trial *trial);

/* post.c */
void run_posts(struct trial *trial);

/* queue.c */
void run_queue(struct trial *trial);

/* lease.c */
void run_lease(struct trial *trial);

/* delay.c */
void run_delayed_memory(struct trial *trial);
void run_delayed_idle(struct trial *trial);
void run_delay_lateness(struct trial *trial);

/* group.c */
void run_group(struct trial *trial);
void run_policy_against_none(struct trial *trial);
void run_pending_entries(struct trial *trial);

/* append.c */
void run_append(struct trial *trial);

/* backlog.c */
void run_backlog(struct trial *trial);
void run_replay(struct trial *trial);
void run_soak(struct trial *trial);

/* reconnect.c */
void run_reconnect_stall(struct trial *trial);

/* stall.c */
void run_trim_stall(struct trial *trial);
void run_delete_stall(struct trial *trial);
void run_compaction_stall(struct trial *trial);
