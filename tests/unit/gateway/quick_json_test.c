#include "gateway/quick_json.h"

#include <stdlib.h>

#include "store/base/buffer.h"
#include "store/base/memory.h"
#include "tests/unit/support/test.h"

static const char *const usual[] = {
    "{\"id\":10,\"op\":\"pub\",\"channel\":\"news\",\"data\":\"\"}",
    "{\"id\": 9223372036854775807, \"ie\": 0, \"data\": {\"b64\": \"AAEC\"}}",
    "{\"fields\":[\"é€😀\",{\"b64\":\"AA==\"},\"a long run with nothing in it to be escaped\"]}",
    "{\"data\":\"{\\\"a\\\":\\\"\\\\\\/\\b\\f\\n\\r\\t\\\", and then some more of it\\\\\"}",
};

/* Returns whether the short cut was taken. */
static bool check_against_jansson(struct slice json)
{
    char *copy = memory_alloc(json.size); /* for the sanitizer to guard */
    slice_write(copy, json);
    json_t *value = quick_json_read((struct slice){copy, json.size});
    json_t *expected = json_loadb(copy, json.size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
    bool is_taken = value != NULL;
    assert_true(!is_taken || json_equal(value, expected));
    json_decref(value);
    json_decref(expected);
    free(copy);
    return is_taken;
}

static void usual_requests_are_taken_and_their_beginnings_are_not(UNUSED void **state)
{
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        for (size_t size = 1; size <= strlen(usual[i]); size++)
            assert_int_equal(check_against_jansson((struct slice){usual[i], size}),
                             size == strlen(usual[i]));
}

static void nothing_is_taken_that_jansson_reads_otherwise(UNUSED void **state)
{
    static const char marks[] = "{}[]\",:\\ 0189-+.eEdu\n\x1f\x7f\x80\xc3";
    struct random random = test_random();
    for (int round = 0; round < 100000; round++) {
        struct buffer json = {0};
        buffer_append(&json, slice_of(usual[random_below(&random, COUNT_OF(usual))]));
        for (size_t changes = 1 + random_below(&random, 2); changes > 0; changes--) {
            size_t at = random_below(&random, json.end);
            if (random_below(&random, 3))
                json.data[at] = marks[random_below(&random, sizeof marks)];
            else
                memmove(json.data + at, json.data + at + 1, --json.end - at);
        }
        check_against_jansson(buffer_slice(&json));
        buffer_close(&json);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usual_requests_are_taken_and_their_beginnings_are_not),
        cmocka_unit_test(nothing_is_taken_that_jansson_reads_otherwise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
