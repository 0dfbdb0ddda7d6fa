/* keyspace/ledger_move_test.c also extracts slots from random workloads. */
#include "store/extract.h"

#include "store/blocks/segment_file.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/schedule_changes.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/test.h"

struct move {
    struct rig *giver, *taker;
    struct slot_set slots;
    struct extract *extract;
};

static struct keyspace *keyspace_of(struct rig *rig)
{
    return &rig->broker.keyspace;
}

static void run(struct rig *rig, const char *lines)
{
    rig_send(rig, 1, lines);
    rig_settle(rig);
    struct buffer *received = &rig->clients[1].received;
    assert_true(buffer_size(received) > 0 && received->data[0] != '-');
    buffer_close(received);
}

/* The taker has little memory, so it spills and seals what it has half received. */
static struct move begin(struct rig *giver, struct slot_set slots, int64_t lease_offset_ms)
{
    struct move move = {giver, rig_new(fake_disk_new(1)), slots,
                        extract_begin(&giver->broker.storage, &slots, lease_offset_ms)};
    move.taker->config.backlog_memory_bytes = 16 * KIB;
    rig_must_open(move.taker);
    ledger_enable(keyspace_of(move.taker));
    ledger_set(keyspace_of(move.taker), &slots, SLOT_ARRIVING);
    return move;
}

static struct move begin_with_slot_of(struct rig *giver, const char *name, int64_t lease_offset_ms)
{
    struct slot_set slots = {0};
    slot_set_add(&slots, slot_of(slice_of(name)));
    run(giver, "SAVE");
    return begin(giver, slots, lease_offset_ms);
}

/* Returns whether the taker has all that the giver has committed, or the extract has failed. */
static bool step(struct move *move)
{
    struct extract *extract = move->extract;
    struct error error;
    if (extract->is_busy || extract->failed)
        return !extract->is_busy;
    assert_true(buffer_size(&extract->effects) < 512 * KIB);
    if (!ledger_stage(keyspace_of(move->taker), buffer_slice(&extract->effects), &error))
        fail_msg("%s", error.message);
    buffer_clear(&extract->effects);
    rig_settle(move->taker);
    uint64_t until = log_committed(&move->giver->broker.log);
    if (extract->has_read_checkpoint && extract->position == until)
        return true;
    extract_read(extract, until);
    return false;
}

static void catch_up(struct move *move)
{
    rig_settle(move->giver);
    while (!step(move))
        storage_run_jobs(&move->giver->broker.storage);
}

static void adopt(struct move *move)
{
    struct keyspace *keyspace = keyspace_of(move->taker);
    if (move->extract->failed)
        fail_msg("%s", move->extract->error.message);
    ledger_set(keyspace, &move->slots, SLOT_ARRIVED);
    ledger_set(keyspace, &move->slots, SLOT_OWNED);
    ledger_adopt(keyspace, SIZE_MAX);
}

static void end(struct move *move)
{
    extract_end(move->extract);
    storage_run_jobs(&move->giver->broker.storage);
    assert_int_equal(move->giver->broker.storage.pins, 0);
    assert_int_equal(rig_teardown((void **)&move->taker), 0);
}

static void expect_failure(struct move *move, const char *cause)
{
    catch_up(move);
    assert_true(move->extract->failed);
    if (!strstr(move->extract->error.message, cause))
        fail_msg("%s", move->extract->error.message);
    end(move);
}

static void flushes_and_renames_reach_the_staged_keys(void **state)
{
    run(*state, "MSET {a}old 1 other 2");
    struct move move = begin_with_slot_of(*state, "a", 0);
    run(*state, "FLUSHDB\nMSET {a}1 x other 3\nRENAME {a}1 {a}2\nRENAME other another\n"
                "SELECT 1\nSET {a}3 y\nFLUSHDB");
    catch_up(&move);
    adopt(&move);
    rig_expect_reply(move.taker, "KEYS *\nGET {a}2", "*1\r\n$4\r\n{a}2\r\n$1\r\nx\r\n");
    end(&move);
}

static int64_t due_at_rank(struct rig *rig, uint64_t rank)
{
    struct parcel parcel;
    struct key *key = schedule_key(keyspace_of(rig)->databases, SLICE("a"));
    assert_true(schedule_at(schedule_of(key), rank, &parcel));
    return parcel.due;
}

