/* Setting and reading keys' deadlines. */
#include "broker/commands/commands.h"
#include "broker/commands/deadline.h"

struct conditions {
    bool if_none, if_any, if_later, if_sooner;
};

static bool read_conditions(struct call *call, struct conditions *wanted)
{
    for (size_t i = 3; i < call->argc && !call->failed; i++) {
        struct slice option = call->argv[i];
        if (slice_is(option, "nx"))
            wanted->if_none = true;
        else if (slice_is(option, "xx"))
            wanted->if_any = true;
        else if (slice_is(option, "gt"))
            wanted->if_later = true;
        else if (slice_is(option, "lt"))
            wanted->if_sooner = true;
        else
            reply_errorf(call, "ERR Unsupported option %.*s",
                         SLICE_FORMAT(option, QUOTED_MAX_BYTES));
    }
    if (call->failed)
        return false;
    if (wanted->if_none && (wanted->if_any || wanted->if_later || wanted->if_sooner))
        reply_error(call, "ERR NX and XX, GT or LT options at the same time are not compatible");
    else if (wanted->if_later && wanted->if_sooner)
        reply_error(call, "ERR GT and LT options at the same time are not compatible");
    return !call->failed;
}

/* A key with no deadline counts as expiring later than any. */
static bool are_met(struct conditions wanted, const struct key *key, int64_t deadline_ms)
{
    if (!key->expires_ms)
        return !wanted.if_any && !wanted.if_later;
    return !wanted.if_none && (!wanted.if_later || deadline_ms > key->expires_ms) &&
           (!wanted.if_sooner || deadline_ms < key->expires_ms);
}

static void set_deadline(struct call *call, enum deadline_form form)
{
    struct conditions wanted = {0};
    int64_t deadline_ms;
    if (!read_conditions(call, &wanted) || !call_deadline(call, 2, form, &deadline_ms))
        return;
    struct key *key = call_lookup(call, call->argv[1]);
    bool applies = key && are_met(wanted, key, deadline_ms);
    if (applies)
        deadline_apply(call, key, deadline_ms);
    reply_integer(call, applies);
}

static void show_deadline(struct call *call, enum deadline_form form)
{
    const struct key *key = call_peek(call, call->argv[1]);
    if (!key || !key->expires_ms)
        return reply_integer(call, key ? -1 : -2);
    bool from_now = form == DEADLINE_IN_SECONDS || form == DEADLINE_IN_MS;
    bool in_seconds = form == DEADLINE_IN_SECONDS || form == DEADLINE_AT_SECONDS;
    int64_t ms = key->expires_ms - (from_now ? call->now_ms : 0);
    reply_integer(call, in_seconds ? ms / 1000 + (ms % 1000 >= 500) : ms);
}

static void persist(struct call *call)
{
    struct key *key = call_lookup(call, call->argv[1]);
    reply_integer(call, key && deadline_remove(call, key));
}

#define IN_FORM(setter, getter, form)     \
    static void setter(struct call *call) \
    {                                     \
        set_deadline(call, form);         \
    }                                     \
    static void getter(struct call *call) \
    {                                     \
        show_deadline(call, form);        \
    }

IN_FORM(expire, ttl, DEADLINE_IN_SECONDS)
IN_FORM(pexpire, pttl, DEADLINE_IN_MS)
IN_FORM(expireat, expiretime, DEADLINE_AT_SECONDS)
IN_FORM(pexpireat, pexpiretime, DEADLINE_AT_MS)

#define SETS COMMAND_WRITE | COMMAND_FAST, CATEGORY_KEYSPACE, KEYS_BETWEEN(1, 1)
#define SHOWS COMMAND_READONLY | COMMAND_FAST, CATEGORY_KEYSPACE, KEYS_BETWEEN(1, 1)
#define CONDITIONS " [NX | XX | GT | LT]"

const struct command expire_commands[] = {
    {"expire", expire, -3, SETS, .syntax = "key seconds" CONDITIONS,
     .summary = "Makes a key expire after so many seconds."},
    {"pexpire", pexpire, -3, SETS, .syntax = "key milliseconds" CONDITIONS,
     .summary = "Makes a key expire after so many milliseconds."},
    {"expireat", expireat, -3, SETS, .syntax = "key unix-seconds" CONDITIONS,
     .summary = "Makes a key expire at a Unix time in seconds."},
    {"pexpireat", pexpireat, -3, SETS, .syntax = "key unix-milliseconds" CONDITIONS,
     .summary = "Makes a key expire at a Unix time in milliseconds."},
    {"persist", persist, 2, SETS, .syntax = "key", .summary = "Takes a key's deadline away."},
    {"ttl", ttl, 2, SHOWS, .syntax = "key", .summary = "Gives the seconds that a key has left."},
    {"pttl", pttl, 2, SHOWS, .syntax = "key",
     .summary = "Gives the milliseconds that a key has left."},
    {"expiretime", expiretime, 2, SHOWS, .syntax = "key",
     .summary = "Gives a key's deadline as a Unix time in seconds."},
    {"pexpiretime", pexpiretime, 2, SHOWS, .syntax = "key",
     .summary = "Gives a key's deadline as a Unix time in milliseconds."},
    {0},
};
