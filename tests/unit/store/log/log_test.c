#include "tests/unit/store/log/log_rig.h"

#include <errno.h>
#include <sys/mman.h>

#include "store/base/memory.h"

static void start(struct log_rig *rig, enum log_sync sync, size_t file_bytes)
{
    log_rig_init(rig, fake_disk_new(1), sync, file_bytes);
    log_rig_open(rig);
}

static size_t count(struct log_rig *rig, unsigned kinds)
{
    return fake_disk_count(rig->disk, kinds);
}

static void all_that_is_queued_takes_one_write_and_one_sync(UNUSED void **state)
{
    struct log_rig rig;
    start(&rig, LOG_SYNC_ALWAYS, 0);
    log_rig_commit(&rig, 1);
    size_t all = count(&rig, FAKE_ANY), syncs = count(&rig, FAKE_SYNC);
    uint64_t committed = log_committed(&rig.log);
    log_rig_submit(&rig, 100);
    assert_int_equal(count(&rig, FAKE_ANY), all);
    assert_int_equal(log_committed(&rig.log), committed);

    log_write_submitted(&rig.log);
    assert_int_equal(log_committed(&rig.log), log_position(&rig.log));
    assert_int_equal(count(&rig, FAKE_ANY), all + 2);
    assert_int_equal(count(&rig, FAKE_SYNC), syncs + 1);
    log_rig_free(&rig);
}

static void closing_keeps_queued_and_open_records_of_any_size(UNUSED void **state)
{
    static const size_t shapes[][2] = {{3000, 20}, {4, 5 * MIB}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct log_rig rig;
        start(&rig, LOG_SYNC_NO, MIB);
        rig.largest_body = shapes[i][1];
        log_rig_submit(&rig, shapes[i][0]);
        log_rig_body(&rig, rig.count, &rig.log.record);
        log_rig_close(&rig);
        fake_disk_lose_power(rig.disk);
        log_rig_open(&rig);
        assert_int_equal(rig.count, shapes[i][0] + 1);
        log_rig_free(&rig);
    }
}

static void each_mode_syncs_as_often_as_it_says_and_rests_when_idle(UNUSED void **state)
{
    static const size_t expected[] = {
        [LOG_SYNC_ALWAYS] = 45, [LOG_SYNC_EVERYSEC] = 10, [LOG_SYNC_NO] = 0};
    for (enum log_sync sync = 0; sync < COUNT_OF(expected); sync++) {
        struct log_rig rig;
        start(&rig, sync, 0);
        size_t syncs = count(&rig, FAKE_SYNC);
        for (int i = 0; i < 45; i++) {
            log_rig_commit(&rig, 1);
            log_rig_pass_time(&rig, sync == LOG_SYNC_ALWAYS ? 100 : 200);
        }
        assert_int_equal(count(&rig, FAKE_SYNC) - syncs, expected[sync]);

        uint64_t position = log_position(&rig.log);
        log_rig_pass_time(&rig, 3000);
        size_t all = count(&rig, FAKE_ANY);
        log_rig_pass_time(&rig, 10000);
        assert_int_equal(count(&rig, FAKE_ANY), all);
        assert_int_equal(log_position(&rig.log), position);
        log_rig_free(&rig);
    }
}

static void changing_the_mode_breaks_no_earlier_promise(UNUSED void **state)
{
    struct log_rig rig;
    start(&rig, LOG_SYNC_ALWAYS, 0);
    size_t syncs = count(&rig, FAKE_SYNC);
    log_rig_body(&rig, rig.count++, &rig.log.record);
    log_set_sync(&rig.log, LOG_SYNC_NO);
    log_submit(&rig.log);
    log_write_submitted(&rig.log);
    assert_int_equal(count(&rig, FAKE_SYNC), syncs + 1);
    log_rig_commit(&rig, 3);
    assert_int_equal(count(&rig, FAKE_SYNC), syncs + 1);
    log_set_sync(&rig.log, LOG_SYNC_ALWAYS);
    log_rig_commit(&rig, 1);
    assert_int_equal(count(&rig, FAKE_SYNC), syncs + 2);
    log_rig_free(&rig);
}

