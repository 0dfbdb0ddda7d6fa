/* Commands from four clients, on a broker with a fake disk and clock. An input is lines of inline
 * commands, in which "^9" stands for nine bytes and "%0" for the last string in a reply, and of:
 *
 *     @client N          it sends what follows, until it blocks or subscribes
 *     @close             it hangs up
 *     @stall             it stops or starts reading
 *     @repeat N COMMAND  with the round's number for "%", as a word or in "%-1"
 *     @wait MS           time passes
 *     @tick US           time passes at each look at the clock
 *     @hurry             the disk stops or starts working
 *     @fill              the disk fills or empties
 *     @restart           weir is killed
 *
 * Each command must get one well-formed reply, no blocked client may be forgotten, the broker must
 * come to rest, and both the log and a checkpoint must bring back the same keyspace. With
 * WEIR_FUZZ_TRACE set, it prints the dialogue. */
#include <assert.h>
#include <ctype.h>
#include <stdlib.h>

#include "broker/core/blocking.h"
#include "broker/core/dispatch.h"
#include "broker/node.h"
#include "broker/resp/request.h"
#include "broker/resp/words.h"
#include "store/base/number.h"
#include "tests/fuzz/command_lines.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/replies.h"
#include "tests/unit/support/digest.h"
#include "tests/unit/support/fake_disk.h"
#include "tests/unit/support/rig.h"

/* After these, replies no longer pair off with commands. */
#define UNPAIRING                                                                                  \
    "subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe weir.join weir.follow " \
    "weir.unfollow monitor reply"

/* The others could lift the limits below, or name a file. */
#define CHANGEABLE_SETTINGS                                                               \
    "maxmemory maxmemory-policy notify-keyspace-events busy-reply-threshold appendfsync " \
    "client-output-buffer-limit requirepass"

enum {
    FILE_BYTES = 48 * 1024,
    WORD_MAX_BYTES = 20000,
    REPEATS_MAX = 600,
    COMMANDS_MAX = 2000,
    SENT_MAX_BYTES = 512 * 1024,
    TICK_MAX_US = 10000,
    WAIT_MAX_MS = 100000000,
    TURNS_PER_LINE = 8,
    TURNS_TO_REST = 5000,
};

struct dialogue {
    size_t sent, answered;
    bool is_unpaired, may_be_resp3;
};

struct session {
    struct clock clock;
    struct rig *rig;
    int64_t tick_us;
    int who;
    struct dialogue dialogues[RIG_CLIENTS];
    struct replies replies;
    size_t commands, sent_bytes;
    bool is_hurried, is_full, is_traced;
};

static int64_t read_clock(const struct clock *clock)
{
    const struct session *session = CONTAINER_OF(clock, struct session, clock);
    return session->rig->now_us += session->tick_us;
}

static void must(bool has_succeeded, const struct error *error)
{
    if (!has_succeeded) {
        fprintf(stderr, "%s\n", error->message);
        abort();
    }
}

static void open_broker(struct session *session)
{
    struct rig *rig = session->rig;
    struct broker_options options = {&rig->config, &rig->logger, &session->clock, rig->disk,
                                     .file_bytes = FILE_BYTES};
    struct error error;
    must(node_open(&rig->broker, &options, &error), &error);
    rig->broker.keyspace.random.state = 0;
}

static void check_replies(struct session *session, int who)
{
    struct rig_client *peer = &session->rig->clients[who];
    struct dialogue *dialogue = &session->dialogues[who];
    struct slice received = buffer_slice(&peer->received);
    if (session->is_traced && received.size)
        fprintf(stderr, "%d < %.*s\n", who, SLICE_FORMAT(received, 500));
    session->replies.allows_resp3 = dialogue->may_be_resp3;
    dialogue->answered += replies_count(&session->replies, received);
    buffer_close(&peer->received);
    bool is_owed_nothing = peer->is_open && client_can_run(&peer->client) &&
                           buffer_size(&peer->input) == 0 &&
                           outbox_unsent(&peer->client.outbox) == 0;
    assert(dialogue->is_unpaired || dialogue->answered <= dialogue->sent);
    assert(dialogue->is_unpaired || !is_owed_nothing || dialogue->answered == dialogue->sent);
}

/* Returns whether the broker has come to rest. */
static bool run_turns(struct session *session, int most)
{
    struct broker *broker = &session->rig->broker;
    do {
        rig_turn(session->rig);
        if (!session->is_hurried)
            storage_run_jobs(&broker->storage);
        for (int who = 0; who < RIG_CLIENTS; who++)
            check_replies(session, who);
    } while (--most > 0 && broker_idle_us(broker) == 0);
    return most > 0;
}

/* As in Redis, it sleeps on if one of them becomes another type, which a new look would refuse. */
static bool is_anyone_awaiting_several_keys(const struct rig *rig)
{
    for (const struct rig_client *peer = rig->clients; peer < rig->clients + RIG_CLIENTS; peer++)
        if (peer->is_open && peer->client.waiter && blocking_summary(&peer->client).key_count > 1)
            return true;
    return false;
}

