/* The log that is kept for followers, and the reading of it. */
#include "store/log_cursor.h"

#include "store/check/check.h"
#include "store/log/files.h"
#include "store/log/format.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/follower.h"
#include "tests/unit/support/test.h"

#define FILE_BYTES (16 * KIB)

struct scene {
    struct tape tape;
    struct follower node;
};

static int set_up(void **state)
{
    struct scene *scene = *state = test_malloc(sizeof *scene);
    *scene = (struct scene){
        tape_of_pushes(1500, 500),
        {.options = {.disk = fake_disk_new(test_random().state), .file_bytes = FILE_BYTES}}};
    follower_open(&scene->node);
    return 0;
}

static int tear_down(void **state)
{
    struct scene *scene = *state;
    follower_close(&scene->node);
    disk_close(scene->node.options.disk);
    tape_close(&scene->tape);
    test_free(scene);
    return 0;
}

static void read_once(struct scene *scene, struct log_cursor *cursor, uint64_t until)
{
    uint64_t position = cursor->position;
    log_cursor_read(cursor, until);
    storage_run_jobs(&scene->node.storage);
    assert_false(cursor->is_busy);
    for (struct slice rest = buffer_slice(&cursor->records); rest.size > 0;) {
        struct slice body = {rest.data + 8, get_64(rest.data)};
        assert_slice_equal(body, tape_body(&scene->tape, position));
        position += LOG_RECORD_HEADER_BYTES + body.size;
        rest = slice_skip(rest, 8 + body.size);
    }
    assert_int_equal(cursor->position, position);
    assert_true(position <= until);
}

static void save(struct follower *node)
{
    assert_true(storage_checkpoint_now(&node->storage, &(struct error){0}));
    follower_turn(node);
}

static void a_cursor_keeps_up_with_a_log_that_grows_and_changes_files(void **state)
{
    struct scene *scene = *state;
    struct follower *node = &scene->node;
    struct random random = test_random();
    struct log_cursor *cursor = log_cursor_begin(&node->storage, 0);
    for (uint64_t end = tape_end(&scene->tape); cursor->position < end;) {
        uint64_t reach = cursor->position + 1 + random_below(&random, FILE_BYTES);
        uint64_t until = tape_align(&scene->tape, MIN_OF(reach, end));
        follower_catch_up(node, &scene->tape, MIN_OF(end, until + random_below(&random, 2) * KIB));
        if (random_below(&random, 4) == 0)
            save(node);
        read_once(scene, cursor, until);
        assert_int_equal(cursor->position, until);
    }

    struct log_cursor *late = log_cursor_begin(&node->storage, 0);
    read_once(scene, late, cursor->position);
    assert_in_range(buffer_size(&late->records), 512 * KIB, 513 * KIB);
    log_cursor_read(late, cursor->position);
    log_cursor_end(late);
    log_cursor_end(cursor);
    storage_run_jobs(&node->storage);
    assert_int_equal(node->storage.pins, 0);
}

enum answer { READ, GONE, FAILED };

static enum answer try_reading(struct scene *scene, uint64_t position)
{
    struct log_cursor *cursor = log_cursor_begin(&scene->node.storage, position);
    read_once(scene, cursor, log_committed(&scene->node.log));
    assert_false(cursor->is_gone && cursor->failed);
    enum answer answer = cursor->is_gone ? GONE : cursor->failed ? FAILED : READ;
    log_cursor_end(cursor);
    storage_run_jobs(&scene->node.storage);
    return answer;
}

static uint64_t oldest_position(struct disk *disk)
{
    struct inventory inventory;
    assert_true(inventory_take(&inventory, disk, &(struct error){0}));
    uint64_t position = inventory_log(&inventory, 0);
    inventory_close(&inventory);
    return position;
}

static void expect_kept(struct follower *node, uint64_t least, uint64_t most)
{
    for (int i = 0; i < 3; i++)
        follower_turn(node);
    assert_in_range(node->storage.checkpointer.installed.position -
                        oldest_position(node->options.disk),
                    least, most);
}

static void log_is_kept_for_followers_only_while_there_is_room(void **state)
{
    struct scene *scene = *state;
    struct follower *node = &scene->node;
    struct disk *disk = node->options.disk;
    node->storage.kept_log_bytes = 400 * KIB;
    follower_catch_up(node, &scene->tape, tape_end(&scene->tape));
    save(node);
    expect_kept(node, 400 * KIB - 2 * FILE_BYTES, 400 * KIB);

    follower_lose_power(node);
    struct check check = {disk, .database_count = 1};
    assert_int_equal(check_run(&check, &(struct error){0}), CHECK_SOUND);
    check_close(&check);
    follower_open(node);
    follower_verify(node, &scene->tape);
    node->storage.kept_log_bytes = 400 * KIB;
    expect_kept(node, 400 * KIB - 2 * FILE_BYTES, 400 * KIB);
    assert_int_equal(try_reading(scene, oldest_position(disk)), READ);
    assert_int_equal(try_reading(scene, 0), GONE);

    struct disk_space space = disk->space(disk);
    fake_disk_set_capacity(disk, space.total_bytes - space.free_bytes + 800 * KIB);
    follower_turn(node);
    expect_kept(node, FILE_BYTES, 400 * KIB - 2 * FILE_BYTES);
    fake_disk_fill(disk);
    expect_kept(node, 0, FILE_BYTES);
}

static void damage_before_the_checkpoint_costs_only_a_copy(void **state)
{
    struct scene *scene = *state;
    struct follower *node = &scene->node;
    struct disk *disk = node->options.disk;
    node->storage.kept_log_bytes = GIB;
    follower_catch_up(node, &scene->tape, 100 * KIB);
    uint64_t start = 0;
    assert_true(log_files_find(disk, 50 * KIB, &start, &(struct error){0}));
    assert_true(disk->remove(disk, log_file_name(start).text, &(struct error){0}));
    assert_int_equal(try_reading(scene, 0), FAILED);
    save(node);
    assert_int_equal(try_reading(scene, 0), GONE);
    assert_int_equal(try_reading(scene, tape_align(&scene->tape, 80 * KIB)), READ);
}

int main(void)
{
#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_cursor_keeps_up_with_a_log_that_grows_and_changes_files),
        SCENE_TEST(log_is_kept_for_followers_only_while_there_is_room),
        SCENE_TEST(damage_before_the_checkpoint_costs_only_a_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