static void only_the_ends_of_leases_are_shifted(void **state)
{
    run(*state, "RPUSH a 1 2\nWEIR.DELAY IN 9000 RPUSH a 3\nWEIR.LEASE a 5000");
    struct move move = begin_with_slot_of(*state, "a", 777);
    run(*state, "EVAL \"local id = redis.call('weir.lease', 'a', 1000)[1] "
                "return redis.call('weir.extend', 'a', id, 7000)\" 0");
    catch_up(&move);
    adopt(&move);
    assert_int_equal(due_at_rank(move.taker, 0), due_at_rank(*state, 0));
    assert_int_equal(due_at_rank(move.taker, 1), 5777);
    assert_int_equal(due_at_rank(move.taker, 2), 7777);
    end(&move);
}

static void a_serial_that_has_ended_is_not_issued_again(void **state)
{
    run(*state, "WEIR.DELAY IN 1 PUBLISH a hello");
    rig_advance_ms(*state, 5);
    struct move move = begin_with_slot_of(*state, "a", 0);
    catch_up(&move);
    rig_lose_power(move.taker);
    assert_true(keyspace_of(*state)->last_serial > 0);
    assert_int_equal(keyspace_of(move.taker)->last_serial, keyspace_of(*state)->last_serial);
    end(&move);
}

static void what_cannot_be_carried_is_not_dropped(void **state)
{
    static const char *const cases[][2] = {
        {"RENAME a b", "renamed"},
        {"RENAME b a", "renamed"},
        {"MOVE a 1", "renamed"},
        {"SWAPDB 1 0", "'swap'"},
        {"SETRANGE b 100000 x\nBITOP NOT a b", "'string-combine'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        run(*state, "FLUSHALL\nMSET a 1 b 2");
        struct move move = begin_with_slot_of(*state, "a", 0);
        run(*state, cases[i][0]);
        expect_failure(&move, cases[i][1]);
    }
}

static void a_slot_that_is_purged_meanwhile_fails(void **state)
{
    struct keyspace *keyspace = keyspace_of(*state);
    ledger_enable(keyspace);
    run(*state, "SET a 1");
    struct move move = begin_with_slot_of(*state, "a", 0);
    ledger_set(keyspace, &move.slots, SLOT_GONE);
    assert_int_equal(ledger_purge(keyspace, slot_of(SLICE("a")), 10), 1);
    expect_failure(&move, "'purge'");
}

static void flip_last_bit(struct disk *disk, const char *name)
{
    struct buffer bytes = fake_disk_get(disk, name);
    bytes.data[buffer_size(&bytes) - 1] ^= 1;
    fake_disk_put(disk, name, buffer_slice(&bytes));
    buffer_close(&bytes);
}

static void a_backlog_is_read_in_runs_and_verified(void **state)
{
    struct rig *rig = *state;
    ledger_enable(keyspace_of(rig));
    keyspace_of(rig)->backlog.limit_bytes = 64 * KIB;
    run(rig, "EVAL \"for i = 1, 3000 do redis.call('rpush', 'a', i .. string.rep('x', 1000)) end "
             "return 1\" 0");
    struct move move = begin_with_slot_of(rig, "a", 0);
    size_t reads = fake_disk_count(rig->disk, FAKE_READ);
    catch_up(&move);
    assert_in_range(fake_disk_count(rig->disk, FAKE_READ) - reads, 10,
                    keyspace_of(rig)->backlog.pages.count / 4);
    adopt(&move);
    assert_int_equal(slots_digest(keyspace_of(move.taker), &move.slots),
                     slots_digest(keyspace_of(rig), &move.slots));
    end(&move);

    flip_last_bit(rig->disk, segment_name(1).text);
    move = begin_with_slot_of(rig, "a", 0);
    expect_failure(&move, "a block fails its checksum");
}

static void it_can_end_while_busy(void **state)
{
    struct move move = begin_with_slot_of(*state, "a", 0);
    end(&move);
    move = begin_with_slot_of(*state, "a", 0);
    catch_up(&move);
    run(*state, "SET a 1");
    assert_false(step(&move));
    end(&move);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(flushes_and_renames_reach_the_staged_keys),
        RIG_TEST(only_the_ends_of_leases_are_shifted),
        RIG_TEST(a_serial_that_has_ended_is_not_issued_again),
        RIG_TEST(what_cannot_be_carried_is_not_dropped),
        RIG_TEST(a_slot_that_is_purged_meanwhile_fails),
        RIG_TEST(a_backlog_is_read_in_runs_and_verified),
        RIG_TEST(it_can_end_while_busy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
