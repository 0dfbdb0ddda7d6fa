#include "store/incoming.h"

#include <ftw.h>
#include <stdlib.h>

#include "store/check/check.h"
#include "store/keyspace/history.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/follower.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/test.h"

/* A backup with every kind of file, and older data whose files have some of the same names. */
struct scene {
    struct buffer files, bytes;
    uint64_t end, digest;
    struct tape old;
    uint64_t old_digest;
};

static int set_up(void **state)
{
    struct scene *scene = *state = calloc(1, sizeof *scene);
    struct rig *rig = rig_new(fake_disk_new(1));
    rig->config.databases = 3;
    rig->config.backlog_memory_bytes = 64 * KIB;
    rig_must_open(rig);
    history_begin_term(&rig->broker.keyspace, 2);
    rig_expect_reply(rig,
                     "EVAL \"for i=1,99 do redis.call('rpush','q',('x'):rep(900)) end\" 0\nSAVE",
                     "$-1\r\n+OK\r\n");
    rig_expect_reply(rig, "SET after 1", "+OK\r\n");
    struct backup *backup = backup_begin(&rig->broker.storage);
    storage_run_jobs(&rig->broker.storage);
    do {
        backup_read(backup);
        storage_run_jobs(&rig->broker.storage);
        buffer_append(&scene->bytes, buffer_slice(&backup->chunk));
    } while (buffer_size(&backup->chunk) > 0);
    buffer_append(&scene->files, buffer_slice(&backup->files));
    assert_true(BUFFER_COUNT(&scene->files, struct backup_file) >= 3);
    scene->end = backup->end;
    scene->digest = keyspace_digest(&rig->broker.keyspace);
    backup_end(backup);
    scene->old = tape_of_pushes(30, 200);
    scene->old_digest = tape_digest(&scene->old, tape_end(&scene->old));
    return rig_teardown((void **)&rig);
}

static int tear_down(void **state)
{
    struct scene *scene = *state;
    buffer_close(&scene->files);
    buffer_close(&scene->bytes);
    tape_close(&scene->old);
    free(scene);
    return 0;
}

static void open_with_old_data(struct follower *follower, struct disk *disk,
                               const struct scene *scene)
{
    *follower = (struct follower){.options = {.disk = disk, .file_bytes = 4 * KIB}};
    follower_open(follower);
    follower_catch_up(follower, &scene->old, 2 * KIB);
    assert_true(storage_checkpoint_now(&follower->storage, &(struct error){0}));
    follower_catch_up(follower, &scene->old, tape_end(&scene->old));
    assert_true(disk_put(disk, "node", SLICE("who"), &(struct error){0}));
}

static struct incoming *receive(struct follower *follower, const struct scene *scene)
{
    const struct backup_file *files = buffer_begin(&scene->files);
    size_t count = BUFFER_COUNT(&scene->files, struct backup_file);
    struct incoming *incoming = incoming_begin(&follower->storage, files, count, scene->end);
    for (size_t i = 0; i < count; i++) {
        struct slice file = {scene->bytes.data + incoming->received_bytes, files[i].size};
        incoming_write(incoming, (struct slice){file.data, file.size / 2});
        incoming_write(incoming, slice_skip(file, file.size / 2));
    }
    assert_int_equal(incoming->received_bytes, incoming->total_bytes);
    storage_run_jobs(&follower->storage);
    assert_int_equal(incoming->queued_bytes, 0);
    assert_int_not_equal(incoming->is_whole, incoming->failed);
    return incoming;
}

static bool replace(struct follower *follower, const struct scene *scene, const char *set_aside)
{
    struct error error;
    struct incoming *incoming = receive(follower, scene);
    bool is_whole = incoming->is_whole;
    incoming_end(incoming, true);
    return storage_close(&follower->storage, &error) && is_whole &&
           incoming_install(follower->options.disk, set_aside, &error);
}

static bool has_file(struct disk *disk, const char *name)
{
    struct disk_file *file = disk->open(disk, name, DISK_READ, &(struct error){0});
    if (file)
        disk->close(file);
    return file != NULL;
}

static void expect_no_remains(struct disk *disk)
{
    struct inventory inventory;
    assert_true(inventory_take(&inventory, disk, &(struct error){0}));
    assert_false(inventory.has_incoming || inventory.is_clearing || inventory.is_placing);
    inventory_close(&inventory);
}

static uint64_t start_and_digest(struct disk *disk)
{
    struct follower follower = {.options = {.disk = disk}};
    follower_open(&follower);
    uint64_t digest = keyspace_digest(&follower.keyspace);
    follower_close(&follower);
    expect_no_remains(disk);
    struct check check = {disk, .database_count = 1};
    assert_int_equal(check_run(&check, &(struct error){0}), CHECK_SOUND);
    check_close(&check);
    return digest;
}

