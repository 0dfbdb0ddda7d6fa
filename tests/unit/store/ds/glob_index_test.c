#include "store/ds/glob_index.h"

#include "store/base/buffer.h"
#include "store/ds/glob.h"
#include "tests/unit/support/test.h"

struct subscription {
    struct glob *glob;
    struct glob_entry *entry;
    size_t reports;
};

static void subscribe(struct glob_index *index, struct subscription *subscription,
                      struct slice pattern)
{
    subscription->glob = glob_new(pattern);
    subscription->entry = glob_index_add(index, pattern, subscription);
}

static void unsubscribe(struct glob_index *index, struct subscription *subscription)
{
    if (!subscription->entry)
        return;
    glob_index_remove(index, subscription->entry);
    glob_free(subscription->glob);
    *subscription = (struct subscription){0};
}

static size_t expect_same_as_trying_each(struct glob_index *index,
                                         struct subscription *subscriptions, size_t count,
                                         struct slice text)
{
    struct glob_values found;
    assert_true(glob_index_match(index, text, SIZE_MAX, &found));
    for (size_t i = 0; i < found.count; i++)
        ((struct subscription *)found.values[i])->reports++;
    for (struct subscription *each = subscriptions; each < subscriptions + count; each++) {
        assert_int_equal(each->reports, each->glob && glob_matches(each->glob, text));
        each->reports = 0;
    }
    return found.count;
}

static struct slice draw(struct random *random, const char *const *pieces, size_t kinds,
                         struct buffer *out)
{
    buffer_clear(out);
    for (size_t count = random_below(random, 7); count; count--)
        buffer_append(out, slice_of(pieces[random_below(random, kinds)]));
    return buffer_slice(out);
}

static void finds_what_trying_each_glob_finds(void **state UNUSED)
{
    enum { TEXT_PIECES = 5, SLOTS = 300 };
    static const char *const pieces[] = {
        "a", "b", "\xff", "ab", "aaaaaaaaaaaaaaaaab", "*", "*", "*", "?", "[ab]", "[b]", "\\", "[",
    };
    struct random random = test_random();
    struct glob_index *index = glob_index_new();
    struct subscription subscriptions[SLOTS] = {0};
    struct buffer scratch = {0};
    size_t found = 0;
    for (size_t slots = 1; slots <= SLOTS; slots *= 4) {
        for (size_t step = 0; step < 4000; step++) {
            struct subscription *changed = &subscriptions[random_below(&random, slots)];
            unsubscribe(index, changed);
            if (random_below(&random, 4))
                subscribe(index, changed, draw(&random, pieces, COUNT_OF(pieces), &scratch));
            found += expect_same_as_trying_each(index, subscriptions, slots,
                                                draw(&random, pieces, TEXT_PIECES, &scratch));
        }
        for (size_t i = 0; i < slots; i++)
            unsubscribe(index, &subscriptions[i]);
    }
    assert_true(found > 10000);
    glob_index_free(index);
    buffer_close(&scratch);
}

/* The texts are mostly filler, so that segments are found late, out of order or not at all. */
static void long_texts_match_as_when_trying_each_glob(void **state UNUSED)
{
    enum { ROUNDS = 100, SLOTS = 200, TEXTS = 10 };
    static const char *const pieces[] = {"*a", "*b",  "a*", "c*",   "*",
                                         "-",  "--a", "?",  "[ab]", "[^-]"};
    struct random random = test_random();
    struct glob_index *index = glob_index_new();
    struct subscription subscriptions[SLOTS] = {0};
    struct buffer scratch = {0};
    size_t found = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 1 + random_below(&random, SLOTS); i--;)
            subscribe(index, &subscriptions[i], draw(&random, pieces, COUNT_OF(pieces), &scratch));
        for (size_t i = 0; i < TEXTS; i++) {
            char text[300];
            memset(text, '-', sizeof text);
            for (size_t letters = random_below(&random, 10); letters; letters--) {
                size_t reach = random_below(&random, 2) ? 8 : sizeof text;
                size_t at = (sizeof text - 4 + random_below(&random, reach)) % sizeof text;
                text[at] = "abc"[random_below(&random, 3)];
            }
            found += expect_same_as_trying_each(index, subscriptions, SLOTS,
                                                (struct slice){text, sizeof text});
        }
        for (size_t i = 0; i < SLOTS; i++)
            unsubscribe(index, &subscriptions[i]);
    }
    assert_true(found > ROUNDS * TEXTS);
    glob_index_free(index);
    buffer_close(&scratch);
}

static void tells_apart_patterns_that_differ_in_one_number(void **state UNUSED)
{
    enum { EACH = 500 };
    static const struct {
        const char *pattern_start, *pattern_end, *text_start, *text_end;
    } shapes[] = {
        {"room.", ".*", "room.", ".chat"},
        {"*.", ".created", "user.", ".created"},
        {"*.", ".*", "a.", ".b"},
        {"?oom.", ".*", "zoom.", ".chat"},
        {"[ab]", ":*", "b", ":"},
        {"app.*.", "", "app.eu.", ""},
        {"*.", ".??", "x.", ".eu"},
        {"*.a.literal.too.long.to.be.one.clue.", ".*", "x.a.literal.too.long.to.be.one.clue.", "."},
    };
    static struct subscription subscriptions[EACH];
    struct glob_index *index = glob_index_new();
    struct buffer scratch = {0};
    for (size_t shape = 0; shape < COUNT_OF(shapes); shape++) {
        for (size_t i = 0; i < EACH; i++) {
            buffer_clear(&scratch);
            buffer_printf(&scratch, "%s%zu%s", shapes[shape].pattern_start, i,
                          shapes[shape].pattern_end);
            subscribe(index, &subscriptions[i], buffer_slice(&scratch));
        }
        for (size_t i = 0; i < EACH + 10; i++) {
            buffer_clear(&scratch);
            buffer_printf(&scratch, "%s%zu%s", shapes[shape].text_start, i, shapes[shape].text_end);
            assert_int_equal(
                expect_same_as_trying_each(index, subscriptions, EACH, buffer_slice(&scratch)),
                i < EACH);
            if (i < EACH)
                unsubscribe(index, &subscriptions[i]);
        }
    }
    glob_index_free(index);
    buffer_close(&scratch);
}

static void reports_a_glob_once_however_often_its_literal_occurs(void **state UNUSED)
{
    static char text[64 * KIB];
    struct subscription subscriptions[40] = {0};
    struct glob_index *index = glob_index_new();
    memset(text, 'a', sizeof text);
    for (size_t i = 0; i < COUNT_OF(subscriptions); i++) {
        char pattern[GLOB_MAX_BYTES];
        size_t size = i ? i + 2 : sizeof pattern;
        memset(pattern, 'a', size);
        pattern[0] = pattern[size - 1] = '*';
        subscribe(index, &subscriptions[i], (struct slice){pattern, size});
    }
    assert_int_equal(expect_same_as_trying_each(index, subscriptions, COUNT_OF(subscriptions),
                                                (struct slice){text, sizeof text}),
                     COUNT_OF(subscriptions));
    for (size_t i = 0; i < COUNT_OF(subscriptions); i++)
        unsubscribe(index, &subscriptions[i]);
    glob_index_free(index);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_what_trying_each_glob_finds),
        cmocka_unit_test(long_texts_match_as_when_trying_each_glob),
        cmocka_unit_test(tells_apart_patterns_that_differ_in_one_number),
        cmocka_unit_test(reports_a_glob_once_however_often_its_literal_occurs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
