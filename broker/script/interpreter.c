#include "broker/script/interpreter.h"

#include <inttypes.h>
#include <luajit.h>
#include <msgpack.h>
#include <sodium.h>
#include <stdlib.h>

#define NO_LIMIT (SIZE_MAX / 4)
#define STACK_MAX_BYTES MIB
#define KEPT_BUFFER_BYTES (256 * KIB)
#define IDLE_GARBAGE_BYTES (8 * MIB)

enum { INSTRUCTIONS_PER_CHECK = 1000, SERVE_EVERY_US = 1000 };

static void on_count(lua_State *lua, UNUSED lua_Debug *event)
{
    script_check(lua);
}

static void set_alarm(struct interpreter *interpreter, bool alarmed)
{
    interpreter->alarmed = alarmed;
    lua_sethook(interpreter->lua, on_count, LUA_MASKCOUNT, alarmed ? 1 : INSTRUCTIONS_PER_CHECK);
}

/* LuaJIT cannot collect garbage in the middle of an allocation. So one that passes the limit
 * succeeds, up to twice the limit, and the next instruction finds out how much is alive. */
static void *allocate(void *context, void *memory, size_t old_size, size_t size)
{
    struct interpreter *interpreter = context;
    size_t used_bytes = interpreter->used_bytes - old_size + size;
    if (UNLIKELY(used_bytes > interpreter->collect_bytes) && size > old_size) {
        if (!interpreter->alarmed)
            set_alarm(interpreter, true);
        if (used_bytes > 2 * interpreter->limit_bytes) {
            interpreter->halt = HALT_MEMORY;
            return NULL;
        }
    }
    memory = interpreter->allocate(interpreter->heap, memory, old_size, size);
    if (LIKELY(memory || size == 0))
        interpreter->used_bytes = used_bytes;
    interpreter->peak_bytes = MAX_OF(interpreter->peak_bytes, interpreter->used_bytes);
    return memory;
}

/* Each cycle only halves LuaJIT's own buffers. */
static void collect_garbage(struct interpreter *interpreter, lua_State *lua)
{
    do {
        interpreter->settled_bytes = interpreter->used_bytes;
        lua_gc(lua, LUA_GCCOLLECT, 0);
    } while (interpreter->used_bytes + interpreter->used_bytes / 8 < interpreter->settled_bytes);
    interpreter->settled_bytes = interpreter->used_bytes;
}

void interpreter_init(struct interpreter *interpreter, struct broker *broker)
{
    lua_State *lua = luaL_newstate();
    *interpreter = (struct interpreter){
        .lua = lua,
        .broker = broker,
        .collect_bytes = NO_LIMIT,
        .unpacked = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE),
    };
    if (!lua || !interpreter->unpacked) {
        logger_write(broker->logger, LEVEL_WARNING, "Out of memory starting Lua");
        abort();
    }
    /* Compiled code would never call the hook. */
    luaJIT_setmode(lua, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_OFF);
    interpreter->used_bytes =
        (size_t)lua_gc(lua, LUA_GCCOUNT, 0) * KIB + (size_t)lua_gc(lua, LUA_GCCOUNTB, 0);
    interpreter->allocate = lua_getallocf(lua, &interpreter->heap);
    lua_setallocf(lua, allocate, interpreter);
    set_alarm(interpreter, false);
    randombytes_buf(interpreter->seed, sizeof interpreter->seed);
}

void interpreter_close(struct interpreter *interpreter)
{
    /* LuaJIT unmaps its heap only if it finds its own allocator in place. */
    lua_setallocf(interpreter->lua, interpreter->allocate, interpreter->heap);
    lua_close(interpreter->lua);
    msgpack_zone_free(interpreter->unpacked);
    buffer_close(&interpreter->reply.items);
    buffer_close(&interpreter->scratch);
}

size_t interpreter_memory_limit(const struct broker *broker)
{
    size_t limit_bytes = (size_t)broker->config->script_memory_bytes;
    return limit_bytes ? MIN_OF(limit_bytes, NO_LIMIT) : NO_LIMIT;
}

