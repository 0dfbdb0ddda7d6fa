#include "tests/unit/support/player.h"

#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/test.h"

/* Uses up the storage's budget at once, so that it takes only a step or two in a turn. */
static int64_t read_hasty_clock(const struct clock *clock UNUSED)
{
    static int64_t now_us;
    return now_us += 1000000;
}

void player_init(struct player *player, uint64_t seed, size_t acts, enum log_sync sync,
                 struct workload (*make)(struct random *random, size_t count))
{
    *player = (struct player){
        .rig = rig_new(fake_disk_new(seed)),
        .random = {seed},
        .hasty_clock = {read_hasty_clock, read_hasty_clock, read_hasty_clock, read_hasty_clock}};
    player->workload = make(&player->random, acts);
    chronicle_init(&player->chronicle, WORKLOAD_DATABASES);
    struct config *config = &player->rig->config;
    config->databases = WORKLOAD_DATABASES;
    config->appendfsync = sync;
    config->backlog_memory_bytes = 64 * KIB;
    player->rig->file_bytes = 48 * KIB;
}

void player_close(struct player *player)
{
    assert_int_equal(rig_teardown((void **)&player->rig), 0);
    workload_close(&player->workload);
    chronicle_close(&player->chronicle);
}

bool player_open(struct player *player, struct error *error)
{
    if (!rig_open(player->rig, error))
        return false;
    player->rig->broker.storage.options.clock = &player->hasty_clock;
    return true;
}

size_t player_identify(const struct player *player, const struct storage *storage, size_t earliest)
{
    struct keyspace *keyspace = storage->keyspace;
    if (player->workload.has_timers) {
        uint64_t position = storage->log->sealed;
        assert_true(position >= earliest);
        chronicle_verify(&player->chronicle, keyspace, position);
        return position;
    }
    uint64_t digest = keyspace_digest(keyspace);
    for (size_t number = earliest; number <= player->sent; number++)
        if (player->workload.acts[number].digest == digest)
            return number;
    fail_msg("the keyspace is not as it was after any of acts %zu to %zu", earliest, player->sent);
    return 0;
}

void player_resume(struct player *player, size_t earliest)
{
    struct rig *rig = player->rig;
    size_t number = player_identify(player, &rig->broker.storage, earliest);
    if (player->workload.has_timers) {
        chronicle_rewind(&player->chronicle, number);
        player->committed = number;
        player->acknowledged = player->sent;
        return;
    }
    player->sent = player->acknowledged = player->synced = player->syncing = number;
    player->syncing_position = 0;
    player->replies_checked = player->workload.acts[number].replies_end;
    rig->now_us = player->workload.acts[number].at_us;
}

size_t player_shown(const struct player *player)
{
    return player->workload.has_timers ? player->committed : player->acknowledged;
}

size_t player_promised(const struct player *player)
{
    bool is_always = config_log_sync(&player->rig->config) == LOG_SYNC_ALWAYS;
    return is_always ? player_shown(player) : player->synced;
}

static bool one_in(struct player *player, uint64_t count)
{
    return random_below(&player->random, count) == 0;
}

/* The clock moves only when every command that was sent has run. */
static void send_some(struct player *player)
{
    struct rig *rig = player->rig;
    while (player->sent < player->workload.last && !one_in(player, 2)) {
        const struct act *act = &player->workload.acts[player->sent + 1];
        if (act->at_us != rig->now_us && buffer_size(&rig->clients[0].input) > 0)
            return;
        rig->now_us = act->at_us;
        rig_queue(rig, 0, act->lines);
        player->sent++;
    }
}

