/* Replies as Lua values, and Lua values as replies, by Redis's rules. */
#pragma once

#include "broker/script/interpreter.h"

/* Pushes the recorded reply. */
void value_push(lua_State *lua, const struct recording *reply);

/* Records the value on top of the stack, and pops it. Returns false if tables nest too deep or the
 * recording overflows. The recording's protocol is the one that the script chose. */
bool value_record(lua_State *lua, struct recording *reply);

/* Pushes {name = text}. */
void value_push_tagged(lua_State *lua, const char *name, struct slice text);

/* Pushes {err = message}. One that errorstats has `counted` says so, and is not counted again if
 * the script passes it on. */
void value_push_error(lua_State *lua, struct slice message, bool counted);

/* The message of the error table on top of the stack, or NULL if it is no such thing. */
const char *value_error(lua_State *lua, bool *counted);
