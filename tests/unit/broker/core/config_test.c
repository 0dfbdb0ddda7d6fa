#include "tests/unit/support/test.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "broker/core/config_listener.h"
#include "broker/core/setting.h"
#include "store/base/memory.h"

struct rig {
    struct config config;
    struct logger logger;
    struct error error;
    char *logged;
    size_t logged_size;
};

static int set_up(void **state)
{
    struct rig *rig = *state = memory_zeroed(sizeof *rig);
    config_init(&rig->config);
    rig->logger.file = open_memstream(&rig->logged, &rig->logged_size);
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    config_close(&rig->config);
    fclose(rig->logger.file);
    free(rig->logged);
    free(rig);
    return 0;
}

/* Starts again from the defaults. */
static bool load_arguments(struct rig *rig, char **argv)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    config_close(&rig->config);
    config_init(&rig->config);
    return config_load(&rig->config, argc, argv, &rig->logger, &rig->error);
}

#define IN_SHARD "etcd http://a:1\ncluster-name c\n"

#define LOAD(rig, ...) load_arguments(rig, (char *[]){__VA_ARGS__, NULL})

static bool load_file(struct rig *rig, struct slice text)
{
    int file = memfd_create("weir.conf", 0);
    assert_int_equal(write(file, text.data, text.size), text.size);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    bool loaded = LOAD(rig, path);
    close(file);
    return loaded;
}

static bool set_words(struct rig *rig, const char **words)
{
    struct slice pairs[8];
    size_t count = 0;
    for (; words[count]; count++)
        pairs[count] = slice_of(words[count]);
    struct chain no_listeners;
    chain_init(&no_listeners);
    return config_set(&rig->config, &no_listeners, pairs, count / 2, &rig->error);
}

#define SET(rig, ...) set_words(rig, (const char *[]){__VA_ARGS__, NULL})

static void expect_setting(struct rig *rig, const char *name, const char *expected)
{
    const struct setting *setting = setting_find(slice_of(name));
    struct buffer value = {0};
    setting->type->format(setting, &rig->config, &value);
    assert_slice_equal(buffer_slice(&value), slice_of(expected));
    buffer_close(&value);
}

static void expect_message(struct rig *rig, const char *part)
{
    if (!strstr(rig->error.message, part))
        fail_msg("\"%s\" is not in: %s", part, rig->error.message);
}

static void defaults_are_durable_and_local(void **state)
{
    struct rig *rig = *state;
    assert_true(config_check(&rig->config, &rig->error));
    assert_false(config_is_memory_only(&rig->config));
    assert_int_equal(config_log_sync(&rig->config), LOG_SYNC_ALWAYS);
    expect_setting(rig, "bind", "127.0.0.1 -::1");
    assert_int_equal(rig->config.maxmemory_clients_bytes, memory_available() / 4);
    assert_int_equal(rig->config.output_limits[CLASS_PUBSUB].hard_bytes, 256 * MIB);
}

/* A failed CONFIG SET restores values from their text. */
static void every_setting_has_its_own_names_and_reads_what_it_writes(void **state)
{
    struct rig *rig = *state;
    for (size_t i = 0; i < setting_count(); i++) {
        const struct setting *setting = setting_at(i);
        assert_ptr_equal(setting_find(slice_of(setting->name)), setting);
        if (setting->alias)
            assert_ptr_equal(setting_find(slice_of(setting->alias)), setting);
        if (!setting->initial)
            continue;
        struct buffer text = {0};
        setting->type->format(setting, &rig->config, &text);
        assert_true(setting_parse(setting, &rig->config, buffer_slice(&text), &rig->error));
        *BUFFER_PUSH(&text, char) = '\0';
        expect_setting(rig, setting->name, text.data);
        buffer_close(&text);
    }
}

