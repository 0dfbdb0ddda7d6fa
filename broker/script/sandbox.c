/* Lua has no read-only tables, so scripts get views: empty tables that read through to the real
 * one. The registry maps each view to its table. Functions that bypass metatables know of views. */
#include "broker/script/sandbox.h"

#include <lualib.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "broker/script/libraries.h"
#include "broker/script/values.h"

/* Views. */

static int refuse_change(lua_State *lua)
{
    return luaL_error(lua, "Attempt to modify a readonly table");
}

/* Replaces the table on top of the stack with a view. getmetatable gives the value at `shown`. */
static void make_view(lua_State *lua, int shown)
{
    lua_newtable(lua);
    lua_createtable(lua, 0, 3);
    lua_pushvalue(lua, -3);
    lua_setfield(lua, -2, "__index");
    lua_pushcfunction(lua, refuse_change);
    lua_setfield(lua, -2, "__newindex");
    lua_pushvalue(lua, shown);
    lua_setfield(lua, -2, "__metatable");
    lua_setmetatable(lua, -2);
    lua_insert(lua, -2);
    lua_pushvalue(lua, -2);
    lua_insert(lua, -2);
    lua_rawset(lua, LUA_REGISTRYINDEX);
}

/* If the first argument is a view, pushes its table. */
static bool push_viewed(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_pushvalue(lua, 1);
    lua_rawget(lua, LUA_REGISTRYINDEX);
    if (!lua_isnil(lua, -1))
        return true;
    lua_pop(lua, 1);
    return false;
}

static void check_changeable(lua_State *lua)
{
    if (UNLIKELY(push_viewed(lua)))
        refuse_change(lua);
}

static int raw_get(lua_State *lua)
{
    luaL_checkany(lua, 2);
    int table = push_viewed(lua) ? lua_gettop(lua) : 1;
    lua_pushvalue(lua, 2);
    lua_rawget(lua, table);
    return 1;
}

static int raw_set(lua_State *lua)
{
    check_changeable(lua);
    luaL_checkany(lua, 3);
    lua_settop(lua, 3);
    lua_rawset(lua, 1);
    lua_settop(lua, 1);
    return 1;
}

static int set_metatable(lua_State *lua)
{
    check_changeable(lua);
    luaL_argcheck(lua, lua_isnil(lua, 2) || lua_istable(lua, 2), 2, "nil or table expected");
    if (luaL_getmetafield(lua, 1, "__metatable"))
        return luaL_error(lua, "cannot change a protected metatable");
    lua_settop(lua, 2);
    lua_setmetatable(lua, 1);
    return 1;
}

static int insert(lua_State *lua)
{
    check_changeable(lua);
    int count = lua_gettop(lua), end = (int)lua_objlen(lua, 1) + 1;
    if (count != 2 && count != 3)
        return luaL_error(lua, "wrong number of arguments to 'insert'");
    int position = count == 3 ? luaL_checkint(lua, 2) : end;
    for (int i = end; i > position; i--) {
        lua_rawgeti(lua, 1, i - 1);
        lua_rawseti(lua, 1, i);
        if (UNLIKELY(i % (1 << 16) == 0)) /* a negative position can make this very long */
            script_check(lua);
    }
    lua_rawseti(lua, 1, position);
    return 0;
}

/* Its upvalue is `next`. A view is walked by way of a copy. */
static int pairs(lua_State *lua)
{
    lua_settop(lua, 1);
    if (UNLIKELY(push_viewed(lua))) {
        lua_newtable(lua);
        lua_replace(lua, 1);
        for (lua_pushnil(lua); lua_next(lua, 2); lua_rawset(lua, 1)) {
            lua_pushvalue(lua, -2);
            lua_insert(lua, -2);
        }
    }
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_pushvalue(lua, 1);
    lua_pushnil(lua);
    return 3;
}

