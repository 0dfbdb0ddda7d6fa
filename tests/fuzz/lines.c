#include "tests/fuzz/lines.h"

#include "broker/resp/words.h"
#include "tests/fuzz/fuzz.h"

enum { ROOM_TO_GROW_BYTES = 16 };

struct slice draw_from(struct random *random, const char *list)
{
    struct slice rest = slice_of(list), drawn = {0};
    uint64_t count = 0;
    for (struct slice word; (word = words_take(&rest)).size;)
        if (one_in(random, ++count))
            drawn = word;
    return drawn;
}

/* The run of bytes around `at` that has none of the `ends`. */
static struct slice run_around(struct slice text, size_t at, const char *ends)
{
    size_t start = at, end = at;
    while (start > 0 && !strchr(ends, text.data[start - 1]))
        start--;
    while (end < text.size && !strchr(ends, text.data[end]))
        end++;
    return (struct slice){text.data + start, end - start};
}

/* Fills `added`, and returns the part of `text` whose place it takes. */
static struct slice draw_change(const struct line_maker *maker, struct random *random,
                                struct slice text, struct buffer *added)
{
    size_t at = random_below(random, text.size + 1);
    struct slice line = run_around(text, at, "\n");
    switch (random_below(random, 8)) {
    case 0:
        return (struct slice){line.data,
                              line.size + (line.data + line.size < text.data + text.size)};
    case 1:
    case 2:
        buffer_append(added, maker->draw_word(random));
        return run_around(text, at, " \n");
    case 3: {
        size_t most = line.size + ROOM_TO_GROW_BYTES;
        char *room = buffer_reserve(added, most);
        slice_write(room, line);
        buffer_commit(added, room + LLVMFuzzerMutate((uint8_t *)room, line.size, most));
        return line;
    }
    default:
        maker->add_lines(random, added);
        return (struct slice){one_in(random, 2) ? line.data : text.data + text.size, 0};
    }
}

size_t lines_mutate(const struct line_maker *maker, uint8_t *data, size_t size, size_t max_size,
                    unsigned seed)
{
    struct random random = {seed};
    struct slice text = {(const char *)data, size};
    struct buffer added = {0};
    struct slice old = draw_change(maker, &random, text, &added);
    size_t at = (size_t)(old.data - text.data);
    buffer_append(&added, slice_skip(text, at + old.size));
    struct slice tail = buffer_slice(&added);
    tail.size = MIN_OF(tail.size, max_size - MIN_OF(at, max_size));
    slice_write((char *)data + at, tail);
    buffer_close(&added);
    return MIN_OF(at + tail.size, max_size);
}
