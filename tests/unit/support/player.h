/* Plays a workload to a rig that has little memory and small files, and that is nearly always
 * taking a checkpoint. Commands, background steps and jobs take turns at random. */
#pragma once

#include "tests/unit/support/chronicle.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/workload.h"

struct player {
    struct rig *rig;
    struct random random;
    struct workload workload;

    /* Acts, by their number. */
    size_t sent, acknowledged, synced;
    size_t syncing; /* is synced once the log is, up to `syncing_position` */
    uint64_t syncing_position;
    size_t replies_checked;

    /* With timers, a recovery is compared with the rig's own past, and a point in time is a log
     * position in place of an act's number. They need LOG_SYNC_ALWAYS. */
    struct chronicle chronicle;
    uint64_t committed;

    struct clock hasty_clock;

    /* In how many turns each was seen. */
    size_t spills, relocations, changes_while_saving, checkpoints;
    bool has_retried, has_dead_lettered, has_expired_lease;
};

/* The rig is left for player_open. */
void player_init(struct player *player, uint64_t seed, size_t acts, enum log_sync sync,
                 struct workload (*make)(struct random *random, size_t count));
void player_close(struct player *player);

/* Recovers. Follow with player_resume. */
bool player_open(struct player *player, struct error *error);

/* The act after which the keyspace was as it is, at or after `earliest`. Fails if there is none. */
size_t player_identify(const struct player *player, const struct storage *storage, size_t earliest);

/* Carries on from what was recovered, which must be no earlier than `earliest`. */
void player_resume(struct player *player, size_t earliest);

/* What a kill now must leave, and what a loss of power must. */
size_t player_shown(const struct player *player);
size_t player_promised(const struct player *player);

/* Checks every reply. Returns false if the log has failed. */
bool player_turn(struct player *player);

static inline bool player_is_done(const struct player *player)
{
    return player->acknowledged == player->workload.last;
}
