/* What a script can reach: listed functions only, and nothing that it could change for the next. */
#pragma once

#include "broker/script/interpreter.h"

/* Sets up the globals of a new state, and pushes the table that scripts see them through a
 * read-only view of. */
void sandbox_open(lua_State *lua);

/* Undoes what a script did to the libraries. `globals` is the index of that table. */
void sandbox_restore(struct interpreter *interpreter, int globals);
