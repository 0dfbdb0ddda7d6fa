/* Redis's struct library: numbers and strings in binary layouts. */
#include <ctype.h>
#include <limits.h>

#include "broker/script/libraries.h"

enum { INTEGER_MAX_BYTES = 32 };

struct format {
    const char *rest;
    bool big_endian;
    size_t alignment;
};

struct field {
    char letter;
    size_t size;    /* 0 for a string that decides its own */
    size_t padding; /* before it */
};

static size_t read_count(lua_State *lua, struct format *format, size_t otherwise)
{
    if (!isdigit((uint8_t)*format->rest))
        return otherwise;
    size_t count = 0;
    for (; isdigit((uint8_t)*format->rest); format->rest++) {
        count = count * 10 + (size_t)(*format->rest - '0');
        if (count > INT_MAX)
            luaL_error(lua, "integral size overflow");
    }
    return count;
}

static size_t read_size(lua_State *lua, struct format *format, char letter)
{
    static const uint8_t sizes[UINT8_MAX + 1] = {
        ['x'] = 1, ['b'] = 1, ['B'] = 1, ['h'] = 2, ['H'] = 2,
        ['f'] = 4, ['d'] = 8, ['l'] = 8, ['L'] = 8, ['T'] = 8};
    if (letter == 'c')
        return read_count(lua, format, 1);
    if (letter == 'i' || letter == 'I') {
        size_t size = read_count(lua, format, sizeof(int));
        if (size > INTEGER_MAX_BYTES)
            luaL_error(lua, "integral size %d is larger than limit of %d", (int)size,
                       INTEGER_MAX_BYTES);
        return size;
    }
    if (!sizes[(uint8_t)letter] && letter != 's')
        luaL_argerror(lua, 1, lua_pushfstring(lua, "invalid format option '%c'", letter));
    return sizes[(uint8_t)letter];
}

/* The field that comes at `offset`. Returns false at the end of the format. */
static bool next_field(lua_State *lua, struct format *format, size_t offset, struct field *field)
{
    for (char letter; (letter = *format->rest++);) {
        if (letter == '<' || letter == '>') {
            format->big_endian = letter == '>';
        } else if (letter == '!') {
            format->alignment = read_count(lua, format, sizeof(double));
            if (__builtin_popcountl(format->alignment) != 1)
                luaL_error(lua, "alignment %d is not a power of 2", (int)format->alignment);
        } else if (letter != ' ') {
            size_t size = read_size(lua, format, letter);
            size_t mask = letter == 'c' || size == 0 ? 0 : MIN_OF(size, format->alignment) - 1;
            *field = (struct field){letter, size, (mask + 1 - (offset & mask)) & mask};
            return true;
        }
    }
    return false;
}

static struct format check_format(lua_State *lua)
{
    return (struct format){luaL_checkstring(lua, 1), __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__, 1};
}

union bits {
    uint64_t whole;
    double wide;
};

union narrow_bits {
    uint32_t whole;
    float narrow;
};

static uint64_t bits_of(char letter, lua_Number number)
{
    if (letter == 'd')
        return (union bits){.wide = number}.whole;
    if (letter == 'f')
        return (union narrow_bits){.narrow = (float)number}.whole;
    return number >= 0x1p63 && number < 0x1p64 ? (uint64_t)number : (uint64_t)integer_of(number);
}

static lua_Number number_of(const struct field *field, uint64_t bits)
{
    if (field->letter == 'd')
        return (union bits){bits}.wide;
    if (field->letter == 'f')
        return (union narrow_bits){(uint32_t)bits}.narrow;
    if (isupper((uint8_t)field->letter) || field->size == 0)
        return (lua_Number)bits;
    uint64_t sign = (uint64_t)1 << (MIN_OF(field->size, sizeof bits) * CHAR_BIT - 1);
    return (lua_Number)(int64_t)((bits ^ sign) - sign);
}

