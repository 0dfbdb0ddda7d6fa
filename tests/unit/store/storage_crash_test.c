/* Before each operation on the disk the test forks, once for each thing that can go wrong there.
 * The child meets that fate, recovers, and must hold what the workload's twin held after some whole
 * act, no earlier than the last one promised. With timers at work there is no twin, and it must
 * hold what the broker itself held at that position of the log.
 *
 * WEIR_TEST_ROUNDS plays more workloads. */
#include <errno.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <stdnoreturn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "broker/node.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/player.h"
#include "tests/unit/support/test.h"

enum { ACTS = 150, RESTARTS = 2, TURNS_AFTER_AN_ERROR = 12, POWER_CUT = 0 };

/* The disk's functions take no context of the test's. */
static struct {
    struct player player;
    struct disk plain; /* the fake disk's own functions */
    struct random fates;
    bool injects_errors;
    bool is_armed, is_child, is_recovering, is_replaying_blocks;
    size_t operations, removed_segments, removed_logs;
} trial;

/* A fork costs as much as the process is large, and freed memory would be most of it. */
const char *__asan_default_options(void) /* NOLINT(bugprone-reserved-identifier) */
{
    return "quarantine_size_mb=2:malloc_context_size=4";
}

static char *fail_unreadable(void *context UNUSED, const struct sealed_block *block UNUSED,
                             const struct error *error)
{
    fail_msg("%s", error->message);
    return NULL;
}

/* The child's old broker is simply left behind, as a dead process's is. */
static noreturn void crash_and_verify(void)
{
    struct player *player = &trial.player;
    struct rig *rig = player->rig;
    fake_disk_lose_power(rig->disk);
    struct keyspace keyspace;
    keyspace_init(&keyspace, WORKLOAD_DATABASES, 1);
    keyspace.backlog.unreadable = fail_unreadable;
    struct storage_options options = {.disk = rig->disk,
                                      .logger = &rig->logger,
                                      .clock = &rig->clock,
                                      .file_bytes = rig->file_bytes};
    struct storage storage;
    struct log log;
    struct error error;
    if (!storage_open(&storage, &keyspace, &log, &options, &error))
        fail_msg("%s", error.message);
    player_identify(player, &storage, player_promised(player));
    _exit(EXIT_SUCCESS);
}

/* Returns true in the child of an error, which carries on. */
static bool try_fate(int fate, enum fake_operation kind)
{
    uint64_t seed = random_next(&trial.fates);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", true);
        trial.is_child = true;
        fake_disk_seed(trial.player.rig->disk, seed);
        if (fate == POWER_CUT)
            crash_and_verify();
        fake_disk_fail(trial.player.rig->disk, kind, 0, fate);
        return true;
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status != 0)
        fail_msg("after %s at operation %zu, of kind %d", fate ? strerror(fate) : "a power cut",
                 trial.operations, kind);
    return false;
}

/* If that read fails, recovery ends the process, and a command is refused: the twin knows neither.
 */
static bool needs_block_now(void)
{
    return trial.is_replaying_blocks || trial.player.rig->broker.current;
}

static void before(enum fake_operation kind)
{
    if (!trial.is_armed || trial.is_child || trial.player.chronicle.is_looking)
        return;
    trial.operations++;
    bool changes = kind & FAKE_CHANGE;
    if (!trial.injects_errors) {
        if (changes)
            try_fate(POWER_CUT, kind);
    } else if (changes) {
        if (!try_fate(ENOSPC, kind))
            try_fate(EIO, kind);
    } else if (!needs_block_now()) {
        try_fate(EIO, kind);
    }
}

