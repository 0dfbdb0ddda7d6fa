/* XGROUP: creating and removing groups and their consumers. */
#include <stdlib.h>

#include "broker/commands/commands.h"
#include "broker/commands/stream_arguments.h"
#include "broker/core/cold.h"
#include "broker/core/holdings.h"
#include "store/base/memory.h"
#include "store/keyspace/policy_changes.h"
#include "store/keyspace/stream_changes.h"

enum { KEY_AT = 2, GROUP_AT = 3, ID_AT = 4, CONSUMER_AT = 4, OPTIONS_AT = 5 };

struct options {
    bool make_stream;
    int64_t entries_read; /* -1 for unknown */
};

static bool parse_options(struct call *call, bool creating, struct options *options)
{
    *options = (struct options){.entries_read = -1};
    for (size_t i = OPTIONS_AT; i < call->argc; i++) {
        if (creating && slice_is(call->argv[i], "mkstream")) {
            options->make_stream = true;
        } else if (i + 1 < call->argc && slice_is(call->argv[i], "entriesread")) {
            if (!call_integer(call, ++i, &options->entries_read, NULL))
                return false;
            if (options->entries_read < -1)
                return refuse(call, "ERR value for ENTRIESREAD must be positive or -1");
        } else {
            reply_subcommand_syntax(call);
            return false;
        }
    }
    return true;
}

static uint64_t entries_read_of(const struct options *options, const struct stream *stream)
{
    return options->entries_read < 0
               ? ENTRIES_READ_UNKNOWN
               : MIN_OF((uint64_t)options->entries_read, stream->entries_added);
}

static bool find_place(struct call *call, bool needs_key, struct group_place *place)
{
    if (!call_find_group(call, KEY_AT, call->argv[GROUP_AT], place))
        return false;
    if (place->key || !needs_key)
        return true;
    return refuse(call, "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE "
                        "you may want to use the MKSTREAM option to create an empty stream "
                        "automatically.");
}

static bool require_group(struct call *call, struct group_place *place)
{
    return find_place(call, true, place) && call_require_subcommand_group(call, place);
}

/* Checks that there are at most `max_argc` arguments, and reads the id or the `$`. */
static bool parse_position(struct call *call, size_t max_argc, const struct key *key,
                           bool (*parse_id)(struct call *, size_t, struct stream_id *),
                           struct stream_id *id)
{
    if (call->argc > max_argc) {
        reply_subcommand_syntax(call);
        return false;
    }
    if (!slice_is(call->argv[ID_AT], "$"))
        return parse_id(call, ID_AT, id);
    *id = key ? ((const struct stream *)key->value)->last_id : STREAM_ID_ZERO;
    return true;
}

static void xgroup_create(struct call *call)
{
    struct options options;
    struct group_place place;
    struct stream_id id;
    if (!parse_options(call, true, &options) || !find_place(call, !options.make_stream, &place) ||
        !parse_position(call, OPTIONS_AT + 3, place.key, call_id, &id))
        return;
    if (place.group) {
        reply_error(call, "BUSYGROUP Consumer Group name already exists");
        return;
    }
    struct key *key = place.key ? place.key : stream_create(call->database, call->argv[KEY_AT]);
    group_create(call->database, key, call->argv[GROUP_AT], id,
                 entries_read_of(&options, key->value));
    key_changed(call->database, key, EVENT_STREAM, "xgroup-create");
    reply_ok(call);
}

static void xgroup_setid(struct call *call)
{
    struct options options;
    struct group_place place;
    struct stream_id id;
    if (!parse_options(call, false, &options) || !require_group(call, &place) ||
        !parse_position(call, OPTIONS_AT + 2, place.key, call_id_or_extreme, &id))
        return;
    group_set_id(&place, id, entries_read_of(&options, place.key->value));
    key_changed(call->database, place.key, EVENT_STREAM, "xgroup-setid");
    reply_ok(call);
}

