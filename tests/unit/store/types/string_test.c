#include "store/types/string.h"

#include <stdlib.h>

#include "store/types/string_lcs.h"
#include "tests/unit/support/test.h"

static void memory_is_reused_only_for_a_similar_size(void **state UNUSED)
{
    static const char bytes[1000];
    struct string *string = string_assign(NULL, (struct slice){bytes, 1000});
    unsigned capacity = string->capacity;
    string = string_assign(string, (struct slice){bytes, 800});
    assert_int_equal(string->capacity, capacity);
    string = string_assign(string, SLICE("small"));
    assert_in_range(string->capacity, 5, 8);
    free(string);
}

static void appending_rarely_reallocates(void **state UNUSED)
{
    struct string *string = string_assign(NULL, SLICE(""));
    unsigned growths = 0;
    while (string->size < MIB) {
        unsigned capacity = string->capacity;
        string = string_patch(string, string->size, SLICE("abc"));
        growths += string->capacity != capacity;
    }
    assert_in_range(growths, 1, 64);
    free(string);
}

static void a_note_lasts_until_any_change(void **state UNUSED)
{
    int64_t note = 0;
    struct string *string = string_annotate(string_assign(NULL, SLICE("12345678")), 42);
    assert_true(string_note(string, &note));
    assert_int_equal(note, 42);
    assert_slice_equal(string_bytes(string), SLICE("12345678"));

    string = string_patch(string, 0, SLICE("x"));
    assert_false(string_note(string, &note));
    string = string_assign(string_annotate(string, 1), SLICE("abcdefgh"));
    assert_false(string_note(string, &note));
    string = string_annotate(string, 1);
    string_cut(string, 7);
    assert_false(string_note(string, &note));
    free(string);
}

enum { LCS_BYTES = 200 };

static size_t lcs_size_by_table(struct slice a, struct slice b)
{
    static size_t table[LCS_BYTES + 1][LCS_BYTES + 1];
    for (size_t i = 0; i < a.size; i++)
        for (size_t j = 0; j < b.size; j++)
            table[i + 1][j + 1] =
                a.data[i] == b.data[j] ? table[i][j] + 1 : MAX_OF(table[i][j + 1], table[i + 1][j]);
    return table[a.size][b.size];
}

static struct slice random_text(struct random *random, char *room)
{
    size_t size = random_below(random, LCS_BYTES + 1), letters = 1 + random_below(random, 20);
    for (size_t i = 0; i < size; i++)
        room[i] = (char)(255 - random_below(random, letters));
    return (struct slice){room, size};
}

static void the_subsequence_is_common_and_longest(void **state UNUSED)
{
    struct random random = test_random();
    for (int round = 0; round < 1000; round++) {
        char rooms[2][LCS_BYTES];
        struct slice a = random_text(&random, rooms[0]), b = random_text(&random, rooms[1]);
        struct arena arena = {0};
        struct lcs lcs = lcs_find(a, b, &arena);
        struct lcs_match later = {a.size, b.size, 0};
        size_t size = 0;
        for (size_t i = 0; i < lcs.match_count; i++) {
            struct lcs_match match = lcs.matches[i];
            assert_true(match.in_a + match.size <= later.in_a);
            assert_true(match.in_b + match.size <= later.in_b);
            assert_memory_equal(a.data + match.in_a, b.data + match.in_b, match.size);
            size += match.size;
            later = match;
        }
        assert_int_equal(lcs.size, size);
        assert_int_equal(lcs.size, lcs_size_by_table(a, b));
        arena_close(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_reused_only_for_a_similar_size),
        cmocka_unit_test(appending_rarely_reallocates),
        cmocka_unit_test(a_note_lasts_until_any_change),
        cmocka_unit_test(the_subsequence_is_common_and_longest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
