/* Borrowed bytes. A slice passed to a function is valid until that function returns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct slice {
    const char *data;
    size_t size;
};

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})

/* The arguments for "%.*s", cut to `limit` bytes. */
#define SLICE_FORMAT(slice, limit) \
    (int)((slice).size < (limit) ? (slice).size : (limit)), (slice).data

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, strlen(text)};
}

static inline struct slice slice_skip(struct slice slice, size_t count)
{
    return (struct slice){slice.data + count, slice.size - count};
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Some editors put one at the start of a file. */
static inline struct slice slice_without_byte_order_mark(struct slice text)
{
    return text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0 ? slice_skip(text, 3) : text;
}

/* Orders by bytes; a prefix comes first. */
static inline int slice_compare(struct slice a, struct slice b)
{
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static inline char ascii_lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? (char)(letter + ('a' - 'A')) : letter;
}

/* Whether `slice` is the lower-case `word`, in any letter case. */
static inline bool slice_is(struct slice slice, const char *word)
{
    if (slice.size != strlen(word))
        return false;
    for (size_t i = 0; i < slice.size; i++)
        if (ascii_lower(slice.data[i]) != word[i])
            return false;
    return true;
}

/* Copies the bytes to `out` and returns the end of the copy. */
static inline char *slice_write(char *out, struct slice slice)
{
    if (slice.size)
        memcpy(out, slice.data, slice.size);
    return out + slice.size;
}
