/* Which listeners may leave loopback. Only the settings are checked: nothing listens. */
#include "broker/core/config.h"
#include "tests/unit/support/test.h"

#define SECRET "--jwt-secret", "0123456789abcdef0123456789abcdef"
#define LOADS(...) loads((char *[]){__VA_ARGS__, NULL})

static bool loads(char **argv)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    struct config config;
    struct error error;
    config_init(&config);
    bool loaded = config_load(&config, argc, argv, &(struct logger){stderr, LEVEL_NOTHING}, &error);
    if (!loaded)
        assert_non_null(strstr(error.message, "not a loopback address"));
    config_close(&config);
    return loaded;
}

static void a_token_key_lets_only_the_gateway_off_loopback(void **state UNUSED)
{
    assert_false(LOADS("--http-bind", "*"));
    assert_true(LOADS("--http-bind", "*", SECRET));
    assert_true(LOADS("--http-bind", "*", "--jwt-key-file", "keys.pem"));
    assert_true(LOADS("--bind", "*", "--port", "0", SECRET));
    assert_false(LOADS("--bind", "*", SECRET));
    assert_false(LOADS("--bind", "*", "--http-bind", "*", SECRET));
    assert_false(LOADS("--bind", "*", "--http-port", "0", "--jwt-key-file", "keys.pem"));
    assert_true(LOADS("--bind", "*", "--requirepass", "sesame", SECRET));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_key_lets_only_the_gateway_off_loopback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
