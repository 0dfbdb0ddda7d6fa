#include "tests/unit/store/log/log_rig.h"

#include <errno.h>

enum { FILE_BYTES = 700, STEPS = 24, SEEDS = 6 };

/* What the log has promised so far, in records. */
struct promise {
    size_t committed; /* survives a kill */
    size_t durable;   /* survives a loss of power */
    size_t submitted;
};

static bool open_and_check(struct log_rig *rig, struct promise *promise)
{
    if (!log_rig_try_open(rig)) {
        if (!rig->error.code)
            fail_msg("%s", rig->error.message);
        return false;
    }
    assert_in_range(rig->count, promise->committed, promise->submitted);
    /* What was recovered is served, so it may never be lost again. */
    *promise = (struct promise){rig->count, rig->count, rig->count};
    return true;
}

static bool take_step(struct log_rig *rig, struct random *script, struct promise *promise)
{
    uint64_t choice = random_below(script, 8);
    if (choice == 0) {
        if (!log_close(&rig->log, &rig->error))
            return false;
        promise->durable = promise->committed;
        return open_and_check(rig, promise);
    }
    if (choice == 1) {
        log_rig_pass_time(rig, 1000);
        if (!log_failed(&rig->log, &rig->error) && rig->options.sync != LOG_SYNC_NO)
            promise->durable = promise->committed;
    } else {
        log_rig_submit(rig, 1 + random_below(script, 3));
        promise->submitted = rig->count;
        log_write_submitted(&rig->log);
        if (log_committed(&rig->log) == log_position(&rig->log))
            promise->committed = rig->count;
        if (rig->options.sync == LOG_SYNC_ALWAYS)
            promise->durable = promise->committed;
    }
    return !log_failed(&rig->log, &rig->error);
}

/* Returns false if the disk stopped it. */
static bool run_workload(struct log_rig *rig, uint64_t seed, int steps, struct promise *promise)
{
    struct random script = {seed};
    bool is_running = open_and_check(rig, promise);
    for (int i = 0; is_running && i < steps; i++)
        is_running = take_step(rig, &script, promise);
    return is_running;
}

static void crash(struct log_rig *rig, struct promise *promise, bool loses_power)
{
    log_rig_crash(rig, loses_power ? fake_disk_lose_power : fake_disk_kill);
    if (loses_power)
        promise->committed = promise->durable;
}

static void survive_and_carry_on(struct log_rig *rig, uint64_t seed, struct promise *promise)
{
    assert_true(run_workload(rig, seed, 3, promise));
    crash(rig, promise, true);
    assert_true(open_and_check(rig, promise));
}

/* Stops a workload at each operation in turn, then each restart one operation later than the
 * last, until one gets through. */
static void crash_everywhere(enum log_sync sync)
{
    struct random random = test_random();
    for (int round = 0; round < SEEDS; round++) {
        uint64_t script = random_next(&random);
        size_t cut = 0;
        for (bool has_finished = false; !has_finished; cut++) {
            for (int loses_power = 0; loses_power < 2; loses_power++) {
                struct log_rig rig;
                struct promise promise = {0};
                log_rig_init(&rig, fake_disk_new(random_next(&random)), sync, FILE_BYTES);
                fake_disk_halt(rig.disk, cut);
                has_finished = run_workload(&rig, script, STEPS, &promise);
                crash(&rig, &promise, loses_power);

                bool interrupts_recovery = random_below(&random, 2);
                size_t changes = fake_disk_count(rig.disk, FAKE_CHANGE);
                for (size_t spared = 0; interrupts_recovery; spared++) {
                    fake_disk_halt(rig.disk, spared);
                    interrupts_recovery = !open_and_check(&rig, &promise);
                    /* Kills carry unsynced data over into the later operations. */
                    bool has_changed = fake_disk_count(rig.disk, FAKE_CHANGE) > changes;
                    crash(&rig, &promise, has_changed && random_below(&random, 4));
                }
                survive_and_carry_on(&rig, script, &promise);
                log_rig_free(&rig);
            }
        }
        assert_true(cut > STEPS);
    }
}

static void always_keeps_every_commit_wherever_it_crashes(UNUSED void **state)
{
    crash_everywhere(LOG_SYNC_ALWAYS);
}

static void everysec_keeps_all_but_the_last_second_wherever_it_crashes(UNUSED void **state)
{
    crash_everywhere(LOG_SYNC_EVERYSEC);
}

static void no_sync_keeps_a_whole_prefix_wherever_it_crashes(UNUSED void **state)
{
    crash_everywhere(LOG_SYNC_NO);
}

static void any_failed_operation_stops_the_log_and_loses_no_commit(UNUSED void **state)
{
    struct random random = test_random();
    uint64_t script = random_next(&random);
    for (int code = 0; code < 2; code++) {
        for (size_t spared = 0;; spared++) {
            struct log_rig rig;
            struct promise promise = {0};
            log_rig_init(&rig, fake_disk_new(random_next(&random)), LOG_SYNC_ALWAYS, FILE_BYTES);
            fake_disk_fail(rig.disk, FAKE_ANY, spared, code ? ENOSPC : EIO);
            bool carried_on = run_workload(&rig, script, STEPS, &promise);
            if (fake_disk_count(rig.disk, FAKE_ANY) == spared) {
                log_rig_free(&rig);
                break;
            }
            /* Only a want of room, before anything is written, is no failure. */
            assert_true(carried_on ? code : rig.error.code == (code ? ENOSPC : EIO));
            crash(&rig, &promise, false);
            survive_and_carry_on(&rig, script, &promise);
            log_rig_free(&rig);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(always_keeps_every_commit_wherever_it_crashes),
        cmocka_unit_test(everysec_keeps_all_but_the_last_second_wherever_it_crashes),
        cmocka_unit_test(no_sync_keeps_a_whole_prefix_wherever_it_crashes),
        cmocka_unit_test(any_failed_operation_stops_the_log_and_loses_no_commit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
