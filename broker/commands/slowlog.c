/* SLOWLOG. */
#include "broker/commands/commands.h"
#include "broker/core/call.h"
#include "store/base/varint.h"

static void reply_entry(struct call *call, const struct slow_entry *entry)
{
    reply_array(call, 6);
    reply_integer(call, (int64_t)entry->id);
    reply_integer(call, entry->unix_seconds);
    reply_integer(call, entry->took_us);
    reply_array(call, entry->argc);
    for (struct slice rest = buffer_slice(&entry->words), word; varint_take_bytes(&rest, &word);)
        reply_bulk(call, word);
}

static void run_get(struct call *call)
{
    int64_t wanted = 10;
    if (call->argc > 3)
        return reply_subcommand_syntax(call);
    if (call->argc == 3 && !call_integer_in(call, 2, -1, INT64_MAX, &wanted,
                                            "ERR count should be greater than or equal to -1"))
        return;
    const struct slowlog *slowlog = &call->broker->slowlog;
    const struct slow_entry *entries = buffer_begin(&slowlog->entries);
    size_t length = slowlog_length(slowlog), count = MIN_OF(length, (size_t)wanted);
    reply_array(call, count);
    for (size_t i = 1; i <= count; i++)
        reply_entry(call, &entries[length - i]);
}

static void run_len(struct call *call)
{
    reply_integer(call, (int64_t)slowlog_length(&call->broker->slowlog));
}

static void run_reset(struct call *call)
{
    slowlog_trim(&call->broker->slowlog, 0);
    reply_ok(call);
}

static const struct command subcommands[] = {
    {"get", run_get, -2, COMMAND_ADMIN, .syntax = "[count]",
     .summary = "Gives the latest slow commands: 10 unless told, or all for -1."},
    {"len", run_len, 2, COMMAND_ADMIN, .syntax = "", .summary = "Counts the entries."},
    {"reset", run_reset, 2, COMMAND_ADMIN, .syntax = "", .summary = "Drops the entries."},
    HELP_SUBCOMMAND,
    {0},
};

const struct command slowlog_commands[] = {
    {"slowlog", NULL, -2, .syntax = "", .summary = "Shows the commands that took long.",
     .subcommands = subcommands},
    {0},
};
