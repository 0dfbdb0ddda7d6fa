/* Runs the delayed messages that are due, and ends the leases whose time is up. */
#include "broker/core/disk_room.h"
#include "broker/core/dispatch.h"
#include "broker/delivery/alarms.h"
#include "broker/delivery/background.h"
#include "broker/delivery/leases.h"
#include "store/keyspace/alarm.h"
#include "store/keyspace/lease_clock.h"
#include "store/keyspace/value.h"

#define SHORT_BACKLOG_BYTES (64 * KIB)

enum { PARCELS_PER_STEP = 64, STEP_US = 200, WHILE_BEHIND_MS = 1, WHILE_FULL_MS = 10 };

struct attendance {
    struct broker *broker;
    struct database *database; /* the one that clients see */
    struct key *key;           /* the schedule */
};

/* Keeps a reply only if it is an error. */
struct outcome {
    struct encoder encoder;
    struct buffer error;
};

static void keep_error(struct encoder *encoder, enum text_kind kind, struct slice text)
{
    if (kind == TEXT_ERROR)
        buffer_append(&CONTAINER_OF(encoder, struct outcome, encoder)->error, text);
}

static void ignore_bulk(struct encoder *encoder UNUSED, struct slice bytes UNUSED)
{
}

static void ignore_integer(struct encoder *encoder UNUSED, int64_t value UNUSED)
{
}

static void ignore_null(struct encoder *encoder UNUSED, enum null_kind kind UNUSED)
{
}

/* No command that can be delayed answers with an aggregate. */
static const struct encoding outcome_encoding = {
    .bulk = ignore_bulk, .text = keep_error, .integer = ignore_integer, .null = ignore_null};

static bool ring_in(const struct attendance *at, int64_t ms)
{
    key_alarm_by(database_schedules(at->database), at->key, at->broker->keyspace.now_ms + ms);
    return false;
}

/* These return false, with the alarm set, if the work has to wait. */

static bool may_write(const struct attendance *at, enum space_use use, size_t bytes)
{
    enum { OVERHEAD_BYTES = 256 };
    if (dispatch_is_behind(at->broker))
        return ring_in(at, WHILE_BEHIND_MS);
    bytes += 2 * key_name(at->key).size + OVERHEAD_BYTES;
    return disk_room_for(at->broker, use, bytes) == SPACE_GRANTED || ring_in(at, WHILE_FULL_MS);
}

/* A message waits with the pushes while its key has a backlog to drain. Otherwise it is the next
 * thing to be drained, or a disk that is full of delayed messages would stay so. */
static enum space_use use_of(const struct attendance *at, const struct parcel *message)
{
    const struct key *target = database_peek(at->database, key_name(at->key));
    const struct sequence *backlog = target ? key_sequence(target) : NULL;
    return message->verb != VERB_PUBLISH && backlog && backlog->bytes > SHORT_BACKLOG_BYTES
               ? SPACE_FOR_PUSH
               : SPACE_FOR_POP;
}

/* Admission is skipped: permissions were checked when it was given, and it frees what it adds. */
static bool deliver(const struct attendance *at, const struct parcel *message)
{
    struct broker *broker = at->broker;
    struct schedule *schedule = schedule_of(at->key);
    if (!may_write(at, use_of(at, message), message->body.size))
        return false;
    struct buffer words = {0};
    parcel_command(message, key_name(at->key), &words);
    struct slice *argv = buffer_begin(&words);
    struct outcome outcome = {.encoder = {&outcome_encoding, 2}};
    /* What it publishes waits for the open record, which is about to hold its removal. */
    struct client stand_in = {.broker = broker,
                              .database = at->database,
                              .depends_on = broker->log.sealed + 1,
                              .load_waits = schedule->load_waits};
    struct call call = {.argv = argv,
                        .argc = BUFFER_COUNT(&words, struct slice),
                        .encoder = &outcome.encoder,
                        .broker = broker,
                        .client = &stand_in,
                        .database = at->database,
                        .entry = command_find(&broker->commands, argv[0]),
                        .now_ms = broker->keyspace.now_ms,
                        .may_block = true};
    dispatch_nested(&call);
    buffer_close(&words);
    schedule->load_waits = call.postponed ? stand_in.load_waits : 0;
    if (call.postponed) {
        link_remove(&stand_in.throttled_link);
        return ring_in(at, INT64_C(1) << 2 * (stand_in.load_waits - 1));
    }
    if (call.failed)
        schedule_fail(at->database, at->key, message, buffer_slice(&outcome.error));
    else
        schedule_drop(at->database, at->key, message);
    buffer_close(&outcome.error);
    return true;
}

static bool expire(const struct attendance *at, const struct parcel *lease)
{
    if (!may_write(at, SPACE_FOR_POP, lease->body.size + lease->dead_letter.size))
        return false;
    struct cold_blocks cold = background_survey();
    lease_survey(at->database, at->key, lease, &cold);
    if (!background_load(at->broker, database_schedules(at->database), at->key, &cold))
        return false;
    lease_end(at->database, at->key, lease, true);
    at->broker->stats.leases_expired++;
    return true;
}

/* Each of these does one thing that is due, or else sets the alarm and returns false. */

static bool expire_next(const struct attendance *at)
{
    struct parcel lease;
    if (!schedule_first(schedule_of(at->key), PARCEL_LEASED, &lease))
        return false;
    struct keyspace *keyspace = &at->broker->keyspace;
    int64_t left_ms = lease_clock_to_unix(keyspace, lease.due) - keyspace->now_ms;
    return left_ms > 0 ? ring_in(at, left_ms) : expire(at, &lease);
}

static bool deliver_next(const struct attendance *at)
{
    struct parcel message;
    if (!schedule_first(schedule_of(at->key), PARCEL_DELAYED, &message))
        return false;
    int64_t left_ms = message.due - at->broker->keyspace.now_ms;
    return left_ms > 0 ? ring_in(at, left_ms) : deliver(at, &message);
}

static bool sweep_next(const struct attendance *at)
{
    struct parcel tally;
    if (!returned_jobs_find_void(at->key, &tally) || !may_write(at, SPACE_FOR_DELETE, 0))
        return false;
    schedule_drop(at->database, at->key, &tally);
    return true;
}

void schedules_attend(struct broker *broker, struct database *schedules, struct key *key)
{
    static bool (*const chores[])(const struct attendance *) = {expire_next, deliver_next,
                                                                sweep_next};
    struct attendance at = {broker, database_values(schedules), key};
    for (size_t i = 0; i < COUNT_OF(chores); i++) {
        int64_t until_us = broker->steady_us + STEP_US;
        for (int done = 1; chores[i](&at); done++) {
            broker_read_clock(broker);
            if (done == PARCELS_PER_STEP || broker->steady_us >= until_us) {
                ring_in(&at, 0);
                break;
            }
        }
    }
    schedule_changed(schedules, key);
}
