/* Which listeners may leave loopback. The broker has no sockets: nothing listens. */
#include <stdlib.h>

#include "tests/unit/support/rig.h"
#include "tests/unit/support/test.h"

#define SECRET "--jwt-secret", "0123456789abcdef0123456789abcdef"
#define ONLY_TLS "--bind", "*", "--port", "0", "--http-port", "0", "--tls-port", "1"
#define LOAD(...) load((char *[]){__VA_ARGS__, NULL})
#define LOADS(...) loads(LOAD(__VA_ARGS__))
#define OPEN(...) open_loaded(LOAD(__VA_ARGS__))
#define STARTS(...) starts(OPEN(__VA_ARGS__))

static void discard(struct rig *rig)
{
    config_close(&rig->config);
    free(rig);
}

static struct rig *refused(struct rig *rig, const struct error *error)
{
    assert_non_null(strstr(error->message, "not a loopback address"));
    discard(rig);
    return NULL;
}

static struct rig *load(char **argv)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    struct rig *rig = rig_new(NULL);
    struct error error;
    return config_load(&rig->config, argc, argv, &rig->logger, &error) ? rig : refused(rig, &error);
}

static bool loads(struct rig *rig)
{
    if (!rig)
        return false;
    discard(rig);
    return true;
}

static struct rig *open_loaded(struct rig *rig)
{
    struct error error;
    return !rig || rig_open(rig, &error) ? rig : refused(rig, &error);
}

static bool starts(void *rig)
{
    return rig && rig_teardown(&rig) == 0;
}

static void expect_refusal(struct rig *rig, const char *command)
{
    rig_send(rig, 0, command);
    struct buffer *received = &rig->clients[0].received;
    buffer_append(received, (struct slice){"", 1});
    assert_non_null(strstr(buffer_begin(received), "not a loopback address"));
    buffer_clear(received);
}

static void a_token_key_lets_only_the_gateway_off_loopback(void **state UNUSED)
{
    assert_false(LOADS("--http-bind", "*"));
    assert_true(LOADS("--http-bind", "*", SECRET));
    assert_true(LOADS("--bind", "*", "--port", "0", SECRET));
    assert_false(LOADS("--bind", "*", SECRET));
    assert_false(LOADS("--bind", "*", "--http-bind", "*", SECRET));
    assert_false(LOADS("--bind", "*", "--http-port", "0", "--jwt-key-file", "keys.pem"));
    assert_true(LOADS("--bind", "*", "--requirepass", "sesame", SECRET));
}

static void every_enabled_user_needs_a_password(void **state UNUSED)
{
    assert_false(STARTS("--bind", "*", "--user", "ann", "on", ">a"));
    assert_true(STARTS("--bind", "*", "--user", "ann", "on", ">a", "--user", "default", "off"));
    assert_false(STARTS("--bind", "*", "--requirepass", "a", "--user", "ann", "on", "nopass"));
    assert_true(STARTS("--bind", "*", "--requirepass", "a", "--user", "ann", "off", "nopass"));
}

static void no_change_opens_a_public_listener(void **state UNUSED)
{
    void *rig = OPEN("--bind", "*", "--requirepass", "a", "--user", "ann", "off", "nopass");
    rig_expect_reply(rig, "AUTH a", "+OK\r\n");
    expect_refusal(rig, "ACL SETUSER ann on");
    expect_refusal(rig, "ACL SETUSER default nopass");
    expect_refusal(rig, "CONFIG SET requirepass ''");
    rig_send(rig, 1, "PING");
    rig_expect(rig, 1, "-NOAUTH Authentication required.\r\n");
    rig_teardown(&rig);
}

static void required_certificates_stand_in_for_passwords(void **state UNUSED)
{
    assert_false(STARTS(ONLY_TLS, "--tls-auth-clients", "optional"));
    assert_false(STARTS(ONLY_TLS, "--port", "2"));
    assert_false(STARTS(ONLY_TLS, "--http-port", "2"));
    void *rig = OPEN(ONLY_TLS);
    rig_expect_reply(rig, "ACL SETUSER ann on nopass\nCONFIG SET requirepass a", "+OK\r\n+OK\r\n");
    expect_refusal(rig, "CONFIG SET tls-auth-clients no");
    rig_expect_reply(rig, "ACL DELUSER ann\nCONFIG SET tls-auth-clients no", ":1\r\n+OK\r\n");
    rig_teardown(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_key_lets_only_the_gateway_off_loopback),
        cmocka_unit_test(every_enabled_user_needs_a_password),
        cmocka_unit_test(no_change_opens_a_public_listener),
        cmocka_unit_test(required_certificates_stand_in_for_passwords),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
