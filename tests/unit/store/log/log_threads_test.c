#include "tests/unit/store/log/log_rig.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 60 };

struct fixture {
    struct log_rig rig;
    struct waker waker;
    sem_t woken;
    char root[32];
};

static void wake(struct waker *waker)
{
    sem_post(&CONTAINER_OF(waker, struct fixture, waker)->woken);
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = malloc(sizeof *fixture);
    *fixture = (struct fixture){.waker = {wake}, .root = "/tmp/weir-log-XXXXXX"};
    sem_init(&fixture->woken, 0, 0);
    alarm(PATIENCE_SECONDS); /* a lost wake-up fails the test instead of hanging it */
    return mkdtemp(fixture->root) ? 0 : -1;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *walk)
{
    return remove(path);
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    log_rig_free(&fixture->rig);
    int result = nftw(fixture->root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(fixture);
    return result;
}

static const char *path_of(const struct fixture *fixture, const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", fixture->root, name);
    return path;
}

static struct log_rig *start(struct fixture *fixture, struct disk *disk, enum log_sync sync,
                             size_t file_bytes)
{
    assert_non_null(disk);
    log_rig_init(&fixture->rig, disk, sync, file_bytes);
    fixture->rig.options.waker = &fixture->waker;
    log_rig_open(&fixture->rig);
    return &fixture->rig;
}

/* Returns false if the log fails first. */
static bool await_commit(struct fixture *fixture)
{
    struct log_rig *rig = &fixture->rig;
    while (log_committed(&rig->log) < log_position(&rig->log)) {
        if (log_failed(&rig->log, &rig->error))
            return false;
        sem_wait(&fixture->woken);
    }
    return true;
}

static void await_count(struct log_rig *rig, unsigned kinds, size_t count)
{
    while (fake_disk_count(rig->disk, kinds) < count)
        usleep(100);
}

/* Commits a record and leaves its timed sync hanging. */
static void hang_timed_sync(struct fixture *fixture)
{
    struct log_rig *rig = &fixture->rig;
    size_t syncs = fake_disk_count(rig->disk, FAKE_SYNC);
    fake_disk_hold_syncs(rig->disk, true);
    log_rig_submit(rig, 1);
    assert_true(await_commit(fixture));
    log_rig_pass_time(rig, 1000);
    await_count(rig, FAKE_SYNC, syncs + 1);
}

static void a_real_folder_keeps_records_through_mode_changes_and_restarts(void **state)
{
    struct fixture *fixture = *state;
    struct random random = test_random();
    struct error error;
    struct log_rig *rig =
        start(fixture, disk_open(fixture->root, &error), LOG_SYNC_ALWAYS, 256 * KIB);
    rig->largest_body = 2000;
    for (int life = 0; life < 3; life++) {
        for (int step = 0; step < 300; step++) {
            log_rig_submit(rig, random_below(&random, 5));
            if (!random_below(&random, 4))
                assert_true(await_commit(fixture));
            if (!random_below(&random, 10))
                log_rig_pass_time(rig, 100 * (int64_t)random_below(&random, 15));
            if (!random_below(&random, 20))
                log_set_sync(&rig->log, (enum log_sync)random_below(&random, 3));
        }
        size_t count = rig->count;
        log_rig_close(rig);
        log_rig_open(rig);
        assert_int_equal(rig->count, count);
    }
    assert_string_equal(rig->logged, "");
}

static void a_folder_is_created_private_and_locked(void **state)
{
    struct fixture *fixture = *state;
    struct error error;
    struct log_rig *rig =
        start(fixture, disk_open(path_of(fixture, "a/b/"), &error), LOG_SYNC_ALWAYS, 4 * KIB);
    struct stat status;
    assert_int_equal(stat(path_of(fixture, "a"), &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);
    const char *file = "a/b/log-0000000000000000.wal";
    assert_int_equal(stat(path_of(fixture, file), &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(status.st_size, 4 * KIB);
    assert_int_equal(log_rig_count_files(rig), 1);

    assert_null(disk_open(path_of(fixture, "a/b"), &error));
    assert_contains(error.message, "a/b is in use by another process");
    assert_null(disk_open(path_of(fixture, file), &error));
    assert_contains(error.message, ".wal: Not a directory");
    assert_null(disk_open("", &error));
    assert_int_equal(error.code, ENOENT);

    log_rig_close(rig);
    disk_close(rig->disk);
    rig->disk = disk_open(path_of(fixture, "a/b"), &error);
    assert_non_null(rig->disk);
}

static void records_queued_during_a_sync_share_the_next(void **state)
{
    struct log_rig *rig = start(*state, fake_disk_new(1), LOG_SYNC_ALWAYS, 0);
    size_t syncs = fake_disk_count(rig->disk, FAKE_SYNC);
    fake_disk_hold_syncs(rig->disk, true);
    log_rig_submit(rig, 1);
    await_count(rig, FAKE_SYNC, syncs + 1);
    size_t all = fake_disk_count(rig->disk, FAKE_ANY);
    log_rig_submit(rig, 50);
    uint64_t committed = log_committed(&rig->log);
    fake_disk_hold_syncs(rig->disk, false);
    assert_int_equal(committed, 0);
    assert_true(await_commit(*state));
    assert_int_equal(fake_disk_count(rig->disk, FAKE_ANY), all + 2);
}

static void a_slow_timed_sync_holds_up_no_write(void **state)
{
    struct log_rig *rig = start(*state, fake_disk_new(1), LOG_SYNC_EVERYSEC, KIB);
    hang_timed_sync(*state);
    while (log_position(&rig->log) < 4 * KIB) {
        log_rig_submit(rig, 1);
        assert_true(await_commit(*state));
    }
    size_t count = rig->count;
    fake_disk_lose_power(rig->disk);
    fake_disk_hold_syncs(rig->disk, false);
    assert_false(log_close(&rig->log, &rig->error));
    log_rig_open(rig);
    assert_in_range(rig->count, 0, count);
}

static void a_timed_sync_vouches_only_for_what_came_before_it(void **state)
{
    struct log_rig *rig = start(*state, fake_disk_new(1), LOG_SYNC_EVERYSEC, 4 * MIB);
    hang_timed_sync(*state);
    uint64_t covered = log_position(&rig->log);
    log_rig_submit(rig, 1);
    assert_true(await_commit(*state));
    fake_disk_hold_syncs(rig->disk, false);

    struct log_file_header file;
    struct log_record_header header = {0};
    while (!header.durable) {
        uint64_t position = log_position(&rig->log);
        log_rig_submit(rig, 1);
        assert_true(await_commit(*state));
        struct buffer bytes = fake_disk_get(rig->disk, log_file_name(0).text);
        assert_true(log_file_header_read(bytes.data, &file, &rig->error));
        assert_true(log_record_header_read(bytes.data + log_file_offset(0, position), &file,
                                           position, &header));
        buffer_close(&bytes);
    }
    assert_int_equal(header.durable, covered);
}

static void a_commit_does_not_overtake_a_timed_sync_that_fails(void **state)
{
    struct log_rig *rig = start(*state, fake_disk_new(1), LOG_SYNC_EVERYSEC, 0);
    fake_disk_fail(rig->disk, FAKE_SYNC, 0, EIO);
    hang_timed_sync(*state);
    size_t syncs = fake_disk_count(rig->disk, FAKE_SYNC);
    size_t writes = fake_disk_count(rig->disk, FAKE_WRITE);
    log_set_sync(&rig->log, LOG_SYNC_ALWAYS);
    log_rig_submit(rig, 1);
    await_count(rig, FAKE_WRITE, writes + 1);
    fake_disk_hold_syncs(rig->disk, false);
    assert_false(await_commit(*state));
    assert_false(log_close(&rig->log, &rig->error));
    assert_int_equal(fake_disk_count(rig->disk, FAKE_SYNC), syncs);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_real_folder_keeps_records_through_mode_changes_and_restarts),
        TEST(a_folder_is_created_private_and_locked),
        TEST(records_queued_during_a_sync_share_the_next),
        TEST(a_slow_timed_sync_holds_up_no_write),
        TEST(a_timed_sync_vouches_only_for_what_came_before_it),
        TEST(a_commit_does_not_overtake_a_timed_sync_that_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
