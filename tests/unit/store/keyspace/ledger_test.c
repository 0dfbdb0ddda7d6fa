#include "broker/node.h"
#include "store/check/check.h"
#include "store/keyspace/key_effects.h"
#include "store/keyspace/lease_clock.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/list_changes.h"
#include "store/keyspace/replay.h"
#include "store/keyspace/restore_effects.h"
#include "store/keyspace/schedule_changes.h"
#include "store/keyspace/stream_changes.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/rig.h"
#include "tests/unit/support/test.h"

#define JOB_BLOCK SLICE("\3job\3")

static void set_slot(struct rig *rig, const char *tag, enum slot_state state)
{
    struct slot_set slots = {0};
    slot_set_add(&slots, slot_of(slice_of(tag)));
    ledger_enable(&rig->broker.keyspace);
    ledger_set(&rig->broker.keyspace, &slots, state);
}

static void write_create(struct buffer *out, uint64_t database, enum value_type type,
                         const char *name)
{
    effect_write(out, &create_effect, (uint64_t[]){database, type},
                 (struct slice[]){slice_of(name)});
}

static void write_list(struct buffer *out, uint64_t database, const char *name)
{
    write_create(out, database, TYPE_LIST, name);
    effect_write(out, &block_effect, (uint64_t[]){SEQUENCE_TAIL, 0, 0}, &JOB_BLOCK);
}

static void must_stage(struct rig *rig, struct buffer *effects)
{
    struct error error;
    if (!ledger_stage(&rig->broker.keyspace, buffer_slice(effects), &error))
        fail_msg("%s", error.message);
    buffer_close(effects);
    rig_settle(rig);
}

/* A list, one whose time is up, and a lease of 5 seconds. */
static void stage_jobs(struct rig *rig)
{
    struct buffer effects = {0};
    set_slot(rig, "a", SLOT_ARRIVING);
    write_list(&effects, STAGED_INDEX, "{a}jobs");
    write_list(&effects, STAGED_INDEX, "{a}stale");
    effect_write(&effects, &expiry_effect, (uint64_t[]){1}, NULL);
    write_create(&effects, STAGED_INDEX + SCHEDULES_INDEX, TYPE_SCHEDULE, "{a}leased");
    uint64_t due = (uint64_t)lease_clock_read(&rig->broker.keyspace) + 5000;
    effect_write(&effects, &schedule_lease_effect, (uint64_t[]){7, due, VERB_LPUSH, 1, 0, 7},
                 (struct slice[]){SLICE(""), SLICE("lent")});
    must_stage(rig, &effects);
}

static void staged_keys_are_unseen_until_adopted(void **state)
{
    struct rig *rig = *state;
    struct keyspace *keyspace = &rig->broker.keyspace;
    rig_expect_reply(rig, "CONFIG SET notify-keyspace-events KEAn", "+OK\r\n");
    rig_send(rig, 1, "BLPOP {a}jobs 0");
    rig_send(rig, 2, "PSUBSCRIBE *new");
    rig_expect(rig, 2, "*3\r\n$10\r\npsubscribe\r\n$4\r\n*new\r\n:1\r\n");
    stage_jobs(rig);
    rig_advance_ms(rig, 6000);
    rig_expect_reply(rig, "DBSIZE\nEXISTS {a}jobs\nFLUSHALL", ":0\r\n:0\r\n+OK\r\n");
    rig_expect(rig, 1, "");
    assert_int_equal(keyspace_staged(keyspace)->keys.count, 2);
    assert_int_equal(keyspace_parcel_count(keyspace, PARCEL_LEASED), 0);

    set_slot(rig, "a", SLOT_OWNED);
    ledger_adopt(keyspace, SIZE_MAX);
    assert_int_equal(keyspace_parcel_count(keyspace, PARCEL_LEASED), 1);
    rig_expect(rig, 2, "");
    rig_advance_ms(rig, 200);
    rig_settle(rig);
    rig_expect(rig, 1, "*2\r\n$7\r\n{a}jobs\r\n$3\r\njob\r\n");
    assert_int_equal(keyspace->expired_count, 1);
    rig_expect_reply(rig, "DBSIZE\nLPOP {a}leased", ":1\r\n$4\r\nlent\r\n");
}

