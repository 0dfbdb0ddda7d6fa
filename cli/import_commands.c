#include "cli/import_commands.h"

#include "broker/commands/connection.h"
#include "broker/core/admission.h"
#include "broker/core/dispatch.h"
#include "store/keyspace/reclaim.h"
#include "store/rdb/read.h"

#define ERR_FIELD_DEADLINES "weir does not support hash fields that expire"

static void ignore_bulk(struct encoder *encoder UNUSED, struct slice bytes UNUSED)
{
}

static void ignore_integer(struct encoder *encoder UNUSED, int64_t value UNUSED)
{
}

static void ignore_null(struct encoder *encoder UNUSED, enum null_kind kind UNUSED)
{
}

static void ignore_aggregate(struct encoder *encoder UNUSED, enum aggregate_kind kind UNUSED,
                             size_t count UNUSED)
{
}

static void keep_error(struct encoder *encoder, enum text_kind kind, struct slice text)
{
    struct replayer *replayer = CONTAINER_OF(encoder, struct replayer, encoder);
    if (kind != TEXT_ERROR || replayer->failed)
        return;
    replayer->failed = true;
    error_set(replayer->error, "%.*s", SLICE_FORMAT(text, QUOTED_MAX_BYTES));
}

static void do_nothing(struct client *client UNUSED)
{
}

static void describe(const struct client *client UNUSED, struct client_address *address)
{
    *address = (struct client_address){.remote = "import:0", .local = "import:0"};
}

static void run_no_input(struct task *task UNUSED)
{
}

void replayer_init(struct replayer *replayer, struct broker *broker, struct error *error)
{
    static const struct encoding encoding = {ignore_bulk, keep_error, ignore_integer, ignore_null,
                                             ignore_aggregate};
    static const struct transport transport = {
        .send = do_nothing, .free = do_nothing, .describe = describe};
    *replayer = (struct replayer){
        .encoder = {&encoding, 2},
        .error = error,
        .now_ms = broker->clock->unix_us(broker->clock) / 1000,
    };
    client_init(&replayer->client, broker, &transport, &replayer->encoder, run_no_input);
}

static bool gives_unix_deadline(const struct call *call)
{
    enum { SET_OPTIONS_AT = 3 };
    if (slice_is(call->argv[0], "set"))
        for (size_t i = SET_OPTIONS_AT; i < call->argc; i++)
            if (slice_is(call->argv[i], "pxat") || slice_is(call->argv[i], "exat"))
                return true;
    return slice_is(call->argv[0], "pexpireat") || slice_is(call->argv[0], "expireat");
}

/* A file has no business with the server's settings, clients or life. */
static bool concerns_data(const struct command *command, struct slice name)
{
    return (command->flags & (COMMAND_WRITE | COMMAND_MAY_WRITE | COMMAND_READONLY)) ||
           slice_is(name, "select") || slice_is(name, "script") || slice_is(name, "function");
}

void replay_plainly(const struct call *outer, struct slice *argv, size_t argc)
{
    struct call call = call_nested(outer, outer->encoder, argv, argc);
    enum resolution resolution = call_resolve(&call);
    if (resolution == WRONG_ARITY)
        return reply_wrong_arity(&call);
    if (resolution != RESOLVED || !concerns_data(&call.entry->command, argv[0]))
        return reply_error(&call, "weir does not support this command");
    if (gives_unix_deadline(&call))
        call.now_ms = 0; /* so that it has not come yet */
    dispatch_nested(&call);
}

/* Only a SET whose condition held is in the file. */
static void replay_set(struct call *call)
{
    for (size_t at = 3; at + 1 < call->argc; at++) {
        struct slice word = call->argv[at];
        if (slice_is(word, "ifeq") || slice_is(word, "ifne") || slice_is(word, "ifdeq") ||
            slice_is(word, "ifdne"))
            call_remove_arguments(call, at--, 2);
    }
    replay_plainly(call, call->argv, call->argc);
}

