/* A follower gets every entry once and in order, or is told that it has not. */
#include "tests/unit/support/test.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "tests/unit/support/rig.h"

enum { WRITER, FOLLOWER, OTHER };

/* Takes what the client has received, as words, leaving out the incarnations, which are random. */
static char *take_words(struct rig *rig, int who)
{
    char *received = memory_text(buffer_slice(&rig->clients[who].received));
    buffer_close(&rig->clients[who].received);
    struct buffer words = {0};
    char *rest = NULL;
    for (char *line = strtok_r(received, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest))
        if (!strchr("$*>%_", *line) && strlen(line) < 16)
            buffer_printf(&words, "%s ", line);
    free(received);
    char *text = memory_text(buffer_slice(&words));
    buffer_close(&words);
    return text;
}

static void expect_words(struct rig *rig, int who, const char *expected)
{
    char *words = take_words(rig, who);
    assert_string_equal(words, expected);
    free(words);
}

static void run(struct rig *rig, int who, const char *lines)
{
    rig_send(rig, who, lines);
    rig_settle(rig);
}

static void follow(struct rig *rig, int who, const char *command)
{
    run(rig, who, "HELLO 3");
    buffer_close(&rig->clients[who].received);
    run(rig, who, command);
}

static void replay_runs_into_live_entries_which_wait_for_their_commit(void **state)
{
    struct rig *rig = *state;
    run(rig, WRITER, "XADD s 1 k a\nXADD s 2 k b");
    follow(rig, FOLLOWER, "WEIR.FOLLOW s AFTER 1");
    expect_words(rig, FOLLOWER, "incarnation cursor 1-0 entry s 2-0 k b live s 2-0 ");
    rig_send(rig, WRITER, "XADD s MAXLEN 1 3 k c\nXADD s MAXLEN 1 4 k d");
    expect_words(rig, FOLLOWER, "");
    rig_settle(rig);
    expect_words(rig, FOLLOWER, "entry s 3-0 k c entry s 4-0 k d ");
}

static void each_kind_of_gap_is_reported(void **state)
{
    struct rig *rig = *state;
    run(rig, WRITER, "XADD s 1 k a\nXADD s 2 k b\nXADD s MAXLEN 1 3 k c");
    follow(rig, FOLLOWER, "WEIR.FOLLOW s AFTER 1");
    expect_words(rig, FOLLOWER,
                 "incarnation cursor 1-0 gap s 2-0 trimmed entry s 3-0 k c live s 3-0 ");
    follow(rig, OTHER, "WEIR.FOLLOW s AFTER 9");
    expect_words(rig, OTHER, "incarnation cursor 9-0 gap s 3-0 ahead live s 3-0 ");
    run(rig, WRITER, "MULTI\nDEL s\nXADD s 7 k g\nEXEC");
    expect_words(rig, FOLLOWER, "gap s 0-0 reset entry s 7-0 k g live s 7-0 ");
    run(rig, WRITER, "FLUSHALL");
    expect_words(rig, FOLLOWER, "gap s 0-0 reset live s 0-0 ");
}

static void a_stream_may_be_followed_before_it_exists(void **state)
{
    struct rig *rig = *state;
    follow(rig, FOLLOWER, "WEIR.FOLLOW s");
    run(rig, WRITER, "XADD s 1 k a");
    expect_words(rig, FOLLOWER, "incarnation cursor 0-0 live s 0-0 entry s 1-0 k a live s 1-0 ");
    run(rig, FOLLOWER, "WEIR.UNFOLLOW s");
    run(rig, WRITER, "XADD s 2 k b");
    expect_words(rig, FOLLOWER, ":0 ");
}

static void a_stalled_follower_only_lags_even_past_what_memory_holds(void **state)
{
    enum { ENTRIES = 3000, PAYLOAD_BYTES = 2000 };
    struct rig *rig = *state;
    run(rig, WRITER, "CONFIG SET backlog-memory 256kb");
    follow(rig, FOLLOWER, "WEIR.FOLLOW s");
    buffer_close(&rig->clients[FOLLOWER].received);
    rig->clients[FOLLOWER].is_stalled = true;
    struct buffer line = {0}, expected = {0};
    for (int id = 1; id <= ENTRIES; id++) {
        buffer_clear(&line);
        buffer_printf(&line, "XADD s %d k %0*d", id, PAYLOAD_BYTES, id);
        run(rig, WRITER, line.data);
        buffer_printf(&expected, id == 1 ? "entry s 1-0 k live s 1-0 " : "entry s %d-0 k ", id);
    }
    assert_in_range(outbox_pinned(&rig->clients[FOLLOWER].client.outbox), 1, 2 * MIB);
    assert_true(backlog_has_cold_blocks(&rig->broker.keyspace.backlog));

    rig->clients[FOLLOWER].is_stalled = false;
    client_queue_flush(&rig->clients[FOLLOWER].client);
    for (int i = 0; i < 500; i++) {
        rig_advance_ms(rig, 1);
        rig_settle(rig);
    }
    expect_words(rig, FOLLOWER, expected.data);
    buffer_close(&line);
    buffer_close(&expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(replay_runs_into_live_entries_which_wait_for_their_commit),
        RIG_TEST(each_kind_of_gap_is_reported),
        RIG_TEST(a_stream_may_be_followed_before_it_exists),
        RIG_TEST(a_stalled_follower_only_lags_even_past_what_memory_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
