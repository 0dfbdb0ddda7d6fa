#include "store/keyspace/effect.h"
#include "store/keyspace/hash_changes.h"
#include "store/keyspace/set_changes.h"
#include "tests/unit/support/test.h"

/* The codes as the log stores them. */
enum { HASH_PUT = 80, HASH_REMOVE = 81, SET_ADD = 96, SET_REMOVE = 97 };

static void replay_twice(struct keyspace *keyspace, struct key *key, uint8_t code)
{
    const struct effect *const *effect = key->type == TYPE_HASH ? hash_effects : set_effects;
    while ((*effect)->code != code)
        effect++;
    struct operands operands = {.strings = {SLICE("name"), SLICE("value")}};
    for (int i = 0; i < 2; i++)
        assert_true((*effect)->replay(keyspace->databases, key, &operands));
}

static void hash_effects_can_be_repeated(void **state UNUSED)
{
    struct keyspace keyspace;
    keyspace_init(&keyspace, 1, 1);
    struct key *key = key_create(keyspace.databases, SLICE("job"), TYPE_HASH);
    replay_twice(&keyspace, key, HASH_PUT);
    struct slice value = SLICE("");
    assert_true(hash_get(key, SLICE("name"), &value));
    assert_slice_equal(value, SLICE("value"));
    assert_int_equal(dictionary_count(hash_of(key)), 1);
    replay_twice(&keyspace, key, HASH_REMOVE);
    assert_int_equal(dictionary_count(hash_of(key)), 0);
    keyspace_close(&keyspace);
}

static void set_effects_can_be_repeated(void **state UNUSED)
{
    struct keyspace keyspace;
    keyspace_init(&keyspace, 1, 1);
    struct key *key = key_create(keyspace.databases, SLICE("workers"), TYPE_SET);
    replay_twice(&keyspace, key, SET_ADD);
    assert_true(set_has(key, SLICE("name")));
    assert_int_equal(dictionary_count(set_of(key)), 1);
    replay_twice(&keyspace, key, SET_REMOVE);
    assert_int_equal(dictionary_count(set_of(key)), 0);
    keyspace_close(&keyspace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hash_effects_can_be_repeated),
        cmocka_unit_test(set_effects_can_be_repeated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
