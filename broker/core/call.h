/* One run of one command: what a handler is given, and how it reads arguments and replies.
 *
 * A handler checks everything that can refuse the command, then changes the keyspace, and gives
 * exactly one reply. */
#pragma once

#include "broker/core/client.h"

struct call {
    struct slice *argv; /* argv[0] is the command's name; the arity has been checked */
    size_t argc;
    struct encoder *encoder;
    struct broker *broker;
    struct client *client;
    struct database *database;
    struct command_entry *entry;
    struct arena *scratch; /* freed when the command ends */
    int64_t now_ms;        /* Unix time; it stands still during a command */
    bool may_block;
    bool awaits_room; /* on the disk, which a checkpoint is making */
    bool blocked;
    bool is_resumed;    /* it has blocked before */
    bool failed;        /* an error was replied */
    bool postponed;     /* it counts as blocked, and is dispatched again: see cold.h */
    bool loaded_blocks; /* without waiting, so that the cache may be past its limit */
    bool noted_refund;
};

#define ERR_SYNTAX "ERR syntax error"
#define ERR_NOT_INTEGER "ERR value is not an integer or out of range"
#define ERR_NOT_POSITIVE "ERR value is out of range, must be positive"
#define ERR_NOT_FLOAT "ERR value is not a valid float"
#define ERR_WRONG_ARITY "ERR wrong number of arguments for '%s' command"
#define ERR_BUSY \
    "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."
#define ERR_NO_SUCH_KEY "ERR no such key"
#define ERR_WRONG_TYPE "WRONGTYPE Operation against a key holding the wrong kind of value"

/* How much of an argument an error quotes. */
enum { QUOTED_MAX_BYTES = 128 };

/* Replies. */

static inline void reply_bulk(struct call *call, struct slice bytes)
{
    call->encoder->as->bulk(call->encoder, bytes);
}

static inline void reply_string(struct call *call, const char *text)
{
    reply_bulk(call, slice_of(text));
}

static inline void reply_status(struct call *call, const char *text)
{
    call->encoder->as->text(call->encoder, TEXT_STATUS, slice_of(text));
}

static inline void reply_ok(struct call *call)
{
    reply_status(call, "OK");
}

/* Text meant for a person, as INFO gives. */
static inline void reply_verbatim(struct call *call, struct slice text)
{
    call->encoder->as->text(call->encoder, TEXT_VERBATIM, text);
}

static inline void reply_integer(struct call *call, int64_t value)
{
    call->encoder->as->integer(call->encoder, value);
}

void reply_double(struct call *call, double value);

static inline void reply_null(struct call *call)
{
    call->encoder->as->null(call->encoder, NULL_VALUE);
}

static inline void reply_null_array(struct call *call)
{
    call->encoder->as->null(call->encoder, NULL_ARRAY);
}

static inline void reply_array(struct call *call, size_t count)
{
    call->encoder->as->aggregate(call->encoder, AGGREGATE_ARRAY, count);
}

static inline void reply_map(struct call *call, size_t pairs)
{
    call->encoder->as->aggregate(call->encoder, AGGREGATE_MAP, pairs);
}

static inline void reply_set(struct call *call, size_t count)
{
    call->encoder->as->aggregate(call->encoder, AGGREGATE_SET, count);
}

static inline void reply_push(struct call *call, size_t count)
{
    call->encoder->as->aggregate(call->encoder, AGGREGATE_PUSH, count);
}

/* An array or a set of the strings in a buffer of struct slice. */
void reply_bulks(struct call *call, enum aggregate_kind kind, const struct buffer *strings);

static inline bool call_is_resp3(const struct call *call)
{
    return call->encoder->protocol == 3;
}

/* `message` begins with the error's code. */
void reply_error(struct call *call, const char *message);
PRINTF_LIKE(2) void reply_errorf(struct call *call, const char *format, ...);
void reply_wrong_arity(struct call *call);

/* For a check to return: replies with the error, and is false. */
static inline bool refuse(struct call *call, const char *message)
{
    reply_error(call, message);
    return false;
}

/* A copy in the call's scratch memory, for a message. */
const char *call_upper_case(struct call *call, struct slice word);

/* "unknown subcommand or wrong number of arguments", for a subcommand's own checks. */
void reply_subcommand_syntax(struct call *call);

/* The handler for any command's HELP: lists its subcommands from the table. */
void command_help(struct call *call);
#define HELP_SUBCOMMAND                                                            \
    {                                                                              \
        "help", command_help, 2, .syntax = "", .summary = "Lists the subcommands." \
    }

/* Arguments. Each of these replies with an error when it returns false; `message`, where it is
 * not NULL, replaces the usual one. */

bool call_integer(struct call *call, size_t index, int64_t *value, const char *message);
bool call_integer_in(struct call *call, size_t index, int64_t min, int64_t max, int64_t *value,
                     const char *message);

bool call_double(struct call *call, size_t index, double *value, const char *message);

/* A blocking timeout, in fractional seconds or whole milliseconds. 0 means none. */
bool call_timeout_seconds(struct call *call, size_t index, int64_t *timeout_ms);
bool call_timeout_ms(struct call *call, size_t index, int64_t *timeout_ms);

bool call_pattern_fits(struct call *call, size_t index);

/* A glob, for the caller to free; NULL if it is past the limit. */
struct glob *call_glob(struct call *call, size_t index);

/* A key of any type, or NULL. For a command that only reads, counts the hit or the miss. */
struct key *call_lookup(struct call *call, struct slice name);

/* Both count the hit or the miss, whatever the command. Only the first is a use of the key. */
struct key *call_read(struct call *call, struct slice name);
struct key *call_peek(struct call *call, struct slice name);

/* Looks up the key that an argument names, and sets `*key` to NULL if there is none.
 * Refuses a key of another type. */
bool call_find(struct call *call, size_t index, enum value_type type, struct key **key);