/* At rest, a blocked client that is made to look again must find nothing. */
static void expect_no_missed_wakeup(struct session *session)
{
    struct broker *broker = &session->rig->broker;
    if (session->tick_us || session->is_hurried || broker_idle_us(broker) == 0 ||
        is_anyone_awaiting_several_keys(session->rig))
        return;
    uint64_t commands = broker->stats.commands;
    for (unsigned i = 0; i < broker->keyspace.database_count; i++)
        blocking_database_changed(broker->blocking, &broker->keyspace.databases[i]);
    dispatch_wake_readers(broker);
    assert(broker->stats.commands == commands);
}

static uint64_t write_and_digest(struct broker *broker)
{
    log_submit(&broker->log);
    storage_run_jobs(&broker->storage);
    return keyspace_digest(&broker->keyspace);
}

static void restart(struct session *session)
{
    struct rig *rig = session->rig;
    struct broker *broker = &rig->broker;
    uint64_t digest = write_and_digest(broker);
    fake_disk_kill(rig->disk);
    node_close(broker, &(struct error){0});
    assert(broker->client_memory == 0);
    fake_disk_unfill(rig->disk);
    session->is_full = false;
    open_broker(session);
    assert(keyspace_digest(&broker->keyspace) == digest);
}

/* Much quicker than a restart. */
static void expect_to_recover(struct broker *broker)
{
    uint64_t digest = write_and_digest(broker);
    struct keyspace keyspace;
    struct log log;
    struct storage storage;
    struct storage_options options = broker->storage.options;
    options.read_only = true;
    struct error error;
    keyspace_init(&keyspace, broker->keyspace.database_count, 0);
    keyspace.backlog.limit_bytes = GIB;
    must(storage_open(&storage, &keyspace, &log, &options, &error), &error);
    assert(keyspace_digest(&keyspace) == digest);
    must(storage_close(&storage, &error), &error);
}

static int64_t number_in(struct slice word, int64_t most)
{
    int64_t number;
    return number_parse(word, &number) && number > 0 ? MIN_OF(number, most) : 0;
}

static bool is_among(const char *list, struct slice word)
{
    for (struct slice rest = slice_of(list), each; (each = words_take(&rest)).size;)
        if (each.size == word.size && strncasecmp(each.data, word.data, word.size) == 0)
            return true;
    return false;
}

/* SHUTDOWN can end the process, and NO-EVICT lifts the limit on a reply. Nothing else reaches
 * outside: the broker has no network, configuration file or ACL file. */
static bool is_kept_out(const struct slice *words, size_t count)
{
    bool is_setting = count > 1 && slice_is(words[0], "config") && slice_is(words[1], "set");
    for (size_t i = 0; i < count; i++)
        if (is_among("shutdown no-evict", words[i]) || command_lines_may_loop(words[i]) ||
            (is_setting && i >= 2 && i % 2 == 0 && !is_among(CHANGEABLE_SETTINGS, words[i])))
            return true;
    return false;
}

static void spell_word(struct session *session, struct slice word, int64_t round,
                       struct buffer *out)
{
    if (word.size == 2 && word.data[0] == '%' && isdigit((uint8_t)word.data[1])) {
        size_t age = (size_t)(word.data[1] - '0') % REMEMBERED_STRINGS;
        buffer_append(out, buffer_slice(&session->replies.strings[age]));
    } else if (word.size && word.data[0] == '%' && (word.size == 1 || word.data[1] == '-')) {
        buffer_printf(out, "%d%.*s", (int)round, (int)word.size - 1, word.data + 1);
    } else if (word.size && word.data[0] == '^') {
        size_t size = (size_t)number_in(slice_skip(word, 1), WORD_MAX_BYTES);
        memset(buffer_extend(out, size), 'a' + (int)(round % 26), size);
    } else {
        buffer_append(out, word);
    }
}

static void send_line(struct session *session, struct buffer *line)
{
    struct request request = {0};
    enum request_status status = request_parse(&request, &(struct request_progress){0},
                                               buffer_slice(line), (struct request_limits){0});
    if (status == REQUEST_COMPLETE && !is_kept_out(request.argv, request.argc)) {
        struct dialogue *dialogue = &session->dialogues[session->who];
        if (!session->rig->clients[session->who].is_open)
            *dialogue = (struct dialogue){0};
        for (size_t i = 0; i < MIN_OF(request.argc, (size_t)2); i++)
            dialogue->is_unpaired |= is_among(UNPAIRING, request.argv[i]);
        dialogue->may_be_resp3 |= slice_is(request.argv[0], "hello");
        dialogue->sent++;
        line->data[line->end - 1] = '\0';
        if (session->is_traced)
            fprintf(stderr, "%d >%.300s\n", session->who, line->data);
        rig_queue(session->rig, session->who, line->data);
    }
    request_close(&request);
}