/* More than a few turns adopt. */
static void take_large_slot(struct rig *rig)
{
    struct buffer effects = {0};
    stage_jobs(rig);
    for (int i = 0; i < 20000; i++) {
        char name[16];
        snprintf(name, sizeof name, "{a}%d", i);
        write_list(&effects, STAGED_INDEX, name);
    }
    must_stage(rig, &effects);
    set_slot(rig, "a", SLOT_OWNED);
}

static size_t count_staged(struct rig *rig)
{
    return keyspace_staged(&rig->broker.keyspace)->keys.count;
}

static void a_large_slot_is_served_while_it_is_adopted(void **state)
{
    struct rig *rig = *state;
    take_large_slot(rig);
    rig_queue(rig, 0,
              "RPUSH {a}1 x\nRPUSH {a}9999 x\nRENAME {a}19999 {a}5000\nDEL {a}15000 {a}stale");
    rig_turn(rig);
    assert_in_range(count_staged(rig), 10000, 19000);
    rig_settle(rig);
    rig_expect(rig, 0, ":2\r\n:2\r\n+OK\r\n:1\r\n");
    rig_lose_power(rig);
    while (ledger_is_adopting(&rig->broker.keyspace))
        rig_turn(rig);
    rig_expect_reply(rig, "DBSIZE\nLLEN {a}1\nLLEN {a}9999\nEXISTS {a}19999 {a}15000",
                     ":19999\r\n:2\r\n:2\r\n:0\r\n");
    assert_int_equal(keyspace_parcel_count(&rig->broker.keyspace, PARCEL_LEASED), 1);
}

static void a_node_that_may_not_write_reads_unadopted_keys_where_they_are(void **state)
{
    struct rig *rig = *state;
    rig_expect_reply(rig, "PING", "+PONG\r\n");
    take_large_slot(rig);
    rig_queue(rig, 0, "CLIENT PAUSE 10000 WRITE");
    rig_turn(rig);
    size_t staged = count_staged(rig);
    rig_expect(rig, 0, "+OK\r\n");
    rig_expect_reply(rig, "EXISTS {a}1 {a}9999 {a}19999 {a}none {a}stale", ":3\r\n");
    assert_true(staged > 0);
    assert_int_equal(count_staged(rig), staged);
}

static void an_unadopted_stream_is_followed_without_a_gap(void **state)
{
    struct rig *rig = *state;
    struct buffer *received = &rig->clients[1].received;
    rig_send(rig, 1, "HELLO 3");
    set_slot(rig, "a", SLOT_ARRIVING);
    stream_create(keyspace_staged(&rig->broker.keyspace), SLICE("{a}s"));
    rig_expect_reply(rig, "CLIENT PAUSE 10000 WRITE", "+OK\r\n");
    set_slot(rig, "a", SLOT_OWNED);
    rig_send(rig, 1, "WEIR.FOLLOW {a}s");
    rig_settle(rig);
    assert_int_equal(count_staged(rig), 1);
    rig_expect_reply(rig, "CLIENT UNPAUSE\nXADD {a}s 1 field news", "+OK\r\n$3\r\n1-0\r\n");
    buffer_append(received, (struct slice){"", 1});
    assert_null(strstr(buffer_begin(received), "gap"));
    assert_non_null(strstr(buffer_begin(received), "news"));
}

static void a_flush_takes_unadopted_keys_too(void **state)
{
    struct rig *rig = *state;
    take_large_slot(rig);
    rig_expect_reply(rig, "FLUSHALL", "+OK\r\n");
    rig_lose_power(rig);
    assert_int_equal(count_staged(rig), 0);
    rig_expect_reply(rig, "DBSIZE", ":0\r\n");
}

