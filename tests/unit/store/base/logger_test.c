#include "store/base/logger.h"

#include <stdlib.h>

#include "tests/unit/support/test.h"

/* Logs `text` at `level`, and checks what follows the time. */
static void expect_output(enum log_level threshold, enum log_level level, const char *text,
                          const char *expected)
{
    char *output = NULL;
    size_t size = 0;
    struct logger logger = {open_memstream(&output, &size), .level = threshold};
    assert_non_null(logger.file);
    logger_write(&logger, level, "%s", text);
    fclose(logger.file);
    assert_string_equal(output + (size ? strlen("2000-01-01T00:00:00.000Z ") : 0), expected);
    free(output);
}

static void text_cannot_forge_a_line_or_steer_a_terminal(void **state UNUSED)
{
    expect_output(LEVEL_DEBUG, LEVEL_NOTICE, "a\r\nwarning: b\x1b[2J\x7f",
                  "notice: a\\x0d\\x0awarning: b\\x1b[2J\\x7f\n");
}

static void bytes_that_are_not_printable_utf8_are_escaped(void **state UNUSED)
{
    expect_output(LEVEL_DEBUG, LEVEL_NOTICE, "\xff \xc2\x9b \xe2\x82",
                  "notice: \\xff \\xc2\\x9b \\xe2\\x82\n");
}

static void ordinary_text_is_left_alone(void **state UNUSED)
{
    expect_output(LEVEL_DEBUG, LEVEL_DEBUG, "caf\xc3\xa9 100%s", "debug: caf\xc3\xa9 100%s\n");
    expect_output(LEVEL_DEBUG, LEVEL_VERBOSE, "", "verbose: \n");
}

static void lines_below_the_level_are_dropped(void **state UNUSED)
{
    expect_output(LEVEL_WARNING, LEVEL_NOTICE, "a", "");
    expect_output(LEVEL_WARNING, LEVEL_WARNING, "a", "warning: a\n");
    expect_output(LEVEL_NOTHING, LEVEL_WARNING, "a", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_cannot_forge_a_line_or_steer_a_terminal),
        cmocka_unit_test(bytes_that_are_not_printable_utf8_are_escaped),
        cmocka_unit_test(ordinary_text_is_left_alone),
        cmocka_unit_test(lines_below_the_level_are_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
