/* Messages that are delivered later. delivery/schedules.c runs them. */
#include "broker/commands/delay.h"

#include "broker/commands/commands.h"
#include "broker/commands/scan.h"
#include "broker/commands/schedule.h"
#include "broker/commands/stream_arguments.h"
#include "broker/core/access.h"
#include "broker/core/admission.h"
#include "broker/core/router.h"
#include "broker/pubsub/pubsub.h"
#include "broker/pubsub/reserved.h"

#define ERR_OTHERS_CHANNEL "NOPERM No permissions to access a channel"

/* Where the inner command begins. */
static size_t inner_index(const struct slice *argv)
{
    return slice_is(argv[3], "id") ? 5 : 3;
}

/* A channel counts as a key here: it names the schedule, and it needs the same right. */
static void find_name(const struct slice *argv, size_t argc, struct buffer *indexes)
{
    if (inner_index(argv) + 1 < argc)
        *BUFFER_PUSH(indexes, size_t) = inner_index(argv) + 1;
}

bool delay_find_inner(struct call *call)
{
    if (call->entry->command.find_keys != find_name || inner_index(call->argv) >= call->argc)
        return false;
    call->argc -= inner_index(call->argv);
    call->argv += inner_index(call->argv);
    return call_resolve(call) == RESOLVED;
}

/* A name's messages belong to its key, and those for its channel to the channel as well. */
static bool may_reach(const struct call *call, enum right right, struct slice name,
                      const struct parcel *message)
{
    return message->verb != VERB_PUBLISH ||
           permissions_allow_channel(call->client->permissions, right, name);
}

static bool parse_due(struct call *call, int64_t *due_ms)
{
    if (slice_is(call->argv[1], "in"))
        return call_due_in(call, 2, 0, due_ms);
    if (!slice_is(call->argv[1], "at"))
        return refuse(call, "ERR syntax error, WEIR.DELAY begins with IN or AT");
    return call_integer_in(call, 2, 0, PARCEL_MAX_DUE, due_ms,
                           "ERR AT takes a Unix time in milliseconds, before the year 10000");
}

static bool parse_verb(struct call *inner, enum parcel_verb *verb)
{
    static const char *const words[VERB_LIMIT] = {"lpush", "rpush", "xadd", "publish"};
    for (*verb = 0; inner->argc > 0 && *verb < VERB_LIMIT; ++*verb)
        if (slice_is(inner->argv[0], words[*verb]))
            return true;
    return refuse(inner, "ERR only LPUSH, RPUSH, XADD and PUBLISH can be delayed");
}

/* Refuses what would fail whatever the name then holds. */
static bool check_inner(struct call *inner, enum parcel_verb *verb)
{
    if (!parse_verb(inner, verb))
        return false;
    if (call_resolve(inner) != RESOLVED) {
        reply_wrong_arity(inner);
        return false;
    }
    if (*verb == VERB_PUBLISH && inner->argv[1].size > CHANNEL_MAX_BYTES) {
        reply_errorf(inner, "ERR channel name is longer than the limit of %d bytes",
                     CHANNEL_MAX_BYTES);
        return false;
    }
    const char *refusal = *verb == VERB_PUBLISH
                              ? reserved_channel_refusal(inner->broker->config, inner->argv[1])
                              : NULL;
    if (refusal)
        return refuse(inner, refusal);
    return call_check_permitted(inner, ROUTE_DIRECT) &&
           (*verb != VERB_XADD || xadd_check_syntax(inner));
}

static void add_message(struct call *call, struct slice name, struct parcel *message)
{
    if (!parcel_fits(message))
        return reply_error(call, "ERR a delayed message is limited to 2 GiB");
    struct key *key = schedule_open(call->database, name);
    struct parcel earlier;
    if (message->id.size && schedule_find_message(schedule_of(key), message->id, &earlier)) {
        if (!may_reach(call, RIGHT_WRITE, name, &earlier))
            return reply_error(call, ERR_OTHERS_CHANNEL);
        schedule_drop(call->database, key, &earlier);
    }
    message->serial = keyspace_issue_serial(call->database->keyspace);
    schedule_put(call->database, key, message);
    reply_parcel_id(call, message);
}