static bool is_named(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static struct disk_file *try_open(struct disk *disk, const char *name, enum disk_access access,
                                  struct error *error)
{
    trial.is_replaying_blocks = trial.is_recovering && is_named(name, "segment-");
    before(access == DISK_CREATE ? FAKE_CREATE : FAKE_OPEN);
    return trial.plain.open(disk, name, access, error);
}

static bool try_rename(struct disk_file *file, const char *name, struct error *error)
{
    before(FAKE_RENAME);
    return trial.plain.rename(file, name, error);
}

static bool try_remove(struct disk *disk, const char *name, struct error *error)
{
    before(FAKE_RENAME);
    trial.removed_segments += !trial.is_recovering && is_named(name, "segment-");
    trial.removed_logs += is_named(name, "log-");
    return trial.plain.remove(disk, name, error);
}

static bool try_sync_folder(struct disk *disk, struct error *error)
{
    before(FAKE_SYNC_FOLDER);
    return trial.plain.sync_folder(disk, error);
}

static bool try_read(struct disk_file *file, uint64_t offset, void *bytes, size_t size,
                     struct error *error)
{
    before(FAKE_READ);
    return trial.plain.read(file, offset, bytes, size, error);
}

static bool try_write(struct disk_file *file, uint64_t offset, struct iovec *parts, size_t count,
                      struct error *error)
{
    before(FAKE_WRITE);
    return trial.plain.write(file, offset, parts, count, error);
}

static bool try_reserve(struct disk_file *file, uint64_t size, struct error *error)
{
    before(FAKE_RESIZE);
    return trial.plain.reserve(file, size, error);
}

static bool try_truncate(struct disk_file *file, uint64_t size, struct error *error)
{
    before(FAKE_RESIZE);
    return trial.plain.truncate(file, size, error);
}

static bool try_sync(struct disk_file *file, struct error *error)
{
    before(FAKE_SYNC);
    return trial.plain.sync(file, error);
}

static void intercept(struct disk *disk)
{
    trial.plain = *disk;
    disk->open = try_open;
    disk->rename = try_rename;
    disk->remove = try_remove;
    disk->sync_folder = try_sync_folder;
    disk->read = try_read;
    disk->write = try_write;
    disk->reserve = try_reserve;
    disk->truncate = try_truncate;
    disk->sync = try_sync;
}

static void recover(size_t earliest)
{
    struct player *player = &trial.player;
    struct error error;
    trial.is_armed = trial.is_recovering = true;
    bool opened = player_open(player, &error);
    trial.is_armed = trial.is_recovering = trial.is_replaying_blocks = false;
    if (!opened && trial.is_child)
        crash_and_verify();
    if (!opened)
        fail_msg("%s", error.message);
    player->rig->broker.keyspace.backlog.unreadable = fail_unreadable;
    player_resume(player, earliest);
}

/* The broker's last words must not reach the disk. */
static void crash_and_recover(bool loses_power)
{
    struct player *player = &trial.player;
    struct disk *disk = player->rig->disk;
    fake_disk_halt(disk, 0);
    node_close(&player->rig->broker, &(struct error){0});
    (loses_power ? fake_disk_lose_power : fake_disk_kill)(disk);
    recover(loses_power ? player_promised(player) : player_shown(player));
}

static void play_until(size_t act)
{
    struct player *player = &trial.player;
    trial.is_armed = true;
    for (int turns = 0; player->acknowledged < act || trial.is_child;) {
        bool is_running = player_turn(player);
        if (trial.is_child && (!is_running || ++turns == TURNS_AFTER_AN_ERROR))
            crash_and_verify();
        assert_true(is_running);
    }
    trial.is_armed = false;
}

static bool has_done_everything(void)
{
    const struct player *player = &trial.player;
    if (!player->spills || !player->changes_while_saving || !player->checkpoints)
        return false;
    if (player->workload.has_timers)
        return player->has_retried && player->has_dead_lettered && player->has_expired_lease;
    return player->relocations && trial.removed_segments && trial.removed_logs;
}

/* Plays at least one workload, and more until one has done all that the test is about. */
static void run_trials(enum log_sync sync, bool injects_errors,
                       struct workload (*make)(struct random *random, size_t count))
{
    enum { SPARE_ROUNDS = 8 };
    struct random random = test_random();
    const char *text = getenv("WEIR_TEST_ROUNDS");
    long rounds = text ? strtol(text, NULL, 10) : 1;
    bool is_covered = false;
    for (long round = 0; round < rounds || !is_covered; round++) {
        assert_true(round < rounds + SPARE_ROUNDS);
        memset(&trial, 0, sizeof trial);
        trial.fates.state = random_next(&random);
        trial.injects_errors = injects_errors;
        struct player *player = &trial.player;
        player_init(player, random_next(&random), ACTS, sync, make);
        intercept(player->rig->disk);
        recover(0);
        for (size_t part = 1; part <= RESTARTS; part++) {
            play_until(ACTS * part / RESTARTS);
            crash_and_recover(part % 2 == 0);
        }
        if (trial.is_child)
            crash_and_verify();
        print_message("%zu operations, %zu spills, %zu relocations, %zu checkpoints, %zu changes "
                      "while a value was being saved, %zu segments and %zu logs removed\n",
                      trial.operations, player->spills, player->relocations, player->checkpoints,
                      player->changes_while_saving, trial.removed_segments, trial.removed_logs);
        is_covered |= has_done_everything();
        player_close(player);
    }
}

static void a_power_cut_anywhere_keeps_all_that_was_acknowledged(void **state UNUSED)
{
    run_trials(LOG_SYNC_ALWAYS, false, workload_new);
}

static void a_power_cut_anywhere_keeps_a_whole_prefix_with_everysec(void **state UNUSED)
{
    run_trials(LOG_SYNC_EVERYSEC, false, workload_new);
}

static void an_error_anywhere_loses_nothing_that_was_acknowledged(void **state UNUSED)
{
    run_trials(LOG_SYNC_ALWAYS, true, workload_new);
}

static void a_power_cut_anywhere_keeps_retries_delays_and_leases(void **state UNUSED)
{
    run_trials(LOG_SYNC_ALWAYS, false, workload_with_timers);
}

static void an_error_anywhere_keeps_retries_delays_and_leases(void **state UNUSED)
{
    run_trials(LOG_SYNC_ALWAYS, true, workload_with_timers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_power_cut_anywhere_keeps_all_that_was_acknowledged),
        cmocka_unit_test(a_power_cut_anywhere_keeps_a_whole_prefix_with_everysec),
        cmocka_unit_test(an_error_anywhere_loses_nothing_that_was_acknowledged),
        cmocka_unit_test(a_power_cut_anywhere_keeps_retries_delays_and_leases),
        cmocka_unit_test(an_error_anywhere_keeps_retries_delays_and_leases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
