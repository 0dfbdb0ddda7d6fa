#include "broker/cluster/giver.h"

#include <inttypes.h>

#include "broker/cluster/routing.h"
#include "store/keyspace/lease_clock.h"
#include "store/keyspace/ledger.h"

#define UNRECEIPTED_MAX_BYTES (8 * MIB)
#define CLOSE_BYTES (512 * KIB)

enum {
    FIRST_PATIENCE_US = 60000,
    LAST_PATIENCE_US = 1000000,
    BETWEEN_ATTEMPTS_US = 200000,
    BUSY_REST_US = 100000,
    FIRST_REST_US = 500000,
    LAST_REST_US = 60000000,
    LENIENCE_STEP_US = 500000,
    DOUBLINGS_MAX = 10,
    OWING_ATTEMPTS_MAX = 5,
};

static void send_numbers(struct giver *giver, enum move_frame type, const uint64_t *numbers,
                         size_t count, struct slice rest)
{
    protocol_send(giver->link, type, numbers, count, rest);
    giver->spoke_us = giver->broker->steady_us;
}

void giver_begin(struct giver *giver, const struct slot_set *slots, const struct node_record *taker)
{
    struct broker *broker = giver->broker;
    struct peer_link_options options = {giver->base, .frame_max_bytes = 4 * KIB};
    giver->phase = GIVER_OFFERING;
    giver->slots = *slots;
    memcpy(giver->taker, taker->shard, sizeof giver->taker);
    giver->taker_run = taker->run;
    giver->link =
        peer_link_dial(&options, replication_dialer(broker->replication), &taker->address, "move");
    giver->heard_us = giver->progressed_us = broker->steady_us;
    giver->checked_revision = 0;
    giver->owing_attempts = 0;
    giver->following_since_us = 0;
    giver->sent_bytes = giver->receipted_bytes = giver->checkpoint_bytes = 0;
    giver->patience_us = FIRST_PATIENCE_US;
    send_numbers(giver, MOVE_OFFER, (uint64_t[]){MOVE_VERSION, taker->shard_id}, 2,
                 (struct slice){(const char *)slots->bits, sizeof slots->bits});
}

static void end_hold(struct giver *giver)
{
    if (giver_holds_slots(giver))
        giver->longest_pause_us =
            MAX_OF(giver->longest_pause_us, giver->broker->steady_us - giver->held_us);
}

void giver_close(struct giver *giver)
{
    end_hold(giver);
    peer_link_free(giver->link);
    extract_end(giver->extract);
    giver->link = NULL;
    giver->extract = NULL;
    giver->phase = GIVER_IDLE;
}

void giver_forget_failures(struct giver *giver)
{
    giver->trouble = (struct error){0};
    giver->rest_us = giver->rests_until_us = 0;
}

static void fail(struct giver *giver, const struct error *cause)
{
    struct broker *broker = giver->broker;
    bool is_busy = cause->code == EBUSY;
    giver_close(giver);
    giver->rests_until_us = broker->steady_us + BUSY_REST_US;
    if (is_busy)
        return;
    /* Each attempt costs a checkpoint here, and memory there. */
    giver->rest_us = MIN_OF(MAX_OF(2 * giver->rest_us, FIRST_REST_US), (int64_t)LAST_REST_US);
    giver->rests_until_us = broker->steady_us + giver->rest_us;
    struct error trouble = *cause;
    error_wrap(&trouble, "shard %s did not take slots", giver->taker);
    if (strcmp(trouble.message, giver->trouble.message) != 0)
        logger_write(broker->logger, LEVEL_WARNING, "A move will be tried again, since %s",
                     trouble.message);
    giver->trouble = trouble;
    giver->moves_failed++;
}

static bool take_frame(struct giver *giver, struct peer_frame frame, struct error *error)
{
    struct broker *broker = giver->broker;
    uint64_t number = 0, revision;
    bool has_number = protocol_take(&frame.body, &number, 1);
    giver->heard_us = broker->steady_us;
    if (has_number && frame.type == MOVE_REFUSAL) {
        error_set(error, "%.*s", SLICE_FORMAT(frame.body, 200));
        error->code = number ? EBUSY : 0;
        return false;
    }
    if (has_number && frame.type == MOVE_ACCEPTANCE && giver->phase == GIVER_OFFERING &&
        number <= PARCEL_MAX_DUE) {
        giver->lease_offset_ms = (int64_t)number - lease_clock_read(&broker->keyspace);
        giver->lease_origin_ms = broker->keyspace.lease_clock.origin_ms;
        giver->checkpoint_attempt = 0;
        giver->phase = GIVER_SAVING;
    } else if (has_number && frame.type == MOVE_RECEIPT && number <= giver->sent_bytes) {
        if (number > giver->receipted_bytes)
            giver->progressed_us = broker->steady_us;
        giver->receipted_bytes = number;
    } else if (has_number && frame.type == MOVE_READY && protocol_take(&frame.body, &revision, 1)) {
        if (giver->phase == GIVER_AWAITING_READY && number == giver->attempt)
            giver->taker_revision = (int64_t)revision;
    } else {
        return error_set(error, "its frame %u is out of place or malformed", frame.type);
    }
    return true;
}

