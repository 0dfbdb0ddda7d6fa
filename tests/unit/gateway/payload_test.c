#include "gateway/payload.h"

#include <jansson.h>
#include <stdlib.h>
#include <strings.h>

#include "gateway/request.h"
#include "store/base/memory.h"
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

/* jansson goes a byte at a time, and so serves as the plain reference. */
static void check_against_reference(struct slice bytes)
{
    json_t *string = json_stringn(bytes.data, bytes.size);
    assert_int_equal(payload_is_text(bytes), string != NULL);
    /* Of exactly the right sizes, for the sanitizer to guard. */
    char *copy = memory_alloc(bytes.size), *written = memory_alloc(payload_measure(bytes));
    slice_write(copy, bytes);
    size_t size = (size_t)(payload_write(written, (struct slice){copy, bytes.size}) - written);
    assert_int_equal(size, payload_measure(bytes));
    if (string) {
        char *expected = json_dumps(string, JSON_ENCODE_ANY);
        assert_int_equal(size, strlen(expected));
        assert_int_equal(strncasecmp(written, expected, size), 0); /* its hex is upper case */
        free(expected);
    }
    json_decref(string);
    free(written);
    free(copy);
}

static void characters_are_judged_rightly_at_every_edge_of_a_vector(UNUSED void **state)
{
    static const uint8_t edges[] = {0x00, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xf4};
    static const size_t sizes[] = {16, 19, 31, 32, 35, 64, 70};
    struct random random = test_random();
    char text[70];
    for (unsigned first = 0; first <= UINT8_MAX; first++) {
        for (size_t round = 0; round < 100 * COUNT_OF(edges); round++) {
            char character[] = {(char)first, (char)edges[round % COUNT_OF(edges)], (char)0x80,
                                (char)0xbf};
            size_t size = sizes[random_below(&random, COUNT_OF(sizes))];
            size_t at = random_below(&random, size), length = 1 + random_below(&random, 4);
            memset(text, 'x', size);
            memcpy(text + at, character, MIN_OF(length, size - at));
            check_against_reference((struct slice){text, size});
        }
    }
}

static void long_texts_match_the_reference(UNUSED void **state)
{
    const struct slice parts[] = {SLICE("\x01"), SLICE("\""), SLICE("x"),  SLICE("é"), SLICE("\\"),
                                  SLICE("\v"),   SLICE("😀"),  SLICE("\n"), SLICE("€")};
    struct random random = test_random();
    for (int round = 0; round < 300; round++) {
        struct buffer bytes = {0};
        size_t variety = 1 + random_below(&random, COUNT_OF(parts));
        for (size_t count = 1 + random_below(&random, round < 10 ? 100000 : 4000); count; count--)
            buffer_append(&bytes, parts[random_below(&random, variety)]);
        if (round % 2)
            bytes.data[random_below(&random, bytes.end)] = (char)random_below(&random, 256);
        check_against_reference(buffer_slice(&bytes));
        check_round_trip(buffer_slice(&bytes));
        buffer_close(&bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_start_of_a_character_is_judged_rightly),
        cmocka_unit_test(random_payloads_come_back_intact),
        cmocka_unit_test(characters_are_judged_rightly_at_every_edge_of_a_vector),
        cmocka_unit_test(long_texts_match_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
