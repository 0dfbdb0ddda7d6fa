/* The libraries that weir gives to scripts. Each function fills the table on top of the stack. */
#pragma once

#include "broker/script/interpreter.h"

void library_redis(lua_State *lua);
void library_cjson(lua_State *lua);
void library_cmsgpack(lua_State *lua);
void library_struct(lua_State *lua);

/* find, match, gmatch and gsub, which unlike LuaJIT's can be interrupted. */
void library_patterns(lua_State *lua);
