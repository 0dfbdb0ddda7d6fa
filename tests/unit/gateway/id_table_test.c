#include "gateway/id_table.h"

#include "tests/unit/support/test.h"

static void an_old_id_does_not_reach_the_next_user_of_its_slot(UNUSED void **state)
{
    struct id_pool pool = {0};
    struct id_table table = {0};
    int first, second;
    struct connection_id old = id_pool_take(&pool);
    assert_null(id_table_find(&table, old));
    id_table_add(&table, old, &first);
    assert_ptr_equal(id_table_find(&table, old), &first);
    id_table_remove(&table, old);
    assert_null(id_table_find(&table, old));
    id_pool_return(&pool, old);

    struct connection_id next = id_pool_take(&pool);
    assert_int_equal(next.slot, old.slot);
    id_table_add(&table, next, &second);
    assert_null(id_table_find(&table, old));
    id_table_remove(&table, old);
    assert_ptr_equal(id_table_find(&table, next), &second);
    assert_int_not_equal(id_pool_take(&pool).slot, next.slot);
    id_table_close(&table);
    id_pool_close(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_old_id_does_not_reach_the_next_user_of_its_slot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
