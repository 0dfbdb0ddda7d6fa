/* Each function agrees with the same job done one bit at a time. */
#include "store/types/bitmap.h"

#include "store/base/util.h"
#include "tests/unit/support/test.h"

enum { MAX_BYTES = 1000, ROUNDS = 1500 };

static bool bit_at(struct slice bytes, uint64_t position)
{
    return position / 8 < bytes.size && (uint8_t)bytes.data[position / 8] >> (7 - position % 8) & 1;
}

/* Anything from noise to one long run. */
static struct slice random_bitmap(struct random *random, char *room)
{
    size_t size = 1 + random_below(random, MAX_BYTES), rarity = 1 << random_below(random, 10);
    char filler = (char)(0 - random_below(random, 2));
    for (size_t i = 0; i < size; i++)
        room[i] = random_below(random, rarity) ? filler : (char)random_next(random);
    return (struct slice){room, size};
}

static void counting_and_finding(void **state UNUSED)
{
    struct random random = test_random();
    for (int round = 0; round < ROUNDS; round++) {
        char room[MAX_BYTES];
        struct slice bytes = random_bitmap(&random, room);
        uint64_t first = random_below(&random, bytes.size * 8);
        uint64_t count = random_below(&random, bytes.size * 8 - first + 1);
        uint64_t ones = 0, earliest[2] = {UINT64_MAX, UINT64_MAX}, position;
        for (uint64_t i = first + count; i-- > first;) {
            ones += bit_at(bytes, i);
            earliest[bit_at(bytes, i)] = i;
        }
        assert_int_equal(bitmap_count_ones(bytes, first, count), ones);
        for (int bit = 0; bit < 2; bit++) {
            bool found = bitmap_find(bytes, first, count, bit, &position);
            assert_int_equal(found ? position : UINT64_MAX, earliest[bit]);
        }
    }
}

static void combining(void **state UNUSED)
{
    struct random random = test_random();
    for (int round = 0; round < ROUNDS; round++) {
        enum bitmap_operation operation = (enum bitmap_operation)random_below(&random, 4);
        size_t count = operation == BITMAP_NOT ? 1 : 1 + random_below(&random, 3), size = 0;
        char rooms[3][MAX_BYTES], out[MAX_BYTES];
        struct slice sources[3];
        for (size_t i = 0; i < count; i++) {
            sources[i] = random_bitmap(&random, rooms[i]);
            size = MAX_OF(size, sources[i].size);
        }
        bitmap_combine(operation, sources, count, out, size);
        for (uint64_t position = 0; position < size * 8; position++) {
            size_t ones = 0;
            for (size_t i = 0; i < count; i++)
                ones += bit_at(sources[i], position);
            const bool expected[] = {ones == count, ones > 0, ones % 2, ones == 0};
            assert_int_equal(bit_at((struct slice){out, size}, position), expected[operation]);
        }
    }
}

static void a_patch_changes_its_field_and_nothing_else(void **state UNUSED)
{
    struct random random = test_random();
    for (int round = 0; round < ROUNDS; round++) {
        char room[MAX_BYTES], patched[MAX_BYTES + 9] = {0};
        struct slice before = random_bitmap(&random, room), after = {patched, sizeof patched};
        struct bitmap_field field = {random_below(&random, MAX_BYTES * 8),
                                     1 + (unsigned)random_below(&random, 64)};
        uint64_t value = random_next(&random), end = field.offset + field.width;
        struct bitmap_patch patch = bitmap_patch_for(before, field, value);
        slice_write(patched, before);
        memcpy(patched + patch.offset, patch.bytes, patch.size);

        for (uint64_t i = 0; i < after.size * 8; i++)
            assert_int_equal(bit_at(after, i), i >= field.offset && i < end
                                                   ? value >> (end - 1 - i) & 1
                                                   : bit_at(before, i));
        assert_int_equal(bitmap_read(after, field), value & UINT64_MAX >> (64 - field.width));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counting_and_finding),
        cmocka_unit_test(combining),
        cmocka_unit_test(a_patch_changes_its_field_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
