#include "tests/unit/support/test.h"

#include <limits.h>
#include <stdlib.h>

#include "broker/resp/request.h"
#include "store/base/memory.h"

static const struct request_limits usual = {.bulk_bytes = 1000, .authenticated = true};

/* Feeds `input` in pieces of `step` bytes, and describes what came out as "word|word|;...". */
static char *parse_all(struct slice input, size_t step, struct request_limits limits)
{
    struct request request = {0};
    struct request_progress progress = {0};
    struct buffer story = {0};
    enum request_status status = REQUEST_INCOMPLETE;
    for (size_t from = 0, to = 0; from < input.size;) {
        if (status == REQUEST_INCOMPLETE && to == input.size)
            break;
        if (status == REQUEST_INCOMPLETE || from == to)
            to = MIN_OF(input.size, to + step);
        /* An exact allocation lets the sanitizer see a read past the end. */
        char *piece = memory_alloc(to - from);
        memcpy(piece, input.data + from, to - from);
        status = request_parse(&request, &progress, (struct slice){piece, to - from}, limits);
        if (status == REQUEST_COMPLETE) {
            for (size_t i = 0; i < request.argc; i++)
                buffer_printf(&story, "%.*s|", SLICE_FORMAT(request.argv[i], 20));
            buffer_printf(&story, ";");
            from += request.size;
        }
        free(piece);
        if (status == REQUEST_BROKEN || status == REQUEST_HTTP) {
            buffer_printf(&story, "%s", status == REQUEST_HTTP ? "HTTP" : request.error);
            break;
        }
    }
    char *text = memory_text(buffer_slice(&story));
    buffer_close(&story);
    request_close(&request);
    return text;
}

static void expect_with(struct request_limits limits, struct slice input, const char *expected)
{
    for (size_t step = 1; step <= input.size; step += step < 64 ? 1 : input.size / 3) {
        char *story = parse_all(input, step, limits);
        assert_string_equal(story, expected);
        free(story);
    }
}

static void expect(const char *input, const char *expected)
{
    expect_with(usual, slice_of(input), expected);
}

static void requests_parse_alike_however_they_are_split(void **state UNUSED)
{
    expect("*2\r\n$4\r\nECHO\r\n$4\r\na\r\nb\r\n*1\r\n$0\r\n\r\nPING\n", "ECHO|a\r\nb|;|;PING|;");
    expect("*0\r\n*-1\r\n\r\n  \nPING\r\n", ";;;;PING|;");
    expect("*2\r\n$1\r\na\r\n$5\r\nab", "");
}

/* A parser that has seen a request takes the next by a shorter way. */
static void a_damaged_request_parses_alike_whole_and_byte_by_byte(void **state UNUSED)
{
    struct buffer input = {0};
    buffer_printf(&input, "*4\r\n$0\r\n\r\n$0\r\n\r\n$0\r\n\r\n$0\r\n\r\n");
    size_t first_size = input.end;
    buffer_printf(&input, "*3\r\n$1\r\na\r\n$0012\r\n%012d\r\n$1000\r\n%01000d\r\n", 1, 2);
    struct slice damage = SLICE("0149*$-/:\r\n\xb1");
    for (size_t at = first_size; at < input.end; at += at == first_size + 50 ? 980 : 1) {
        char original = input.data[at];
        for (size_t i = 0; i < damage.size; i++) {
            input.data[at] = damage.data[i];
            char *whole = parse_all(buffer_slice(&input), input.end, usual);
            char *split = parse_all(buffer_slice(&input), 1, usual);
            /* Which error it is may depend on how much has arrived. */
            char *error = strstr(split, "ERR");
            assert_int_equal(strncmp(whole, split, error ? error + 3 - split : INT_MAX), 0);
            free(whole);
            free(split);
        }
        input.data[at] = original;
    }
    buffer_printf(&input, "*1\r\n$1001\r\n%01001d\r\n", 3);
    char *story = parse_all(buffer_slice(&input), input.end, usual);
    assert_string_equal(story, "||||;a|000000000001|00000000000000000000|;"
                               "ERR Protocol error: invalid bulk length, past proto-max-bulk-len");
    free(story);
    buffer_close(&input);
}

static void inline_commands_take_quotes(void **state UNUSED)
{
    expect("SET \"a b\\x41\\n\\\"\"\t'it\\'s' \"\" x\"y\"\r\n", "SET|a bA\n\"|it's||xy|;");
    expect("SET \"open\r\n", "ERR Protocol error: unbalanced quotes in request");
    expect("SET 'a'b\r\n", "ERR Protocol error: unbalanced quotes in request");
}

static void broken_frames_name_their_cause(void **state UNUSED)
{
    expect("*x\r\n", "ERR Protocol error: invalid multibulk length");
    expect("*3000000000\r\n", "ERR Protocol error: invalid multibulk length");
    expect("*1111111111111111111111", "ERR Protocol error: too big mbulk count string");
    expect("*1\r\n:1\r\n", "ERR Protocol error: expected '$', got ':'");
    expect("*1\r\n$-1\r\n", "ERR Protocol error: invalid bulk length");
    expect("*1\r\n$1001\r\n", "ERR Protocol error: invalid bulk length, past proto-max-bulk-len");
    expect("*1\r\n$1\r\nabc\r\n",
           "ERR Protocol error: a bulk string is longer than its stated length");
    expect_with(usual, SLICE("a\0b\n"), "ERR Protocol error: NUL byte in inline request");
}

static void an_inline_line_may_reach_its_limit_but_not_pass_it(void **state UNUSED)
{
    char *line = memory_alloc(INLINE_MAX_BYTES + 2);
    memset(line, 'a', INLINE_MAX_BYTES + 2);
    struct slice input = {line, INLINE_MAX_BYTES + 2};
    char *story = parse_all(input, 5000, usual);
    assert_string_equal(story, "ERR Protocol error: too big inline request");
    free(story);
    slice_write(line + INLINE_MAX_BYTES, SLICE("\r\n"));
    story = parse_all(input, INLINE_MAX_BYTES + 1, usual);
    assert_string_equal(story, "aaaaaaaaaaaaaaaaaaaa|;");
    free(story);
    free(line);
}

static void strangers_may_send_only_small_requests(void **state UNUSED)
{
    struct request_limits stranger = {.bulk_bytes = GIB};
    expect_with(stranger, SLICE("*11\r\n"), "ERR Protocol error: unauthenticated multibulk length");
    expect_with(stranger, SLICE("*1\r\n$16385\r\n"),
                "ERR Protocol error: unauthenticated bulk length");
}

static void http_is_recognised_before_its_body(void **state UNUSED)
{
    expect("POST / HTTP/1.1\r\n\r\nFLUSHALL\r\n", "HTTP");
    expect("DEL /jobs HTTP/1.1\r\n", "HTTP");
    expect("Host:localhost\r\n", "HTTP");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_parse_alike_however_they_are_split),
        cmocka_unit_test(a_damaged_request_parses_alike_whole_and_byte_by_byte),
        cmocka_unit_test(inline_commands_take_quotes),
        cmocka_unit_test(broken_frames_name_their_cause),
        cmocka_unit_test(an_inline_line_may_reach_its_limit_but_not_pass_it),
        cmocka_unit_test(strangers_may_send_only_small_requests),
        cmocka_unit_test(http_is_recognised_before_its_body),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
