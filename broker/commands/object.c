/* OBJECT and MEMORY. Looking at a key this way does not count as using it. */
#include "broker/commands/commands.h"
#include "broker/core/call.h"
#include "store/base/memory.h"
#include "store/keyspace/schedule_changes.h"
#include "store/keyspace/usage.h"
#include "store/keyspace/value.h"

#define AFTER_A_SWITCH                                                                         \
    " Please note that when switching between policies at runtime LRU and LFU data will take " \
    "some time to adjust."

static const struct key *peek_or_reply(struct call *call)
{
    const struct key *key = database_peek(call->database, call->argv[2]);
    if (!key)
        reply_null(call);
    return key;
}

static void run_encoding(struct call *call)
{
    const struct key *key = peek_or_reply(call);
    if (key)
        reply_string(call, key_kind(key)->encoding(key->value));
}

/* No two keys share a value. */
static void run_refcount(struct call *call)
{
    if (peek_or_reply(call))
        reply_integer(call, 1);
}

static void run_idletime(struct call *call)
{
    const struct keyspace *keyspace = &call->broker->keyspace;
    const struct key *key = peek_or_reply(call);
    if (key && keyspace->usage_kind == USAGE_RECENCY)
        reply_integer(call, usage_idle_ms(keyspace, key) / 1000);
    else if (key)
        reply_error(
            call, "ERR An LFU maxmemory policy is selected, idle time not tracked." AFTER_A_SWITCH);
}

static void run_freq(struct call *call)
{
    const struct keyspace *keyspace = &call->broker->keyspace;
    const struct key *key = peek_or_reply(call);
    if (key && keyspace->usage_kind == USAGE_FREQUENCY)
        reply_integer(call, usage_frequency(keyspace, key));
    else if (key)
        reply_error(call, "ERR An LFU maxmemory policy is not selected, access frequency not "
                          "tracked." AFTER_A_SWITCH);
}

/* SAMPLES 0 asks for every element, which could stall other clients. */
static size_t footprint_of(const struct key *key, size_t samples)
{
    return key ? memory_size(key) + key_kind(key)->footprint(key->value, samples) : 0;
}

static void run_memory_usage(struct call *call)
{
    enum { USUAL_SAMPLES = 64, MOST_SAMPLES = 4096 };
    int64_t samples = USUAL_SAMPLES;
    for (size_t i = 3; i < call->argc; i += 2) {
        if (!slice_is(call->argv[i], "samples") || i + 1 == call->argc)
            return reply_error(call, ERR_SYNTAX);
        if (!call_integer(call, i + 1, &samples, NULL))
            return;
        if (samples < 0)
            return reply_error(call, ERR_SYNTAX);
    }
    if (samples == 0 || samples > MOST_SAMPLES)
        samples = MOST_SAMPLES;
    size_t bytes = footprint_of(database_peek(call->database, call->argv[2]), samples);
    bytes += footprint_of(schedule_key(call->database, call->argv[2]), samples);
    if (bytes)
        reply_integer(call, bytes);
    else
        reply_null(call);
}

#define OF_A_KEY 3, COMMAND_READONLY, CATEGORY_KEYSPACE, KEYS_BETWEEN(2, 2), .syntax = "key"

static const struct command subcommands[] = {
    {"encoding", run_encoding, OF_A_KEY,
     .summary = "Names the Redis layout that is nearest to the value's."},
    {"refcount", run_refcount, OF_A_KEY, .summary = "Counts the keys that hold the value."},
    {"idletime", run_idletime, OF_A_KEY, .summary = "Gives the seconds since the key was used."},
    {"freq", run_freq, OF_A_KEY,
     .summary = "Gives the logarithmic count of the key's uses, under an LFU policy."},
    HELP_SUBCOMMAND,
    {0},
};

static const struct command memory_subcommands[] = {
    {"usage", run_memory_usage, -3, COMMAND_READONLY, KEYS_BETWEEN(2, 2),
     .syntax = "key [SAMPLES count]",
     .summary = "Estimates the bytes that a key and its value take."},
    HELP_SUBCOMMAND,
    {0},
};

const struct command memory_commands[] = {
    {"memory", NULL, -2, .syntax = "", .summary = "Tells how much memory a key takes.",
     .subcommands = memory_subcommands},
    {0},
};

const struct command object_commands[] = {
    {"object", NULL, -2, .syntax = "", .summary = "Tells how a key is stored and used.",
     .subcommands = subcommands},
    {0},
};
