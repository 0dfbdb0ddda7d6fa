#include "broker/cluster/taker.h"

#include "broker/core/disk_room.h"
#include "broker/core/dispatch.h"
#include "broker/core/eviction.h"
#include "store/keyspace/lease_clock.h"
#include "store/keyspace/ledger.h"

#define BATCH_BYTES (512 * KIB)

#define BUSY "it is busy with another move"

enum { STAGING_US = 2000, SWITCH_SILENCE_MAX_US = 2000000 };

static void refuse_link(struct peer_link *link, const struct error *cause)
{
    protocol_send(link, MOVE_REFUSAL, &(uint64_t){cause->code == EBUSY}, 1,
                  slice_of(cause->message));
    peer_link_flush(link);
}

void taker_admit(struct taker *taker, struct conduit conduit)
{
    struct peer_link_options options = {taker->base, .frame_max_bytes = SIZE_MAX};
    struct peer_link *link = peer_link_adopt(&options, conduit);
    if (taker->phase != TAKER_IDLE) {
        struct error error;
        move_set_busy(&error, BUSY);
        /* Closing with the offer unread would reset the connection, and lose the refusal. */
        peer_link_receive(link, &(struct peer_frame){0});
        refuse_link(link, &error);
        return peer_link_free(link);
    }
    *taker = (struct taker){taker->broker,
                            taker->base,
                            TAKER_GREETING,
                            .link = link,
                            .heard_us = taker->broker->steady_us,
                            .promised_revision = taker->promised_revision};
}

void taker_close(struct taker *taker)
{
    peer_link_free(taker->link);
    taker->link = NULL;
    taker->has_input = false;
    taker->phase = TAKER_IDLE;
}

static void send_numbers(struct taker *taker, enum move_frame type, const uint64_t *numbers,
                         size_t count)
{
    protocol_send(taker->link, type, numbers, count, SLICE(""));
    taker->spoke_us = taker->broker->steady_us;
}

/* The giver may have seen the plan, or the end of the last move, a moment sooner. */
static bool check_slots(const struct taker *taker, const struct slot_map *map, struct error *error)
{
    struct keyspace *keyspace = &taker->broker->keyspace;
    const struct ledger *ledger = keyspace->ledger;
    unsigned self = slot_map_find(map, taker->broker->config->replication.shard);
    if (ledger->counts[SLOT_ARRIVING] || ledger->counts[SLOT_ARRIVED] || taker->promised_revision ||
        ledger_is_adopting(keyspace))
        return move_set_busy(error, BUSY);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (!slot_set_has(&taker->slots, slot))
            continue;
        if (!self || map->wanted[slot] != self || ledger->states[slot] == SLOT_GONE ||
            ledger->states[slot] == SLOT_LEAVING)
            return move_set_busy(error, BUSY);
        if (ledger->states[slot] != SLOT_NONE || slot_size(keyspace, slot) > 0)
            return error_set(error, "it has data of its own in slot %u", slot);
    }
    return true;
}

static bool take_offer(struct taker *taker, struct peer_frame frame, const struct slot_map *map,
                       const struct shard_view *shard, struct error *error)
{
    struct keyspace *keyspace = &taker->broker->keyspace;
    uint64_t numbers[2];
    if (frame.type != MOVE_OFFER || !protocol_take(&frame.body, numbers, 2) ||
        numbers[0] != MOVE_VERSION || frame.body.size != sizeof taker->slots.bits)
        return error_set(error, "the two nodes' versions do not speak the same protocol");
    memcpy(taker->slots.bits, frame.body.data, frame.body.size);
    if (numbers[1] != shard->state.shard_id)
        return error_set(error, "that node leads another shard");
    if (!check_slots(taker, map, error))
        return false;
    ledger_set(keyspace, &taker->slots, SLOT_ARRIVING);
    taker->lease_origin_ms = keyspace->lease_clock.origin_ms;
    send_numbers(taker, MOVE_ACCEPTANCE, &(uint64_t){(uint64_t)lease_clock_read(keyspace)}, 1);
    taker->phase = TAKER_STAGING;
    return true;
}

/* Its own keys must not be evicted, nor its own writes refused, for a move that may yet be undone.
 */
static bool has_memory_for(const struct broker *broker, size_t bytes)
{
    size_t limit = (size_t)broker->config->maxmemory_bytes;
    return !limit || memory_gauge_read(&broker->memory) + bytes <=
                         limit / 10 * 9 + broker_exempt_memory(broker);
}

static bool stage(struct taker *taker, struct slice effects, struct error *error)
{
    struct broker *broker = taker->broker;
    if (effects.size == 0)
        return true;
    if (!has_memory_for(broker, effects.size))
        return error_set(error, "the slots do not fit in nine tenths of its maxmemory");
    if (disk_room_for(broker, SPACE_FOR_PUSH, effects.size) == SPACE_REFUSED)
        return error_set(error, "the slots do not fit on its disk");
    if (!ledger_stage(&broker->keyspace, effects, error))
        return error_wrap(error, "it cannot apply what it was sent");
    taker->staged_bytes += effects.size;
    if (buffer_size(&broker->log.record) > BATCH_BYTES)
        log_submit(&broker->log);
    return true;
}

