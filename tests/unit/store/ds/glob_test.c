#include "store/ds/glob.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/util.h"
#include "tests/unit/support/test.h"

static bool matches(struct slice pattern, struct slice text)
{
    struct glob *glob = glob_new(pattern);
    bool result = glob_matches(glob, text);
    glob_free(glob);
    return result;
}

static void answers_as_redis_does(void **state UNUSED)
{
    static const struct {
        const char *pattern, *text;
        bool matches;
    } cases[] = {
        {"", "", true},           {"*", "", false},         {"", "a", false},
        {"**", "a", true},        {"a*", "a", true},        {"a*a", "a", false},
        {"a*b*c", "abc", true},   {"a*bc*c", "abc", false}, {"a", "A", false},
        {"h?llo", "hello", true}, {"h?llo", "hllo", false}, {"[ab]", "b", true},
        {"[^ab]", "b", false},    {"[!a]", "b", false},     {"[c-a]", "b", true},
        {"[ab", "b", true},       {"[a*", "ab", false},     {"[", "[", false},
        {"[^", "x", true},        {"[]", "]", false},       {"[]]", "]", false},
        {"[^]", "x", true},       {"[\\]]", "]", true},     {"[a-]", "^", true},
        {"[a-]", "-", false},     {"[a-", "-", true},       {"[\\a-c]", "b", false},
        {"[\\a-c]", "-", true},   {"[A-\\]", "[", true},    {"[\\", "\\", true},
        {"a\\", "a\\", true},     {"\\*", "*", true},       {"\\*", "a", false},
        {"[a-\xff]", "0", true},  {"[a-\xff]", "z", false}, {"[\x80-\xff]", "\xc3", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (matches(slice_of(cases[i].pattern), slice_of(cases[i].text)) != cases[i].matches)
            fail_msg("'%s' against '%s'", cases[i].pattern, cases[i].text);
    assert_true(matches(SLICE("a\0*\0"), SLICE("a\0b\0")));
    assert_false(matches(SLICE("a\0*\0"), SLICE("a\0bc")));
}

/* A piece of a pattern, and which of LETTERS it accepts; NULL for a star. */
struct token {
    const char *source, *accepted;
};

#define LETTERS "ab*\xff"

static const struct token tokens[] = {
    {"a", "a"},     {"b", "b"},      {"\xff", "\xff"},   {"\\*", "*"},   {"[a]", "a"},
    {"?", LETTERS}, {"[b-a]", "ab"}, {"[^a]", "b*\xff"}, {"[*b]", "*b"}, {"*", NULL},
};

enum { LITERAL_TOKENS = 5, STAR_TOKEN = COUNT_OF(tokens) - 1, TEXT_CAPACITY = 4096 };

struct sample {
    const struct token *tokens[GLOB_MAX_BYTES];
    char pattern[GLOB_MAX_BYTES], text[TEXT_CAPACITY];
    size_t token_count, pattern_size, text_size;
};

static bool model_matches(const struct sample *sample)
{
    bool reaches[TEXT_CAPACITY + 1] = {true};
    for (size_t i = 0; i < sample->token_count; i++) {
        const char *accepted = sample->tokens[i]->accepted;
        for (size_t end = 1; !accepted && end <= sample->text_size; end++)
            reaches[end] |= reaches[end - 1];
        for (size_t end = sample->text_size + 1; accepted && end--;)
            reaches[end] = end && reaches[end - 1] && strchr(accepted, sample->text[end - 1]);
    }
    return sample->text_size ? reaches[sample->text_size] : sample->token_count == 0;
}

static char pick(struct random *random, const char *letters)
{
    return letters[random_below(random, strlen(letters))];
}

/* A pattern, and a text that matches it or narrowly fails to. */
static void draw_sample(struct random *random, size_t most_bytes, struct sample *sample)
{
    size_t kinds = random_below(random, 2) ? LITERAL_TOKENS : STAR_TOKEN;
    size_t star_rarity = 2 + random_below(random, most_bytes / 4);
    size_t limit = random_below(random, most_bytes + 1);
    sample->token_count = sample->pattern_size = sample->text_size = 0;
    for (;;) {
        const struct token *token =
            &tokens[random_below(random, star_rarity) ? random_below(random, kinds) : STAR_TOKEN];
        struct slice source = slice_of(token->source);
        if (sample->pattern_size + source.size > limit)
            break;
        sample->tokens[sample->token_count++] = token;
        slice_write(sample->pattern + sample->pattern_size, source);
        sample->pattern_size += source.size;
        for (size_t count = token->accepted ? 1 : random_below(random, 4); count; count--)
            sample->text[sample->text_size++] =
                pick(random, token->accepted ? token->accepted : LETTERS);
    }
    size_t at = random_below(random, sample->text_size + 1);
    if (random_below(random, 2))
        sample->text[at] = pick(random, LETTERS);
    else if (random_below(random, 2) && at < sample->text_size)
        memmove(sample->text + at, sample->text + at + 1, --sample->text_size - at);
    else if (random_below(random, 2))
        sample->text[sample->text_size++] = pick(random, LETTERS);
}

static void follow_model(size_t most_bytes, size_t rounds)
{
    struct random random = test_random();
    struct sample sample;
    size_t matched = 0;
    for (size_t round = 0; round < rounds; round++) {
        draw_sample(&random, most_bytes, &sample);
        struct slice pattern = {sample.pattern, sample.pattern_size};
        struct slice text = {sample.text, sample.text_size};
        bool expected = model_matches(&sample);
        if (matches(pattern, text) != expected)
            fail_msg("'%.*s' against '%.*s'", SLICE_FORMAT(pattern, GLOB_MAX_BYTES),
                     SLICE_FORMAT(text, TEXT_CAPACITY));
        matched += expected;
    }
    assert_in_range(matched, rounds / 5, rounds * 4 / 5);
}

static void short_patterns_follow_the_model(void **state UNUSED)
{
    follow_model(20, 30000);
}

static void long_patterns_follow_the_model(void **state UNUSED)
{
    follow_model(GLOB_MAX_BYTES, 300);
}

/* With backtracking, the patterns that have many stars would never finish. */
static void longest_patterns_meet_the_longest_text(void **state UNUSED)
{
    static const char *const fillings[] = {"aa", "a*", "??", "?a"};
    struct slice text = {NULL, 64 * KIB};
    char *letters = memset(memory_alloc(text.size), 'a', text.size);
    text.data = letters;
    for (size_t i = 0; i < COUNT_OF(fillings); i++) {
        char pattern[GLOB_MAX_BYTES];
        for (size_t at = 0; at < sizeof pattern; at++)
            pattern[at] = fillings[i][at % 2];
        struct slice whole = {pattern, sizeof pattern};
        assert_true(matches(whole, (struct slice){letters, sizeof pattern}));
        pattern[0] = pattern[sizeof pattern - 1] = '*';
        pattern[sizeof pattern - 2] = 'b';
        assert_false(matches(whole, text));
        letters[text.size - 1] = 'b';
        assert_true(matches(whole, text));
        letters[text.size - 1] = 'a';
    }
    free(letters);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_as_redis_does),
        cmocka_unit_test(short_patterns_follow_the_model),
        cmocka_unit_test(long_patterns_follow_the_model),
        cmocka_unit_test(longest_patterns_meet_the_longest_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