static int refuse_unknown_global(lua_State *lua)
{
    return luaL_error(lua, "Script attempted to access nonexistent global variable '%s'",
                      lua_isstring(lua, 2) ? lua_tostring(lua, 2) : "?");
}

/* Errors. */

/* As in Redis, the error of a failed redis.call is caught as its message. */
static int protected_call(lua_State *lua)
{
    luaL_checkany(lua, 1);
    lua_pushboolean(lua, true);
    lua_insert(lua, 1);
    if (lua_pcall(lua, lua_gettop(lua) - 2, LUA_MULTRET, 0) == 0)
        return lua_gettop(lua);
    bool counted;
    lua_pushboolean(lua, false);
    lua_insert(lua, -2);
    if (value_error(lua, &counted)) {
        lua_getfield(lua, -1, "err");
        lua_replace(lua, -2);
    }
    return 2;
}

/* The hook is off while its own error is being handled, so a script's handler could loop there. */
static int handle_unless_halted(lua_State *lua)
{
    if (!interpreter_of(lua)->halt) {
        lua_pushvalue(lua, lua_upvalueindex(1));
        lua_insert(lua, 1);
        lua_call(lua, 1, 1);
    }
    return 1;
}

static int handled_call(lua_State *lua)
{
    luaL_checkany(lua, 2);
    lua_settop(lua, 2);
    lua_pushcclosure(lua, handle_unless_halted, 1);
    lua_insert(lua, 1);
    bool succeeded = lua_pcall(lua, 0, LUA_MULTRET, 1) == 0;
    lua_pushboolean(lua, succeeded);
    lua_replace(lua, 1);
    return lua_gettop(lua);
}

/* Functions whose originals can go on for ever without an instruction, which the hook needs. */

/* Each coroutine has a Lua stack of its own, but all share the C stack. */
static void insert_original(lua_State *lua)
{
    script_check_depth(lua);
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
}

static int call_unless_too_deep(lua_State *lua)
{
    insert_original(lua);
    lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
    return lua_gettop(lua);
}

static int resume(lua_State *lua)
{
    luaL_argcheck(lua, lua_isthread(lua, 1), 1, "coroutine expected");
    return call_unless_too_deep(lua);
}

/* The original begins a message with its caller's line, and this function has none. */
static int resume_wrapped(lua_State *lua)
{
    insert_original(lua);
    if (lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0) == 0)
        return lua_gettop(lua);
    if (lua_type(lua, -1) == LUA_TSTRING) {
        luaL_where(lua, 1);
        lua_insert(lua, -2);
        lua_concat(lua, 2);
    }
    return lua_error(lua);
}

static int wrap(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    call_unless_too_deep(lua);
    lua_pushcclosure(lua, resume_wrapped, 1);
    return 1;
}

/* LuaJIT's makes a tail call of __tostring, which may be tostring again. */
static int to_string(lua_State *lua)
{
    luaL_checkany(lua, 1);
    lua_settop(lua, 1);
    if (LIKELY(lua_tostring(lua, 1)))
        return 1;
    script_check_depth(lua);
    return luaL_callmeta(lua, 1, "__tostring") ? 1 : call_unless_too_deep(lua);
}

/* Functions whose originals would do too much, or outlast the script. */

static int load_text(lua_State *lua)
{
    struct slice text = check_slice(lua, 1);
    if (luaL_loadbufferx(lua, text.data, text.size, luaL_optstring(lua, 2, text.data), "t") == 0)
        return 1;
    lua_pushnil(lua);
    lua_insert(lua, -2);
    return 2;
}

/* The options that tune the collector do nothing. */
static int collect_garbage(lua_State *lua)
{
    static const char *const options[] = {"collect", "step",     "count",      "stop",
                                          "restart", "setpause", "setstepmul", NULL};
    enum { COLLECT, STEP, COUNT };
    int option = luaL_checkoption(lua, 1, options[COLLECT], options);
    if (option == COLLECT)
        lua_gc(lua, LUA_GCCOLLECT, 0);
    if (option == STEP)
        lua_pushboolean(lua, lua_gc(lua, LUA_GCSTEP, luaL_optint(lua, 2, 0)));
    else
        lua_pushnumber(lua, option == COUNT ? (double)interpreter_of(lua)->used_bytes / KIB : 0);
    return 1;
}

