#include "broker/script/pattern.h"

#include <ctype.h>

enum { STEPS_PER_CHECK = 1 << 16, DEPTH_MAX = 2000 };

static inline void spend(struct matcher *matcher, ptrdiff_t steps)
{
    *matcher->steps_left -= (int)MIN_OF(steps, STEPS_PER_CHECK);
    if (UNLIKELY(*matcher->steps_left < 0)) {
        *matcher->steps_left = STEPS_PER_CHECK;
        script_check(matcher->lua);
    }
}

/* %a and the like. A capital is the complement, and any other character stands for itself. */
static bool in_class(char name, uint8_t byte)
{
    static int (*const tests[UINT8_MAX + 1])(int) = {
        ['a'] = isalpha, ['c'] = iscntrl, ['d'] = isdigit, ['l'] = islower, ['p'] = ispunct,
        ['s'] = isspace, ['u'] = isupper, ['w'] = isalnum, ['x'] = isxdigit};
    char lower = ascii_lower(name);
    int (*test)(int) = tests[(uint8_t)lower];
    if (!test && lower != 'z')
        return (uint8_t)name == byte;
    return (test ? test(byte) != 0 : byte == 0) == (lower == name);
}

/* `set` runs from [ to ]. */
static bool in_set(struct slice set, uint8_t byte)
{
    bool wanted = set.data[1] != '^';
    const char *last = set.data + set.size - 1;
    for (const char *at = set.data + (wanted ? 1 : 2); at < last; at++) {
        bool has;
        if (*at == '%') {
            has = in_class(*++at, byte);
        } else if (at[1] == '-' && at + 2 < last) {
            has = (uint8_t)at[0] <= byte && byte <= (uint8_t)at[2];
            at += 2;
        } else {
            has = (uint8_t)*at == byte;
        }
        if (has)
            return wanted;
    }
    return !wanted;
}

/* The part of the pattern at `start` that matches one character. */
static inline struct slice read_atom(struct matcher *matcher, const char *start)
{
    const char *at = start + 1, *end = matcher->pattern_end;
    if (*start == '%') {
        if (at++ == end)
            luaL_error(matcher->lua, "malformed pattern (ends with '%%')");
    } else if (*start == '[') {
        at += *at == '^';
        for (const char *first = at; at < end && (at == first || *at != ']');)
            at += *at == '%' ? 2 : 1;
        if (at++ >= end)
            luaL_error(matcher->lua, "malformed pattern (missing ']')");
    }
    return (struct slice){start, (size_t)(at - start)};
}

static inline bool atom_matches(struct matcher *matcher, struct slice atom, const char *text)
{
    spend(matcher, (ptrdiff_t)atom.size);
    if (text == matcher->subject_end)
        return false;
    if (atom.size == 1)
        return *atom.data == *text || *atom.data == '.';
    return *atom.data == '%' ? in_class(atom.data[1], (uint8_t)*text)
                             : in_set(atom, (uint8_t)*text);
}

/* These take the rest of the text and of the pattern, and return where the match ends, or NULL. */

static const char *match(struct matcher *matcher, const char *text, const char *rest, int depth);

static const char *open_capture(struct matcher *matcher, const char *text, const char *rest,
                                int depth)
{
    if (matcher->capture_count == CAPTURES_MAX)
        luaL_error(matcher->lua, "too many captures");
    bool is_position = *rest == ')';
    matcher->captures[matcher->capture_count++] =
        (struct capture){{text, 0}, is_position ? CAPTURE_POSITION : CAPTURE_OPEN};
    const char *end = match(matcher, text, rest + is_position, depth);
    matcher->capture_count -= !end;
    return end;
}

static const char *close_capture(struct matcher *matcher, const char *text, const char *rest,
                                 int depth)
{
    for (int i = matcher->capture_count; i-- > 0;) {
        struct capture *capture = &matcher->captures[i];
        if (capture->state != CAPTURE_OPEN)
            continue;
        capture->text.size = (size_t)(text - capture->text.data);
        capture->state = CAPTURE_CLOSED;
        const char *end = match(matcher, text, rest, depth);
        if (!end)
            capture->state = CAPTURE_OPEN;
        return end;
    }
    luaL_error(matcher->lua, "invalid pattern capture");
    return NULL;
}

