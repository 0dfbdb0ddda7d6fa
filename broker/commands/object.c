/* OBJECT. Looking at a key this way does not count as using it. */
#include "broker/commands/commands.h"
#include "broker/core/call.h"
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

const struct command object_commands[] = {
    {"object", NULL, -2, .syntax = "", .summary = "Tells how a key is stored and used.",
     .subcommands = subcommands},
    {0},
};