static void a_lease_keeps_its_length_if_the_taker_restarts_before_adopting(void **state)
{
    struct rig *rig = *state;
    rig_advance_ms(rig, 1000000);
    stage_jobs(rig);
    set_slot(rig, "a", SLOT_ARRIVED);
    rig_settle(rig);
    rig_lose_power(rig);
    set_slot(rig, "a", SLOT_OWNED);
    rig_advance_ms(rig, 4900);
    rig_expect_reply(rig, "LLEN {a}leased", ":0\r\n");
    rig_advance_ms(rig, 200);
    rig_expect_reply(rig, "LLEN {a}leased", ":1\r\n");
}

static void what_reaches_past_the_staged_keys_is_refused(void **state)
{
    static const struct {
        const struct effect *effect;
        uint64_t numbers[EFFECT_MAX_NUMBERS];
        const char *name, *cause;
    } cases[] = {
        {&select_effect, {0}, "{a}own", "beyond"},
        {&create_effect, {SCHEDULES_INDEX, TYPE_SCHEDULE}, "{a}new", "beyond"},
        {&create_effect, {STAGED_INDEX, TYPE_LIST}, "{b}new", "not arriving"},
        {&move_effect, {0}, "{a}new", "beyond"},
        {&move_effect, {STAGED_INDEX}, "{b}new", "not arriving"},
        {&flush_effect, {0}, "", "beyond"},
        {&swap_effect, {STAGED_INDEX, 0}, "", "beyond"},
        {&lease_clock_effect, {0, 5, 5}, "", "beyond"},
        {&ledger_adopt_effect, {STAGED_INDEX, 0}, "", "beyond"},
        {&list_copy_effect, {0, 1}, "{a}own", "out of place"},
        {&stored_block_effect, {1, 2, 0, 0, 5, 1, 24, 17}, "", "out of place"},
        {&block_effect, {SEQUENCE_HEAD}, "\3job\3", "does not fit"},
    };
    struct rig *rig = *state;
    struct keyspace *keyspace = &rig->broker.keyspace;
    rig_expect_reply(rig, "RPUSH {a}own x", ":1\r\n");
    set_slot(rig, "a", SLOT_ARRIVING);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer effects = {0};
        struct error error;
        write_list(&effects, STAGED_INDEX, "{a}before");
        effect_write(&effects, cases[i].effect, cases[i].numbers,
                     (struct slice[]){slice_of(cases[i].name)});
        write_list(&effects, STAGED_INDEX, "{a}after");
        assert_false(ledger_stage(keyspace, buffer_slice(&effects), &error));
        assert_non_null(strstr(error.message, cases[i].cause));
        buffer_close(&effects);
        rig_expect_reply(rig, "LRANGE {a}own 0 -1\nDBSIZE", "*1\r\n$1\r\nx\r\n:1\r\n");
        uint64_t digest = keyspace_digest(keyspace);
        rig_lose_power(rig);
        assert_int_equal(keyspace_digest(keyspace), digest);
        assert_int_equal(keyspace_staged(keyspace)->keys.count, 1);
        ledger_discard_staged(keyspace);
    }
}

static void the_log_restores_blocks_only_to_staged_keys(void **state UNUSED)
{
    struct keyspace keyspace;
    struct replay replay;
    struct buffer effects = {0};
    struct error error;
    keyspace_init(&keyspace, 1, 1);
    replay_init(&replay, &keyspace);
    write_list(&effects, 0, "jobs");
    assert_false(replay_record(&replay, buffer_slice(&effects), &error));
    assert_string_equal(error.message, "effect 'block' is out of place");
    buffer_close(&effects);
    keyspace_close(&keyspace);
}

