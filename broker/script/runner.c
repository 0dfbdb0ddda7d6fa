#include "broker/script/runner.h"

#include "broker/script/sandbox.h"
#include "broker/script/values.h"

/* What stays on the interpreter's stack between scripts. */
enum { GLOBALS = 1, ERROR_HANDLER, BODY };

enum { BYTES_PER_ARGUMENT = 32, FRAMES_SEARCHED = 16 };

static int note_error_line(lua_State *lua)
{
    lua_Debug frame;
    for (int level = 0; level < FRAMES_SEARCHED && lua_getstack(lua, level, &frame); level++) {
        if (lua_getinfo(lua, "Sl", &frame) && strcmp(frame.source, "@" SCRIPT_CHUNK_NAME) == 0) {
            interpreter_of(lua)->run->error_line = frame.currentline;
            break;
        }
    }
    return 1;
}

static void set_arguments(lua_State *lua, const char *name, const struct slice *words, size_t count)
{
    lua_pushstring(lua, name);
    lua_createtable(lua, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        push_slice(lua, words[i]);
        lua_rawseti(lua, -2, (int)i + 1);
    }
    lua_rawset(lua, lua_upvalueindex(1));
}

/* Calls the script that it is given, and returns whether its result could be recorded. */
static int run_body(lua_State *lua)
{
    struct interpreter *interpreter = interpreter_of(lua);
    const struct run *run = interpreter->run;
    const struct slice *words = run->call->argv + FIRST_KEY_INDEX;
    size_t count = run->call->argc - FIRST_KEY_INDEX, bytes = count * BYTES_PER_ARGUMENT;
    for (size_t i = 0; i < count; i++)
        bytes += words[i].size;
    script_reserve(lua, bytes);
    set_arguments(lua, "KEYS", words, run->key_count);
    set_arguments(lua, "ARGV", words + run->key_count, count - run->key_count);

    lua_call(lua, 0, 1);

    recording_restart(&interpreter->reply, run->protocol, interpreter->limit_bytes);
    bool recorded = value_record(lua, &interpreter->reply);
    if (interpreter->reply.overflowed)
        return script_halt(lua, HALT_MEMORY);
    lua_pushboolean(lua, recorded);
    return 1;
}

void runner_open(struct interpreter *interpreter)
{
    lua_State *lua = interpreter->lua;
    sandbox_open(lua);
    lua_pushcfunction(lua, note_error_line);
    lua_pushvalue(lua, GLOBALS);
    lua_pushcclosure(lua, run_body, 1);
}

/* Describes the thrown value on top of the stack. Returns whether errorstats has counted it. */
static bool describe_error(lua_State *lua, int missing_line, struct buffer *message)
{
    bool counted;
    const char *text = value_error(lua, &counted);
    if (text)
        buffer_printf(message, "%s", text);
    else if (lua_isstring(lua, -1) && missing_line)
        buffer_printf(message, "ERR " SCRIPT_CHUNK_NAME ":%d: %s", missing_line,
                      lua_tostring(lua, -1));
    else if (lua_isstring(lua, -1))
        buffer_printf(message, "ERR %s", lua_tostring(lua, -1));
    else if (lua_isboolean(lua, -1))
        buffer_printf(message, "ERR %s", lua_toboolean(lua, -1) ? "true" : "false");
    else
        buffer_printf(message, "ERR %s", lua_isnil(lua, -1) ? "nil" : "unknown error");
    return counted;
}

static void reply_failure(lua_State *lua, const struct script *script, const struct run *run,
                          const char *halted)
{
    /* After `return f()`, LuaJIT keeps no trace of the line that called f. */
    int missing_line = run->error_line || halted ? 0 : script->return_line;
    int line = run->error_line ? run->error_line : missing_line;
    struct buffer message = {0};
    bool counted = false;
    if (halted)
        buffer_printf(&message, "%s", halted);
    else
        counted = describe_error(lua, missing_line, &message);
    buffer_printf(&message, " script: %s", run->sha);
    if (line)
        buffer_printf(&message, ", on @" SCRIPT_CHUNK_NAME ":%d", line);
    buffer_printf(&message, ".");

    struct call *call = run->call;
    call->failed = true;
    if (counted)
        call->encoder->as->text(call->encoder, TEXT_ERROR, buffer_slice(&message));
    else
        reply_error(call, message.data);
    buffer_close(&message);
}

static void forget_arguments(lua_State *lua, const char *name)
{
    lua_pushstring(lua, name);
    lua_pushboolean(lua, false);
    lua_rawset(lua, GLOBALS);
}

void runner_run(struct interpreter *interpreter, const struct script *script, struct run *run)
{
    lua_State *lua = interpreter->lua;
    struct call *call = run->call;
    lua_pushvalue(lua, BODY);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, script->function);
    interpreter_enter(interpreter, run);
    int status = lua_pcall(lua, 1, 1, ERROR_HANDLER);
    const char *halted = interpreter_leave(interpreter);
    call->client->database = call->database;

    if (UNLIKELY(status != 0 || halted))
        reply_failure(lua, script, run, halted);
    else if (LIKELY(lua_toboolean(lua, -1)))
        recording_play(&interpreter->reply, call->encoder);
    else
        reply_error(call, "ERR reached lua stack limit");
    lua_settop(lua, BODY);
    forget_arguments(lua, "KEYS");
    forget_arguments(lua, "ARGV");
    sandbox_restore(interpreter, GLOBALS);
}
