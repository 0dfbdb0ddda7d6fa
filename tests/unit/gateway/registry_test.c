#include "gateway/registry.h"

#include "tests/unit/support/test.h"

static void an_old_id_does_not_reach_the_next_user_of_its_slot(UNUSED void **state)
{
    struct id_pool pool = {0};
    struct registry registry = {0};
    int first, second;
    struct connection_id old = id_pool_take(&pool);
    assert_null(registry_find(&registry, old));
    registry_add(&registry, old, &first);
    assert_ptr_equal(registry_find(&registry, old), &first);
    registry_remove(&registry, old);
    assert_null(registry_find(&registry, old));
    id_pool_return(&pool, old);

    struct connection_id next = id_pool_take(&pool);
    assert_int_equal(next.slot, old.slot);
    registry_add(&registry, next, &second);
    assert_null(registry_find(&registry, old));
    registry_remove(&registry, old);
    assert_ptr_equal(registry_find(&registry, next), &second);
    assert_int_not_equal(id_pool_take(&pool).slot, next.slot);
    registry_close(&registry);
    id_pool_close(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_old_id_does_not_reach_the_next_user_of_its_slot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