static bool take_end(struct taker *taker, struct error *error)
{
    struct broker *broker = taker->broker;
    if (!move_check_lease_clock(&broker->keyspace, taker->lease_origin_ms, error))
        return false;
    ledger_set(&broker->keyspace, &taker->slots, SLOT_ARRIVED);
    /* Whatever appendfsync says: the giver is about to delete data that it has had for long. */
    log_request_sync(&broker->log);
    taker->arrived_at = broker->log.sealed;
    taker->phase = TAKER_COMMITTING;
    return true;
}

/* The giver knows that its attempt has failed, unless the map says otherwise. */
static bool take_resumption(struct taker *taker, const struct slot_map *map, struct error *error)
{
    struct keyspace *keyspace = &taker->broker->keyspace;
    unsigned self = slot_map_find(map, taker->broker->config->replication.shard);
    if (taker->phase == TAKER_STAGING)
        return true;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (slot_set_has(&taker->slots, slot) &&
            (keyspace->ledger->states[slot] != SLOT_ARRIVED || map->owners[slot] == self))
            return error_set(error, "it has the slots already");
    ledger_set(keyspace, &taker->slots, SLOT_ARRIVING);
    taker->promised_revision = 0;
    taker->phase = TAKER_STAGING;
    return true;
}

static bool take_frame(struct taker *taker, struct peer_frame frame, const struct slot_map *map,
                       struct error *error)
{
    if (frame.type == MOVE_EFFECTS && taker->phase == TAKER_STAGING)
        return stage(taker, frame.body, error);
    if (frame.type == MOVE_END && taker->phase == TAKER_STAGING &&
        protocol_take(&frame.body, &taker->attempt, 1))
        return take_end(taker, error);
    if (frame.type == MOVE_RESUME)
        return take_resumption(taker, map, error);
    return error_set(error, "frame %u is out of place or malformed", frame.type);
}

static bool can_take_more(struct broker *broker)
{
    return !dispatch_is_behind(broker) &&
           disk_room_for(broker, SPACE_FOR_PUSH, BATCH_BYTES) != SPACE_COMING;
}

static bool take_frames(struct taker *taker, const struct slot_map *map,
                        const struct shard_view *shard, struct error *error)
{
    struct broker *broker = taker->broker;
    for (int64_t until_us = broker->steady_us + STAGING_US; can_take_more(broker);
         broker_read_clock(broker)) {
        struct peer_frame frame;
        if (broker->steady_us >= until_us) {
            taker->has_input = true;
            return true;
        }
        if (!peer_link_receive(taker->link, &frame)) {
            if (peer_link_failure(taker->link))
                return error_set(error, "%s", peer_link_failure(taker->link));
            int64_t silence_max_us =
                taker->phase > TAKER_STAGING ? SWITCH_SILENCE_MAX_US : MOVE_SILENCE_MAX_US;
            return broker->steady_us - taker->heard_us < silence_max_us ||
                   error_set(error, "the giver has fallen silent");
        }
        taker->heard_us = broker->steady_us;
        if (!(taker->phase == TAKER_GREETING ? take_offer(taker, frame, map, shard, error)
                                             : take_frame(taker, frame, map, error)))
            return false;
    }
    return true;
}

static void report(struct taker *taker, const struct shard_view *shard)
{
    struct broker *broker = taker->broker;
    uint64_t agreed = log_agreed(&broker->log);
    if (agreed >= taker->mark) {
        if (taker->marked_bytes > taker->receipted_bytes)
            send_numbers(taker, MOVE_RECEIPT, &taker->marked_bytes, 1);
        taker->receipted_bytes = taker->marked_bytes;
        taker->marked_bytes = taker->staged_bytes;
        taker->mark = log_position(&broker->log);
    }
    if (taker->phase == TAKER_COMMITTING &&
        MIN_OF(agreed, log_durable(&broker->log)) >= taker->arrived_at) {
        taker->promised_revision = shard->revision;
        taker->phase = TAKER_READY;
        send_numbers(taker, MOVE_READY, (uint64_t[]){taker->attempt, (uint64_t)shard->revision}, 2);
    }
    if (taker->phase > TAKER_GREETING && broker->steady_us - taker->spoke_us > MOVE_KEEPALIVE_US)
        send_numbers(taker, MOVE_RECEIPT, &taker->receipted_bytes, 1);
}

void taker_step(struct taker *taker, const struct slot_map *map, const struct shard_view *shard,
                bool may_write)
{
    struct error error;
    taker->has_input = false;
    if (may_write && !take_frames(taker, map, shard, &error)) {
        if (taker->phase == TAKER_STAGING)
            logger_write(taker->broker->logger, LEVEL_WARNING, "A move of slots here has ended: %s",
                         error.message);
        refuse_link(taker->link, &error);
        return taker_close(taker);
    }
    report(taker, shard);
    peer_link_flush(taker->link);
}
