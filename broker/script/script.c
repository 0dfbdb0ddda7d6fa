/* EVAL and SCRIPT. Like a transaction, a script is atomic on disk because the log seals records
 * only between top-level commands. */
#include "broker/script/script.h"

#include <stdlib.h>

#include "broker/core/admission.h"
#include "broker/core/command_slot.h"
#include "broker/core/disk_room.h"
#include "broker/core/growth.h"
#include "broker/script/runner.h"

#define ERR_NO_SCRIPT "NOSCRIPT No matching script. Please use EVAL."
#define IDLE_HEAP_BYTES (32 * MIB)

enum { HEAP_PER_SOURCE_BYTE = 8 };

struct scripting {
    struct interpreter interpreter;
    struct script_cache cache;
};

static struct scripting *scripting_of(struct broker *broker)
{
    if (UNLIKELY(!broker->scripting)) {
        struct scripting *scripting = broker->scripting = memory_alloc(sizeof *scripting);
        interpreter_init(&scripting->interpreter, broker);
        runner_open(&scripting->interpreter);
        cache_init(&scripting->cache, &scripting->interpreter);
    }
    return broker->scripting;
}

void scripting_close(struct broker *broker)
{
    if (!broker->scripting)
        return;
    cache_close(&broker->scripting->cache);
    interpreter_close(&broker->scripting->interpreter);
    free(broker->scripting);
    broker->scripting = NULL;
    broker->script_count = broker->lua_bytes = 0;
}

/* LuaJIT's heap seldom shrinks, so one that a script has swollen is replaced. */
static void tidy(struct scripting *scripting)
{
    struct interpreter *interpreter = &scripting->interpreter;
    struct script_cache *cache = &scripting->cache;
    size_t source_bytes = cache->kept_bytes + cache->evictable_bytes;
    if (UNLIKELY(interpreter->peak_bytes > IDLE_HEAP_BYTES + HEAP_PER_SOURCE_BYTE * source_bytes)) {
        struct broker *broker = interpreter->broker;
        interpreter_close(interpreter);
        interpreter_init(interpreter, broker);
        runner_open(interpreter);
        cache_forget_functions(cache);
    }
    interpreter_tidy(interpreter);
}

static bool read_key_count(struct call *call, size_t *key_count)
{
    int64_t count;
    if (!call_integer(call, 2, &count, NULL))
        return false;
    if (count < 0 || (size_t)count > call->argc - FIRST_KEY_INDEX) {
        reply_error(call, count < 0 ? "ERR Number of keys can't be negative"
                                    : "ERR Number of keys can't be greater than number of args");
        return false;
    }
    *key_count = (size_t)count;
    return true;
}

static void run_script(struct call *call, struct script *script, const struct sha *sha,
                       size_t key_count)
{
    struct scripting *scripting = call->broker->scripting;
    bool may_write = call->entry->command.flags & COMMAND_MAY_WRITE;
    bool says_it_writes = (script->flags & SCRIPT_DECLARED) && !(script->flags & SCRIPT_NO_WRITES);
    struct run run = {
        .call = call,
        .sha = sha->digits,
        .key_count = key_count,
        .protocol = 2,
        .read_only = !may_write || (script->flags & SCRIPT_NO_WRITES),
        .may_grow = !call->broker->out_of_memory || (script->flags & SCRIPT_ALLOW_OOM),
        .ceiling_bytes = growth_ceiling(call->broker, call_logged_bytes(call)),
        .may_cross_slots =
            !(script->flags & SCRIPT_DECLARED) || (script->flags & SCRIPT_ALLOW_CROSS_SLOT),
    };
    if (call->broker->router) {
        if (script->flags & SCRIPT_NO_CLUSTER)
            return reply_error(call,
                               "ERR Can not run script on cluster, 'no-cluster' flag is set.");
        run.slot = command_slot(&call->entry->command, call->argv, call->argc);
    }
    if (says_it_writes && !may_write)
        return reply_error(call,
                           "ERR Can not execute a script with write flag using *_ro command.");
    if (says_it_writes && !run.may_grow)
        return reply_error(call, ERR_OUT_OF_MEMORY);
    if (cache_prepare(&scripting->cache, call, script))
        runner_run(&scripting->interpreter, script, &run);
}