static void a_file_loads_however_it_was_saved(void **state)
{
    static const char *const files[] = {
        "# it's a comment\nport 7000\nrequirepass \"#a b\"\nappendfsync no\n",
        "\xef\xbb\xbfport 7000\r\n\r\nrequirepass '#a b'\r\nappendfsync no",
        "# comment\rport 7000\rrequirepass \"#a\\x20b\"\rappendfsync no\r",
        "\t# comment\n  PORT\t7000  \n \nRequirePass \t\"#a b\"\t\nAPPENDFSYNC NO\n",
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_true(load_file(rig, slice_of(files[i])));
        assert_int_equal(rig->config.port, 7000);
        assert_string_equal(rig->config.requirepass, "#a b");
        assert_int_equal(rig->config.appendfsync, LOG_SYNC_NO);
    }
}

static void a_bad_line_is_named_and_no_secret_is_shown(void **state)
{
    static const char *const cases[][2] = {
        {"port 1\r\n\r\nprot secret", "line 3: unknown setting 'prot'"},
        {"port 65536", "line 1: 'port': argument must be between 0 and 65535"},
        {"port", "'port': needs a value"},
        {"port secret", "'port': argument couldn't be parsed"},
        {"bind 127.0.0.1 # secret", "'bind': a comment needs a line of its own"},
        {"requirepass top secret", "'requirepass': takes one value"},
        {"requirepass \"secret", "'requirepass': unbalanced quotes"},
        {"requirepass=secret", "expected a space after 'requirepass'"},
        {"requirepass \"a\\x00secret\"", "NUL"},
        {"dir \"\"", "'dir': argument must not be empty"},
        {"unixsocketperm 778", "octal"},
        {"unixsocketperm 1000", "octal"},
        {"proto-max-bulk-len 513mb", "between"},
        {"client-query-buffer-limit 17179869185gb", "memory value"},
        {"save 60", "Invalid save parameters"},
        {"replica-read-only no", "does not support writes on a follower"},
        {"min-replicas-to-write 1", "see min-insync"},
        {"replicaof host", "takes a host and a port"},
        {"replicaof host 0", "between 1 and 65535"},
        {"replicaof a,b 1", "a name or an IP address"},
        {"replicaof a 1\nappendonly no\nsave \"\"", "'replicaof' needs a log on disk"},
        {"announce [::1]:", "between 1 and 65535"},
        {"etcd localhost:2379", "must begin with http://"},
        {"etcd http://root:secret@a:1", "set 'etcd-user' and 'etcd-password'"},
        {"etcd http://a:1/v3", "cannot have a path"},
        {"etcd http://a:1", "needs 'cluster-name'"},
        {"cluster-name c", "without 'etcd'"},
        {"cluster-name a/b", "letters, digits"},
        {"shard \"\"", "must not be empty"},
        {"min-insync 17", "between 1 and 16"},
        {IN_SHARD "replicaof a 1", "not both"},
        {IN_SHARD "appendonly no\nsave \"\"", "'etcd' needs a log on disk"},
        {IN_SHARD "port 0", "set 'port'"},
        {IN_SHARD "tls-replication yes", "set 'tls-port'"},
        {IN_SHARD "requirepass secret\nbind 127.0.0.1 -::*", "set 'announce'"},
        {IN_SHARD "announce 0.0.0.0:1", "wildcard"},
        {IN_SHARD "etcd-password secret", "must be set together"},
        {IN_SHARD "etcd-ca-cert-file ca.pem", "http://a:1 would not use TLS"},
        {IN_SHARD "replica-priority 0", "may come to lead"},
        {"rename-command flushall secret", "cannot rename one"},
        {"mptcp yes", "does not support Multipath TCP, so the only value it takes is \"no\""},
        {"cluster-enabled yes", "needs 'etcd'"},
        {IN_SHARD "cluster-enabled yes\ncluster-announce-ip 10.0.0.1", "address in 'announce'"},
        {IN_SHARD "cluster-enabled yes\ncluster-slave-no-failover YES", "may come to lead"},
        {"port 0\nhttp-port 0", "nothing to listen on"},
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(load_file(rig, slice_of(cases[i][0])));
        expect_message(rig, cases[i][1]);
        assert_null(strstr(rig->error.message, "secret"));
    }
}

