/* Globs, against a plain matcher, and their index, against trying each. Every line of an input is
 * added as a pattern and then tried as a text. An empty line also removes the oldest pattern. */
#include <assert.h>

#include "store/base/buffer.h"
#include "store/ds/glob.h"
#include "store/ds/glob_containment.h"
#include "store/ds/glob_index.h"
#include "tests/fuzz/fuzz.h"

/* The index has another way with texts of 256 bytes or more. */
enum { LINES_MAX = 24, STRETCH_BYTES = 260, TEXT_MAX_BYTES = 1200 };

struct pattern {
    struct slice source;
    struct glob *glob;
    struct glob_entry *entry;
    bool is_within_previous, matches;
};

struct patterns {
    struct glob_index *index;
    struct pattern items[LINES_MAX];
    size_t first, end;
};

static size_t read_class(struct slice pattern, size_t at, int8_t byte, bool *accepts)
{
    const int8_t *in = (const int8_t *)pattern.data;
    bool is_negated = at < pattern.size && in[at] == '^', is_member = false;
    for (at += is_negated; at < pattern.size && in[at] != ']'; at++) {
        if (in[at] == '\\' && at + 1 < pattern.size) {
            is_member |= in[++at] == byte;
        } else if (at + 2 < pattern.size && in[at + 1] == '-') {
            is_member |= byte >= MIN_OF(in[at], in[at + 2]) && byte <= MAX_OF(in[at], in[at + 2]);
            at += 2;
        } else {
            is_member |= in[at] == byte;
        }
    }
    *accepts = is_member != is_negated;
    return at + 1;
}

/* Tries `byte` against what begins at `at`, which is no star, and returns where that ends. */
static size_t read_atom(struct slice pattern, size_t at, char byte, bool *accepts)
{
    if (pattern.data[at] == '[')
        return read_class(pattern, at + 1, (int8_t)byte, accepts);
    bool is_escape = pattern.data[at] == '\\' && at + 1 < pattern.size;
    *accepts = pattern.data[at] == '?' || pattern.data[at + is_escape] == byte;
    return at + is_escape + 1;
}

/* After a mismatch, the last star takes one more byte. */
static bool plainly_matches(struct slice pattern, struct slice text)
{
    size_t at = 0, after_star = 0, star_end = 0;
    for (size_t in = 0; in < text.size;) {
        bool accepts = false;
        if (at < pattern.size && pattern.data[at] == '*') {
            after_star = ++at;
            star_end = in;
            continue;
        }
        if (at < pattern.size)
            at = read_atom(pattern, at, text.data[in++], &accepts);
        if (!accepts && !after_star)
            return false;
        if (!accepts) {
            at = after_star;
            in = ++star_end;
        }
    }
    while (text.size && at < pattern.size && pattern.data[at] == '*')
        at++;
    return at >= pattern.size;
}

static void try_text(struct patterns *patterns, struct slice text)
{
    size_t count = 0;
    for (size_t i = patterns->first; i < patterns->end; i++) {
        struct pattern *pattern = &patterns->items[i];
        pattern->matches = plainly_matches(pattern->source, text);
        assert(glob_matches(pattern->glob, text) == pattern->matches);
        if (i > patterns->first && pattern->is_within_previous && pattern->matches)
            assert(pattern[-1].matches);
        count += pattern->matches;
    }
    struct glob_values found;
    bool is_done = glob_index_match(patterns->index, text, SIZE_MAX, &found);
    assert(is_done && found.count == count);
    for (size_t i = 0; i < found.count; i++) {
        struct pattern *pattern = found.values[i];
        assert(pattern->matches);
        pattern->matches = false;
    }
}

/* The line with part of the input for each star: a long text that is likely to match. */
static void try_stretched(struct patterns *patterns, struct slice line, struct slice input)
{
    struct buffer text = {0};
    for (size_t at = 0; at < line.size && buffer_size(&text) < TEXT_MAX_BYTES; at++) {
        *BUFFER_PUSH(&text, char) = line.data[at];
        for (size_t i = 0; line.data[at] == '*' && i < STRETCH_BYTES; i++)
            *BUFFER_PUSH(&text, char) = input.data[i % input.size];
    }
    try_text(patterns, buffer_slice(&text));
    buffer_close(&text);
}

static void add(struct patterns *patterns, struct slice source)
{
    struct pattern *pattern = &patterns->items[patterns->end++];
    *pattern = (struct pattern){
        source, glob_new(source), glob_index_add(patterns->index, source, pattern),
        .is_within_previous = patterns->end > 1 && glob_contains(pattern[-1].source, source)};
}

static void remove_oldest(struct patterns *patterns)
{
    struct pattern *pattern = &patterns->items[patterns->first++];
    glob_index_remove(patterns->index, pattern->entry);
    glob_free(pattern->glob);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    struct patterns patterns = {.index = glob_index_new()};
    for (struct slice rest = input; rest.size && patterns.end < LINES_MAX;) {
        const char *end = memchr(rest.data, '\n', rest.size);
        struct slice line = {rest.data, end ? (size_t)(end - rest.data) : rest.size};
        rest = slice_skip(rest, line.size + (end != NULL));
        add(&patterns, (struct slice){line.data, MIN_OF(line.size, (size_t)GLOB_MAX_BYTES)});
        if (line.size == 0)
            remove_oldest(&patterns);
        try_text(&patterns, line);
        if (memchr(line.data, '*', line.size))
            try_stretched(&patterns, line, input);
    }
    while (patterns.first < patterns.end)
        remove_oldest(&patterns);
    glob_index_free(patterns.index);
    return 0;
}