static void the_disk_is_left_alone_after_a_failed_write_or_sync(UNUSED void **state)
{
    for (int i = 0; i < 4; i++) {
        struct log_rig rig;
        start(&rig, i & 1 ? LOG_SYNC_ALWAYS : LOG_SYNC_EVERYSEC, 0);
        log_rig_commit(&rig, 2);
        uint64_t committed = log_committed(&rig.log);
        fake_disk_fail(rig.disk, i & 2 ? FAKE_SYNC : FAKE_WRITE, 0, EIO);
        if (i != 2)
            log_rig_submit(&rig, 1);
        log_rig_pass_time(&rig, 1000);
        assert_true(log_failed(&rig.log, &rig.error));
        assert_contains(rig.error.message, "log-0000000000000000.wal: Input/output error");

        size_t all = count(&rig, FAKE_ANY);
        log_rig_submit(&rig, 1);
        log_rig_pass_time(&rig, 2000);
        assert_int_equal(log_committed(&rig.log), committed);
        assert_false(log_close(&rig.log, &rig.error));
        assert_int_equal(count(&rig, FAKE_ANY), all);
        log_rig_free(&rig);
    }
}

static void running_out_of_descriptors_only_delays_the_next_file(UNUSED void **state)
{
    struct log_rig rig;
    start(&rig, LOG_SYNC_ALWAYS, 50);
    fake_disk_fail(rig.disk, FAKE_CREATE, 0, EMFILE);
    log_rig_commit(&rig, 1);
    assert_false(log_failed(&rig.log, &rig.error));
    assert_int_equal(log_rig_count_files(&rig), 1);
    log_rig_commit(&rig, 1);
    assert_int_equal(log_rig_count_files(&rig), 2);
    log_rig_free(&rig);
}

static void a_full_disk_only_delays_commits(UNUSED void **state)
{
    struct log_rig rig;
    start(&rig, LOG_SYNC_EVERYSEC, 4 * KIB);
    log_rig_commit(&rig, 3);
    uint64_t committed = log_committed(&rig.log);
    fake_disk_fill(rig.disk);
    log_rig_submit(&rig, 200);
    log_rig_pass_time(&rig, 300);
    assert_true(log_is_stalled(&rig.log));
    assert_int_equal(log_committed(&rig.log), committed);
    assert_int_equal(log_durable(&rig.log), committed);

    fake_disk_unfill(rig.disk);
    log_rig_commit(&rig, 1);
    assert_false(log_is_stalled(&rig.log));
    log_rig_crash(&rig, fake_disk_kill);
    log_rig_open(&rig);
    assert_int_equal(rig.count, 204);
    log_rig_free(&rig);
}

static void a_new_file_begins_just_where_it_was_asked_for(UNUSED void **state)
{
    struct log_rig rig;
    start(&rig, LOG_SYNC_NO, 0);
    log_rig_submit(&rig, 3);
    log_start_file(&rig.log);
    uint64_t position = log_position(&rig.log);
    log_rig_commit(&rig, 2);
    assert_int_equal(log_file_start(&rig.log), position);
    log_rig_crash(&rig, fake_disk_lose_power);
    log_rig_open(&rig);
    assert_in_range(rig.count, 3, 5);
    log_rig_free(&rig);
}

static void restarts_leave_no_empty_files_and_no_unused_space(UNUSED void **state)
{
    struct log_rig rig;
    start(&rig, LOG_SYNC_ALWAYS, 4 * KIB);
    fake_disk_put(rig.disk, "log-0000000000000001.wal.bak", SLICE("not ours"));
    log_rig_commit(&rig, 3);
    uint64_t end = log_position(&rig.log);
    for (int i = 0; i < 10; i++) {
        if (i % 2)
            log_rig_close(&rig);
        else
            log_rig_crash(&rig, fake_disk_kill);
        log_rig_open(&rig);
    }
    assert_int_equal(log_rig_count_files(&rig), 3);
    struct buffer bytes = fake_disk_get(rig.disk, log_file_name(0).text);
    assert_int_equal(bytes.end, log_file_offset(0, end));
    buffer_close(&bytes);
    log_rig_free(&rig);
}