static void what_announce_leaves_out_comes_from_the_listener(void **state)
{
    static const struct {
        const char *file, *host;
        int port;
    } cases[] = {
        {IN_SHARD "bind -::1 127.0.0.1\nport 7", "::1", 7},
        {IN_SHARD "tls-replication yes\ntls-port 8\nannounce weir-1.example", "weir-1.example", 8},
        {IN_SHARD "announce 10.0.0.1:9\nreplica-announce-port 5", "10.0.0.1", 9},
        {IN_SHARD "announce [fd00::1]:9", "fd00::1", 9},
        {IN_SHARD "announce fd00::1", "fd00::1", 6379},
        {IN_SHARD "slave-announce-ip nat\nslave-announce-port 5", "nat", 5},
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(load_file(rig, slice_of(cases[i].file)));
        struct node_address address = config_announced(&rig->config);
        assert_string_equal(address.host, cases[i].host);
        assert_int_equal(address.port, cases[i].port);
    }
    assert_true(load_file(rig, SLICE("cluster-name c\netcd HTTP://a:1/, http://[::1]:2,http://b")));
    const struct words *urls = &rig->config.replication.etcd.urls;
    assert_int_equal(urls->count, 3);
    assert_string_equal(urls->items[0], "http://a:1");
    assert_string_equal(urls->items[1], "http://[::1]:2");
}

static void what_is_not_a_configuration_file_is_refused(void **state)
{
    struct rig *rig = *state;
    assert_false(load_file(rig, SLICE("\xff\xfe#\0\n\0")));
    expect_message(rig, "UTF-16");
    assert_false(LOAD(rig, "/dev/zero"));
    expect_message(rig, "too large");
    assert_false(LOAD(rig, "/"));
    expect_message(rig, "Is a directory");
}

static void sizes_take_units(void **state)
{
    static const char *const cases[][2] = {
        {"7", "7"},        {"7b", "7"},        {"1k", "1000"},       {"1KB", "1024"},
        {"2m", "2000000"}, {"2Mb", "2097152"}, {"3g", "3000000000"}, {"3gb", "3221225472"},
        {"100%", "100%"},  {"0%", "0"},
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(SET(rig, "maxmemory-clients", cases[i][0]));
        expect_setting(rig, "maxmemory-clients", cases[i][1]);
    }
    static const char *const refused[] = {"", "mb", "-1", "1.5gb", "1tb", "%", "101%", "1k%"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(SET(rig, "maxmemory-clients", refused[i]));
}

static void repeated_lines_add_up(void **state)
{
    struct rig *rig = *state;
    assert_true(load_file(rig, SLICE("save 9 9\nsave \"\"\nsave 900 1\nsave \"300 10\"\n"
                                     "client-output-buffer-limit normal 1k 2k 3\n"
                                     "client-output-buffer-limit replica 4 5 6\n")));
    expect_setting(rig, "save", "900 1 300 10");
    expect_setting(rig, "client-output-buffer-limit",
                   "normal 1000 2000 3 slave 4 5 6 pubsub 268435456 67108864 60");
}

static void flags_take_their_values_in_any_form(void **state)
{
    struct rig *rig = *state;
    assert_true(LOAD(rig, "--bind", "127.0.0.2", "-::1", "--http-hosts", "a b", "--port=1",
                     "--http-port 2", "--requirepass", "--a b", "--unixsocketperm", "0660"));
    expect_setting(rig, "bind", "127.0.0.2 -::1");
    assert_int_equal(rig->config.http_hosts.count, 2);
    assert_int_equal(rig->config.port, 1);
    assert_int_equal(rig->config.http_port, 2);
    assert_string_equal(rig->config.requirepass, "--a b");
    assert_int_equal(rig->config.unixsocketperm, 0660);

    assert_false(LOAD(rig, "--requirepass", "--port", "1"));
    expect_message(rig, "command line: 'requirepass': needs a value");
    assert_false(LOAD(rig, "--"));
    expect_message(rig, "expected the name of a setting");
}

static void only_both_settings_make_it_memory_only(void **state)
{
    struct rig *rig = *state;
    assert_true(LOAD(rig, "--save", ""));
    assert_false(config_is_memory_only(&rig->config));
    assert_true(LOAD(rig, "--appendonly", "no"));
    assert_false(config_is_memory_only(&rig->config));
    assert_int_equal(config_log_sync(&rig->config), LOG_SYNC_EVERYSEC);
    assert_false(SET(rig, "save", ""));
    expect_message(rig, "only a restart");

    assert_true(LOAD(rig, "--appendonly", "no", "--save", ""));
    assert_false(SET(rig, "appendonly", "yes"));
    assert_false(SET(rig, "save", "60 1"));
    assert_true(config_is_memory_only(&rig->config));
}

static void a_listener_off_loopback_needs_a_password(void **state)
{
    static char *const exposed[] = {
        "*",         "-::*",        "0.0.0.0",          "::", "::1 192.0.2.1",
        "128.0.0.1", "127.example", "localhost.example"};
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(exposed); i++) {
        assert_false(LOAD(rig, "--bind", exposed[i]));
        expect_message(rig, "--requirepass");
        assert_false(LOAD(rig, "--bind", exposed[i], "--port", "0"));
        assert_false(LOAD(rig, "--http-bind", exposed[i]));
        assert_true(LOAD(rig, "--http-bind", exposed[i], "--http-port", "0"));
        assert_true(LOAD(rig, "--bind", exposed[i], "--port", "0", "--http-bind", "localhost"));

        assert_true(LOAD(rig, "--bind", exposed[i], "--requirepass", "old"));
        assert_false(SET(rig, "requirepass", ""));
        assert_string_equal(rig->config.requirepass, "old");
        assert_true(SET(rig, "requirepass", "new"));
    }
}