static void keys_are_counted_by_slot_through_renames_and_flushes(void **state)
{
    struct rig *rig = *state;
    struct database *database = rig->broker.keyspace.databases;
    unsigned a = slot_of(SLICE("a")), b = slot_of(SLICE("b"));
    rig_expect_reply(rig, "MSET {a}1 x {a}2 x {a}3 x {b}1 x", "+OK\r\n");
    ledger_enable(&rig->broker.keyspace);
    rig_expect_reply(rig, "RENAME {a}1 {b}2\nDEL {a}2\nSET {b}3 x", "+OK\r\n:1\r\n+OK\r\n");
    assert_int_equal(slot_key_count(database, a), 1);
    assert_int_equal(slot_key_count(database, b), 3);
    assert_int_equal(slot_key_count(database, SLOT_COUNT - 1), 0);
    struct buffer keys = {0};
    slot_list_keys(database, a, 10, &keys);
    slot_list_keys(database, b, 2, &keys);
    assert_int_equal(BUFFER_COUNT(&keys, struct key *), 3);
    assert_slice_equal(key_name(*(struct key **)buffer_begin(&keys)), SLICE("{a}3"));
    buffer_close(&keys);
    rig_expect_reply(rig, "FLUSHALL", "+OK\r\n");
    assert_int_equal(slot_key_count(database, b), 0);
}

static void a_repair_keeps_the_ledger_and_mends_staged_keys(void **state)
{
    enum { BLOCKS = 5000 };
    struct rig *rig = *state;
    struct keyspace *keyspace = &rig->broker.keyspace;
    keyspace->backlog.limit_bytes = 16 * KIB;
    set_slot(rig, "a", SLOT_ARRIVING);
    struct buffer effects = {0};
    write_create(&effects, STAGED_INDEX, TYPE_LIST, "{a}jobs");
    for (int i = 0; i < BLOCKS; i++)
        effect_write(&effects, &block_effect, (uint64_t[]){BLOCK_SEALED, 0, 0}, &JOB_BLOCK);
    must_stage(rig, &effects);
    set_slot(rig, "a", SLOT_ARRIVED);
    rig_expect_reply(rig, "SAVE", "+OK\r\n");
    struct error error;
    assert_true(node_close(&rig->broker, &error));

    struct buffer bytes = fake_disk_get(rig->disk, segment_name(1).text);
    bytes.data[bytes.end - 1] ^= 1;
    fake_disk_put(rig->disk, segment_name(1).text, buffer_slice(&bytes));
    buffer_close(&bytes);
    struct check check = {rig->disk, .database_count = 16};
    assert_int_equal(check_run(&check, &error), CHECK_DAMAGED);
    struct slice said = buffer_slice(&check.findings.text);
    struct slice loss = SLICE("lost: db staged list \"{a}jobs\": 1 elements");
    assert_non_null(memmem(said.data, said.size, loss.data, loss.size));
    assert_true(repair_run(&check, &error));
    check_close(&check);

    rig_must_open(rig);
    set_slot(rig, "a", SLOT_OWNED);
    rig_expect_reply(rig, "LREM {a}jobs 0 job", ":4999\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(staged_keys_are_unseen_until_adopted),
        RIG_TEST(a_large_slot_is_served_while_it_is_adopted),
        RIG_TEST(a_node_that_may_not_write_reads_unadopted_keys_where_they_are),
        RIG_TEST(an_unadopted_stream_is_followed_without_a_gap),
        RIG_TEST(a_flush_takes_unadopted_keys_too),
        RIG_TEST(a_lease_keeps_its_length_if_the_taker_restarts_before_adopting),
        RIG_TEST(what_reaches_past_the_staged_keys_is_refused),
        cmocka_unit_test(the_log_restores_blocks_only_to_staged_keys),
        RIG_TEST(keys_are_counted_by_slot_through_renames_and_flushes),
        RIG_TEST(a_repair_keeps_the_ledger_and_mends_staged_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
