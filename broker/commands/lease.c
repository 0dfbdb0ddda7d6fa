/* Jobs that go back to their list unless they are acknowledged in time. */
#include "broker/commands/commands.h"
#include "broker/commands/list.h"
#include "broker/commands/schedule.h"
#include "broker/core/blocking.h"
#include "broker/core/disk_room.h"
#include "broker/core/growth.h"
#include "broker/core/refund.h"
#include "broker/delivery/leases.h"
#include "store/keyspace/lease_clock.h"

enum { FIRST_OPTION = 3 };

static bool is_end_word(struct slice word)
{
    return slice_is(word, "left") || slice_is(word, "right");
}

static void find_lists(const struct slice *argv, size_t argc, struct buffer *indexes)
{
    *BUFFER_PUSH(indexes, size_t) = 1;
    for (size_t i = FIRST_OPTION; i + 1 < argc; i += is_end_word(argv[i]) ? 1 : 2)
        if (slice_is(argv[i], "deadletter"))
            *BUFFER_PUSH(indexes, size_t) = i + 1;
}

struct request {
    struct parcel lease;
    int64_t due_ms;
    bool blocks, has_dead_letter;
    int64_t timeout_ms;
};

static bool parse_option(struct call *call, size_t index, struct request *request)
{
    struct slice word = call->argv[index];
    if (index + 1 == call->argc)
        return refuse(call, ERR_SYNTAX);
    if (slice_is(word, "block")) {
        request->blocks = true;
        return call_timeout_ms(call, index + 1, &request->timeout_ms);
    }
    if (slice_is(word, "deadletter")) {
        request->has_dead_letter = true;
        request->lease.dead_letter = call->argv[index + 1];
        return true;
    }
    if (!slice_is(word, "maxdeliver"))
        return refuse(call, ERR_SYNTAX);
    int64_t most;
    if (!call_integer_in(call, index + 1, 1, INT64_MAX, &most, "ERR MAXDELIVER must be at least 1"))
        return false;
    request->lease.max_deliveries = (uint64_t)most;
    return true;
}

static bool parse_request(struct call *call, struct request *request)
{
    if (!call_due_in(call, 2, 1, &request->due_ms))
        return false;
    for (size_t i = FIRST_OPTION; i < call->argc; i++) {
        if (is_end_word(call->argv[i]))
            request->lease.verb = slice_is(call->argv[i], "left") ? VERB_LPUSH : VERB_RPUSH;
        else if (!parse_option(call, i++, request))
            return false;
    }
    if (request->has_dead_letter != (request->lease.max_deliveries > 0))
        return refuse(call, "ERR MAXDELIVER and DEADLETTER must be given together");
    return !request->has_dead_letter || !slice_equal(request->lease.dead_letter, call->argv[1]) ||
           refuse(call, "ERR the dead-letter list must be another key");
}

/* Also sees to it that a restart would not find the clock far behind this time. */
static int64_t on_lease_clock(struct keyspace *keyspace, int64_t unix_ms)
{
    if (lease_clock_is_stale(keyspace))
        lease_clock_record(keyspace);
    int64_t due = unix_ms - lease_clock_to_unix(keyspace, 0);
    return MIN_OF(MAX_OF(due, 0), PARCEL_MAX_DUE);
}

/* The lease may have ended already. */
static bool refund(struct database *database, struct slice name, struct slice element UNUSED,
                   uint64_t serial)
{
    struct key *key = schedule_key(database, name);
    struct parcel lease;
    if (key && schedule_find(schedule_of(key), serial, &lease) && lease.state == PARCEL_LEASED)
        lease_end(database, key, &lease, false);
    return true;
}

static void hand_out(struct call *call, struct key *list, struct request *request)
{
    struct database *database = call->database;
    struct parcel *lease = &request->lease, tally;
    enum sequence_end end = (enum sequence_end)lease->verb;
    lease->due = on_lease_clock(database->keyspace, request->due_ms);
    lease->serial = keyspace_issue_serial(database->keyspace);
    struct key *key = schedule_open(database, call->argv[1]);
    bool is_back = returned_job_recall(database, key, lease->body, end, &tally);
    lease->deliveries = is_back ? tally.deliveries + 1 : 1;
    lease->first_serial = is_back ? tally.serial : lease->serial;
    schedule_put(database, key, lease);

    reply_array(call, 2);
    reply_parcel_id(call, lease);
    reply_bulk(call, lease->body);
    refund_note(call, refund, call->argv[1], SLICE(""), lease->serial);
    list_drop_and_announce(call, list, end, 1);
}

