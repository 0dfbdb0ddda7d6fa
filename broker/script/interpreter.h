/* A Lua state, and the limits that it holds a script to: time, memory and the depth of the C stack.
 *
 * A Lua error unwinds through C functions, so one that may raise owns no memory: it borrows the
 * buffers here. */
#pragma once

#include <lauxlib.h>
#include <lua.h>

#include "broker/core/call.h"
#include "broker/script/recording.h"

/* Why a script is being ended. Once there is a reason, every instruction raises an error, so
 * neither pcall nor a coroutine can carry on. */
enum halt { HALT_NONE, HALT_KILLED, HALT_MEMORY, HALT_TOO_DEEP };

/* One run of one script. */
struct run {
    struct call *call;
    const char *sha;
    size_t key_count;
    int protocol; /* that redis.call speaks */
    int slot;     /* in a cluster, of the keys that it has declared or used; or NO_SLOT */
    bool read_only, may_grow, may_cross_slots, wrote;
    size_t ceiling_bytes; /* see core/growth.h */
    bool slow;            /* it is past busy-reply-threshold */
    int64_t began_us, serve_us;
    uintptr_t stack_base;
    int error_line; /* 0 if unknown */
    bool seeded;
    unsigned short seed[3];
};

struct interpreter {
    lua_State *lua;
    struct broker *broker;
    struct run *run; /* or NULL */
    enum halt halt;
    bool alarmed; /* the hook fires at the next instruction */

    lua_Alloc allocate; /* LuaJIT's own, which knows the addresses that it can use */
    void *heap;
    size_t used_bytes, peak_bytes;
    size_t limit_bytes;   /* for what is alive */
    size_t collect_bytes; /* past this, garbage is collected to see what is alive */
    size_t settled_bytes; /* in use after the last full collection */

    struct recording reply;
    struct buffer scratch;
    struct msgpack_zone *unpacked;
    bool json_stale; /* cjson holds a script's settings, or a large buffer */
    int pattern_steps;
    unsigned short seed[3];
};

void interpreter_init(struct interpreter *interpreter, struct broker *broker);
void interpreter_close(struct interpreter *interpreter);

/* Allocation can fail only between these two, where every Lua call must be a protected one.
 * `run` is NULL for compiling. Leaving returns the error for a halt, or NULL. */
void interpreter_enter(struct interpreter *interpreter, struct run *run);
const char *interpreter_leave(struct interpreter *interpreter);

/* Gives back what a large script has left behind. */
void interpreter_tidy(struct interpreter *interpreter);

size_t interpreter_memory_limit(const struct broker *broker);

static inline struct interpreter *interpreter_of(lua_State *lua)
{
    void *interpreter;
    lua_getallocf(lua, &interpreter);
    return interpreter;
}

/* These are for a running script's C functions, and raise an error if the script must end. */

/* Lets other clients be answered if the script is slow. Call it during any long work. */
void script_check(lua_State *lua);
void script_check_depth(lua_State *lua);
/* Makes sure that this much more memory is within the limit. */
void script_reserve(lua_State *lua, size_t bytes);
int script_halt(lua_State *lua, enum halt reason);

static inline void push_slice(lua_State *lua, struct slice bytes)
{
    lua_pushlstring(lua, bytes.data, bytes.size);
}

/* The data is NULL unless the value is a string or a number. */
static inline struct slice to_slice(lua_State *lua, int index)
{
    struct slice bytes;
    bytes.data = lua_tolstring(lua, index, &bytes.size);
    return bytes;
}

static inline struct slice check_slice(lua_State *lua, int index)
{
    struct slice bytes;
    bytes.data = luaL_checklstring(lua, index, &bytes.size);
    return bytes;
}

/* Truncates. Out of range, the result is what Redis gives on x86-64. */
static inline int64_t integer_of(lua_Number number)
{
    return number >= -0x1p63 && number < 0x1p63 ? (int64_t)number : INT64_MIN;
}
