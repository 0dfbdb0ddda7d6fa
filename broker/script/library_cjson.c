/* lua-cjson, behind guards: it allocates outside the memory limit, sizes its buffers with an int,
 * and keeps its settings from one script to the next. */
#include "broker/script/libraries.h"

#include <lua5.1/lua-cjson.h>

/* cjson reserves six bytes for each one of a string, and doubles its buffer to get them. */
#define JSON_MAX_BYTES (160 * MIB)
#define KEPT_BUFFER_BYTES (64 * KIB)

enum { DEPTH_MAX = 1000, SCALAR_BYTES = 24, DECODED_BYTES_PER_BYTE = 32 };

/* A guard's upvalues. cjson looks for its settings in the first one of the running function. */
enum { SETTINGS = 1, GUARDED, SPARSE_SETTING, BUFFER_SETTING, UPVALUE_COUNT = BUFFER_SETTING };

/* In the registry: the encode_keep_buffer of the instance that encoded last. */
#define LAST_ENCODER "last JSON encoder"

static int run_guarded(lua_State *lua)
{
    return lua_tocfunction(lua, lua_upvalueindex(GUARDED))(lua);
}

/* Whether cjson would write out the holes of such an array. */
static bool fills_holes(lua_State *lua, lua_Number length, lua_Number count)
{
    lua_pushvalue(lua, lua_upvalueindex(SPARSE_SETTING));
    lua_call(lua, 0, 3);
    lua_Number ratio = lua_tonumber(lua, -2), safe = lua_tonumber(lua, -1);
    lua_pop(lua, 3);
    return ratio == 0 || length <= count * ratio || length <= safe;
}

/* Adds about the size of the JSON for a value, unless that is past `limit` already. */
static void measure(lua_State *lua, int index, int depth, size_t *size, size_t limit)
{
    int type = lua_type(lua, index);
    *size += type == LUA_TSTRING ? lua_objlen(lua, index) + sizeof "\"\"" : SCALAR_BYTES;
    if (type != LUA_TTABLE)
        return;
    if (depth > DEPTH_MAX || !lua_checkstack(lua, 4))
        luaL_error(lua, "Cannot serialise, excessive nesting (%d)", depth);
    int key = lua_gettop(lua) + 1;
    lua_Number length = 0, count = 0;
    for (lua_pushnil(lua); *size <= limit && lua_next(lua, index); lua_pop(lua, 1), count++) {
        if (lua_type(lua, key) == LUA_TNUMBER)
            length = MAX_OF(length, lua_tonumber(lua, key));
        else
            measure(lua, key, depth + 1, size, limit);
        measure(lua, key + 1, depth + 1, size, limit);
    }
    lua_settop(lua, key - 1);
    if (length > count && fills_holes(lua, length, count))
        *size += (size_t)MIN_OF(length - count, (lua_Number)limit) * sizeof "null";
}

/* Each instance keeps its buffer at its largest, so only the one that encoded last may. */
static void shrink_last_buffer(lua_State *lua)
{
    lua_getfield(lua, LUA_REGISTRYINDEX, LAST_ENCODER);
    if (lua_isnil(lua, -1))
        return lua_pop(lua, 1);
    lua_pushvalue(lua, -1);
    lua_call(lua, 0, 1);
    lua_pushvalue(lua, -2);
    lua_pushboolean(lua, false);
    lua_call(lua, 1, 0);
    lua_call(lua, 1, 0); /* puts the setting back */
}

static void become_last_encoder(lua_State *lua)
{
    lua_getfield(lua, LUA_REGISTRYINDEX, LAST_ENCODER);
    bool was_last = lua_rawequal(lua, -1, lua_upvalueindex(BUFFER_SETTING));
    lua_pop(lua, 1);
    if (LIKELY(was_last))
        return;
    shrink_last_buffer(lua);
    lua_pushvalue(lua, lua_upvalueindex(BUFFER_SETTING));
    lua_setfield(lua, LUA_REGISTRYINDEX, LAST_ENCODER);
}

static int encode(lua_State *lua)
{
    struct interpreter *interpreter = interpreter_of(lua);
    size_t size = 0;
    measure(lua, 1, 1, &size, MIN_OF(interpreter->limit_bytes, JSON_MAX_BYTES));
    script_reserve(lua, size);
    if (size > JSON_MAX_BYTES)
        return luaL_error(lua, "Cannot serialise more than %d MiB", (int)(JSON_MAX_BYTES / MIB));
    interpreter->json_stale |= size > KEPT_BUFFER_BYTES;
    become_last_encoder(lua);
    return run_guarded(lua);
}

/* cjson would leak its buffer if Lua ran out of memory halfway. */
static int decode(lua_State *lua)
{
    static const uint8_t object_bytes[UINT8_MAX + 1] = {
        ['['] = 64, ['{'] = 64, [':'] = 24, ['"'] = 12, [','] = 8};
    const struct interpreter *interpreter = interpreter_of(lua);
    struct slice text = to_slice(lua, 1);
    if (text.size > INT32_MAX / 2)
        return script_halt(lua, HALT_MEMORY);
    if (interpreter->used_bytes + text.size * DECODED_BYTES_PER_BYTE > interpreter->limit_bytes) {
        size_t size = text.size;
        for (size_t i = 0; i < text.size; i++)
            size += object_bytes[(uint8_t)text.data[i]];
        script_reserve(lua, size);
    }
    return run_guarded(lua);
}

static int configure(lua_State *lua)
{
    interpreter_of(lua)->json_stale = true;
    return run_guarded(lua);
}

static int new_instance(lua_State *lua)
{
    lua_newtable(lua);
    library_cjson(lua);
    return 1;
}

void library_cjson(lua_State *lua)
{
    int library = lua_gettop(lua), original = library + 1, key = library + 2, value = library + 3;
    shrink_last_buffer(lua);
    lua_pushcfunction(lua, luaopen_cjson);
    lua_call(lua, 0, 1);
    for (lua_pushnil(lua); lua_next(lua, original); lua_settop(lua, key)) {
        const char *name = lua_tostring(lua, key);
        if (lua_iscfunction(lua, value)) {
            lua_getupvalue(lua, value, SETTINGS);
            lua_pushvalue(lua, value);
            lua_getfield(lua, original, "encode_sparse_array");
            lua_getfield(lua, original, "encode_keep_buffer");
            lua_CFunction guard = strcmp(name, "encode") == 0   ? encode
                                  : strcmp(name, "decode") == 0 ? decode
                                  : strcmp(name, "new") == 0    ? new_instance
                                                                : configure;
            lua_pushcclosure(lua, guard, UPVALUE_COUNT);
        }
        lua_setfield(lua, library, name);
    }
    lua_settop(lua, library);
}