static void run_lease(struct call *call)
{
    struct request request = {.lease = {PARCEL_LEASED, .verb = VERB_RPUSH}};
    struct key *list;
    if (!parse_request(call, &request) || !call_find(call, 1, TYPE_LIST, &list))
        return;
    if (!list) {
        struct wait wait = {WAIT_TO_TAKE, TYPE_LIST, 1, 1, .timeout_ms = request.timeout_ms};
        if (!request.blocks || !call_block(call, &wait))
            reply_null_array(call);
        return;
    }
    enum sequence_end end = (enum sequence_end)request.lease.verb;
    if (!call_may_add_name(call, request.lease.dead_letter) || !list_load_end(call, list, end, 1))
        return;
    struct sequence_cursor cursor;
    sequence_seek_end(list_of(list), end, &cursor);
    request.lease.body = cursor.element;
    if (!parcel_fits(&request.lease))
        return reply_error(call, "ERR the job is too large to lease");
    if (disk_room_for_stored(call, cursor.element.size))
        hand_out(call, list, &request);
}

static bool find_lease(struct call *call, struct key **key, struct parcel *lease)
{
    *key = schedule_key(call->database, call->argv[1]);
    return *key && schedule_find_lease(schedule_of(*key), call->argv[2], lease);
}

static void run_ack(struct call *call)
{
    struct key *key;
    struct parcel lease;
    bool found = find_lease(call, &key, &lease);
    if (found) {
        schedule_drop(call->database, key, &lease);
        schedule_changed(call->database, key);
        call->broker->stats.jobs_acknowledged++;
    }
    reply_integer(call, found);
}

static void give_back(struct call *call, struct key *key, const struct parcel *lease)
{
    struct cold_blocks cold = call_survey(call);
    lease_survey(call->database, key, lease, &cold);
    if (!call_load(call, &cold) || !disk_room_for_stored(call, lease->body.size))
        return;
    lease_end(call->database, key, lease, true);
    schedule_changed(call->database, key);
    reply_integer(call, 1);
}

static void run_extend(struct call *call)
{
    int64_t due_ms;
    struct key *key;
    struct parcel lease;
    if (!call_due_in(call, 3, 0, &due_ms))
        return;
    if (!find_lease(call, &key, &lease))
        return reply_integer(call, 0);
    if (slice_is(call->argv[3], "0"))
        return give_back(call, key, &lease);
    schedule_renew(call->database, key, &lease, on_lease_clock(call->database->keyspace, due_ms));
    reply_integer(call, 1);
}

static void reply_lease(struct call *call, const struct parcel *lease)
{
    reply_map(call, 6);
    reply_string(call, "id");
    reply_parcel_id(call, lease);
    reply_string(call, "due");
    reply_integer(call, lease_clock_to_unix(call->database->keyspace, lease->due));
    reply_string(call, "job");
    reply_bulk(call, lease->body);
    reply_string(call, "deliveries");
    reply_integer(call, (int64_t)lease->deliveries);
    reply_string(call, "maxdeliver");
    if (lease->max_deliveries)
        reply_integer(call, (int64_t)lease->max_deliveries);
    else
        reply_null(call);
    reply_string(call, "deadletter");
    if (lease->max_deliveries)
        reply_bulk(call, lease->dead_letter);
    else
        reply_null(call);
}

static void run_leases(struct call *call)
{
    list_parcels(call, PARCEL_LEASED, PARCEL_LEASED, reply_lease);
}

const struct command lease_commands[] = {
    {"weir.lease", run_lease, -3, COMMAND_WRITE | COMMAND_BLOCKING, CATEGORY_LIST,
     KEYS_BETWEEN(1, 1),
     .syntax = "key lease-ms [LEFT|RIGHT] [BLOCK ms] [MAXDELIVER count DEADLETTER key]",
     .summary = "Takes a job from a list, to which it returns unless it is acknowledged in time.",
     .find_keys = find_lists},
    {"weir.ack", run_ack, 3, COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES, CATEGORY_LIST,
     KEYS_BETWEEN(1, 1), .syntax = "key id", .summary = "Ends a lease whose job is done."},
    {"weir.extend", run_extend, 4, COMMAND_WRITE | COMMAND_FAST, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key id ms",
     .summary = "Makes a lease end that long from now. With 0 it gives the job back."},
    {"weir.leases", run_leases, -2, COMMAND_READONLY, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key [COUNT count] [OFFSET offset]",
     .summary = "Lists the leases on a list's jobs, the soonest to end first."},
    {0},
};
