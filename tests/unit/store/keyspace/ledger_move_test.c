/* Slots leave a broker that is playing a random workload. Their effects are cut at random, and
 * staged by one that spills, is nearly always taking a checkpoint, and keeps losing power.
 *
 * WEIR_TEST_ROUNDS plays more workloads. */
#include <stdlib.h>

#include "broker/node.h"
#include "store/check/check.h"
#include "store/extract.h"
#include "store/keyspace/key_effects.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/replay.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/player.h"
#include "tests/unit/support/test.h"

enum { ACTS_BEFORE = 40, ACTS_DURING = 70, ACTS_AFTER = 15, BATCHES = 80 };

/* More ids than a checkpoint saves in one step. */
#define REMEMBER_MANY                                                                             \
    "EVAL \"for i=1,5000 do redis.call('xadd',KEYS[1],'idmp','p'..i%60,'message-id-'..i,'*','f'," \
    "'') end\" 1 {stream}ids"

typedef struct workload workload_maker(struct random *random, size_t count);

/* How far the taker had got when its log ended at `position`. */
struct mark {
    uint64_t position;
    size_t offset, naming_offset; /* in the effects: of the next, and the last that named a key */
};

struct move {
    struct player giver, taker;
    struct slot_set slots;
    struct buffer effects, marks;
    uint64_t digest;
    size_t restarts;
};

static const char *const types[] = {"list", "stream", "hash", "set", "zset", "string"};

static struct keyspace *keyspace_of(const struct player *player)
{
    return &player->rig->broker.keyspace;
}

/* The workload renames keys within a type, so each type gets a slot: list0 becomes {list}0. */
static char *add_tags(const char *lines)
{
    struct buffer out = {0};
    for (const char *at = lines; *at; at++) {
        buffer_append(&out, (struct slice){at, 1});
        for (size_t i = 0; *at == ' ' && i < COUNT_OF(types); i++) {
            if (strncmp(at + 1, types[i], strlen(types[i])) == 0) {
                buffer_printf(&out, "{%s}", types[i]);
                at += strlen(types[i]);
            }
        }
    }
    buffer_append(&out, (struct slice){"", 1});
    return out.data;
}

static void open_player(struct player *player)
{
    struct error error;
    if (!player_open(player, &error))
        fail_msg("%s", error.message);
    ledger_enable(keyspace_of(player));
}

/* With one database the workload's twin is no guide, so recoveries are held against the past. */
static void start_player(struct player *player, uint64_t seed, workload_maker *make)
{
    player_init(player, seed, ACTS_BEFORE + ACTS_DURING + ACTS_AFTER, LOG_SYNC_ALWAYS, make);
    for (size_t number = 1; number <= player->workload.last; number++) {
        char *lines = player->workload.acts[number].lines;
        player->workload.acts[number].lines = add_tags(lines);
        free(lines);
    }
    player->workload.has_timers = true;
    player->workload.last = 0;
    player->rig->config.databases = 1;
    chronicle_close(&player->chronicle);
    chronicle_init(&player->chronicle, 1);
    open_player(player);
}

static void turn(struct player *player)
{
    log_submit(&player->rig->broker.log);
    chronicle_note(&player->chronicle, keyspace_of(player), player->rig->disk);
    assert_true(player_turn(player));
}

static void commit(struct player *player)
{
    do
        turn(player);
    while (log_committed(&player->rig->broker.log) < player->rig->broker.log.sealed);
}

static void play(struct player *player, size_t last)
{
    for (player->workload.last = last; !player_is_done(player);)
        turn(player);
}

static void restart(struct player *player)
{
    fake_disk_halt(player->rig->disk, 0);
    node_close(&player->rig->broker, &(struct error){0});
    fake_disk_lose_power(player->rig->disk);
    struct check check = {player->rig->disk, .database_count = 1};
    if (check_run(&check, &(struct error){0}) != CHECK_SOUND)
        fail_msg("%.*s", SLICE_FORMAT(buffer_slice(&check.findings.text), 1000));
    check_close(&check);
    open_player(player);
    player_resume(player, player_promised(player));
}

static void await_saving(struct player *player)
{
    while (!keyspace_of(player)->saver)
        turn(player);
}

static void await_checkpoint(struct player *player)
{
    for (size_t before = player->rig->broker.storage.saves;
         player->rig->broker.storage.saves == before;)
        turn(player);
}

static void choose_slots(struct move *move)
{
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (random_below(&move->giver.random, 4))
            slot_set_add(&move->slots, slot);
    slot_set_add(&move->slots, slot_of(SLICE("list")));
    slot_set_add(&move->slots, slot_of(SLICE("stream")));
}

static void give(struct move *move)
{
    struct player *giver = &move->giver;
    struct broker *broker = &giver->rig->broker;
    play(giver, ACTS_BEFORE);
    rig_queue(giver->rig, 0, REMEMBER_MANY);
    commit(giver);
    ledger_set(&broker->keyspace, &move->slots, SLOT_LEAVING);
    giver->workload.last += ACTS_DURING;
    await_checkpoint(giver);
    struct extract *extract = extract_begin(&broker->storage, &move->slots, 0);
    for (;; turn(giver)) {
        if (extract->is_busy)
            continue;
        if (extract->failed)
            fail_msg("%s", extract->error.message);
        buffer_append(&move->effects, buffer_slice(&extract->effects));
        buffer_clear(&extract->effects);
        if (player_is_done(giver) && extract->has_read_checkpoint &&
            extract->position == broker->log.sealed)
            break;
        extract_read(extract, log_committed(&broker->log));
    }
    extract_end(extract);
    move->digest = slots_digest(&broker->keyspace, &move->slots);
}

