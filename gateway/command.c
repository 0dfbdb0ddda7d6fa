#include "gateway/command.h"

#include "broker/core/dispatch.h"
#include "gateway/value.h"
#include "store/base/number.h"

#define ERR_TOKEN "NOPERM a token cannot run commands: log in as a user"
#define ERR_NO_SELECT "NOPERM a \"db\" other than 0 needs the right to run 'select'"
#define ERR_STATEFUL \
    "BADREQUEST this command would block or change the connection's state: use a Redis client"

static bool is_stateful(const struct command_entry *entry)
{
    static const char *const names[] = {
        "backup",          "client|no-evict",
        "client|no-touch", "client|reply",
        "monitor",         "save",
        "select",          "wait",
        "waitaof",         "weir.consume",
        "weir.follow",     "weir.release",
        "weir.slow",       "weir.take",
        "weir.unfollow",
    };
    const struct command *command = &entry->command;
    unsigned subscription = COMMAND_PUBSUB | COMMAND_NOSCRIPT;
    if ((command->flags & subscription) == subscription || (command->flags & COMMAND_NO_AUTH) ||
        (command->categories & CATEGORY_TRANSACTION))
        return true;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(entry->full_name, names[i]) == 0)
            return true;
    return false;
}

static bool may_select(const struct client *client, uint64_t database)
{
    char digits[NUMBER_MAX_DIGITS];
    char *end = number_write_unsigned(digits, database);
    struct slice argv[] = {SLICE("select"), {digits, (size_t)(end - digits)}};
    const struct command_entry *entry = command_find(&client->broker->commands, argv[0]);
    return entry && !permissions_judge(client->permissions, entry, argv, COUNT_OF(argv)).kind;
}

/* NULL if there is none. */
static const struct command_entry *entry_of(const struct client *client,
                                            const struct request *request)
{
    const struct command_entry *entry = command_find(&client->broker->commands, request->argv[0]);
    if (entry && entry->subcommands && request->argc > 1 && !is_stateful(entry))
        return command_find_sub(entry, request->argv[1]);
    return entry;
}

const char *command_refusal(const struct client *client, const struct request *request)
{
    if (client_must_authenticate(client))
        return "NOAUTH Authentication required.";
    if (permissions_are_token(client->permissions))
        return ERR_TOKEN;
    if (request->database >= client->broker->keyspace.database_count)
        return "ERR DB index is out of range";
    if (request->database != 0 && !may_select(client, request->database))
        return ERR_NO_SELECT;
    const struct command_entry *entry = entry_of(client, request);
    return entry && is_stateful(entry) ? ERR_STATEFUL : NULL;
}

/* The reply to a write may be the only copy of what it has removed. */
static bool may_withhold_reply(const struct client *client, const struct request *request)
{
    const struct command_entry *entry = entry_of(client, request);
    return !entry || !(entry->command.flags & (COMMAND_WRITE | COMMAND_MAY_WRITE));
}

bool command_dispatch(struct reply_encoder *reply, const struct request *request)
{
    struct client *client = reply->client;

    /* More requests arrive during a long script, and may move the bytes of this one. */
    struct arena copies = {0};
    struct slice *argv = arena_alloc(&copies, request->argc * sizeof *argv);
    for (size_t i = 0; i < request->argc; i++)
        argv[i] = arena_copy(&copies, request->argv[i]);
    reply_encoder_expect(reply, arena_copy(&copies, request->id));

    struct value_encoder value;
    value_encoder_init(&value, reply, may_withhold_reply(client, request));
    struct database *own_database = client->database;
    client->encoder = &value.encoder;
    client->database = &client->broker->keyspace.databases[request->database];
    bool has_run = dispatch(client, argv, request->argc);
    client->encoder = &reply->encoder;
    client->database = own_database;
    value_encoder_close(&value);
    arena_close(&copies);
    return has_run;
}

void command_answer(struct reply_encoder *reply, const struct request *request,
                    const struct forward_reply *forwarded)
{
    struct value_encoder value;
    value_encoder_init(&value, reply, may_withhold_reply(reply->client, request));
    forward_reply_play(forwarded, &value.encoder);
    value_encoder_close(&value);
}