static void ignored_settings_are_remembered_and_logged_in_one_line(void **state)
{
    struct rig *rig = *state;
    assert_true(load_file(rig, SLICE("hz 5\nlist-max-ziplist-size 3\nhz 6\ntimeout 0\n"
                                     "pidfile \"\"\ndaemonize NO\n")));
    expect_setting(rig, "hz", "6");
    expect_setting(rig, "list-max-listpack-size", "3");
    assert_string_equal(strstr(rig->logged, "Redis:"), "Redis: hz list-max-listpack-size\n");
    assert_ptr_equal(strchr(rig->logged, '\n'), rig->logged + rig->logged_size - 1);
}

static void a_failed_set_changes_nothing(void **state)
{
    struct rig *rig = *state;
    assert_false(SET(rig, "requirepass", "new", "hz", "1", "maxmemory-clients", "1",
                     "client-output-buffer-limit", "normal 1 1 1 pubsub x 1 1"));
    expect_setting(rig, "requirepass", "");
    expect_setting(rig, "hz", "10");
    expect_setting(rig, "maxmemory-clients", "25%");
    assert_int_equal(rig->config.output_limits[CLASS_NORMAL].hard_bytes, 0);
}

static void setting_a_directive_that_takes_no_value_at_all_is_refused(void **state)
{
    struct rig *rig = *state;
    assert_false(SET(rig, "hz", "1", "loadmodule", "search.so"));
    expect_message(rig, "weir does not support modules");
    expect_setting(rig, "hz", "10");
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(defaults_are_durable_and_local),
        RIGGED(every_setting_has_its_own_names_and_reads_what_it_writes),
        RIGGED(a_file_loads_however_it_was_saved),
        RIGGED(a_bad_line_is_named_and_no_secret_is_shown),
        RIGGED(what_announce_leaves_out_comes_from_the_listener),
        RIGGED(what_is_not_a_configuration_file_is_refused),
        RIGGED(sizes_take_units),
        RIGGED(repeated_lines_add_up),
        RIGGED(flags_take_their_values_in_any_form),
        RIGGED(only_both_settings_make_it_memory_only),
        RIGGED(a_listener_off_loopback_needs_a_password),
        RIGGED(ignored_settings_are_remembered_and_logged_in_one_line),
        RIGGED(a_failed_set_changes_nothing),
        RIGGED(setting_a_directive_that_takes_no_value_at_all_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