static void run_delay(struct call *call)
{
    struct parcel message = {.state = PARCEL_DELAYED};
    if (!parse_due(call, &message.due))
        return;
    size_t index = inner_index(call->argv);
    if (index > 3 && (message.id = call->argv[4]).size == 0)
        return reply_error(call, "ERR the ID is empty");
    struct call inner = *call;
    inner.argv += index;
    inner.argc -= index;
    call->failed = !check_inner(&inner, &message.verb);
    if (call->failed)
        return;
    struct buffer body = {0};
    for (size_t i = 2; i < inner.argc; i++)
        arguments_add(&body, inner.argv[i]);
    message.body = buffer_slice(&body);
    add_message(call, inner.argv[1], &message);
    buffer_close(&body);
}

static void run_cancel(struct call *call)
{
    struct key *key = schedule_key(call->database, call->argv[1]);
    struct parcel message;
    bool found = key && schedule_find_message(schedule_of(key), call->argv[2], &message);
    if (found && !may_reach(call, RIGHT_WRITE, call->argv[1], &message))
        return reply_error(call, ERR_OTHERS_CHANNEL);
    if (found) {
        schedule_drop(call->database, key, &message);
        schedule_changed(call->database, key);
    }
    reply_integer(call, found);
}

static void reply_message(struct call *call, const struct parcel *message)
{
    reply_map(call, 4);
    reply_string(call, "id");
    reply_parcel_id(call, message);
    reply_string(call, "due");
    reply_integer(call, message->due);
    reply_string(call, "command");
    struct buffer words = {0};
    if (may_reach(call, RIGHT_READ, call->argv[1], message))
        parcel_command(message, call->argv[1], &words);
    reply_bulks(call, AGGREGATE_ARRAY, &words);
    buffer_close(&words);
    reply_string(call, "error");
    if (message->state == PARCEL_FAILED)
        reply_bulk(call, message->error);
    else
        reply_null(call);
}

static void run_delayed(struct call *call)
{
    list_parcels(call, PARCEL_FAILED, PARCEL_DELAYED, reply_message);
}

static void offer_schedule(struct table_node *node, void *context)
{
    struct scan *scan = context;
    const struct schedule *schedule = schedule_of(key_of(node));
    if (scan_offer(scan, table_key(node)) &&
        schedule_size(schedule) > schedule->counts[PARCEL_TALLY] &&
        !name_is_absent(scan->call->broker, table_key(node)) &&
        permissions_allow(scan->call->client->permissions, RIGHT_READ, table_key(node)))
        scan_add(scan, table_key(node));
}

static uint64_t step(struct scan *scan, struct key *key UNUSED, uint64_t cursor)
{
    return table_scan(&database_schedules(scan->call->database)->keys, cursor, offer_schedule,
                      scan);
}

static void reply_schedule(struct call *call, struct slice name)
{
    const uint32_t *counts = schedule_of(schedule_key(call->database, name))->counts;
    reply_map(call, 4);
    reply_string(call, "name");
    reply_bulk(call, name);
    reply_string(call, "delayed");
    reply_integer(call, counts[PARCEL_DELAYED]);
    reply_string(call, "failed");
    reply_integer(call, counts[PARCEL_FAILED]);
    reply_string(call, "leased");
    reply_integer(call, counts[PARCEL_LEASED]);
}

static void run_schedules(struct call *call)
{
    scan_names(call, step, reply_schedule);
}

const struct command delay_commands[] = {
    {"weir.delay", run_delay, -6,
     COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST | COMMAND_BULK | COMMAND_ONLY_ADDS,
     CATEGORY_KEYSPACE,
     .syntax = "IN ms|AT unix-ms [ID id] LPUSH|RPUSH|XADD|PUBLISH key argument [argument ...]",
     .summary = "Runs a push, an XADD or a PUBLISH once, when it is due.", .find_keys = find_name},
    {"weir.delayed", run_delayed, -2, COMMAND_READONLY, CATEGORY_KEYSPACE, KEYS_BETWEEN(1, 1),
     .syntax = "key [COUNT count] [OFFSET offset]",
     .summary = "Lists a name's delayed messages: those that failed, and then the soonest first."},
    {"weir.cancel", run_cancel, 3,
     COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES | COMMAND_ONLY_ADDS, CATEGORY_KEYSPACE,
     KEYS_BETWEEN(1, 1), .syntax = "key id",
     .summary = "Removes a delayed message, or one that failed."},
    {"weir.schedules", run_schedules, -2, COMMAND_READONLY, CATEGORY_KEYSPACE,
     .syntax = "cursor [MATCH pattern] [COUNT count]",
     .summary = "Lists the names that have delayed messages or leases, a few at a time."},
    {0},
};
