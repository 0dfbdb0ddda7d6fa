/* redis.call and its kin. */
#include <math.h>

#include "broker/commands/connection.h"
#include "broker/core/access.h"
#include "broker/core/admission.h"
#include "broker/core/disk_room.h"
#include "broker/core/dispatch.h"
#include "broker/core/growth.h"
#include "broker/core/router.h"
#include "broker/core/unknown_commands.h"
#include "broker/script/libraries.h"
#include "broker/script/sha.h"
#include "broker/script/values.h"
#include "store/base/number.h"

enum { REPL_NONE, REPL_AOF, REPL_REPLICA, REPL_ALL };

static int raise_error(lua_State *lua, const char *message)
{
    value_push_error(lua, slice_of(message), false);
    return lua_error(lua);
}

static char *write_argument(char *out, lua_Number number)
{
    int64_t whole = integer_of(number);
    bool is_whole = (lua_Number)whole == number && fabs(number) <= 0x1p62;
    return is_whole ? number_write(out, whole) : number_write_double(out, number);
}

/* Makes a call of the arguments on the stack, which must stay there. Returns an error, or NULL. */
static inline const char *read_call(lua_State *lua, struct interpreter *interpreter,
                                    struct call *call)
{
    int count = lua_gettop(lua);
    if (UNLIKELY(count == 0))
        return "ERR Please specify at least one argument for this redis lib call";
    buffer_clear(&interpreter->scratch);
    struct slice *argv = buffer_extend(&interpreter->scratch,
                                       count * (sizeof(struct slice) + NUMBER_DOUBLE_MAX_BYTES));
    char *digits = (char *)(argv + count);
    for (int i = 0; i < count; i++) {
        int type = lua_type(lua, i + 1);
        if (LIKELY(type == LUA_TSTRING)) {
            argv[i] = to_slice(lua, i + 1);
        } else if (type == LUA_TNUMBER) {
            char *end = write_argument(digits, lua_tonumber(lua, i + 1));
            argv[i] = (struct slice){digits, (size_t)(end - digits)};
            digits = end;
        } else {
            return "ERR Lua redis lib command arguments must be strings or integers";
        }
    }
    *call = call_nested(interpreter->run->call, &interpreter->reply.encoder, argv, (size_t)count);
    return NULL;
}

static const char *slot_refusal(struct run *run, const struct call *call)
{
    struct router *router = call->broker->router;
    int slot = command_slot(&call->entry->command, call->argv, call->argc);
    const char *error = router->route_scripted(router, call, slot);
    if (error || run->may_cross_slots)
        return error;
    if (slots_join(run->slot, slot) == MANY_SLOTS)
        return "ERR Script attempted to access keys that do not hash to the same slot";
    run->slot = slots_join(run->slot, slot);
    return NULL;
}

/* Resolves the call. Returns why this script may not make it, which may be in `text`, or NULL. */
static const char *refusal(struct run *run, struct call *call, struct buffer *text)
{
    enum resolution resolution = call_resolve(call);
    if (UNLIKELY(resolution == WRONG_ARITY))
        return "ERR Wrong number of args calling Redis command from script";
    if (UNLIKELY(resolution != RESOLVED))
        return "ERR Unknown Redis command called from script";
    const struct command *command = &call->entry->command;
    if (UNLIKELY(command->flags & COMMAND_NOSCRIPT))
        return "ERR This Redis command is not allowed from script";
    if (UNLIKELY(call->client->permissions) && !call_is_permitted(call, ROUTE_SCRIPT, text))
        return text->data;
    bool publishes = command->channels.first > 0;
    if (run->read_only && ((command->flags & COMMAND_WRITE) || publishes))
        return "ERR Write commands are not allowed from read-only scripts.";
    if (UNLIKELY(call->broker->standing.write_refusal) && (command->flags & COMMAND_WRITE))
        return call->broker->standing.write_refusal;
    const char *misrouted = UNLIKELY(call->broker->router) ? slot_refusal(run, call) : NULL;
    if (misrouted)
        return misrouted;
    if (UNLIKELY(!run->may_grow) && !run->wrote && (command->flags & COMMAND_GROWS))
        return ERR_OUT_OF_MEMORY;
    if (!(command->flags & COMMAND_WRITE))
        return NULL;
    /* Its arguments may be one string many times over. They are stored, and logged. */
    if (UNLIKELY(growth_used_bytes(call->broker) + 2 * call_logged_bytes(call) >
                 run->ceiling_bytes))
        return ERR_OUTGROWN;
    if (!run->wrote && !disk_room_for_script(run->call, call))
        return ERR_DISK_FULL;
    return NULL;
}