static bool is_still_wanted(const struct giver *giver, const struct slot_map *map)
{
    unsigned taker = slot_map_find(map, giver->taker);
    unsigned self = slot_map_find(map, giver->broker->config->replication.shard);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (slot_set_has(&giver->slots, slot) &&
            (map->wanted[slot] != taker || map->owners[slot] != self))
            return false;
    return taker && self;
}

static bool listen_to_taker(struct giver *giver, struct error *error)
{
    struct broker *broker = giver->broker;
    for (struct peer_frame frame; peer_link_receive(giver->link, &frame);)
        if (!take_frame(giver, frame, error))
            return false;
    const struct cluster_view *view = &replication_registry(broker->replication)->view;
    const struct node_record *taker =
        cluster_view_leader(view, cluster_view_shard(view, giver->taker));
    if (peer_link_failure(giver->link))
        return error_set(error, "%s", peer_link_failure(giver->link));
    if (!taker || taker->run != giver->taker_run)
        return error_set(error, "its leader has changed");
    if (giver->receipted_bytes == giver->sent_bytes)
        giver->progressed_us = broker->steady_us;
    if (broker->steady_us - giver->progressed_us > MOVE_SILENCE_MAX_US)
        return error_set(error, "it commits nothing");
    return broker->steady_us - giver->heard_us < MOVE_SILENCE_MAX_US ||
           error_set(error, "it has fallen silent");
}

/* A new checkpoint leaves little log to read, and none from before this was a cluster. */
static bool step_saving(struct giver *giver, struct error *error)
{
    struct broker *broker = giver->broker;
    const struct checkpointer *checkpointer = &broker->storage.checkpointer;
    if (!giver->checkpoint_attempt) {
        logger_write(broker->logger, LEVEL_NOTICE, "Moving %u slots to shard %s",
                     slot_set_count(&giver->slots), giver->taker);
        giver->checkpoint_attempt = storage_request_checkpoint(&broker->storage);
    }
    if (checkpointer->ended < giver->checkpoint_attempt)
        return true;
    if (checkpointer->failed)
        return error_set(error, "the giver's checkpoint failed: %s", checkpointer->failure.message);
    giver->extract = extract_begin(&broker->storage, &giver->slots, giver->lease_offset_ms);
    giver->phase = GIVER_COPYING;
    return true;
}

/* Under heavy writes the taker never comes very close, so what counts as close grows with time. */
static bool is_close(struct giver *giver)
{
    const struct broker *broker = giver->broker;
    if (!giver->extract->has_read_checkpoint)
        giver->checkpoint_bytes = giver->sent_bytes;
    if (!giver->extract->has_read_checkpoint || giver->receipted_bytes < giver->checkpoint_bytes)
        return false;
    if (!giver->following_since_us)
        giver->following_since_us = broker->steady_us;
    int64_t doublings = (broker->steady_us - giver->following_since_us) / LENIENCE_STEP_US;
    uint64_t close_bytes = CLOSE_BYTES << MIN_OF(doublings, (int64_t)DOUBLINGS_MAX);
    return log_agreed(&broker->log) < giver->extract->position + close_bytes &&
           giver->sent_bytes - giver->receipted_bytes < close_bytes;
}

/* The ledger's change is committed before the taker hears the end, so any later leader knows that
 * the map may have given the slots away. */
static void hold(struct giver *giver)
{
    struct broker *broker = giver->broker;
    ledger_set(&broker->keyspace, &giver->slots, SLOT_LEAVING);
    log_submit(&broker->log);
    giver->phase = GIVER_DRAINING;
    giver->attempt++;
    giver->held_at = broker->log.sealed;
    giver->held_us = broker->steady_us;
    giver->taker_revision = 0;
}

static void resume(struct giver *giver)
{
    end_hold(giver);
    giver->phase = GIVER_COPYING;
    giver->patience_us = MIN_OF(giver->patience_us * 5 / 4, (int64_t)LAST_PATIENCE_US);
    giver->next_attempt_us = giver->broker->steady_us + BETWEEN_ATTEMPTS_US;
    send_numbers(giver, MOVE_RESUME, NULL, 0, SLICE(""));
}

/* A job that is popped and unsent could not be put back once its slot had left. So a worker that
 * never reads its reply is at last disconnected. */
static void give_up_attempt(struct giver *giver)
{
    if (routing_owes_jobs(giver->broker, &giver->slots) &&
        ++giver->owing_attempts >= OWING_ATTEMPTS_MAX)
        routing_recall_jobs(giver->broker, &giver->slots);
    resume(giver);
}

