#include <ctype.h>

#include "broker/script/libraries.h"
#include "broker/script/pattern.h"

/* Without captures, the whole match counts as the first. */
static void push_capture(const struct matcher *matcher, int index)
{
    lua_State *lua = matcher->lua;
    const struct capture *capture = &matcher->captures[index];
    if (index == 0 && matcher->capture_count == 0)
        push_slice(lua, matcher->found);
    else if (index >= matcher->capture_count)
        luaL_error(lua, "invalid capture index");
    else if (capture->state == CAPTURE_OPEN)
        luaL_error(lua, "unfinished capture");
    else if (capture->state == CAPTURE_POSITION)
        lua_pushinteger(lua, capture->text.data - matcher->subject + 1);
    else
        push_slice(lua, capture->text);
}

static int push_captures(const struct matcher *matcher, int at_least)
{
    int count = MAX_OF(matcher->capture_count, at_least);
    luaL_checkstack(matcher->lua, count, "too many captures");
    for (int i = 0; i < count; i++)
        push_capture(matcher, i);
    return count;
}

static size_t found_end(const struct matcher *matcher)
{
    return (size_t)(matcher->found.data - matcher->subject) + matcher->found.size;
}

/* An empty match must not be found again. */
static size_t next_offset(const struct matcher *matcher)
{
    return found_end(matcher) + (matcher->found.size == 0);
}

/* Reads the subject, the pattern and the position to start from, whose offset it returns. */
static size_t begin_search(lua_State *lua, struct matcher *matcher)
{
    struct slice subject = check_slice(lua, 1);
    matcher_init(matcher, lua, subject, check_slice(lua, 2), true);
    lua_Integer start = luaL_optinteger(lua, 3, 1);
    if (start < 0)
        start += (lua_Integer)subject.size + 1;
    return start < 1 ? 0 : MIN_OF((size_t)start - 1, subject.size);
}

static bool search_plainly(struct matcher *matcher, struct slice wanted, size_t offset)
{
    const char *from = matcher->subject + offset;
    const char *at = memmem(from, (size_t)(matcher->subject_end - from), wanted.data, wanted.size);
    matcher->found = (struct slice){at, wanted.size};
    matcher->capture_count = 0;
    return at != NULL;
}

static int find(lua_State *lua)
{
    struct matcher matcher;
    size_t offset = begin_search(lua, &matcher);
    struct slice pattern = to_slice(lua, 2);
    bool plain = lua_toboolean(lua, 4) || !strpbrk(pattern.data, "^$*+?.([%-");
    if (!(plain ? search_plainly(&matcher, pattern, offset) : matcher_search(&matcher, offset))) {
        lua_pushnil(lua);
        return 1;
    }
    lua_pushinteger(lua, matcher.found.data - matcher.subject + 1);
    lua_pushinteger(lua, (lua_Integer)found_end(&matcher));
    return 2 + push_captures(&matcher, 0);
}

static int match(lua_State *lua)
{
    struct matcher matcher;
    size_t offset = begin_search(lua, &matcher);
    if (matcher_search(&matcher, offset))
        return push_captures(&matcher, 1);
    lua_pushnil(lua);
    return 1;
}

enum { SUBJECT = 1, PATTERN, OFFSET }; /* the upvalues of next_match */

static int next_match(lua_State *lua)
{
    struct matcher matcher;
    matcher_init(&matcher, lua, to_slice(lua, lua_upvalueindex(SUBJECT)),
                 to_slice(lua, lua_upvalueindex(PATTERN)), false);
    if (!matcher_search(&matcher, (size_t)lua_tointeger(lua, lua_upvalueindex(OFFSET))))
        return 0;
    lua_pushinteger(lua, (lua_Integer)next_offset(&matcher));
    lua_replace(lua, lua_upvalueindex(OFFSET));
    return push_captures(&matcher, 1);
}

static int gmatch(lua_State *lua)
{
    check_slice(lua, SUBJECT);
    check_slice(lua, PATTERN);
    lua_settop(lua, PATTERN);
    lua_pushinteger(lua, 0);
    lua_pushcclosure(lua, next_match, OFFSET);
    return 1;
}

enum { REPLACEMENT = 3 }; /* gsub's argument */

static void add_template(const struct matcher *matcher, luaL_Buffer *result, struct slice template)
{
    for (size_t i = 0; i < template.size; i++) {
        bool escaped = template.data[i] == '%';
        char letter = template.data[i += escaped];
        if (!escaped || !isdigit((uint8_t)letter)) {
            luaL_addchar(result, letter);
        } else if (letter == '0') {
            luaL_addlstring(result, matcher->found.data, matcher->found.size);
        } else {
            push_capture(matcher, letter - '1');
            luaL_addvalue(result);
        }
    }
}

static void add_replacement(const struct matcher *matcher, luaL_Buffer *result)
{
    lua_State *lua = matcher->lua;
    if (lua_isstring(lua, REPLACEMENT))
        return add_template(matcher, result, to_slice(lua, REPLACEMENT));
    if (lua_istable(lua, REPLACEMENT)) {
        push_capture(matcher, 0);
        lua_gettable(lua, REPLACEMENT);
    } else {
        lua_pushvalue(lua, REPLACEMENT);
        lua_call(lua, push_captures(matcher, 1), 1);
    }
    if (!lua_toboolean(lua, -1)) {
        lua_pop(lua, 1);
        push_slice(lua, matcher->found);
    } else if (!lua_isstring(lua, -1)) {
        luaL_error(lua, "invalid replacement value (a %s)", luaL_typename(lua, -1));
    }
    luaL_addvalue(result);
}

static int gsub(lua_State *lua)
{
    struct matcher matcher;
    struct slice subject = check_slice(lua, 1);
    matcher_init(&matcher, lua, subject, check_slice(lua, 2), true);
    lua_Integer most = luaL_optinteger(lua, 4, (lua_Integer)subject.size + 1), count = 0;
    luaL_argcheck(lua,
                  lua_isstring(lua, REPLACEMENT) || lua_istable(lua, REPLACEMENT) ||
                      lua_isfunction(lua, REPLACEMENT),
                  REPLACEMENT, "string/function/table expected");
    if (matcher.anchored)
        most = MIN_OF(most, 1);
    script_check_depth(lua); /* this frame is large, and the replacement may call gsub */

    luaL_Buffer result;
    luaL_buffinit(lua, &result);
    size_t copied = 0;
    for (size_t offset = 0; count < most && matcher_search(&matcher, offset); count++) {
        const char *unmatched = subject.data + copied;
        luaL_addlstring(&result, unmatched, (size_t)(matcher.found.data - unmatched));
        add_replacement(&matcher, &result);
        copied = found_end(&matcher);
        offset = next_offset(&matcher);
    }
    luaL_addlstring(&result, subject.data + copied, subject.size - copied);
    luaL_pushresult(&result);
    lua_pushinteger(lua, count);
    return 2;
}

void library_patterns(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"find", find},    {"match", match}, {"gmatch", gmatch},
        {"gfind", gmatch}, {"gsub", gsub},   {0},
    };
    luaL_setfuncs(lua, functions, 0);
}
