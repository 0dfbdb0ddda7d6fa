#include "broker/node.h"
#include "store/check/check.h"
#include "store/keyspace/history.h"
#include "store/log/format.h"
#include "store/types/stream.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/test.h"

enum { ENTRIES = 600 };

enum harm { HARM_SEGMENT = 1, HARM_LOG = 2 };

struct outcome {
    uint64_t length, incarnation, bystander_incarnation;
    bool has_last_key, has_terms;
};

static const struct stream *stream_named(struct rig *rig, const char *name)
{
    const struct key *key = database_peek(&rig->broker.keyspace.databases[0], slice_of(name));
    assert_non_null(key);
    return key ? key->value : NULL;
}

static struct outcome close_and_describe(struct rig *rig)
{
    struct outcome outcome = {
        stream_length(stream_named(rig, "events")), stream_named(rig, "events")->incarnation,
        stream_named(rig, "bystander")->incarnation,
        database_peek(&rig->broker.keyspace.databases[0], SLICE("last")) != NULL,
        buffer_size(&rig->broker.keyspace.terms) > 0};
    assert_true(node_close(&rig->broker, &(struct error){0}));
    return outcome;
}

static void run(struct rig *rig, const char *line)
{
    rig_send(rig, 0, line);
    rig_settle(rig);
    buffer_close(&rig->clients[0].received);
}

static struct outcome fill(struct rig *rig)
{
    rig->config.backlog_memory_bytes = 64 * KIB;
    rig_must_open(rig);
    history_begin_term(&rig->broker.keyspace, 1);
    struct buffer lines = {0};
    for (int i = 1; i <= ENTRIES; i++)
        buffer_printf(&lines, "XADD events %d-0 n %0200d\n", i, i);
    run(rig, lines.data);
    buffer_close(&lines);
    run(rig, "XADD bystander * n 1\nSAVE");
    run(rig, "XADD events 9999-0 n 1");
    run(rig, "SET last 1");
    return close_and_describe(rig);
}

static void flip_last_bit(struct disk *disk, const char *name)
{
    struct buffer bytes = fake_disk_get(disk, name);
    bytes.data[bytes.end - 1] ^= 1;
    fake_disk_put(disk, name, buffer_slice(&bytes));
    buffer_close(&bytes);
}

static struct log_file_name last_log_with_records(struct disk *disk)
{
    struct inventory inventory;
    assert_true(inventory_take(&inventory, disk, &(struct error){0}));
    uint64_t start = inventory_log(&inventory, inventory_log_count(&inventory) - 2);
    inventory_close(&inventory);
    return log_file_name(start);
}

/* What a repair does before its first sync. Losing power there is the same as not starting. */
static size_t count_opening_reads(struct check *check)
{
    size_t before = fake_disk_count(check->disk, FAKE_READ | FAKE_OPEN);
    fake_disk_fail(check->disk, FAKE_SYNC, 0, EIO);
    assert_false(repair_run(check, &(struct error){0}));
    return fake_disk_count(check->disk, FAKE_READ | FAKE_OPEN) - before;
}

/* Returns whether the folder was sound, or has been repaired. */
static bool check_and_repair(struct disk *disk, size_t operations_spared)
{
    struct error error;
    struct check check = {disk, .database_count = 1};
    enum check_result result = check_run(&check, &error);
    assert_int_not_equal(result, CHECK_IMPOSSIBLE);
    assert_false(check.plan.is_hopeless);
    if (operations_spared != SIZE_MAX)
        fake_disk_halt(disk, count_opening_reads(&check) + operations_spared);
    bool repaired = result == CHECK_SOUND || repair_run(&check, &error);
    check_close(&check);
    fake_disk_lose_power(disk);
    return repaired;
}

/* Returns whether the first attempt got to its end. */
static bool interrupt_repair(unsigned harm, size_t operations_spared, uint64_t seed,
                             uint64_t *length)
{
    struct rig *rig = rig_new(fake_disk_new(seed));
    struct outcome before = fill(rig);
    if (harm & HARM_SEGMENT)
        flip_last_bit(rig->disk, segment_name(1).text);
    if (harm & HARM_LOG)
        flip_last_bit(rig->disk, last_log_with_records(rig->disk).text);

    bool finished = check_and_repair(rig->disk, operations_spared);
    if (!finished)
        assert_true(check_and_repair(rig->disk, SIZE_MAX));
    struct check check = {rig->disk, .database_count = 1};
    assert_int_equal(check_run(&check, &(struct error){0}), CHECK_SOUND);
    check_close(&check);

    rig_must_open(rig);
    struct outcome after = close_and_describe(rig);
    *length = *length ? *length : after.length;
    assert_int_equal(after.length, *length);
    if (harm & HARM_SEGMENT)
        assert_in_range(after.length, before.length - BLOCK_MAX_COUNT, before.length - 1);
    else
        assert_int_equal(after.length, before.length);
    assert_int_equal(after.has_last_key, !(harm & HARM_LOG));
    assert_true(before.has_terms && !after.has_terms);
    assert_int_not_equal(after.incarnation, before.incarnation);
    assert_int_equal(after.bystander_incarnation == before.bystander_incarnation,
                     !(harm & HARM_LOG));
    rig_must_open(rig);
    assert_int_equal(rig_teardown((void **)&rig), 0);
    return finished;
}

static void a_repair_loses_the_same_wherever_the_power_fails(void **state UNUSED)
{
    struct random random = test_random();
    for (unsigned harm = HARM_SEGMENT; harm <= (HARM_SEGMENT | HARM_LOG); harm++) {
        uint64_t length = 0;
        size_t spared = 0;
        while (!interrupt_repair(harm, spared, random_next(&random), &length))
            spared++;
        assert_true(spared > 20);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repair_loses_the_same_wherever_the_power_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
