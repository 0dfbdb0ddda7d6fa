#include "cli/import.h"

#include <stdlib.h>
#include <unistd.h>

#include "broker/node.h"
#include "store/base/number.h"
#include "store/keyspace/list_changes.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/test.h"

enum { JOBS = 300, JOB_BYTES = 1000 };

static void write_source(char *path)
{
    FILE *file = fdopen(mkstemp(path), "w");
    for (int i = 0; i < JOBS; i++)
        fprintf(file, "*3\r\n$5\r\nRPUSH\r\n$4\r\njobs\r\n$%d\r\n%0*d\r\n", JOB_BYTES, JOB_BYTES,
                i);
    assert_int_equal(fclose(file), 0);
}

static void expect_every_job(const struct broker_options *options)
{
    struct broker broker;
    struct error error;
    if (!node_open(&broker, options, &error))
        fail_msg("%s", error.message);
    struct key *key = database_peek(broker.keyspace.databases, SLICE("jobs"));
    assert_non_null(key);
    uint64_t count = 0, number;
    struct sequence_cursor cursor;
    for (bool more = sequence_seek(list_of(key), 0, &cursor); more; more = sequence_next(&cursor))
        assert_true(number_parse_unsigned(cursor.element, &number) && number == count++);
    assert_int_equal(count, JOBS);
    assert_true(node_close(&broker, &error));
}

/* Returns whether the import had finished. */
static bool lose_power_after(size_t operations, const struct source *source, struct config *config,
                             uint64_t seed)
{
    struct logger logger = {stderr, .level = LEVEL_NOTHING};
    struct error error;
    struct disk *disk = fake_disk_new(seed);
    fake_disk_halt(disk, operations);
    bool finished = import_source(source, disk, config, &logger, NULL, &error);
    fake_disk_lose_power(disk);

    enum folder_state state;
    assert_true(folder_state_read(disk, &state, &error));
    assert_true(state == FOLDER_USED || !finished);
    if (state != FOLDER_USED && !import_source(source, disk, config, &logger, NULL, &error))
        fail_msg("%s", error.message);
    expect_every_job(&(struct broker_options){
        .config = config, .logger = &logger, .clock = &system_clock, .disk = disk});
    disk_close(disk);
    return finished;
}

static void an_import_is_all_or_nothing_wherever_power_is_lost(void **state UNUSED)
{
    char path[] = P_tmpdir "/weir-import-XXXXXX";
    write_source(path);
    struct config config;
    config_init(&config);
    config.backlog_memory_bytes = 64 * KIB; /* so that there are segments */
    struct source source;
    struct error error;
    assert_true(source_open(&source, path, &config, &error));
    struct random random = test_random();
    for (size_t operations = 0;
         !lose_power_after(operations, &source, &config, random_next(&random));)
        operations++;
    source_close(&source);
    config_close(&config);
    unlink(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_import_is_all_or_nothing_wherever_power_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
