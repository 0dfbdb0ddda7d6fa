#include "tests/unit/support/follower.h"

#include "store/keyspace/history.h"
#include "store/log/format.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/test.h"
#include "tests/unit/support/workload.h"

static void add_record(struct log_tap *tap, uint64_t position, struct slice body)
{
    struct tape *tape = CONTAINER_OF(tap, struct tape, tap);
    assert_int_equal(position, tape_end(tape));
    put_64(buffer_extend(&tape->bytes, LOG_RECORD_HEADER_BYTES), body.size);
    buffer_append(&tape->bytes, body);
}

void tape_attach(struct tape *tape, struct log *log)
{
    *tape = (struct tape){.tap.sealed = add_record};
    log->tap = &tape->tap;
}

void tape_close(struct tape *tape)
{
    buffer_close(&tape->bytes);
}

struct tape tape_of_pushes(size_t count, size_t element_bytes)
{
    struct rig *rig = rig_new(NULL);
    rig_must_open(rig);
    struct tape tape;
    tape_attach(&tape, &rig->broker.log);
    history_begin_term(&rig->broker.keyspace, 1);
    struct buffer lines = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_clear(&lines);
        buffer_printf(&lines, "LPUSH jobs %0*zu\nLTRIM jobs 0 3", (int)(element_bytes + i % 37), i);
        rig_send(rig, 0, lines.data);
    }
    buffer_close(&lines);
    assert_int_equal(rig_teardown((void **)&rig), 0);
    return tape;
}

struct slice tape_body(const struct tape *tape, uint64_t position)
{
    assert_true(position < tape_end(tape));
    const char *record = tape->bytes.data + position;
    return (struct slice){record + LOG_RECORD_HEADER_BYTES, get_64(record)};
}

uint64_t tape_align(const struct tape *tape, uint64_t position)
{
    uint64_t at = 0;
    while (at < position)
        at += LOG_RECORD_HEADER_BYTES + tape_body(tape, at).size;
    return at;
}

uint64_t tape_digest(const struct tape *tape, uint64_t position)
{
    struct follower twin = {0};
    follower_open(&twin);
    follower_receive(&twin, tape, position);
    follower_apply(&twin, tape, position);
    assert_int_equal(twin.log.sealed, position);
    uint64_t digest = keyspace_digest(&twin.keyspace);
    follower_close(&twin);
    return digest;
}

static int64_t read_still_clock(const struct clock *clock UNUSED)
{
    return 0;
}

void follower_open(struct follower *follower)
{
    static const struct clock still_clock = {read_still_clock, read_still_clock, read_still_clock,
                                             read_still_clock};
    follower->logger = (struct logger){stderr, .level = LEVEL_NOTHING};
    follower->options.logger = &follower->logger;
    follower->options.clock = &still_clock;
    follower->now_us = 0;
    keyspace_init(&follower->keyspace, WORKLOAD_DATABASES, 1);
    follower->keyspace.backlog.limit_bytes = 64 * KIB;
    struct error error;
    if (!storage_open(&follower->storage, &follower->keyspace, &follower->log, &follower->options,
                      &error))
        fail_msg("%s", error.message);
    follower->log.awaits_agreement = true;
    follower->log.agreed = follower->storage.checkpointer.installed.end;
    replay_init(&follower->replay, &follower->keyspace);
}

void follower_close(struct follower *follower)
{
    struct error error;
    if (!storage_close(&follower->storage, &error))
        fail_msg("%s", error.message);
}

void follower_lose_power(struct follower *follower)
{
    fake_disk_halt(follower->options.disk, 0);
    storage_close(&follower->storage, &(struct error){0});
    fake_disk_lose_power(follower->options.disk);
}

void follower_receive(struct follower *follower, const struct tape *tape, uint64_t until)
{
    while (log_received(&follower->log) < MIN_OF(until, tape_end(tape)))
        log_receive(&follower->log, tape_body(tape, log_received(&follower->log)));
}

void follower_apply(struct follower *follower, const struct tape *tape, uint64_t until)
{
    struct log *log = &follower->log;
    follower->keyspace.log = NULL;
    while (log->sealed < MIN_OF(until, log_committed(log))) {
        struct error error;
        struct slice body = tape_body(tape, log->sealed);
        if (!replay_record(&follower->replay, body, &error))
            fail_msg("%s", error.message);
        log_note_applied(log, body.size);
        pages_shed(&follower->keyspace.backlog.pages);
    }
    follower->keyspace.log = log;
    log->agreed = MAX_OF(log->agreed, log->sealed);
}

void follower_turn(struct follower *follower)
{
    follower->now_us += 100000;
    storage_collect(&follower->storage);
    log_tick(&follower->log, follower->now_us / 1000);
    storage_step(&follower->storage, follower->now_us, 0);
    storage_run_jobs(&follower->storage);
}

void follower_catch_up(struct follower *follower, const struct tape *tape, uint64_t until)
{
    while (follower->log.sealed < until) {
        follower_receive(follower, tape, MIN_OF(until, log_received(&follower->log) + 2 * KIB));
        follower_turn(follower);
        follower_apply(follower, tape, until);
    }
}

void follower_verify(struct follower *follower, const struct tape *tape)
{
    assert_int_equal(keyspace_digest(&follower->keyspace), tape_digest(tape, follower->log.sealed));
}