static void check_replies(struct player *player)
{
    const struct workload *workload = &player->workload;
    struct buffer *received = &player->rig->clients[0].received;
    size_t size = buffer_size(received);
    assert_true(size <= buffer_size(&workload->replies) - player->replies_checked);
    if (size && memcmp(received->data, workload->replies.data + player->replies_checked, size) != 0)
        fail_msg("a wrong reply after act %zu: %.*s", player->acknowledged, (int)MIN_OF(size, 200),
                 received->data);
    player->replies_checked += size;
    buffer_close(received);
    while (player->acknowledged < player->sent &&
           workload->acts[player->acknowledged + 1].replies_end <= player->replies_checked)
        player->acknowledged++;
}

static void note_syncs(struct player *player)
{
    const struct log *log = &player->rig->broker.log;
    if (log_durable(log) < player->syncing_position)
        return;
    player->synced = player->syncing;
    player->syncing = player->acknowledged;
    player->syncing_position = player->rig->broker.committed;
}

/* A command may well be refused, but not for a mistake in how the workload spells it. */
static void note_chronicle(struct player *player)
{
    static const char *const mistakes[] = {"unknown", "syntax", "wrong number", "compiling"};
    struct rig *rig = player->rig;
    struct rig_client *peer = &rig->clients[0];
    struct slice received = buffer_slice(&peer->received);
    for (size_t i = 0; received.size && i < COUNT_OF(mistakes); i++) {
        const char *at = memmem(received.data, received.size, mistakes[i], strlen(mistakes[i]));
        if (at)
            fail_msg("%.*s", (int)MIN_OF(received.data + received.size - at, 100), at);
    }
    buffer_close(&peer->received);
    if (buffer_size(&peer->input) == 0 && outbox_unsent(&peer->client.outbox) == 0)
        player->acknowledged = player->sent;
    player->committed = rig->broker.committed;
    chronicle_note(&player->chronicle, &rig->broker.keyspace, rig->disk);
}

/* With more memory for a while, blocks are saved in the checkpoint itself. */
static void vary_settings(struct player *player)
{
    struct broker *broker = &player->rig->broker;
    if (one_in(player, 12))
        broker->keyspace.backlog.limit_bytes = one_in(player, 4) ? 2 * MIB : 64 * KIB;
    if (one_in(player, 4))
        storage_request_checkpoint(&broker->storage);
    if (one_in(player, 200))
        checkpoint_cancel(&broker->storage.checkpointer);
}

bool player_turn(struct player *player)
{
    struct broker *broker = &player->rig->broker;
    struct storage *storage = &broker->storage;
    const struct pages *pages = &broker->keyspace.backlog.pages;
    const struct checkpointer *checkpointer = &storage->checkpointer;
    bool is_in_value = broker->keyspace.saver && !chain_is_empty(&checkpointer->saver.remainders);
    uint64_t sealed = broker->log.sealed, written = pages->written_bytes;
    uint64_t installed = checkpointer->installed.position;

    send_some(player);
    vary_settings(player);
    /* A writer that seems to be behind keeps the checkpoint in the middle of the value. */
    size_t feigned_bytes = is_in_value && !one_in(player, 3) ? 8 * MIB : 0;
    storage->checkpointer.queued_bytes += feigned_bytes;
    struct error error;
    bool is_running = broker_turn(broker, &error);
    storage->checkpointer.queued_bytes -= feigned_bytes;
    if (!is_running)
        return false;
    if (player->workload.has_timers) {
        note_chronicle(player);
    } else {
        check_replies(player);
        note_syncs(player);
    }
    player->has_retried |= broker->stats.entries_retried > 0;
    player->has_dead_lettered |= broker->stats.entries_dead_lettered > 0;
    player->has_expired_lease |= broker->stats.leases_expired > 0;
    player->changes_while_saving += is_in_value && broker->log.sealed != sealed;
    player->relocations += buffer_size(&pages->moving) > 0;

    if (one_in(player, 2))
        worker_drain(&storage->writer);
    if (one_in(player, 2))
        log_write_submitted(&broker->log);
    if (one_in(player, 2))
        worker_drain(&storage->reader);
    player->spills += pages->written_bytes != written;
    player->checkpoints += checkpointer->installed.position != installed;
    return true;
}
