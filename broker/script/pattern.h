/* Lua's patterns. Backtracking can take exponential time, and LuaJIT's matcher never calls the
 * hook, so nothing could end it. This one counts its steps and calls script_check. */
#pragma once

#include "broker/script/interpreter.h"

enum { CAPTURES_MAX = 32 };

enum capture_state { CAPTURE_OPEN, CAPTURE_CLOSED, CAPTURE_POSITION };

struct matcher {
    lua_State *lua;
    int *steps_left;
    const char *subject, *subject_end;
    const char *pattern, *pattern_end;
    bool anchored;
    struct slice found;
    int capture_count;
    struct capture {
        struct slice text;
        enum capture_state state;
    } captures[CAPTURES_MAX];
};

/* Both are Lua strings, which have a NUL after them. A leading ^ is literal unless `may_anchor`. */
void matcher_init(struct matcher *matcher, lua_State *lua, struct slice subject,
                  struct slice pattern, bool may_anchor);

/* Looks for the first match at or after `offset`, and sets `found` and the captures.
 * A malformed pattern raises an error. */
bool matcher_search(struct matcher *matcher, size_t offset);