/* Pushes the reply, and returns false if it is an error. */
static bool run_command(lua_State *lua)
{
    struct interpreter *interpreter = interpreter_of(lua);
    struct run *run = interpreter->run;
    if (UNLIKELY(interpreter->halt))
        script_halt(lua, interpreter->halt);
    struct call call;
    const char *error = read_call(lua, interpreter, &call);
    if (UNLIKELY(error)) {
        value_push_error(lua, slice_of(error), false);
        return false;
    }

    recording_restart(&interpreter->reply, run->protocol, interpreter->limit_bytes);
    struct buffer text = {0};
    error = refusal(run, &call, &text);
    if (LIKELY(!error)) {
        run->wrote |= (call.entry->command.flags & COMMAND_WRITE) != 0;
        dispatch_nested(&call);
    } else {
        if (call.entry)
            call.entry->stats.rejected++;
        else
            unknown_command_note(&call);
        reply_error(&call, error);
        buffer_close(&text);
    }
    if (UNLIKELY(interpreter->reply.overflowed))
        script_halt(lua, HALT_MEMORY);
    /* The hook counts instructions, and this one may have taken long. */
    if (!error && !(call.entry->command.flags & COMMAND_FAST))
        script_check(lua);
    lua_settop(lua, 0);
    value_push(lua, &interpreter->reply);
    return !call.failed;
}

static int redis_call(lua_State *lua)
{
    return run_command(lua) ? 1 : lua_error(lua);
}

static int redis_pcall(lua_State *lua)
{
    run_command(lua);
    return 1;
}

static int acl_check_cmd(lua_State *lua)
{
    struct call call;
    const char *error = read_call(lua, interpreter_of(lua), &call);
    if (error)
        return raise_error(lua, error);
    enum resolution resolution = call_resolve(&call);
    if (resolution == WRONG_ARITY)
        return raise_error(lua, "ERR Wrong number of args for redis.acl_check_cmd()");
    if (resolution != RESOLVED)
        return raise_error(lua, "ERR Invalid command passed to redis.acl_check_cmd()");
    lua_pushboolean(lua, client_may_run(call.client, call.entry, call.argv, call.argc));
    return 1;
}

/* If not, pushes an error. */
static bool has_one_string(lua_State *lua)
{
    if (lua_gettop(lua) == 1 && lua_type(lua, 1) == LUA_TSTRING)
        return true;
    value_push_error(lua, SLICE("ERR wrong number or type of arguments"), false);
    return false;
}

static int status_reply(lua_State *lua)
{
    if (has_one_string(lua))
        value_push_tagged(lua, "ok", to_slice(lua, 1));
    return 1;
}

/* The first of several words is the error's code. */
static int error_reply(lua_State *lua)
{
    if (!has_one_string(lua))
        return 1;
    const char *text = lua_tostring(lua, 1);
    text += *text == '-';
    struct slice message =
        slice_of(strchr(text, ' ') ? text : lua_pushfstring(lua, "ERR %s", text));
    while (strchr("\r\n", message.data[message.size - 1]))
        message.size--;
    value_push_error(lua, message, false);
    return 1;
}

static int sha1hex(lua_State *lua)
{
    if (lua_gettop(lua) != 1)
        return raise_error(lua, "ERR wrong number of arguments");
    lua_pushstring(lua, sha_of(to_slice(lua, 1)).digits);
    return 1;
}