/* MSETEX count key value ... [NX|XX] [PXAT time|KEEPTTL] */
static void replay_msetex(struct call *call)
{
    enum { PAIRS_AT = 2, SET_MAX_ARGUMENTS = 5 };
    int64_t count;
    if (!call_integer_in(call, 1, 1, (int64_t)(call->argc - PAIRS_AT) / 2, &count, NULL))
        return;
    size_t options_at = PAIRS_AT + 2 * (size_t)count, argc = 3;
    struct slice argv[SET_MAX_ARGUMENTS] = {SLICE("set")};
    for (size_t at = options_at; at < call->argc; at++) {
        if (slice_is(call->argv[at], "nx") || slice_is(call->argv[at], "xx"))
            continue;
        if (argc == SET_MAX_ARGUMENTS)
            return reply_error(call, ERR_SYNTAX);
        argv[argc++] = call->argv[at];
    }
    for (size_t at = PAIRS_AT; at < options_at; at += 2) {
        argv[1] = call->argv[at];
        argv[2] = call->argv[at + 1];
        replay_plainly(call, argv, argc);
    }
}

/* NAME key [conditions, which held] FIELDS count ... */
static void replay_with_fields(struct call *call)
{
    static const char *const harmless[] = {"nx", "xx", "fnx", "fxx", "keepttl"};
    size_t at = 2;
    for (; at < call->argc && !slice_is(call->argv[at], "fields"); at++) {
        bool is_harmless = false;
        for (size_t i = 0; i < COUNT_OF(harmless); i++)
            is_harmless |= slice_is(call->argv[at], harmless[i]);
        if (!is_harmless)
            return reply_error(call, ERR_FIELD_DEADLINES);
    }
    if (at + 2 > call->argc)
        return reply_error(call, ERR_SYNTAX);
    call->argv[0] = slice_is(call->argv[0], "hsetex") ? SLICE("hset") : SLICE("hdel");
    call_remove_arguments(call, 2, at);
    replay_plainly(call, call->argv, call->argc);
}

static void refuse_field_deadlines(struct call *call)
{
    reply_error(call, ERR_FIELD_DEADLINES);
}

static const struct {
    const char *name;
    void (*run)(struct call *call);
} adapters[] = {
    {"set", replay_set},
    {"msetex", replay_msetex},
    {"xadd", replay_stream_options},
    {"xtrim", replay_stream_options},
    {"xidmprecord", replay_message_record},
    {"hsetex", replay_with_fields},
    {"hgetdel", replay_with_fields},
    {"hpexpireat", refuse_field_deadlines},
};

static void run(struct call *call)
{
    for (size_t i = 0; i < COUNT_OF(adapters) && call->argc > 2; i++)
        if (slice_is(call->argv[0], adapters[i].name))
            return adapters[i].run(call);
    replay_plainly(call, call->argv, call->argc);
}

static bool blame(struct call *call, struct slice name, struct error *error)
{
    error_wrap(error, "%s", call_upper_case(call, name));
    for (char *at = error->message; *at; at++)
        if ((unsigned char)*at < ' ' || (unsigned char)*at > '~')
            *at = '?';
    if (call->argc < 2 || slice_is(name, "function") || slice_is(name, "select"))
        return false;
    bool is_known =
        call_resolve(call) == RESOLVED && call->entry->command.run != command_out_of_scope;
    int key_at = is_known ? call->entry->command.keys.first : 1;
    return key_at > 0 && rdb_blame_key(error, call->database, call->argv[key_at]);
}

bool replayer_run(struct replayer *replayer, struct slice *argv, size_t argc)
{
    struct broker *broker = replayer->client.broker;
    struct slice name = argv[0];
    struct call call = {
        .argv = argv,
        .argc = argc,
        .encoder = &replayer->encoder,
        .broker = broker,
        .client = &replayer->client,
        .database = replayer->client.database,
        .scratch = &broker->scratch,
        .now_ms = replayer->now_ms,
    };
    broker->current = &replayer->client; /* time stands still during a command */
    run(&call);
    broker->current = NULL;
    if (replayer->failed)
        return blame(&call, name, replayer->error);
    arena_reset(&broker->scratch);
    while (keyspace_reclaim(&broker->keyspace))
        continue;
    backlog_relieve(&broker->keyspace.backlog);
    return true;
}
