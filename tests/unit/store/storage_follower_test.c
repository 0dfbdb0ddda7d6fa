/* A storage whose log runs ahead of its keyspace, and can be cut back. */
#include <sched.h>

#include "store/backup.h"
#include "store/keyspace/history.h"
#include "store/log/files.h"
#include "store/log/format.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/follower.h"
#include "tests/unit/support/player.h"
#include "tests/unit/support/test.h"

#define PAGE_BYTES (4 * KIB)

static void follow_workload(struct random *random,
                            struct workload (*make)(struct random *random, size_t count))
{
    struct player player;
    struct tape tape;
    player_init(&player, random_next(random), 400, LOG_SYNC_ALWAYS, make);
    assert_true(player_open(&player, &(struct error){0}));
    tape_attach(&tape, &player.rig->broker.log);
    history_begin_term(&player.rig->broker.keyspace, 1);
    while (!player_is_done(&player))
        assert_true(player_turn(&player));

    struct follower follower = {
        .options = {.disk = fake_disk_new(random_next(random)), .file_bytes = 48 * KIB}};
    struct log *log = &follower.log;
    uint64_t saves = 0, stride = tape_end(&tape) / 100;
    follower_open(&follower);
    while (log->sealed < tape_end(&tape)) {
        follower_receive(&follower, &tape, log_received(log) + random_below(random, stride));
        follower_apply(&follower, &tape, log->sealed + random_below(random, stride));
        storage_request_checkpoint(&follower.storage);
        for (uint64_t turns = random_below(random, 16); turns > 0; turns--)
            follower_turn(&follower);
        if (random_below(random, 30) == 0)
            assert_true(storage_cut_log(&follower.storage, log->sealed, &(struct error){0}));
        if (random_below(random, 30) == 0) {
            uint64_t committed = log_committed(log);
            saves += follower.storage.saves;
            follower_lose_power(&follower);
            follower_open(&follower);
            assert_true(log->sealed >= committed);
            follower_verify(&follower, &tape);
        }
    }
    assert_true(saves + follower.storage.saves > 5);
    struct keyspace *leader = &player.rig->broker.keyspace;
    assert_int_equal(keyspace_digest(&follower.keyspace), keyspace_digest(leader));
    assert_slice_equal(buffer_slice(&follower.keyspace.terms), buffer_slice(&leader->terms));
    follower_close(&follower);
    disk_close(follower.options.disk);
    player_close(&player);
    tape_close(&tape);
}

static void a_follower_that_saves_cuts_and_crashes_ends_up_like_its_leader(void **state UNUSED)
{
    struct random random = test_random();
    follow_workload(&random, workload_new);
    follow_workload(&random, workload_with_timers);
}

/* The disk's functions take no context of the test's. */
static struct {
    bool (*truncate)(struct disk_file *file, uint64_t size, struct error *error);
    uint64_t failed_size;
} truncation;

static bool note_truncate(struct disk_file *file, uint64_t size, struct error *error)
{
    bool truncated = truncation.truncate(file, size, error);
    if (!truncated && !truncation.failed_size)
        truncation.failed_size = size;
    return truncated;
}

/* As ext4 and XFS may leave a file: the rest of the page is zeroed, and the size is the old one. */
static void zero_rest_of_page(struct disk *disk, uint64_t start, uint64_t offset)
{
    struct buffer bytes = fake_disk_get(disk, log_file_name(start).text);
    for (; offset % PAGE_BYTES != 0 && offset < bytes.end; offset++)
        bytes.data[offset] = 0;
    fake_disk_put(disk, log_file_name(start).text, buffer_slice(&bytes));
    buffer_close(&bytes);
}

struct cut {
    bool is_open, is_at_file_start;
    enum log_sync sync;
};

