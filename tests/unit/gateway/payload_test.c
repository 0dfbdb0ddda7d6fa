#include "gateway/payload.h"

#include <jansson.h>

#include "gateway/request.h"
#include "tests/unit/support/test.h"

/* jansson is the judge of what is UTF-8, and reads the value back as a request's field. */
static void check_round_trip(struct slice bytes)
{
    json_t *string = json_stringn(bytes.data, bytes.size);
    assert_int_equal(payload_is_text(bytes), string != NULL);
    json_decref(string);

    struct buffer json = {0}, packed = {0};
    buffer_append(&json, SLICE("{\"op\":\"sub\",\"channel\":"));
    size_t size = payload_measure(bytes);
    char *value = buffer_extend(&json, size);
    assert_ptr_equal(payload_write(value, bytes), value + size);
    assert_int_equal(value[0], string ? '"' : '{');
    buffer_append(&json, SLICE("}"));

    struct request request;
    request_pack(&packed, buffer_slice(&json));
    assert_int_equal(request_unpack(buffer_slice(&packed), &request), buffer_size(&packed));
    assert_int_equal(request.argc, 2);
    assert_slice_equal(request.argv[1], bytes);
    buffer_close(&json);
    buffer_close(&packed);
}

static void every_start_of_a_character_is_judged_rightly(UNUSED void **state)
{
    for (unsigned pair = 0; pair <= UINT16_MAX; pair++) {
        char bytes[] = {(char)(pair >> 8), (char)pair, (char)0x80, (char)0xbf};
        for (size_t size = 2; size <= (pair < 0xe000 ? 2 : sizeof bytes); size++)
            check_round_trip((struct slice){bytes, size});
    }
}

static void random_payloads_come_back_intact(UNUSED void **state)
{
    const struct slice parts[] = {
        SLICE("\0"), SLICE("\""), SLICE("\\"), SLICE("\n"),   SLICE("\x1f"),     SLICE("\x7f"),
        SLICE("é"),  SLICE("€"),  SLICE("😀"),  SLICE("\x80"), SLICE("\xe2\x82"),
    };
    struct random random = test_random();
    for (int round = 0; round < 20000; round++) {
        struct buffer bytes = {0};
        for (size_t count = random_below(&random, 80); count > 0; count--) {
            size_t part = random_below(&random, 16 * COUNT_OF(parts));
            buffer_append(&bytes, part < COUNT_OF(parts) ? parts[part] : SLICE("x"));
        }
        check_round_trip(buffer_slice(&bytes));
        buffer_close(&bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_start_of_a_character_is_judged_rightly),
        cmocka_unit_test(random_payloads_come_back_intact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
