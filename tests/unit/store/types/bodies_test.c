#include "store/types/bodies.h"

#include "tests/unit/support/test.h"

enum { SLOTS = 200, MOST_BYTES = 5000 };

/* A slot's body is that many bytes of the text, from its own offset on. 0 is for none. */
struct model {
    size_t sizes[SLOTS];
};

static struct slice body_of(const char *text, const struct model *model, size_t slot)
{
    return (struct slice){text + slot, model->sizes[slot]};
}

static void expect_saved(struct btree_snapshot *snapshot, const char *text,
                         const struct model *model)
{
    struct arena arena = {0};
    uint32_t place = 0;
    struct stream_id id;
    struct slice fields;
    for (size_t slot = 0; slot < SLOTS; slot++) {
        if (model->sizes[slot] == 0)
            continue;
        assert_true(bodies_take_saved(snapshot, &place, &arena, &id, &fields));
        assert_int_equal(id.ms, slot);
        assert_true(slice_equal(fields, body_of(text, model, slot)));
    }
    assert_false(bodies_take_saved(snapshot, &place, &arena, &id, &fields));
    arena_close(&arena);
}

static void expect_model(struct bodies *bodies, const char *text, const struct model *model)
{
    struct arena arena = {0};
    uint64_t count = 0;
    for (size_t slot = 0; slot < SLOTS; slot++) {
        struct slice fields = bodies_read(bodies, (struct stream_id){slot, 0}, &arena);
        assert_int_equal(fields.size, model->sizes[slot]);
        assert_true(!fields.data || slice_equal(fields, body_of(text, model, slot)));
        count += fields.data != NULL;
    }
    assert_int_equal(bodies->count, count);
    arena_close(&arena);
}

static void bodies_and_their_snapshots_match_the_model(UNUSED void **state)
{
    struct random random = test_random();
    char text[SLOTS + MOST_BYTES];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)random_next(&random);
    struct model model = {0};
    struct bodies bodies;
    bodies_init(&bodies);
    for (int round = 0; round < 50; round++) {
        struct model saved = model;
        struct btree_snapshot snapshot = btree_snapshot(&bodies.pieces);
        for (int change = 0; change < 60; change++) {
            size_t slot = random_below(&random, SLOTS);
            model.sizes[slot] = 1 + random_below(&random, change % 4 ? 150 : MOST_BYTES);
            bodies_put(&bodies, (struct stream_id){slot, 0}, body_of(text, &model, slot));
        }
        size_t first = random_below(&random, SLOTS - 30), count = 1 + random_below(&random, 30);
        bodies_drop(&bodies, (struct stream_id){first, 0},
                    (struct stream_id){first + count - 1, 0});
        memset(model.sizes + first, 0, count * sizeof *model.sizes);
        expect_model(&bodies, text, &model);
        expect_saved(&snapshot, text, &saved);
    }
    bodies_close(&bodies);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bodies_and_their_snapshots_match_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