static int write_log(lua_State *lua)
{
    int count = lua_gettop(lua);
    if (count < 2)
        return raise_error(lua, "ERR redis.log() requires two arguments or more.");
    if (!lua_isnumber(lua, 1))
        return raise_error(lua, "ERR First argument must be a number (log level).");
    int64_t level = integer_of(lua_tonumber(lua, 1));
    if (level < LEVEL_DEBUG || level > LEVEL_WARNING)
        return raise_error(lua, "ERR Invalid log level.");

    enum { LINE_MAX_BYTES = 4096 };
    struct interpreter *interpreter = interpreter_of(lua);
    struct buffer *line = &interpreter->scratch;
    buffer_clear(line);
    for (int i = 2; i <= count && buffer_size(line) < LINE_MAX_BYTES; i++)
        if (lua_isstring(lua, i))
            buffer_printf(line, " %.*s", LINE_MAX_BYTES, lua_tostring(lua, i));
    logger_write(interpreter->broker->logger, (enum log_level)level, "Script says:%.*s",
                 SLICE_FORMAT(buffer_slice(line), LINE_MAX_BYTES));
    return 0;
}

static int setresp(lua_State *lua)
{
    if (lua_gettop(lua) != 1)
        return raise_error(lua, "ERR redis.setresp() requires one argument.");
    int64_t protocol = integer_of(lua_tonumber(lua, 1));
    if (protocol != 2 && protocol != 3)
        return raise_error(lua, "ERR RESP version must be 2 or 3.");
    interpreter_of(lua)->run->protocol = (int)protocol;
    return 0;
}

/* Every write is logged, whatever the script asks. */
static int set_repl(lua_State *lua)
{
    if (lua_gettop(lua) != 1)
        return raise_error(lua, "ERR redis.set_repl() requires one argument.");
    if (integer_of(lua_tonumber(lua, 1)) & ~REPL_ALL)
        return raise_error(lua, "ERR Invalid replication flags. "
                                "Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.");
    return 0;
}

static int replicate_commands(lua_State *lua)
{
    lua_pushboolean(lua, true);
    return 1;
}

/* One byte for each part. */
static lua_Integer version_number(const char *version)
{
    lua_Integer number = 0, part = 0;
    for (; *version; version++) {
        if (*version == '.')
            number = (number + part) << 8;
        part = *version == '.' ? 0 : part * 10 + (*version - '0');
    }
    return number + part;
}

void library_redis(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"call", redis_call},
        {"pcall", redis_pcall},
        {"acl_check_cmd", acl_check_cmd},
        {"status_reply", status_reply},
        {"error_reply", error_reply},
        {"sha1hex", sha1hex},
        {"log", write_log},
        {"setresp", setresp},
        {"set_repl", set_repl},
        {"replicate_commands", replicate_commands},
        {0},
    };
    const struct {
        const char *name;
        lua_Integer value;
    } constants[] = {
        {"LOG_DEBUG", LEVEL_DEBUG},
        {"LOG_VERBOSE", LEVEL_VERBOSE},
        {"LOG_NOTICE", LEVEL_NOTICE},
        {"LOG_WARNING", LEVEL_WARNING},
        {"REPL_NONE", REPL_NONE},
        {"REPL_AOF", REPL_AOF},
        {"REPL_SLAVE", REPL_REPLICA},
        {"REPL_REPLICA", REPL_REPLICA},
        {"REPL_ALL", REPL_ALL},
        {"REDIS_VERSION_NUM", version_number(COMPATIBLE_REDIS_VERSION)},
    };
    luaL_setfuncs(lua, functions, 0);
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        lua_pushinteger(lua, constants[i].value);
        lua_setfield(lua, -2, constants[i].name);
    }
    lua_pushliteral(lua, COMPATIBLE_REDIS_VERSION);
    lua_setfield(lua, -2, "REDIS_VERSION");
}