/* `atom` is followed by *, +, - or ?. */
static const char *repeat(struct matcher *matcher, const char *text, struct slice atom, int depth)
{
    char kind = atom.data[atom.size];
    const char *rest = atom.data + atom.size + 1, *end;
    if (kind == '-') {
        while (!(end = match(matcher, text, rest, depth)) && atom_matches(matcher, atom, text))
            text++;
        return end;
    }
    ptrdiff_t count = 0;
    while ((kind != '?' || count == 0) && atom_matches(matcher, atom, text + count))
        count++;
    for (end = NULL; !end && count >= (kind == '+'); count--)
        end = match(matcher, text + count, rest, depth);
    return end;
}

/* These match one item that has no alternatives, and move `*rest` past it. */

static const char *skip_balanced(struct matcher *matcher, const char *text, const char **rest)
{
    if (matcher->pattern_end - *rest < 4)
        luaL_error(matcher->lua, "unbalanced pattern");
    char open = (*rest)[2], close = (*rest)[3];
    *rest += 4;
    if (text == matcher->subject_end || *text != open)
        return NULL;
    for (size_t level = 1; ++text < matcher->subject_end; spend(matcher, 1)) {
        if (*text != close)
            level += *text == open;
        else if (--level == 0)
            return text + 1;
    }
    return NULL;
}

static const char *skip_frontier(struct matcher *matcher, const char *text, const char **rest)
{
    if ((*rest)[2] != '[')
        luaL_error(matcher->lua, "missing '[' after '%%f' in pattern");
    struct slice set = read_atom(matcher, *rest + 2);
    spend(matcher, (ptrdiff_t)set.size);
    *rest = set.data + set.size;
    uint8_t before = text == matcher->subject ? 0 : (uint8_t)text[-1];
    return !in_set(set, before) && in_set(set, (uint8_t)*text) ? text : NULL;
}

static const char *skip_captured(struct matcher *matcher, const char *text, const char **rest)
{
    int index = (*rest)[1] - '1';
    *rest += 2;
    if (index < 0 || index >= matcher->capture_count ||
        matcher->captures[index].state == CAPTURE_OPEN) {
        luaL_error(matcher->lua, "invalid capture index");
        return NULL;
    }
    struct slice wanted = matcher->captures[index].text;
    spend(matcher, (ptrdiff_t)wanted.size);
    bool repeats = matcher->captures[index].state == CAPTURE_CLOSED &&
                   wanted.size <= (size_t)(matcher->subject_end - text) &&
                   memcmp(text, wanted.data, wanted.size) == 0;
    return repeats ? text + wanted.size : NULL;
}

static const char *match(struct matcher *matcher, const char *text, const char *rest, int depth)
{
    if (UNLIKELY(++depth > DEPTH_MAX))
        luaL_error(matcher->lua, "pattern too complex");
    while (text && rest < matcher->pattern_end) {
        spend(matcher, 1);
        if (*rest == '(')
            return open_capture(matcher, text, rest + 1, depth);
        if (*rest == ')')
            return close_capture(matcher, text, rest + 1, depth);
        if (*rest == '$' && rest + 1 == matcher->pattern_end)
            return text == matcher->subject_end ? text : NULL;
        if (*rest == '%' && rest[1] == 'b') {
            text = skip_balanced(matcher, text, &rest);
        } else if (*rest == '%' && rest[1] == 'f') {
            text = skip_frontier(matcher, text, &rest);
        } else if (*rest == '%' && isdigit((uint8_t)rest[1])) {
            text = skip_captured(matcher, text, &rest);
        } else {
            struct slice atom = read_atom(matcher, rest);
            rest += atom.size;
            if (*rest == '*' || *rest == '+' || *rest == '-' || *rest == '?')
                return repeat(matcher, text, atom, depth);
            text = atom_matches(matcher, atom, text) ? text + 1 : NULL;
        }
    }
    return text;
}

void matcher_init(struct matcher *matcher, lua_State *lua, struct slice subject,
                  struct slice pattern, bool may_anchor)
{
    matcher->lua = lua;
    matcher->steps_left = &interpreter_of(lua)->pattern_steps;
    matcher->subject = subject.data;
    matcher->subject_end = subject.data + subject.size;
    matcher->anchored = may_anchor && *pattern.data == '^';
    matcher->pattern = pattern.data + matcher->anchored;
    matcher->pattern_end = pattern.data + pattern.size;
}

bool matcher_search(struct matcher *matcher, size_t offset)
{
    for (const char *text = matcher->subject + offset; text <= matcher->subject_end; text++) {
        matcher->capture_count = 0;
        const char *end = match(matcher, text, matcher->pattern, 0);
        if (end)
            matcher->found = (struct slice){text, (size_t)(end - text)};
        if (end || matcher->anchored)
            return end != NULL;
    }
    return false;
}