void interpreter_enter(struct interpreter *interpreter, struct run *run)
{
    const struct broker *broker = interpreter->broker;
    interpreter->limit_bytes = interpreter->collect_bytes = interpreter_memory_limit(broker);
    interpreter->run = run;
    if (run) {
        run->began_us = broker->clock->steady_us(broker->clock);
        run->stack_base = (uintptr_t)__builtin_frame_address(0);
    }
}

const char *interpreter_leave(struct interpreter *interpreter)
{
    static const char *const errors[] = {
        [HALT_KILLED] = "ERR Script killed by user with SCRIPT KILL...",
        [HALT_MEMORY] = "ERR Script needs more memory than 'script-memory-limit' allows",
        [HALT_TOO_DEEP] = "ERR C stack overflow",
    };
    const char *error = errors[interpreter->halt];
    interpreter->halt = HALT_NONE;
    interpreter->run = NULL;
    interpreter->collect_bytes = NO_LIMIT;
    if (UNLIKELY(interpreter->alarmed))
        set_alarm(interpreter, false);
    return error;
}

void interpreter_tidy(struct interpreter *interpreter)
{
    size_t garbage_bytes = MIN_OF(IDLE_GARBAGE_BYTES, interpreter->limit_bytes / 2);
    if (UNLIKELY(interpreter->used_bytes > 2 * interpreter->settled_bytes + garbage_bytes))
        collect_garbage(interpreter, interpreter->lua);
    if (UNLIKELY(interpreter->reply.items.capacity > KEPT_BUFFER_BYTES))
        buffer_close(&interpreter->reply.items);
    if (UNLIKELY(interpreter->scratch.capacity > KEPT_BUFFER_BYTES))
        buffer_close(&interpreter->scratch);
    msgpack_zone_clear(interpreter->unpacked);
    interpreter->broker->lua_bytes = interpreter->used_bytes;
}

int script_halt(lua_State *lua, enum halt reason)
{
    struct interpreter *interpreter = interpreter_of(lua);
    interpreter->halt = reason;
    set_alarm(interpreter, true);
    lua_pushnil(lua);
    return lua_error(lua);
}

void script_reserve(lua_State *lua, size_t bytes)
{
    struct interpreter *interpreter = interpreter_of(lua);
    if (LIKELY(interpreter->used_bytes + bytes <= interpreter->collect_bytes))
        return;
    collect_garbage(interpreter, lua);
    size_t alive_bytes = interpreter->used_bytes + bytes, limit_bytes = interpreter->limit_bytes;
    if (alive_bytes > limit_bytes)
        script_halt(lua, HALT_MEMORY);
    /* Otherwise a script just under the limit would do nothing but collect. */
    interpreter->collect_bytes = MAX_OF(limit_bytes, alive_bytes + limit_bytes / 8);
}

/* LuaJIT does not count how deep C functions and coroutines nest. */
void script_check_depth(lua_State *lua)
{
    uintptr_t base = interpreter_of(lua)->run->stack_base;
    if (UNLIKELY((uintptr_t)__builtin_frame_address(0) + STACK_MAX_BYTES < base))
        script_halt(lua, HALT_TOO_DEEP);
}

static void serve_others_if_slow(struct broker *broker, struct run *run)
{
    int64_t threshold_ms = broker->config->busy_reply_threshold_ms;
    int64_t now_us = broker->clock->steady_us(broker->clock);
    int64_t elapsed_ms = (now_us - run->began_us) / 1000;
    if (LIKELY(elapsed_ms < threshold_ms) || threshold_ms == 0 || now_us < run->serve_us)
        return;
    if (!run->slow)
        client_log(run->call->client,
                   "has been running script %s for %" PRId64 " ms. Others get BUSY until it ends",
                   run->sha, elapsed_ms);
    run->slow = true;
    broker_serve_while_busy(broker);
    run->serve_us = broker->clock->steady_us(broker->clock) + SERVE_EVERY_US;
}

void script_check(lua_State *lua)
{
    struct interpreter *interpreter = interpreter_of(lua);
    if (!interpreter->halt)
        serve_others_if_slow(interpreter->broker, interpreter->run);
    if (UNLIKELY(interpreter->halt))
        script_halt(lua, interpreter->halt);
    script_check_depth(lua);
    if (UNLIKELY(interpreter->alarmed)) {
        script_reserve(lua, 0);
        set_alarm(interpreter, false);
    }
}