static void add_zeroes(struct buffer *packed, size_t count)
{
    memset(buffer_extend(packed, count), 0, count);
}

static int pack(lua_State *lua)
{
    struct format format = check_format(lua);
    struct buffer *packed = &interpreter_of(lua)->scratch;
    buffer_clear(packed);
    struct field field;
    for (int index = 2; next_field(lua, &format, buffer_size(packed), &field);) {
        add_zeroes(packed, field.padding);
        if (field.letter == 'x') {
            add_zeroes(packed, 1);
        } else if (field.letter == 'c' || field.letter == 's') {
            struct slice text = check_slice(lua, index++);
            luaL_argcheck(lua, text.size >= field.size, index, "string too short");
            buffer_append(packed, (struct slice){text.data, field.size ? field.size : text.size});
            add_zeroes(packed, field.letter == 's');
        } else {
            uint64_t bits = bits_of(field.letter, luaL_checknumber(lua, index++));
            uint8_t *out = buffer_extend(packed, field.size);
            for (size_t i = 0; i < field.size; i++, bits >>= CHAR_BIT)
                out[format.big_endian ? field.size - 1 - i : i] = (uint8_t)bits;
        }
        script_reserve(lua, buffer_size(packed));
    }
    push_slice(lua, buffer_slice(packed));
    return 1;
}

/* "c0" takes its size from the number before it, which it replaces. */
static size_t pop_size(lua_State *lua, int results_from)
{
    if (lua_gettop(lua) < results_from || !lua_isnumber(lua, -1))
        luaL_error(lua, "format 'c0' needs a previous size");
    size_t size = (size_t)integer_of(lua_tonumber(lua, -1));
    lua_pop(lua, 1);
    return size;
}

static int unpack(lua_State *lua)
{
    enum { RESULTS_FROM = 3 };
    struct format format = check_format(lua);
    struct slice data = check_slice(lua, 2);
    lua_Integer position = luaL_optinteger(lua, 3, 1);
    luaL_argcheck(lua, position >= 1, 3, "offset must be 1 or greater");
    lua_settop(lua, RESULTS_FROM - 1);
    size_t offset = (size_t)position - 1;
    for (struct field field; next_field(lua, &format, offset, &field); offset += field.size) {
        luaL_checkstack(lua, 2, "too many results");
        offset += field.padding;
        if (field.letter == 'c' && field.size == 0)
            field.size = pop_size(lua, RESULTS_FROM);
        luaL_argcheck(lua, field.size <= data.size && offset <= data.size - field.size, 2,
                      "data string too short");
        const char *at = data.data + offset;
        if (field.letter == 'c') {
            lua_pushlstring(lua, at, field.size);
        } else if (field.letter == 's') {
            field.size = strlen(at) + 1;
            if (field.size > data.size - offset)
                return luaL_error(lua, "unfinished string in data");
            lua_pushstring(lua, at);
        } else if (field.letter != 'x') {
            uint64_t bits = 0;
            for (size_t i = 0; i < field.size; i++)
                bits = bits << CHAR_BIT | (uint8_t)at[format.big_endian ? i : field.size - 1 - i];
            lua_pushnumber(lua, number_of(&field, bits));
        }
    }
    lua_pushnumber(lua, (lua_Number)offset + 1);
    return lua_gettop(lua) - RESULTS_FROM + 1;
}

static int measure(lua_State *lua)
{
    struct format format = check_format(lua);
    size_t size = 0;
    for (struct field field; next_field(lua, &format, size, &field);) {
        luaL_argcheck(lua, field.letter != 's', 1, "option 's' has no fixed size");
        luaL_argcheck(lua, field.letter != 'c' || field.size, 1, "option 'c0' has no fixed size");
        size += field.padding + field.size;
    }
    lua_pushnumber(lua, (lua_Number)size);
    return 1;
}

void library_struct(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"pack", pack}, {"unpack", unpack}, {"size", measure}, {0}};
    luaL_setfuncs(lua, functions, 0);
}
