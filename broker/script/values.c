#include "broker/script/values.h"

#include <limits.h>

#include "store/base/number.h"

#define COUNTED_FIELD "ignore_error_stats_update"

enum { DEPTH_MAX = 1000, SLOTS_PER_LEVEL = 6, FORMAT_BYTES = 3 };

/* Pushes a table with room for a field, and the field's name. */
static void begin_tagged(lua_State *lua, const char *name)
{
    lua_createtable(lua, 0, 1);
    lua_pushstring(lua, name);
}

void value_push_tagged(lua_State *lua, const char *name, struct slice text)
{
    begin_tagged(lua, name);
    push_slice(lua, text);
    lua_rawset(lua, -3);
}

void value_push_error(lua_State *lua, struct slice message, bool counted)
{
    value_push_tagged(lua, "err", message);
    if (counted) {
        lua_pushboolean(lua, true);
        lua_setfield(lua, -2, COUNTED_FIELD);
    }
}

static void push_text(lua_State *lua, enum text_kind kind, struct slice text, int protocol)
{
    double number;
    if (kind == TEXT_STATUS) {
        value_push_tagged(lua, "ok", text);
    } else if (kind == TEXT_ERROR) {
        value_push_error(lua, text, true);
    } else if (kind == TEXT_DOUBLE && protocol == 3 && number_parse_double(text, &number)) {
        begin_tagged(lua, "double");
        lua_pushnumber(lua, number);
        lua_rawset(lua, -3);
    } else if (kind == TEXT_VERBATIM && protocol == 3) {
        begin_tagged(lua, "verbatim_string");
        value_push_tagged(lua, "string", text);
        lua_pushliteral(lua, "txt");
        lua_setfield(lua, -2, "format");
        lua_rawset(lua, -3);
    } else {
        push_slice(lua, text);
    }
}

static const struct item *push_item(lua_State *lua, const struct item *item, int protocol);

static const struct item *push_aggregate(lua_State *lua, const struct item *head, int protocol)
{
    const struct item *item = item_next(head);
    bool is_map = head->kind == AGGREGATE_MAP;
    if (UNLIKELY(head->value > INT_MAX / 2))
        script_halt(lua, HALT_MEMORY);
    luaL_checkstack(lua, SLOTS_PER_LEVEL, "the reply is too deep");
    int count = (int)head->value;
    if (protocol == 2 || (!is_map && head->kind != AGGREGATE_SET)) {
        count *= is_map ? 2 : 1;
        lua_createtable(lua, count, 0);
        for (int i = 1; i <= count; i++) {
            item = push_item(lua, item, protocol);
            lua_rawseti(lua, -2, i);
        }
        return item;
    }
    begin_tagged(lua, is_map ? "map" : "set");
    lua_createtable(lua, 0, count);
    for (int i = 0; i < count; i++) {
        item = push_item(lua, item, protocol);
        if (is_map)
            item = push_item(lua, item, protocol);
        else
            lua_pushboolean(lua, true);
        lua_rawset(lua, -3);
    }
    lua_rawset(lua, -3);
    return item;
}

/* Returns the item after the value. */
static const struct item *push_item(lua_State *lua, const struct item *item, int protocol)
{
    switch (item->type) {
    case ITEM_BULK:
        push_slice(lua, item_bytes(item));
        break;
    case ITEM_TEXT:
        push_text(lua, item->kind, item_bytes(item), protocol);
        break;
    case ITEM_INTEGER:
        lua_pushnumber(lua, (lua_Number)item->value);
        break;
    case ITEM_NULL:
        if (protocol == 3)
            lua_pushnil(lua);
        else
            lua_pushboolean(lua, false);
        break;
    case ITEM_AGGREGATE:
        return push_aggregate(lua, item, protocol);
    }
    return item_next(item);
}

void value_push(lua_State *lua, const struct recording *reply)
{
    push_item(lua, buffer_begin(&reply->items), reply->encoder.protocol);
}

/* Pushes a field of the table on top of the stack, if it has that type. No metamethod runs. */
static bool push_field(lua_State *lua, const char *name, int type)
{
    lua_pushstring(lua, name);
    lua_rawget(lua, -2);
    if (lua_type(lua, -1) == type)
        return true;
    lua_pop(lua, 1);
    return false;
}

/* A field's text, which its table keeps alive. The data is NULL if there is none. */
static struct slice text_field(lua_State *lua, const char *name)
{
    if (!push_field(lua, name, LUA_TSTRING))
        return (struct slice){0};
    struct slice text = to_slice(lua, -1);
    lua_pop(lua, 1);
    return text;
}

const char *value_error(lua_State *lua, bool *counted)
{
    const char *message = lua_istable(lua, -1) ? text_field(lua, "err").data : NULL;
    *counted = message && push_field(lua, COUNTED_FIELD, LUA_TBOOLEAN);
    if (*counted)
        lua_pop(lua, 1);
    return message;
}