/* Returns whether the cut got to its end. */
static bool interrupt_cut(const struct tape *tape, struct cut cut, size_t spared, uint64_t seed)
{
    struct disk *disk = fake_disk_new(seed);
    struct follower follower = {
        .options = {.disk = disk, .sync = cut.sync, .file_bytes = 12 * KIB}};
    struct error error;
    follower_open(&follower);
    follower_catch_up(&follower, tape, 2 * KIB);
    assert_true(storage_checkpoint_now(&follower.storage, &error));
    while (log_received(&follower.log) < tape_end(tape)) {
        follower_receive(&follower, tape, log_received(&follower.log) + 2 * KIB);
        follower_turn(&follower);
    }
    log_request_sync(&follower.log);
    for (int i = 0; i < 2; i++) /* the second writes a mark */
        follower_turn(&follower);
    uint64_t start = 0;
    assert_true(log_files_find(disk, 20 * KIB, &start, &error));
    uint64_t position = cut.is_at_file_start ? start : tape_align(tape, start + KIB);
    if (!cut.is_open)
        follower_close(&follower);

    truncation.truncate = disk->truncate;
    truncation.failed_size = 0;
    disk->truncate = note_truncate;
    fake_disk_halt(disk, spared);
    bool is_cut = cut.is_open ? storage_cut_log(&follower.storage, position, &error)
                              : log_cut_files(disk, position, &error);
    if (is_cut && cut.is_open) {
        assert_int_equal(log_committed(&follower.log), position);
        assert_int_equal(log_durable(&follower.log), position);
    }
    if (cut.is_open)
        follower_lose_power(&follower);
    else
        fake_disk_lose_power(disk);
    uint64_t last_start = 0;
    assert_true(log_files_find(disk, UINT64_MAX, &last_start, &error));
    if (last_start == start && truncation.failed_size == log_file_offset(start, position))
        zero_rest_of_page(disk, start, truncation.failed_size);

    follower_open(&follower);
    assert_in_range(follower.log.sealed, position, is_cut ? position : tape_end(tape));
    follower_verify(&follower, tape);
    follower_close(&follower);
    disk_close(disk);
    return is_cut;
}

static void a_power_cut_anywhere_in_a_cut_leaves_a_longer_prefix(void **state UNUSED)
{
    struct random random = test_random();
    struct tape tape = tape_of_pushes(200, 200);
    for (unsigned variant = 0; variant < 8; variant++) {
        struct cut cut = {variant & 1, variant & 2, variant & 4 ? LOG_SYNC_NO : LOG_SYNC_ALWAYS};
        size_t attempt = 0;
        while (!interrupt_cut(&tape, cut, attempt / 3, random_next(&random)))
            attempt++;
        assert_true(attempt / 3 > 10);
    }
    tape_close(&tape);
}

static void a_cut_where_no_record_begins_changes_nothing(void **state UNUSED)
{
    struct tape tape = tape_of_pushes(50, 200);
    struct disk *disk = fake_disk_new(1);
    struct follower follower = {.options = {.disk = disk, .file_bytes = 4 * KIB}};
    follower_open(&follower);
    follower_catch_up(&follower, &tape, tape_end(&tape));
    follower_close(&follower);
    size_t changes = fake_disk_count(disk, FAKE_CHANGE);
    uint64_t positions[] = {tape_align(&tape, KIB) + 1, tape_end(&tape) + 1};
    for (size_t i = 0; i < COUNT_OF(positions); i++) {
        struct error error;
        assert_false(log_cut_files(disk, positions[i], &error));
        assert_non_null(strstr(error.message, "no record of"));
    }
    assert_int_equal(fake_disk_count(disk, FAKE_CHANGE), changes);
    disk_close(disk);
    tape_close(&tape);
}

static void ignore_wake(struct waker *waker UNUSED)
{
}