static void xgroup_destroy(struct call *call)
{
    struct group_place place;
    if (!find_place(call, true, &place))
        return;
    bool exists = place.group != NULL;
    if (exists) {
        group_destroy(&place);
        key_changed(call->database, place.key, EVENT_STREAM, "xgroup-destroy");
    }
    reply_integer(call, exists);
}

static void xgroup_createconsumer(struct call *call)
{
    struct group_place place;
    if (!require_group(call, &place))
        return;
    bool is_new = !group_find_consumer(place.group, call->argv[CONSUMER_AT]);
    if (is_new)
        call_consumer(call, &place, call->argv[CONSUMER_AT]);
    reply_integer(call, is_new);
}

/* Under a policy each entry is logged by itself, so many are failed in steps. Adds to `*dropped`.
 */
static void delete_consumer(struct call *call, uint64_t *dropped)
{
    enum { STEP_ENTRIES = 4096 };
    struct group_place place;
    if (!require_group(call, &place))
        return;
    struct consumer *consumer = group_find_consumer(place.group, call->argv[CONSUMER_AT]);
    if (consumer && place.group->policy && call->may_block &&
        consumer->pending_count > STEP_ENTRIES) {
        group_fail_some(&place, consumer, STEP_ENTRIES, false, call->now_ms);
        *dropped += STEP_ENTRIES;
        return call_yield(call, true);
    }
    if (consumer) {
        *dropped += consumer->pending_count;
        if (place.group->policy)
            group_fail_all(&place, consumer, false, call->now_ms);
        holding_revoke(call->broker, &place, consumer);
        group_delete_consumer(&place, consumer);
        key_changed(call->database, place.key, EVENT_STREAM, "xgroup-delconsumer");
    }
    reply_integer(call, (int64_t)*dropped);
}

static void xgroup_delconsumer(struct call *call)
{
    struct client *client = call->client;
    uint64_t dropped =
        call->may_block && client->load_waits > 0 ? *(uint64_t *)client->progress : 0;
    delete_consumer(call, &dropped);
    free(client->progress);
    client->progress =
        call->postponed ? memcpy(memory_alloc(sizeof dropped), &dropped, sizeof dropped) : NULL;
}

static const struct command xgroup_subcommands[] = {
    {"create", xgroup_create, -5, COMMAND_WRITE | COMMAND_GROWS, CATEGORY_STREAM, .keys = {2, 2, 1},
     .syntax = "key group id|$ [MKSTREAM] [ENTRIESREAD count]",
     .summary = "Creates a group that will read the entries after an id."},
    {"setid", xgroup_setid, -5, COMMAND_WRITE, CATEGORY_STREAM, .keys = {2, 2, 1},
     .syntax = "key group id|$ [ENTRIESREAD count]",
     .summary = "Moves a group, so that it next reads the entries after an id."},
    {"destroy", xgroup_destroy, 4, COMMAND_WRITE | COMMAND_DELETES, CATEGORY_STREAM,
     .keys = {2, 2, 1}, .syntax = "key group",
     .summary = "Removes a group, with its consumers and pending entries."},
    {"createconsumer", xgroup_createconsumer, 5, COMMAND_WRITE | COMMAND_GROWS, CATEGORY_STREAM,
     .keys = {2, 2, 1}, .syntax = "key group consumer", .summary = "Adds a consumer to a group."},
    {"delconsumer", xgroup_delconsumer, 5, COMMAND_WRITE | COMMAND_DELETES, CATEGORY_STREAM,
     .keys = {2, 2, 1}, .syntax = "key group consumer",
     .summary =
         "Removes a consumer. Its pending entries are forgotten, or under a policy retried."},
    HELP_SUBCOMMAND,
    {0},
};

const struct command stream_group_commands[] = {
    {"xgroup", NULL, -2, .syntax = "subcommand [argument ...]",
     .summary = "Manages a stream's consumer groups.", .subcommands = xgroup_subcommands},
    {0},
};