static void only_small_synced_writes_have_zeroes_written_ahead(UNUSED void **state)
{
    for (int i = 0; i < 3; i++) {
        struct log_rig rig;
        start(&rig, i == 2 ? LOG_SYNC_EVERYSEC : LOG_SYNC_ALWAYS, 0);
        size_t writes = count(&rig, FAKE_WRITE), size = i == 1 ? 200 * KIB : 100;
        for (int record = 0; record < 10; record++) {
            memset(buffer_extend(&rig.log.record, size), 'x', size);
            log_submit(&rig.log);
            log_write_submitted(&rig.log);
        }
        assert_int_equal(count(&rig, FAKE_WRITE) - writes, i == 0 ? 11 : 10);
        log_rig_free(&rig);
    }
}

static void buffers_are_reused_unless_large_and_released_when_idle(UNUSED void **state)
{
    struct log_rig rig;
    start(&rig, LOG_SYNC_NO, 0);
    const char *small = buffer_reserve(&rig.log.record, MIB);
    log_rig_commit(&rig, 1);
    buffer_reserve(&rig.log.record, 16 * MIB);
    log_rig_commit(&rig, 1);
    assert_ptr_equal(rig.log.record.data, small);
    log_rig_commit(&rig, 1);
    assert_int_equal(rig.log.record.capacity, 0);

    size_t used = memory_used();
    log_rig_pass_time(&rig, 2000);
    assert_true(memory_used() + MIB / 2 < used);
    log_rig_free(&rig);
}

static void without_a_disk_a_record_commits_as_it_is_submitted(UNUSED void **state)
{
    struct log_rig rig;
    log_rig_init(&rig, NULL, LOG_SYNC_ALWAYS, 0);
    log_rig_open(&rig);
    buffer_append(&rig.log.record, SLICE("effect"));
    uint64_t position = log_position(&rig.log);
    assert_true(log_committed(&rig.log) < position);
    log_submit(&rig.log);
    assert_true(log_committed(&rig.log) >= position);
    log_rig_pass_time(&rig, 2000);
    assert_false(log_failed(&rig.log, &rig.error));
    log_rig_free(&rig);
}

static void the_checksum_is_crc32c_at_any_length(UNUSED void **state)
{
    assert_int_equal(checksum(0, SLICE("123456789")), 0xe3069283);
    size_t size = 4 * GIB + 1;
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    madvise(bytes, size, MADV_HUGEPAGE);
    uint32_t blank = checksum(0, (struct slice){bytes, size});
    bytes[size - 1] = 1;
    assert_int_not_equal(checksum(0, (struct slice){bytes, size}), blank);
    munmap(bytes, size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_that_is_queued_takes_one_write_and_one_sync),
        cmocka_unit_test(closing_keeps_queued_and_open_records_of_any_size),
        cmocka_unit_test(each_mode_syncs_as_often_as_it_says_and_rests_when_idle),
        cmocka_unit_test(changing_the_mode_breaks_no_earlier_promise),
        cmocka_unit_test(the_disk_is_left_alone_after_a_failed_write_or_sync),
        cmocka_unit_test(running_out_of_descriptors_only_delays_the_next_file),
        cmocka_unit_test(a_full_disk_only_delays_commits),
        cmocka_unit_test(a_new_file_begins_just_where_it_was_asked_for),
        cmocka_unit_test(restarts_leave_no_empty_files_and_no_unused_space),
        cmocka_unit_test(only_small_synced_writes_have_zeroes_written_ahead),
        cmocka_unit_test(buffers_are_reused_unless_large_and_released_when_idle),
        cmocka_unit_test(without_a_disk_a_record_commits_as_it_is_submitted),
        cmocka_unit_test(the_checksum_is_crc32c_at_any_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