/* The generator is Redis's, so a seed gives the same numbers. */
static int random_number(lua_State *lua)
{
    struct interpreter *interpreter = interpreter_of(lua);
    struct run *run = interpreter->run;
    long bits = nrand48(run->seeded ? run->seed : interpreter->seed);
    lua_Number fraction = (lua_Number)(bits % INT32_MAX) / INT32_MAX;
    int count = lua_gettop(lua);
    if (count > 2)
        return luaL_error(lua, "wrong number of arguments");
    if (count > 0) {
        lua_Number low = count == 2 ? (lua_Number)luaL_checkinteger(lua, 1) : 1;
        lua_Number high = (lua_Number)luaL_checkinteger(lua, count);
        luaL_argcheck(lua, low <= high, count, "interval is empty");
        fraction = low + floor(fraction * (high - low + 1));
    }
    lua_pushnumber(lua, fraction);
    return 1;
}

static int seed_random(lua_State *lua)
{
    enum { SRAND48_LOW_BITS = 0x330e };
    uint32_t seed = (uint32_t)luaL_checkinteger(lua, 1);
    struct run *run = interpreter_of(lua)->run;
    run->seeded = true;
    run->seed[0] = SRAND48_LOW_BITS;
    run->seed[1] = (unsigned short)seed;
    run->seed[2] = (unsigned short)(seed >> 16);
    return 0;
}

static int cpu_seconds(lua_State *lua)
{
    lua_pushnumber(lua, (lua_Number)clock() / CLOCKS_PER_SEC);
    return 1;
}

/* LuaJIT's gives more than eight digits if asked. A negative count means capitals. */
static int to_hex(lua_State *lua)
{
    enum { DIGITS = 8 };
    uint32_t bits = (uint32_t)integer_of(rint(luaL_checknumber(lua, 1)));
    int64_t wanted = luaL_optint(lua, 2, DIGITS);
    size_t count = (size_t)MIN_OF(llabs(wanted), DIGITS);
    char digits[DIGITS + 1];
    snprintf(digits, sizeof digits, wanted < 0 ? "%08X" : "%08x", bits);
    lua_pushlstring(lua, digits + DIGITS - count, count);
    return 1;
}

/* Assembly. Each of these fills the table on top of the stack. */

static void set_function(lua_State *lua, const char *name, lua_CFunction function)
{
    lua_pushcfunction(lua, function);
    lua_setfield(lua, -2, name);
}

/* The guard gets the original as its upvalue. */
static void guard_function(lua_State *lua, const char *name, lua_CFunction guard)
{
    lua_getfield(lua, -1, name);
    lua_pushcclosure(lua, guard, 1);
    lua_setfield(lua, -2, name);
}

static void fill_base(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"rawget", raw_get},
        {"rawset", raw_set},
        {"setmetatable", set_metatable},
        {"pcall", protected_call},
        {"xpcall", handled_call},
        {"loadstring", load_text},
        {"collectgarbage", collect_garbage},
        {0},
    };
    luaL_setfuncs(lua, functions, 0);
    guard_function(lua, "tostring", to_string);
    lua_getfield(lua, -1, "next");
    lua_pushcclosure(lua, pairs, 1);
    lua_setfield(lua, -2, "pairs");
}

static void fill_table(lua_State *lua)
{
    set_function(lua, "insert", insert);
}

static void fill_math(lua_State *lua)
{
    set_function(lua, "random", random_number);
    set_function(lua, "randomseed", seed_random);
    lua_getfield(lua, -1, "fmod");
    lua_setfield(lua, -2, "mod");
}

