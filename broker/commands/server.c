/* TIME, SHUTDOWN, and the commands that weir leaves out on purpose. */
#include "broker/commands/commands.h"
#include "broker/commands/connection.h"
#include "store/base/number.h"

static void reply_digits(struct call *call, int64_t value)
{
    char digits[NUMBER_MAX_DIGITS];
    reply_bulk(call, (struct slice){digits, (size_t)(number_write(digits, value) - digits)});
}

static void run_time(struct call *call)
{
    int64_t now_us = call->broker->clock->unix_us(call->broker->clock);
    reply_array(call, 2);
    reply_digits(call, now_us / MICROSECONDS_PER_SECOND);
    reply_digits(call, now_us % MICROSECONDS_PER_SECOND);
}

/* The options choose what Redis saves and waits for. weir has logged every write already. */
static void run_shutdown(struct call *call)
{
    bool save = false, no_save = false, hurry = false, cancel = false;
    for (size_t i = 1; i < call->argc; i++) {
        struct slice option = call->argv[i];
        if (slice_is(option, "save"))
            save = true;
        else if (slice_is(option, "nosave"))
            no_save = true;
        else if (slice_is(option, "now") || slice_is(option, "force"))
            hurry = true;
        else if (slice_is(option, "abort"))
            cancel = true;
        else
            return reply_error(call, ERR_SYNTAX);
    }
    if ((save && no_save) || (cancel && (save || no_save || hurry)))
        return reply_error(call, ERR_SYNTAX);
    if (cancel)
        return reply_error(call, "ERR No shutdown in progress.");
    if (save && config_is_memory_only(call->broker->config))
        return reply_error(call, "ERR weir is memory-only and cannot save. Use SHUTDOWN NOSAVE.");
    if (call->broker->busy && !no_save)
        return reply_error(call, ERR_BUSY);
    if (hurry)
        return broker_stop(call->broker);
    /* Nothing more of its input may run while a handover goes on. */
    client_finish(call->client, CLOSE_SHUTDOWN);
    broker_request_stop(call->broker);
}

void command_out_of_scope(struct call *call)
{
    const struct command_entry *entry = call->entry;
    reply_errorf(call, "ERR '%s' is not supported: %s", entry->full_name,
                 entry->command.summary + strlen(OUT_OF_SCOPE_PREFIX));
}

/* Test harnesses call it between tests. */
static void run_function_flush(struct call *call)
{
    if (call->argc > 3)
        return reply_subcommand_syntax(call);
    if (call->argc == 3 && !slice_is(call->argv[2], "sync") && !slice_is(call->argv[2], "async"))
        return reply_error(call, "ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
    reply_ok(call);
}

/* redis-cli sends READONLY before it scans the keys, and expects this refusal. */
static void reply_ok_in_cluster(struct call *call)
{
    if (call->broker->router)
        reply_ok(call);
    else
        reply_error(call, "ERR This instance has cluster support disabled");
}

static void run_readonly(struct call *call)
{
    call->client->reads_on_follower = call->broker->router != NULL;
    reply_ok_in_cluster(call);
}

static void run_readwrite(struct call *call)
{
    call->client->reads_on_follower = false;
    reply_ok_in_cluster(call);
}

#define FUNCTIONS(name) OUT_OF_SCOPE(name, "functions")
#define GEO(name) OUT_OF_SCOPE(name, "geospatial indexes")
#define FIELD_EXPIRY(name) OUT_OF_SCOPE(name, "hash-field expiry")
#define VECTORS(name) OUT_OF_SCOPE(name, "vector sets")
#define ARRAYS(name) OUT_OF_SCOPE(name, "arrays")

static const struct command function_subcommands[] = {
    {"flush", run_function_flush, -2, COMMAND_NOSCRIPT, CATEGORY_SCRIPTING,
     .syntax = "[ASYNC|SYNC]", .summary = "Succeeds, as there are no functions to delete."},
    FUNCTIONS("delete"),
    FUNCTIONS("dump"),
    FUNCTIONS("kill"),
    FUNCTIONS("list"),
    FUNCTIONS("load"),
    FUNCTIONS("restore"),
    FUNCTIONS("stats"),
    HELP_SUBCOMMAND,
    {0},
};

const struct command server_commands[] = {
    {"time", run_time, 1, COMMAND_FAST, .syntax = "",
     .summary = "Gives the Unix time, as seconds and microseconds."},
    {"shutdown", run_shutdown, -1,
     COMMAND_ADMIN | COMMAND_NOSCRIPT | COMMAND_NO_TRANSACTION | COMMAND_WHILE_BUSY,
     .syntax = "[NOSAVE|SAVE] [NOW] [FORCE] [ABORT]",
     .summary = "Sends clients what they are owed, syncs the log and exits."},
    {"readonly", run_readonly, 1, COMMAND_FAST, CATEGORY_CONNECTION, .syntax = "",
     .summary = "In a cluster, lets a follower answer this connection's reads."},
    {"readwrite", run_readwrite, 1, COMMAND_FAST, CATEGORY_CONNECTION, .syntax = "",
     .summary = "Undoes READONLY."},
    {"asking", reply_ok_in_cluster, 1, COMMAND_FAST, CATEGORY_CONNECTION, .syntax = "",
     .summary = "In a cluster, succeeds and does nothing: no slot is ever split."},
    {"function", NULL, -2, .syntax = "", .summary = "Only FLUSH works: weir has no functions.",
     .subcommands = function_subcommands},
    FUNCTIONS("fcall"),
    FUNCTIONS("fcall_ro"),
    OUT_OF_SCOPE("module", "modules"),
    GEO("geoadd"),
    GEO("geodist"),
    GEO("geohash"),
    GEO("geopos"),
    GEO("georadius"),
    GEO("georadius_ro"),
    GEO("georadiusbymember"),
    GEO("georadiusbymember_ro"),
    GEO("geosearch"),
    GEO("geosearchstore"),
    FIELD_EXPIRY("hexpire"),
    FIELD_EXPIRY("hexpireat"),
    FIELD_EXPIRY("hexpiretime"),
    FIELD_EXPIRY("hgetex"),
    FIELD_EXPIRY("hpersist"),
    FIELD_EXPIRY("hpexpire"),
    FIELD_EXPIRY("hpexpireat"),
    FIELD_EXPIRY("hpexpiretime"),
    FIELD_EXPIRY("hpttl"),
    FIELD_EXPIRY("hsetex"),
    FIELD_EXPIRY("httl"),
    VECTORS("vadd"),
    VECTORS("vcard"),
    VECTORS("vdim"),
    VECTORS("vemb"),
    VECTORS("vgetattr"),
    VECTORS("vinfo"),
    VECTORS("vismember"),
    VECTORS("vlinks"),
    VECTORS("vrandmember"),
    VECTORS("vrange"),
    VECTORS("vrem"),
    VECTORS("vsetattr"),
    VECTORS("vsim"),
    ARRAYS("arcount"),
    ARRAYS("ardel"),
    ARRAYS("ardelrange"),
    ARRAYS("arget"),
    ARRAYS("argetrange"),
    ARRAYS("argrep"),
    ARRAYS("arinfo"),
    ARRAYS("arinsert"),
    ARRAYS("arlastitems"),
    ARRAYS("arlen"),
    ARRAYS("armget"),
    ARRAYS("armset"),
    ARRAYS("arnext"),
    ARRAYS("arop"),
    ARRAYS("arring"),
    ARRAYS("arscan"),
    ARRAYS("arseek"),
    ARRAYS("arset"),
    {0},
};