static void the_threads_carry_on_after_a_cut(void **state UNUSED)
{
    struct tape tape = tape_of_pushes(200, 200);
    struct waker waker = {ignore_wake};
    struct follower follower = {.options = {.disk = fake_disk_new(1),
                                            .sync = LOG_SYNC_EVERYSEC,
                                            .file_bytes = 8 * KIB,
                                            .waker = &waker}};
    struct log *log = &follower.log;
    follower_open(&follower);
    for (uint64_t near = 0; near < tape_end(&tape); near += 3 * KIB) {
        uint64_t position = tape_align(&tape, near);
        follower_receive(&follower, &tape, position + 10 * KIB);
        log_request_sync(log);
        assert_true(storage_cut_log(&follower.storage, position, &(struct error){0}));
        assert_int_equal(log_received(log), position);
        assert_int_equal(log_committed(log), position);
    }
    follower_receive(&follower, &tape, tape_end(&tape));
    for (log_request_sync(log); log_durable(log) < tape_end(&tape);)
        sched_yield();
    follower_lose_power(&follower);
    follower_open(&follower);
    assert_int_equal(log->sealed, tape_end(&tape));
    follower_verify(&follower, &tape);
    follower_close(&follower);
    disk_close(follower.options.disk);
    tape_close(&tape);
}

static void neither_a_checkpoint_nor_a_backup_holds_what_may_be_cut(void **state UNUSED)
{
    struct tape tape = tape_of_pushes(20, 200);
    struct follower follower = {.options = {.disk = fake_disk_new(1)}};
    struct storage *storage = &follower.storage;
    follower_open(&follower);
    follower_catch_up(&follower, &tape, 2 * KIB);
    follower_receive(&follower, &tape, tape_end(&tape));
    follower.log.agreed--;
    storage_request_checkpoint(storage);
    for (int i = 0; i < 10; i++)
        follower_turn(&follower);
    storage_collect(storage);
    assert_int_equal(storage->checkpointer.phase, CHECKPOINT_SYNCING);
    assert_false(storage_has_work(storage));

    follower.log.agreed++;
    follower_turn(&follower);
    assert_int_equal(storage->checkpointer.installed.end, follower.log.sealed);
    struct backup *backup = backup_begin(storage);
    storage_run_jobs(storage);
    assert_int_equal(backup->end, follower.log.sealed);
    backup_end(backup);
    follower_close(&follower);
    disk_close(follower.options.disk);
    tape_close(&tape);
}

static void a_stalled_follower_gets_through_a_burst_larger_than_its_disk(void **state UNUSED)
{
    struct tape tape = tape_of_pushes(100, 60 * KIB);
    struct follower follower = {.options = {.disk = fake_disk_new(1)}};
    fake_disk_set_capacity(follower.options.disk, 2 * MIB);
    follower_open(&follower);
    follower_catch_up(&follower, &tape, 500 * KIB);
    follower_receive(&follower, &tape, tape_end(&tape));
    follower_turn(&follower);
    assert_true(log_is_stalled(&follower.log));
    for (int turns = 0; follower.log.sealed < tape_end(&tape); turns++) {
        assert_true(turns < 2000);
        follower_apply(&follower, &tape, tape_end(&tape));
        follower_turn(&follower);
    }
    follower_lose_power(&follower);
    follower_open(&follower);
    assert_int_equal(follower.log.sealed, tape_end(&tape));
    follower_verify(&follower, &tape);
    follower_close(&follower);
    disk_close(follower.options.disk);
    tape_close(&tape);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_follower_that_saves_cuts_and_crashes_ends_up_like_its_leader),
        cmocka_unit_test(a_power_cut_anywhere_in_a_cut_leaves_a_longer_prefix),
        cmocka_unit_test(a_cut_where_no_record_begins_changes_nothing),
        cmocka_unit_test(the_threads_carry_on_after_a_cut),
        cmocka_unit_test(neither_a_checkpoint_nor_a_backup_holds_what_may_be_cut),
        cmocka_unit_test(a_stalled_follower_gets_through_a_burst_larger_than_its_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
