#include "tests/fuzz/replies.h"

#include <assert.h>

#include "store/base/number.h"

static struct slice take_line(struct slice *bytes)
{
    const char *end = memmem(bytes->data, bytes->size, "\r\n", 2);
    assert(end && end > bytes->data);
    struct slice line = {bytes->data, (size_t)(end - bytes->data)};
    assert(!memchr(line.data, '\r', line.size) && !memchr(line.data, '\n', line.size));
    *bytes = slice_skip(*bytes, line.size + 2);
    return line;
}

static void take_string(struct replies *replies, struct slice *bytes, size_t size)
{
    assert(bytes->size >= size + 2 && memcmp(bytes->data + size, "\r\n", 2) == 0);
    struct buffer oldest = replies->strings[REMEMBERED_STRINGS - 1];
    memmove(replies->strings + 1, replies->strings, sizeof replies->strings - sizeof oldest);
    buffer_clear(&oldest);
    buffer_append(&oldest, (struct slice){bytes->data, size});
    replies->strings[0] = oldest;
    *bytes = slice_skip(*bytes, size + 2);
}

/* Returns how many elements follow. */
static size_t take_item(struct replies *replies, struct slice *bytes)
{
    struct slice line = take_line(bytes), text = slice_skip(line, 1);
    char type = line.data[0];
    assert(type && strchr(replies->allows_resp3 ? "+-:$*_#,(=%~>" : "+-:$*", type));
    assert(type != '_' || text.size == 0);
    assert(type != '#' || slice_is(text, "t") || slice_is(text, "f"));
    if (strchr("+-_#,(", type))
        return 0;
    int64_t number;
    bool is_number = number_parse(text, &number);
    assert(is_number);
    if (type == ':' || (number == -1 && strchr("$*", type)))
        return 0;
    assert(number >= 0);
    if (!strchr("$=", type))
        return (size_t)number * (type == '%' ? 2 : 1);
    take_string(replies, bytes, (size_t)number);
    return 0;
}

size_t replies_count(struct replies *replies, struct slice bytes)
{
    size_t count = 0;
    while (bytes.size) {
        count += bytes.data[0] != '>';
        for (size_t missing = 1; missing > 0; missing--)
            missing += take_item(replies, &bytes);
    }
    return count;
}

void replies_close(struct replies *replies)
{
    for (size_t i = 0; i < REMEMBERED_STRINGS; i++)
        buffer_close(&replies->strings[i]);
}