static void send_command(struct session *session, const struct slice *words, size_t count,
                         int64_t round)
{
    if (count == 0 || ++session->commands > COMMANDS_MAX || session->sent_bytes > SENT_MAX_BYTES)
        return;
    struct buffer line = {0}, word = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_clear(&word);
        spell_word(session, words[i], round, &word);
        buffer_append(&line, SLICE(" "));
        words_append_quoted(&line, buffer_slice(&word));
    }
    buffer_append(&line, SLICE("\n"));
    session->sent_bytes += buffer_size(&line);
    send_line(session, &line);
    buffer_close(&line);
    buffer_close(&word);
}

static void act(struct session *session, const struct slice *words, size_t count)
{
    struct rig *rig = session->rig;
    struct rig_client *peer = &rig->clients[session->who];
    struct slice operand = count > 1 ? words[1] : SLICE("");
    if (slice_is(words[0], "@client")) {
        session->who = (int)number_in(operand, RIG_CLIENTS - 1);
    } else if (slice_is(words[0], "@close") && peer->is_open) {
        client_close(&peer->client, CLOSE_NORMAL);
    } else if (slice_is(words[0], "@stall") && peer->is_open) {
        peer->is_stalled = !peer->is_stalled;
        if (peer->client.state != CLIENT_CLOSED)
            client_queue_flush(&peer->client);
    } else if (slice_is(words[0], "@fill")) {
        session->is_full = !session->is_full;
        (session->is_full ? fake_disk_fill : fake_disk_unfill)(rig->disk);
    } else if (slice_is(words[0], "@restart")) {
        restart(session);
    } else if (slice_is(words[0], "@repeat")) {
        for (int64_t round = 1; round <= number_in(operand, REPEATS_MAX); round++)
            send_command(session, words + 2, count - 2, round);
    } else if (slice_is(words[0], "@wait")) {
        rig->now_us += number_in(operand, WAIT_MAX_MS) * 1000;
    } else if (slice_is(words[0], "@tick")) {
        session->tick_us = number_in(operand, TICK_MAX_US);
    } else if (slice_is(words[0], "@hurry")) {
        session->is_hurried = !session->is_hurried;
    } else {
        send_command(session, words, count, 1);
    }
}

/* Or else most of an input would be sent to a client that runs none of it. */
static void pass_over_busy_client(struct session *session)
{
    const struct rig_client *peer = &session->rig->clients[session->who];
    if (peer->is_open && (peer->client.waiter || client_is_subscribed(&peer->client)))
        session->who = (session->who + 1) % RIG_CLIENTS;
}

static void play(struct session *session, char *text, size_t size)
{
    struct buffer words = {0};
    for (char *line = text, *end; (end = memchr(line, '\n', size - (size_t)(line - text)));
         line = end + 1) {
        buffer_clear(&words);
        if (session->is_traced && *line == '@')
            fprintf(stderr, "%.*s\n", (int)(end - line), line);
        if (!words_split(line, (size_t)(end - line), &words) || buffer_size(&words) == 0)
            continue;
        act(session, buffer_begin(&words), BUFFER_COUNT(&words, struct slice));
        run_turns(session, session->is_hurried ? 1 : TURNS_PER_LINE);
        expect_no_missed_wakeup(session);
        if (*line != '@')
            pass_over_busy_client(session);
    }
    buffer_close(&words);
}

static void finish(struct session *session)
{
    struct broker *broker = &session->rig->broker;
    struct error error;
    session->tick_us = 0;
    session->is_hurried = false;
    bool is_at_rest = run_turns(session, TURNS_TO_REST);
    assert(is_at_rest);
    fake_disk_unfill(session->rig->disk);
    expect_to_recover(broker);
    must(storage_checkpoint_now(&broker->storage, &error), &error);
    expect_to_recover(broker);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct session session = {{read_clock, read_clock, read_clock, read_clock},
                              rig_new(fake_disk_new(0)),
                              .is_traced = getenv("WEIR_FUZZ_TRACE") != NULL};
    struct config *config = &session.rig->config;
    config->loglevel = LEVEL_NOTHING;
    config->databases = 2;
    config->backlog_memory_bytes = 64 * KIB;
    config->proto_max_bulk_bytes = 128 * KIB;
    config->maxmemory_clients_bytes = 2 * MIB;
    config->script_memory_bytes = 4 * MIB;
    open_broker(&session);
    char *text = memory_text((struct slice){(const char *)data, size});
    play(&session, text, size);
    free(text);
    finish(&session);
    replies_close(&session.replies);
    int status = rig_teardown((void **)&session.rig);
    assert(status == 0);
    return 0;
}

static void add_lines(struct random *random, struct buffer *out)
{
    static struct rig *idle; /* only for its command table */
    if (!idle) {
        idle = rig_new(fake_disk_new(0));
        rig_must_open(idle);
    }
    command_lines_add(&idle->broker.commands, random, out);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    static const struct line_maker maker = {add_lines, command_lines_draw_word};
    return lines_mutate(&maker, data, size, max_size, seed);
}
