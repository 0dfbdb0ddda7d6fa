#include "store/ds/glob_containment.h"

#include "store/base/util.h"
#include "store/ds/glob.h"
#include "tests/unit/support/test.h"

/* The texts are all those of up to six letters. No pattern below names `z`. */
#define LETTERS "ab*z"
enum { LETTER_COUNT = 4, LONGEST_TEXT = 6, TEXT_COUNT = 5461, PATTERN_COUNT = 700 };

struct sample {
    char pattern[32];
    bool matches[TEXT_COUNT];
};

static void draw_sample(struct random *random, struct sample *sample)
{
    static const char *const pieces[] = {"a", "a",    "b",    "*",   "*",   "*",  "?",
                                         "?", "[ab]", "[^a]", "[b]", "\\*", "\\", "["};
    char *end = sample->pattern;
    for (size_t count = random_below(random, 6); count > 0; count--)
        end = slice_write(end, slice_of(pieces[random_below(random, COUNT_OF(pieces))]));
    *end = '\0';

    struct glob *glob = glob_new(slice_of(sample->pattern));
    for (size_t number = 0; number < TEXT_COUNT; number++) {
        char text[LONGEST_TEXT];
        size_t size = 0;
        for (size_t rest = number; rest > 0; rest = (rest - 1) / LETTER_COUNT)
            text[size++] = LETTERS[(rest - 1) % LETTER_COUNT];
        sample->matches[number] = glob_matches(glob, (struct slice){text, size});
    }
    glob_free(glob);
}

static void a_contained_pattern_matches_nothing_more(void **state UNUSED)
{
    struct random random = test_random();
    struct sample *samples = test_malloc(PATTERN_COUNT * sizeof *samples);
    for (size_t i = 0; i < PATTERN_COUNT; i++)
        draw_sample(&random, &samples[i]);
    size_t contained = 0;
    for (const struct sample *outer = samples; outer < samples + PATTERN_COUNT; outer++) {
        assert_true(glob_contains(slice_of(outer->pattern), slice_of(outer->pattern)));
        for (const struct sample *inner = samples; inner < samples + PATTERN_COUNT; inner++) {
            if (!glob_contains(slice_of(outer->pattern), slice_of(inner->pattern)))
                continue;
            contained++;
            for (size_t text = 0; text < TEXT_COUNT; text++)
                if (inner->matches[text] && !outer->matches[text])
                    fail_msg("'%s' is not within '%s'", inner->pattern, outer->pattern);
        }
    }
    assert_true(contained > PATTERN_COUNT * PATTERN_COUNT / 50);
    test_free(samples);
}

static void the_usual_grants_are_understood(void **state UNUSED)
{
    static const struct {
        const char *outer, *inner;
        bool contains;
    } cases[] = {
        {"room.*", "room.7", true},
        {"room.*", "room.*.typing", true},
        {"room.*", "room.[0-9]", true},
        {"*", "*a?", true},
        {"*.log", "app.*.log", true},
        {"a.*.b.*", "a.x*.b.?", true},
        {"room.?", "room.[ab]", true},
        {"room.*", "room*", false},
        {"room.*", "room?*", false},
        {"room.?", "room.*", false},
        {"room.\\*", "room.*", false},
        {"room.[ab]", "room.?", false},
        {"*", "", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (glob_contains(slice_of(cases[i].outer), slice_of(cases[i].inner)) != cases[i].contains)
            fail_msg("'%s' within '%s'", cases[i].inner, cases[i].outer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_contained_pattern_matches_nothing_more),
        cmocka_unit_test(the_usual_grants_are_understood),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