static void eval(struct call *call)
{
    size_t key_count;
    if (!read_key_count(call, &key_count))
        return;
    struct scripting *scripting = scripting_of(call->broker);
    struct sha sha = sha_of(call->argv[1]);
    struct script *script = cache_load(&scripting->cache, call, &sha, call->argv[1], false);
    if (script)
        run_script(call, script, &sha, key_count);
    tidy(scripting);
}

static void evalsha(struct call *call)
{
    struct sha sha;
    size_t key_count;
    if (!sha_parse(call->argv[1], &sha))
        return reply_error(call, ERR_NO_SCRIPT);
    if (!read_key_count(call, &key_count))
        return;
    struct scripting *scripting = scripting_of(call->broker);
    struct script *script = cache_find(&scripting->cache, &sha);
    if (!script)
        return reply_error(call, ERR_NO_SCRIPT);
    run_script(call, script, &sha, key_count);
    tidy(scripting);
}

static void script_load(struct call *call)
{
    struct scripting *scripting = scripting_of(call->broker);
    struct sha sha = sha_of(call->argv[2]);
    if (cache_load(&scripting->cache, call, &sha, call->argv[2], true))
        reply_string(call, sha.digits);
    tidy(scripting);
}

static void script_exists(struct call *call)
{
    struct script_cache *cache = &scripting_of(call->broker)->cache;
    reply_array(call, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++) {
        struct sha sha;
        reply_integer(call, sha_parse(call->argv[i], &sha) && cache_find(cache, &sha));
    }
}

static void script_flush(struct call *call)
{
    if (call->argc > 3 ||
        (call->argc == 3 && !slice_is(call->argv[2], "sync") && !slice_is(call->argv[2], "async")))
        return reply_error(call, "ERR SCRIPT FLUSH only support SYNC|ASYNC option");
    scripting_close(call->broker);
    reply_ok(call);
}

static void script_kill(struct call *call)
{
    struct interpreter *interpreter = &scripting_of(call->broker)->interpreter;
    if (!interpreter->run)
        return reply_error(call, "NOTBUSY No scripts in execution right now.");
    if (interpreter->run->wrote)
        return reply_error(call, "UNKILLABLE Sorry the script already executed write commands "
                                 "against the dataset. You can either wait the script termination "
                                 "or kill the server in a hard way using the SHUTDOWN NOSAVE "
                                 "command.");
    interpreter->halt = HALT_KILLED;
    reply_ok(call);
}

static const struct command script_subcommands[] = {
    {"load", script_load, 3, COMMAND_NOSCRIPT, CATEGORY_SCRIPTING, .syntax = "script",
     .summary = "Compiles and keeps a script, and gives its SHA-1."},
    {"exists", script_exists, -3, COMMAND_NOSCRIPT, CATEGORY_SCRIPTING, .syntax = "sha1 [sha1 ...]",
     .summary = "Says which of the scripts are known."},
    {"flush", script_flush, -2, COMMAND_NOSCRIPT, CATEGORY_SCRIPTING, .syntax = "[ASYNC|SYNC]",
     .summary = "Forgets every script."},
    {"kill", script_kill, 2, COMMAND_NOSCRIPT | COMMAND_WHILE_BUSY, CATEGORY_SCRIPTING,
     .syntax = "", .summary = "Ends a slow script, unless it has written."},
    HELP_SUBCOMMAND,
    {0},
};

#define EVAL(name, run, flags, first)                              \
    name, run, -3, COMMAND_NOSCRIPT | (flags), CATEGORY_SCRIPTING, \
        .syntax = first " numkeys [key [key ...]] [arg [arg ...]]", .key_count_at = 2

const struct command script_commands[] = {
    {EVAL("eval", eval, COMMAND_MAY_WRITE, "script"), .summary = "Runs a Lua script."},
    {EVAL("evalsha", evalsha, COMMAND_MAY_WRITE, "sha1"),
     .summary = "Runs a known script, named by its SHA-1."},
    {EVAL("eval_ro", eval, COMMAND_READONLY, "script"),
     .summary = "Runs a Lua script that may not write."},
    {EVAL("evalsha_ro", evalsha, COMMAND_READONLY, "sha1"),
     .summary = "Runs a known script that may not write."},
    {"script", NULL, -2, .syntax = "", .summary = "Manages Lua scripts.",
     .subcommands = script_subcommands},
    {0},
};