static void a_power_cut_anywhere_leaves_the_old_files_or_the_new(void **state)
{
    const struct scene *scene = *state;
    struct random random = test_random();
    size_t completed_later = 0;
    bool is_installed = false;
    for (size_t attempt = 0; !is_installed; attempt++) {
        struct follower follower;
        struct disk *disk = fake_disk_new(random_next(&random));
        open_with_old_data(&follower, disk, scene);
        fake_disk_halt(disk, attempt / 8);
        is_installed = replace(&follower, scene, NULL);
        if (attempt % 2) { /* it was only killed, and the power fails during the next start */
            fake_disk_kill(disk);
            fake_disk_halt(disk, random_below(&random, 16));
            install_resume(disk, &(struct error){0});
        }
        fake_disk_lose_power(disk);
        uint64_t digest = start_and_digest(disk);
        assert_true(digest == scene->digest || (!is_installed && digest == scene->old_digest));
        assert_true(has_file(disk, "node"));
        completed_later += !is_installed && digest == scene->digest;
        disk_close(disk);
    }
    assert_true(completed_later > 50);
}

/* The disk's functions take no context of the test's. */
static struct {
    bool (*sync_folder)(struct disk *disk, struct error *error);
    size_t spared;
} real;

static bool sync_or_stop(struct disk *disk, struct error *error)
{
    return real.spared-- > 0 ? real.sync_folder(disk, error) : error_set(error, "stopped");
}

static int remove_path(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                       struct FTW *place UNUSED)
{
    return remove(path);
}

static void a_server_starts_on_the_files_that_were_set_aside(void **state)
{
    const struct scene *scene = *state;
    struct error error;
    bool is_installed = false;
    for (size_t spared = 0; !is_installed; spared++) {
        char path[] = "/tmp/weir-incoming-XXXXXX", aside_path[64];
        assert_non_null(mkdtemp(path));
        snprintf(aside_path, sizeof aside_path, "%s/replaced-1", path);
        struct follower follower;
        struct disk *disk = disk_open(path, &error);
        open_with_old_data(&follower, disk, scene);
        incoming_end(receive(&follower, scene), true);
        follower_close(&follower);

        real.sync_folder = disk->sync_folder;
        real.spared = spared;
        disk->sync_folder = sync_or_stop;
        is_installed = incoming_install(disk, "replaced-1", &error);
        disk->sync_folder = real.sync_folder;
        assert_int_equal(start_and_digest(disk), scene->digest);
        struct disk *aside = disk_open_existing(aside_path, true, &error);
        assert_non_null(aside);
        assert_int_equal(start_and_digest(aside), scene->old_digest);
        assert_true(has_file(disk, "node") && !has_file(aside, "node"));
        disk_close(aside);
        disk_close(disk);
        assert_int_equal(nftw(path, remove_path, 4, FTW_DEPTH | FTW_PHYS), 0);
    }
}

static void expect_failure(struct follower *follower, struct incoming *incoming, const char *cause)
{
    storage_run_jobs(&follower->storage);
    assert_true(incoming->failed && !incoming->is_whole);
    assert_non_null(strstr(incoming->error.message, cause));
    incoming_end(incoming, true);
    storage_run_jobs(&follower->storage);
    expect_no_remains(follower->options.disk);
}

static void a_copy_that_makes_no_sense_or_does_not_fit_is_refused(void **state)
{
    static const struct backup_file listings[][2] = {
        {{"checkpoint", 9}, {"node", 9}},
        {{"checkpoint", 9}, {"../segment-00000001.seg", 9}},
        {{"checkpoint", 9}, {"checkpoint", 9}},
        {{"checkpoint", 0}, {"log-0000000000000000.wal", 140}},
        {{"checkpoint", UINT64_MAX}, {"log-0000000000000000.wal", 140}},
        {{"checkpoint", 9}, {"log-0000000000000000.wal", 141}},
        {{"log-0000000000000000.wal", 80}, {"log-0000000000000032.wal", 90}},
    };
    const struct scene *scene = *state;
    struct follower follower;
    struct storage *storage = &follower.storage;
    struct disk *disk = fake_disk_new(1);
    open_with_old_data(&follower, disk, scene);
    for (size_t i = 0; i < COUNT_OF(listings); i++)
        expect_failure(&follower, incoming_begin(storage, listings[i], 2, 100), "the server lists");

    struct incoming *incoming =
        incoming_begin(storage, &(struct backup_file){"checkpoint", 2}, 1, 9);
    incoming_write(incoming, SLICE("a"));
    incoming_write(incoming, SLICE("bc"));
    expect_failure(&follower, incoming, "other bytes");
    expect_failure(&follower,
                   incoming_begin(storage, &(struct backup_file){"checkpoint", 2048 * GIB}, 1, 9),
                   "the copy takes");
    follower_close(&follower);
    assert_false(incoming_install(disk, NULL, &(struct error){0}));
    assert_int_equal(start_and_digest(disk), scene->old_digest);
    disk_close(disk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_power_cut_anywhere_leaves_the_old_files_or_the_new),
        cmocka_unit_test(a_server_starts_on_the_files_that_were_set_aside),
        cmocka_unit_test(a_copy_that_makes_no_sense_or_does_not_fit_is_refused),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