static bool step_copying(struct giver *giver, bool may_write, struct error *error)
{
    struct broker *broker = giver->broker;
    struct extract *extract = giver->extract;
    if (extract->is_busy)
        return true;
    if (extract->failed)
        return error_set(error, "%s", extract->error.message);
    if (broker->storage.space.state >= SPACE_FULL ||
        (broker->storage.space.state != SPACE_OK && extract->has_read_checkpoint &&
         broker->storage.checkpointer.installed.position > extract->position))
        return error_set(error, "the giver's disk has no room to keep the log for it");
    size_t size = buffer_size(&extract->effects);
    if (size > 0) {
        send_numbers(giver, MOVE_EFFECTS, NULL, 0, buffer_slice(&extract->effects));
        buffer_clear(&extract->effects);
        giver->sent_bytes += size;
        giver->moved_bytes += size;
    }
    if (giver->phase == GIVER_COPYING && may_write && is_close(giver) &&
        broker->steady_us >= giver->next_attempt_us)
        hold(giver);
    uint64_t until = log_agreed(&broker->log);
    if (giver->phase == GIVER_DRAINING) {
        until = MIN_OF(until, giver->held_at);
        if (extract->position >= giver->held_at) {
            if (!move_check_lease_clock(&broker->keyspace, giver->lease_origin_ms, error))
                return false;
            send_numbers(giver, MOVE_END, &giver->attempt, 1, SLICE(""));
            giver->phase = GIVER_AWAITING_READY;
            return true;
        }
    }
    if ((!extract->has_read_checkpoint || extract->position < until) &&
        giver->sent_bytes - giver->receipted_bytes < UNRECEIPTED_MAX_BYTES)
        extract_read(extract, until);
    return true;
}

static void propose(struct giver *giver, const struct slot_map *map)
{
    struct slot_transfer transfer = {map->revision, giver->slots,
                                     .owner_revision = giver->taker_revision};
    memcpy(transfer.owner, giver->taker, sizeof transfer.owner);
    if (replication_propose(giver->broker->replication, &transfer))
        giver->phase = GIVER_SWITCHING;
}

/* Until the outcome is known, nothing may end the hold: not even the loss of the taker. */
static void step_switching(struct giver *giver, const struct slot_map *map)
{
    struct broker *broker = giver->broker;
    if (replication_registry(broker->replication)->is_proposing)
        return;
    unsigned first = 0;
    while (!slot_set_has(&giver->slots, first))
        first++;
    const char *owner = map->names[map->owners[first]];
    if (strcmp(owner, broker->config->replication.shard) == 0)
        return resume(giver);
    if (strcmp(owner, giver->taker) != 0)
        return giver_close(giver);
    logger_write(broker->logger, LEVEL_NOTICE,
                 "Moved %u slots to shard %s: %" PRIu64 " bytes, with a pause of %" PRId64 " ms",
                 slot_set_count(&giver->slots), giver->taker, giver->sent_bytes,
                 (broker->steady_us - giver->held_us) / 1000);
    giver->has_switched = true;
    giver->moves_done++;
    giver_forget_failures(giver);
    giver_close(giver);
}

static bool step(struct giver *giver, const struct slot_map *map, bool may_write,
                 struct error *error)
{
    if (!listen_to_taker(giver, error))
        return false;
    if (giver->checked_revision != map->revision && !is_still_wanted(giver, map))
        return move_set_busy(error, "the plan has changed");
    giver->checked_revision = map->revision;
    if (giver->phase == GIVER_SAVING && !step_saving(giver, error))
        return false;
    if (giver->phase == GIVER_AWAITING_READY && giver->taker_revision &&
        !routing_owes_jobs(giver->broker, &giver->slots))
        propose(giver, map);
    if (giver->phase != GIVER_SWITCHING && giver_holds_slots(giver) &&
        giver->broker->steady_us - giver->held_us > giver->patience_us)
        give_up_attempt(giver);
    return (giver->phase != GIVER_COPYING && giver->phase != GIVER_DRAINING) ||
           step_copying(giver, may_write, error);
}

void giver_step(struct giver *giver, const struct slot_map *map, bool may_write)
{
    struct error error;
    if (giver->phase == GIVER_SWITCHING)
        step_switching(giver, map);
    if (giver->phase == GIVER_SWITCHING || giver->phase == GIVER_IDLE)
        return;
    if (!step(giver, map, may_write, &error))
        return fail(giver, &error);
    if (giver->phase > GIVER_OFFERING && !giver_holds_slots(giver) &&
        giver->broker->steady_us - giver->spoke_us > MOVE_KEEPALIVE_US)
        send_numbers(giver, MOVE_EFFECTS, NULL, 0, SLICE(""));
    peer_link_flush(giver->link);
}
