#include "gateway/quick_json.h"

#include <stdlib.h>

#include "gateway/payload.h"
#include "store/base/memory.h"
#include "store/base/number.h"

enum { DEPTH_MAX = 3 };

struct scanner {
    struct slice rest;
    char *room; /* for the strings that are still to come, each no longer than its JSON */
};

static void skip_spaces(struct scanner *scanner)
{
    while (scanner->rest.size && scanner->rest.data[0] == ' ')
        scanner->rest = slice_skip(scanner->rest, 1);
}

static bool take(struct scanner *scanner, char mark)
{
    skip_spaces(scanner);
    if (!scanner->rest.size || scanner->rest.data[0] != mark)
        return false;
    scanner->rest = slice_skip(scanner->rest, 1);
    return true;
}

static bool read_text(struct scanner *scanner, struct slice *text)
{
    char *end = payload_unescape(scanner->room, &scanner->rest);
    if (!end)
        return false;
    *text = (struct slice){scanner->room, (size_t)(end - scanner->room)};
    scanner->room = end;
    return true;
}

static json_t *read_integer(struct scanner *scanner)
{
    struct slice digits = {scanner->rest.data, 0};
    while (digits.size < scanner->rest.size && digits.data[digits.size] >= '0' &&
           digits.data[digits.size] <= '9')
        digits.size++;
    scanner->rest = slice_skip(scanner->rest, digits.size);
    int64_t value;
    return number_parse(digits, &value) ? json_integer(value) : NULL;
}

static json_t *read_value(struct scanner *scanner, int depth);

/* jansson fails to add a NULL. */
static bool add_item(struct scanner *scanner, json_t *whole, int depth)
{
    if (json_is_array(whole))
        return json_array_append_new(whole, read_value(scanner, depth)) == 0;
    struct slice name;
    size_t count = json_object_size(whole);
    return take(scanner, '"') && read_text(scanner, &name) && take(scanner, ':') &&
           json_object_setn_new_nocheck(whole, name.data, name.size, read_value(scanner, depth)) ==
               0 &&
           json_object_size(whole) > count;
}

static json_t *read_items(struct scanner *scanner, json_t *whole, char closing, int depth)
{
    while (depth < DEPTH_MAX && add_item(scanner, whole, depth + 1)) {
        if (take(scanner, closing))
            return whole;
        if (!take(scanner, ','))
            break;
    }
    json_decref(whole);
    return NULL;
}

static json_t *read_value(struct scanner *scanner, int depth)
{
    struct slice text;
    if (take(scanner, '"'))
        return read_text(scanner, &text) ? json_stringn_nocheck(text.data, text.size) : NULL;
    if (take(scanner, '{'))
        return read_items(scanner, json_object(), '}', depth);
    if (take(scanner, '['))
        return read_items(scanner, json_array(), ']', depth);
    return read_integer(scanner);
}

json_t *quick_json_read(struct slice json)
{
    if (!json.size || !payload_is_text(json))
        return NULL;
    char *room = memory_alloc(json.size);
    struct scanner scanner = {json, room};
    json_t *value = read_value(&scanner, 0);
    free(room);
    if (!scanner.rest.size)
        return value;
    json_decref(value);
    return NULL;
}