static void fill_coroutine(lua_State *lua)
{
    guard_function(lua, "resume", resume);
    guard_function(lua, "wrap", wrap);
}

static void fill_bit(lua_State *lua)
{
    set_function(lua, "tohex", to_hex);
}

static void fill_os(lua_State *lua)
{
    set_function(lua, "clock", cpu_seconds);
}

struct library {
    const char *name;
    const char *borrowed; /* the names that are taken from LuaJIT's library of that name */
    void (*fill)(lua_State *lua);
};

static const struct library base = {
    "_G",
    "_VERSION assert error gcinfo getmetatable ipairs next rawequal select tonumber tostring type "
    "unpack",
    fill_base};

static const struct library libraries[] = {
    {"string", "byte char dump format len lower rep reverse sub upper", library_patterns},
    {"table", "concat foreach foreachi getn maxn remove sort", fill_table},
    {"math",
     "abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log log10 max min "
     "modf pi pow rad sin sinh sqrt tan tanh",
     fill_math},
    {"coroutine", "create resume running status wrap yield", fill_coroutine},
    {"bit", "arshift band bnot bor bswap bxor lshift rol ror rshift tobit", fill_bit},
    {"os", "", fill_os},
    {"cjson", "", library_cjson},
    {"cmsgpack", "", library_cmsgpack},
    {"struct", "", library_struct},
    {"redis", "", library_redis},
};

static void push_library(lua_State *lua, const struct library *library)
{
    lua_newtable(lua);
    lua_getglobal(lua, library->name);
    for (const char *name = library->borrowed; *name; name += *name == ' ') {
        size_t size = strcspn(name, " ");
        lua_pushlstring(lua, name, size);
        lua_pushvalue(lua, -1);
        lua_rawget(lua, -3);
        lua_rawset(lua, -4);
        name += size;
    }
    lua_pop(lua, 1);
    if (library->fill)
        library->fill(lua);
}

static void protect_string_methods(lua_State *lua, int globals, int blank)
{
    lua_pushliteral(lua, "");
    lua_getmetatable(lua, -1);
    lua_getfield(lua, globals, "string");
    lua_rawget(lua, LUA_REGISTRYINDEX);
    lua_setfield(lua, -2, "__index");
    lua_pushvalue(lua, blank);
    lua_setfield(lua, -2, "__metatable");
    lua_pop(lua, 2);
}

void sandbox_open(lua_State *lua)
{
    static const lua_CFunction openers[] = {luaopen_base, luaopen_string, luaopen_table,
                                            luaopen_math, luaopen_bit};
    for (size_t i = 0; i < COUNT_OF(openers); i++) {
        lua_pushcfunction(lua, openers[i]);
        lua_call(lua, 0, 0);
    }
    push_library(lua, &base);
    int globals = lua_gettop(lua), blank = globals + 2;
    lua_pushboolean(lua, false);
    lua_newtable(lua);
    make_view(lua, globals + 1);

    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        push_library(lua, &libraries[i]);
        make_view(lua, blank);
        lua_setfield(lua, globals, libraries[i].name);
    }
    lua_getfield(lua, globals, "redis");
    lua_setfield(lua, globals, "server");
    protect_string_methods(lua, globals, blank);

    lua_newtable(lua);
    set_function(lua, "__index", refuse_unknown_global);
    lua_setmetatable(lua, globals);
    lua_pushvalue(lua, globals);
    make_view(lua, blank);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, globals, "_G");
    lua_replace(lua, LUA_GLOBALSINDEX);
    lua_settop(lua, globals);
}

void sandbox_restore(struct interpreter *interpreter, int globals)
{
    lua_State *lua = interpreter->lua;
    if (LIKELY(!interpreter->json_stale))
        return;
    interpreter->json_stale = false;
    lua_getfield(lua, globals, "cjson");
    lua_rawget(lua, LUA_REGISTRYINDEX);
    library_cjson(lua);
    lua_pop(lua, 1);
}