static void record_text(struct recording *reply, enum text_kind kind, struct slice text)
{
    reply->encoder.as->text(&reply->encoder, kind, text);
}

static bool record_error(lua_State *lua, struct recording *reply)
{
    bool counted;
    const char *start = value_error(lua, &counted);
    if (!start)
        return false;
    struct slice message = slice_of(start);
    while (message.size > 0 && strchr("\r\n", message.data[message.size - 1]))
        message.size--;
    struct call *call = interpreter_of(lua)->run->call;
    call->failed = true;
    if (!counted)
        error_counts_add(&call->broker->stats.errors, message);
    record_text(reply, TEXT_ERROR, message);
    return true;
}

static bool record_verbatim(lua_State *lua, struct recording *reply)
{
    if (!push_field(lua, "verbatim_string", LUA_TTABLE))
        return false;
    struct slice format = text_field(lua, "format"), text = text_field(lua, "string");
    lua_pop(lua, 1);
    if (!format.data || !text.data)
        return false;
    struct buffer *labelled = &interpreter_of(lua)->scratch;
    buffer_clear(labelled);
    buffer_printf(labelled, "%-*.*s:", FORMAT_BYTES, FORMAT_BYTES, format.data);
    buffer_append(labelled, text);
    record_text(reply, TEXT_LABELLED, buffer_slice(labelled));
    return true;
}

/* Returns false unless the table on top of the stack stands for a single value. */
static bool record_tagged(lua_State *lua, struct recording *reply)
{
    if (record_error(lua, reply))
        return true;
    struct slice text = text_field(lua, "ok");
    if (text.data) {
        record_text(reply, TEXT_STATUS, slice_of(text.data));
        return true;
    }
    if (push_field(lua, "double", LUA_TNUMBER)) {
        char digits[NUMBER_DOUBLE_MAX_BYTES];
        char *end = number_write_double(digits, lua_tonumber(lua, -1));
        record_text(reply, TEXT_DOUBLE, (struct slice){digits, (size_t)(end - digits)});
        lua_pop(lua, 1);
        return true;
    }
    text = text_field(lua, "big_number");
    if (text.data)
        record_text(reply, TEXT_BIG_NUMBER, text);
    return text.data || record_verbatim(lua, reply);
}

static bool record(lua_State *lua, struct recording *reply, int depth);

/* Pops the table of members. */
static bool record_members(lua_State *lua, struct recording *reply, enum aggregate_kind kind,
                           int depth)
{
    size_t head = recording_begin_aggregate(reply, kind), count = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); count++) {
        lua_pushvalue(lua, -2);
        if (!record(lua, reply, depth))
            return false;
        if (kind == AGGREGATE_SET)
            lua_pop(lua, 1);
        else if (!record(lua, reply, depth))
            return false;
    }
    recording_set_count(reply, head, count);
    lua_pop(lua, 1);
    return true;
}

static bool record_table(lua_State *lua, struct recording *reply, int depth)
{
    if (depth > DEPTH_MAX || !lua_checkstack(lua, SLOTS_PER_LEVEL))
        return false;
    if (record_tagged(lua, reply))
        return true;
    if (push_field(lua, "map", LUA_TTABLE))
        return record_members(lua, reply, AGGREGATE_MAP, depth);
    if (push_field(lua, "set", LUA_TTABLE))
        return record_members(lua, reply, AGGREGATE_SET, depth);

    size_t head = recording_begin_aggregate(reply, AGGREGATE_ARRAY);
    int count = 0;
    for (; lua_rawgeti(lua, -1, count + 1), !lua_isnil(lua, -1); count++)
        if (!record(lua, reply, depth))
            return false;
    recording_set_count(reply, head, (size_t)count);
    lua_pop(lua, 1);
    return true;
}

static bool record(lua_State *lua, struct recording *reply, int depth)
{
    struct encoder *encoder = &reply->encoder;
    int type = lua_type(lua, -1);
    if (type == LUA_TSTRING) {
        encoder->as->bulk(encoder, to_slice(lua, -1));
    } else if (type == LUA_TNUMBER) {
        encoder->as->integer(encoder, integer_of(lua_tonumber(lua, -1)));
    } else if (type == LUA_TTABLE) {
        if (!record_table(lua, reply, depth + 1))
            return false;
    } else if (type == LUA_TBOOLEAN && encoder->protocol == 3) {
        record_text(reply, TEXT_BOOLEAN, lua_toboolean(lua, -1) ? SLICE("t") : SLICE("f"));
    } else if (type == LUA_TBOOLEAN && lua_toboolean(lua, -1)) {
        encoder->as->integer(encoder, 1);
    } else {
        encoder->as->null(encoder, NULL_VALUE);
    }
    lua_pop(lua, 1);
    return !reply->overflowed;
}

bool value_record(lua_State *lua, struct recording *reply)
{
    return record(lua, reply, 0);
}