static void stage_batch(struct move *move, struct mark *mark)
{
    struct replay tables;
    replay_init(&tables, NULL);
    struct slice all = buffer_slice(&move->effects), rest = slice_skip(all, mark->offset);
    const struct effect *effect;
    struct operands operands;
    struct error error;
    struct buffer batch = {0};
    if (!(tables.by_code[(uint8_t)rest.data[0]]->flags & EFFECT_ON_DATABASE)) {
        struct slice naming = slice_skip(all, mark->naming_offset);
        assert_true(replay_take_effect(&tables, &naming, &effect, &operands, &error));
        effect_write(&batch, &select_effect, operands.numbers, operands.strings);
    }
    size_t begin = mark->offset;
    size_t end = begin + 1 + random_below(&move->taker.random, 2 * all.size / BATCHES);
    for (; rest.size > 0 && mark->offset < end; mark->offset = all.size - rest.size) {
        assert_true(replay_take_effect(&tables, &rest, &effect, &operands, &error));
        if (effect->flags & EFFECT_ON_DATABASE)
            mark->naming_offset = mark->offset;
    }
    buffer_append(&batch, (struct slice){all.data + begin, mark->offset - begin});
    if (!ledger_stage(keyspace_of(&move->taker), buffer_slice(&batch), &error))
        fail_msg("%s", error.message);
    buffer_close(&batch);
}

static struct mark last_surviving_mark(struct move *move)
{
    const struct mark *marks = buffer_begin(&move->marks);
    size_t count = BUFFER_COUNT(&move->marks, struct mark);
    while (marks[count - 1].position > move->taker.rig->broker.log.sealed)
        count--;
    move->marks.end = count * sizeof *marks;
    return marks[count - 1];
}

static void stage(struct move *move)
{
    struct player *taker = &move->taker;
    struct log *log = &taker->rig->broker.log;
    ledger_set(keyspace_of(taker), &move->slots, SLOT_ARRIVING);
    commit(taker);
    struct mark mark = *BUFFER_PUSH(&move->marks, struct mark) = (struct mark){0};
    while (mark.offset < buffer_size(&move->effects)) {
        size_t checkpoints = taker->checkpoints;
        stage_batch(move, &mark);
        log_submit(log);
        mark.position = log->sealed;
        *BUFFER_PUSH(&move->marks, struct mark) = mark;
        for (uint64_t turns = 1 + random_below(&taker->random, 12); turns > 0; turns--)
            turn(taker);
        if (random_below(&taker->random, taker->checkpoints > checkpoints ? 2 : 30) == 0) {
            restart(taker);
            mark = last_surviving_mark(move);
            move->restarts++;
        }
    }
    ledger_set(keyspace_of(taker), &move->slots, SLOT_ARRIVED);
}

/* The taker carries on with the workload, so that adopted keys change while they are saved. */
static void adopt(struct move *move)
{
    struct player *taker = &move->taker;
    struct keyspace *keyspace = keyspace_of(taker);
    await_saving(taker);
    assert_int_equal(keyspace->databases->keys.count, 0);
    ledger_set(keyspace, &move->slots, SLOT_OWNED);
    while (ledger_is_adopting(keyspace))
        ledger_adopt(keyspace, 2);
    assert_int_equal(slots_digest(keyspace, &move->slots), move->digest);
    assert_int_equal(keyspace_staged(keyspace)->keys.count, 0);
    assert_true(keyspace->last_serial > 0 || !database_schedules(keyspace->databases)->keys.count);

    taker->workload.last = taker->sent = taker->acknowledged = move->giver.sent;
    taker->workload.last += ACTS_AFTER;
    await_checkpoint(taker);
    restart(taker);
    play(taker, taker->workload.last);
}

static void purge(struct move *move)
{
    struct player *giver = &move->giver;
    struct keyspace *keyspace = keyspace_of(giver);
    ledger_set(keyspace, &move->slots, SLOT_GONE);
    await_saving(giver);
    struct slot_set others;
    for (size_t i = 0; i < sizeof others.bits; i++)
        others.bits[i] = (uint8_t)~move->slots.bits[i];
    uint64_t before = slots_digest(keyspace, &others);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (!slot_set_has(&move->slots, slot))
            continue;
        for (uint64_t left = slot_size(keyspace, slot); left > 0; left -= MIN_OF(left, 2))
            assert_int_equal(ledger_purge(keyspace, slot, 2), MIN_OF(left, 2));
    }
    assert_int_equal(slots_digest(keyspace, &move->slots), 0);
    assert_int_equal(slots_digest(keyspace, &others), before);
    await_checkpoint(giver);
    restart(giver);
}

static void move_slots(workload_maker *make)
{
    const char *rounds = getenv("WEIR_TEST_ROUNDS");
    struct random random = test_random();
    for (long round = rounds ? strtol(rounds, NULL, 10) : 1; round > 0; round--) {
        struct move move = {0};
        uint64_t seed = random_next(&random);
        start_player(&move.giver, seed, make);
        start_player(&move.taker, seed, make);
        choose_slots(&move);
        give(&move);
        stage(&move);
        assert_true(move.restarts > 0 && move.taker.spills > 0 && move.taker.checkpoints > 0);
        adopt(&move);
        purge(&move);
        move.giver.workload.last = move.taker.workload.last;
        player_close(&move.giver);
        player_close(&move.taker);
        buffer_close(&move.effects);
        buffer_close(&move.marks);
    }
}

static void values_of_every_type_arrive_whole(void **state UNUSED)
{
    move_slots(workload_new);
}

static void policies_delays_and_leases_arrive_whole(void **state UNUSED)
{
    move_slots(workload_with_timers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_of_every_type_arrive_whole),
        cmocka_unit_test(policies_delays_and_leases_arrive_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
