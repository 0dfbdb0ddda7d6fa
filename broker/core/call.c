#include "broker/core/call.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "store/base/number.h"
#include "store/ds/glob.h"

void reply_bulks(struct call *call, enum aggregate_kind kind, const struct buffer *strings)
{
    const struct slice *each = buffer_begin(strings);
    size_t count = BUFFER_COUNT(strings, struct slice);
    call->encoder->as->aggregate(call->encoder, kind, count);
    enum { AHEAD = 16 };
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count)
            __builtin_prefetch(each[i + AHEAD].data);
        reply_bulk(call, each[i]);
    }
}

void reply_error(struct call *call, const char *message)
{
    call->failed = true;
    error_counts_add(&call->broker->stats.errors, slice_of(message));
    call->encoder->as->text(call->encoder, TEXT_ERROR, slice_of(message));
}

void reply_errorf(struct call *call, const char *format, ...)
{
    struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    reply_error(call, message.data);
    buffer_close(&message);
}

void reply_double(struct call *call, double value)
{
    char text[NUMBER_DOUBLE_MAX_BYTES];
    struct slice digits = {text, (size_t)(number_write_double(text, value) - text)};
    call->encoder->as->text(call->encoder, TEXT_DOUBLE, digits);
}

void reply_wrong_arity(struct call *call)
{
    reply_errorf(call, ERR_WRONG_ARITY, call->entry->full_name);
}

const char *call_upper_case(struct call *call, struct slice word)
{
    char *upper = arena_alloc(call->scratch, word.size + 1);
    for (size_t i = 0; i < word.size; i++)
        upper[i] = (char)toupper((uint8_t)word.data[i]);
    upper[word.size] = '\0';
    return upper;
}

void reply_subcommand_syntax(struct call *call)
{
    reply_errorf(
        call, "ERR unknown subcommand or wrong number of arguments for '%.*s'. Try %s HELP.",
        SLICE_FORMAT(call->argv[1], QUOTED_MAX_BYTES), call_upper_case(call, call->argv[0]));
}

void command_help(struct call *call)
{
    const struct command_entry *parent = command_find(&call->broker->commands, call->argv[0]);
    struct buffer line = {0};
    reply_array(call, 1 + 2 * parent->subcommand_count);
    buffer_printf(&line, "%s <subcommand> [<arg> ...]. The subcommands:",
                  call_upper_case(call, call->argv[0]));
    reply_status(call, line.data);
    for (size_t i = 0; i < parent->subcommand_count; i++) {
        const struct command *command = &parent->subcommands[i].command;
        buffer_clear(&line);
        buffer_printf(&line, "%s%s%s", call_upper_case(call, slice_of(command->name)),
                      *command->syntax ? " " : "", command->syntax);
        reply_status(call, line.data);
        buffer_clear(&line);
        buffer_printf(&line, "    %s", command->summary);
        reply_status(call, line.data);
    }
    buffer_close(&line);
}

bool call_integer(struct call *call, size_t index, int64_t *value, const char *message)
{
    return number_parse(call->argv[index], value) ||
           refuse(call, message ? message : ERR_NOT_INTEGER);
}

bool call_integer_in(struct call *call, size_t index, int64_t min, int64_t max, int64_t *value,
                     const char *message)
{
    if (!call_integer(call, index, value, message))
        return false;
    if (*value >= min && *value <= max)
        return true;
    if (message)
        return refuse(call, message);
    reply_errorf(call, "ERR value is out of range, value must between %" PRId64 " and %" PRId64,
                 min, max);
    return false;
}

bool call_double(struct call *call, size_t index, double *value, const char *message)
{
    return number_parse_double(call->argv[index], value) ||
           refuse(call, message ? message : ERR_NOT_FLOAT);
}

static bool check_timeout(struct call *call, int64_t timeout_ms)
{
    if (timeout_ms < 0)
        return refuse(call, "ERR timeout is negative");
    return timeout_ms <= INT64_MAX - call->now_ms || refuse(call, "ERR timeout is out of range");
}

bool call_timeout_seconds(struct call *call, size_t index, int64_t *timeout_ms)
{
    double seconds;
    if (!number_parse_double(call->argv[index], &seconds))
        return refuse(call, "ERR timeout is not a float or out of range");
    double ms = ceil(seconds * 1000);
    *timeout_ms = ms >= 0x1p63 ? INT64_MAX : ms < 0 ? -1 : (int64_t)ms;
    return check_timeout(call, *timeout_ms);
}

bool call_timeout_ms(struct call *call, size_t index, int64_t *timeout_ms)
{
    return call_integer(call, index, timeout_ms, "ERR timeout is not an integer or out of range") &&
           check_timeout(call, *timeout_ms);
}

bool call_pattern_fits(struct call *call, size_t index)
{
    if (call->argv[index].size <= GLOB_MAX_BYTES)
        return true;
    reply_errorf(call, "ERR pattern is longer than the limit of %d bytes", GLOB_MAX_BYTES);
    return false;
}

struct glob *call_glob(struct call *call, size_t index)
{
    return call_pattern_fits(call, index) ? glob_new(call->argv[index]) : NULL;
}

static struct key *count_read(struct call *call, struct slice name, struct key *key)
{
    if (UNLIKELY(call->client->load_waits > 0)) /* the first attempt has counted it */
        return key;
    call->broker->stats.key_hits += key != NULL;
    call->broker->stats.key_misses += key == NULL;
    if (!key)
        database_announce(call->database, name, EVENT_MISS, "keymiss");
    return key;
}

struct key *call_lookup(struct call *call, struct slice name)
{
    struct key *key = database_find(call->database, name);
    return call->entry->command.flags & COMMAND_READONLY ? count_read(call, name, key) : key;
}

struct key *call_read(struct call *call, struct slice name)
{
    return count_read(call, name, database_find(call->database, name));
}

struct key *call_peek(struct call *call, struct slice name)
{
    return count_read(call, name, database_peek(call->database, name));
}

bool call_find(struct call *call, size_t index, enum value_type type, struct key **key)
{
    *key = call_lookup(call, call->argv[index]);
    return !*key || (*key)->type == type || refuse(call, ERR_WRONG_TYPE);
}
