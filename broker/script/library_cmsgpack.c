/* Redis's cmsgpack, on libmsgpack. */
#include <msgpack.h>

#include "broker/script/libraries.h"

/* As in Redis, a table deeper than this is packed as nil, which is what ends a cycle. */
enum { PACKED_DEPTH_MAX = 16, SLOTS_PER_LEVEL = 3, UNPACKED_BYTES_PER_BYTE = 8 };

static int append(void *context, const char *data, size_t size)
{
    buffer_append(context, (struct slice){data, size});
    return 0;
}

static void pack_number(msgpack_packer *packer, lua_Number number)
{
    if ((lua_Number)integer_of(number) == number)
        msgpack_pack_int64(packer, integer_of(number));
    else if ((float)number == number)
        msgpack_pack_float(packer, (float)number);
    else
        msgpack_pack_double(packer, number);
}

/* Returns whether the keys are 1 to `*count`. */
static bool count_keys(lua_State *lua, int index, int *count)
{
    lua_Number highest = 0;
    bool are_indexes = true;
    *count = 0;
    for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1), ++*count) {
        lua_Number key = lua_type(lua, -2) == LUA_TNUMBER ? lua_tonumber(lua, -2) : 0;
        are_indexes &= key >= 1 && (lua_Number)integer_of(key) == key;
        highest = MAX_OF(highest, key);
    }
    return are_indexes && highest == *count;
}

static void pack_value(lua_State *lua, msgpack_packer *packer, int index, int depth);

static void pack_table(lua_State *lua, msgpack_packer *packer, int index, int depth)
{
    luaL_checkstack(lua, SLOTS_PER_LEVEL, "too many arguments");
    int count, next = lua_gettop(lua) + 1;
    if (count_keys(lua, index, &count)) {
        msgpack_pack_array(packer, (size_t)count);
        for (int i = 1; i <= count; i++, lua_pop(lua, 1)) {
            lua_rawgeti(lua, index, i);
            pack_value(lua, packer, next, depth);
        }
        return;
    }
    msgpack_pack_map(packer, (size_t)count);
    for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1)) {
        pack_value(lua, packer, next, depth);
        pack_value(lua, packer, next + 1, depth);
    }
}

static void pack_value(lua_State *lua, msgpack_packer *packer, int index, int depth)
{
    int type = lua_type(lua, index);
    if (type == LUA_TSTRING) {
        struct slice text = to_slice(lua, index);
        msgpack_pack_str_with_body(packer, text.data, text.size);
    } else if (type == LUA_TNUMBER) {
        pack_number(packer, lua_tonumber(lua, index));
    } else if (type == LUA_TBOOLEAN) {
        (lua_toboolean(lua, index) ? msgpack_pack_true : msgpack_pack_false)(packer);
    } else if (type == LUA_TTABLE && depth < PACKED_DEPTH_MAX) {
        pack_table(lua, packer, index, depth + 1);
    } else {
        msgpack_pack_nil(packer);
    }
    script_reserve(lua, buffer_size(packer->data));
}

static int pack(lua_State *lua)
{
    int count = lua_gettop(lua);
    if (count == 0)
        return luaL_error(lua, "bad argument #0 to 'pack' (MessagePack pack needs input.)");
    struct buffer *packed = &interpreter_of(lua)->scratch;
    buffer_clear(packed);
    msgpack_packer packer;
    msgpack_packer_init(&packer, packed, append);
    for (int i = 1; i <= count; i++)
        pack_value(lua, &packer, i, 0);
    push_slice(lua, buffer_slice(packed));
    return 1;
}

static void push_object(lua_State *lua, const msgpack_object *object)
{
    const msgpack_object_union *as = &object->via;
    luaL_checkstack(lua, SLOTS_PER_LEVEL,
                    "too many return values at once; use unpack_one or unpack_limit instead.");
    switch (object->type) {
    case MSGPACK_OBJECT_NIL:
        return lua_pushnil(lua);
    case MSGPACK_OBJECT_BOOLEAN:
        return lua_pushboolean(lua, as->boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return lua_pushnumber(lua, (lua_Number)as->u64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return lua_pushnumber(lua, (lua_Number)as->i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return lua_pushnumber(lua, as->f64);
    case MSGPACK_OBJECT_STR:
        return lua_pushlstring(lua, as->str.ptr, as->str.size);
    case MSGPACK_OBJECT_ARRAY:
        lua_createtable(lua, (int)as->array.size, 0);
        for (uint32_t i = 0; i < as->array.size; i++) {
            push_object(lua, &as->array.ptr[i]);
            lua_rawseti(lua, -2, (int)i + 1);
        }
        return;
    case MSGPACK_OBJECT_MAP:
        lua_createtable(lua, 0, (int)as->map.size);
        for (uint32_t i = 0; i < as->map.size; i++) {
            push_object(lua, &as->map.ptr[i].key);
            push_object(lua, &as->map.ptr[i].val);
            lua_rawset(lua, -3);
        }
        return;
    default:
        luaL_error(lua, "Bad data format in input.");
    }
}

/* Pushes up to `limit` values. If a limit or an offset is given, they follow the next offset. */
static int unpack_some(lua_State *lua, lua_Integer limit, lua_Integer start)
{
    struct slice packed = check_slice(lua, 1);
    if (start < 0 || limit < 0)
        return luaL_error(lua, "Invalid request to unpack with offset of %d and limit of %d.",
                          (int)start, (int)limit);
    size_t offset = (size_t)start;
    if (offset > packed.size)
        return luaL_error(lua, "Start offset %d greater than input length %d.", (int)start,
                          (int)packed.size);
    /* libmsgpack builds its objects outside the memory limit. */
    script_reserve(lua, (packed.size - offset) * UNPACKED_BYTES_PER_BYTE);

    msgpack_zone *zone = interpreter_of(lua)->unpacked;
    bool whole = limit == 0 && start == 0;
    lua_settop(lua, 1);
    for (lua_Integer i = 0; offset < packed.size && (whole || i < limit); i++) {
        msgpack_object object;
        msgpack_zone_clear(zone);
        msgpack_unpack_return result =
            msgpack_unpack(packed.data, packed.size, &offset, zone, &object);
        if (result == MSGPACK_UNPACK_CONTINUE)
            return luaL_error(lua, "Missing bytes in input.");
        if (result == MSGPACK_UNPACK_NOMEM_ERROR)
            return luaL_error(lua, "Input is too large, or nested more than 32 deep.");
        if (result < 0)
            return luaL_error(lua, "Bad data format in input.");
        push_object(lua, &object);
    }
    if (whole)
        return lua_gettop(lua) - 1;
    lua_pushinteger(lua, offset == packed.size ? -1 : (lua_Integer)offset);
    lua_replace(lua, 1);
    return lua_gettop(lua);
}

static int unpack(lua_State *lua)
{
    return unpack_some(lua, 0, 0);
}

static int unpack_one(lua_State *lua)
{
    return unpack_some(lua, 1, luaL_optinteger(lua, 2, 0));
}

static int unpack_limit(lua_State *lua)
{
    lua_Integer limit = luaL_checkinteger(lua, 2);
    return unpack_some(lua, limit, luaL_optinteger(lua, 3, 0));
}

void library_cmsgpack(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"pack", pack},
        {"unpack", unpack},
        {"unpack_one", unpack_one},
        {"unpack_limit", unpack_limit},
        {0},
    };
    luaL_setfuncs(lua, functions, 0);
}
