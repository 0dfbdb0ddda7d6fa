/* What the overview's commands say only once time has passed. */
#include "tests/unit/support/test.h"

#include "broker/metrics/metrics.h"
#include "tests/unit/support/rig.h"

/* Whether the reply to the command holds that text. */
static bool says(struct rig *rig, const char *command, const char *text)
{
    struct buffer *received = &rig->clients[1].received;
    rig_send(rig, 1, command);
    rig_settle(rig);
    bool is_found = memmem(buffer_begin(received), buffer_size(received), text, strlen(text));
    buffer_clear(received);
    return is_found;
}

static void each_second(struct rig *rig, int seconds, const char *lines)
{
    for (int i = 0; i < seconds; i++) {
        rig_send(rig, 0, lines);
        rig_settle(rig);
        rig_advance_ms(rig, 1000);
    }
}

static void a_growing_queue_is_known_before_anybody_asks(void **state)
{
    struct rig *rig = *state;
    each_second(rig, 12, "RPUSH jobs a b");
    assert_false(says(rig, "WEIR.ATTENTION", "growing"));
    each_second(rig, 13, "RPUSH jobs a b");
    assert_true(says(rig, "WEIR.ATTENTION", "growing"));
    assert_true(says(rig, "WEIR.QUEUES", "growth\r\n$1\r\n2\r\n"));
    each_second(rig, 1, "LPOP jobs");
    assert_false(says(rig, "WEIR.ATTENTION", "growing"));
    assert_true(says(rig, "WEIR.QUEUES", "growth\r\n$2\r\n-1\r\n"));
}

static void a_stream_may_grow_but_not_the_lag_of_a_group(void **state)
{
    struct rig *rig = *state;
    each_second(rig, 25, "XADD s * a b");
    assert_false(says(rig, "WEIR.ATTENTION", "growing"));
    rig_send(rig, 0, "XGROUP CREATE s g 0");
    each_second(rig, 25, "XADD s * a b\nXADD s * a b\nXREADGROUP GROUP g ann COUNT 1 STREAMS s >");
    assert_true(says(rig, "WEIR.ATTENTION", "growing"));
}

static void a_group_is_deserted_once_nobody_waits_or_has_asked_lately(void **state)
{
    struct rig *rig = *state;
    rig_send(rig, 0, "XADD s * a b\nXGROUP CREATE s g 0\nXREADGROUP GROUP g ann STREAMS s >");
    each_second(rig, 20, "PING");
    assert_false(says(rig, "WEIR.ATTENTION", "no-consumers"));
    each_second(rig, 20, "PING");
    assert_true(says(rig, "WEIR.ATTENTION", "no-consumers"));
    rig_send(rig, 2, "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >");
    each_second(rig, 40, "PING");
    assert_false(says(rig, "WEIR.ATTENTION", "no-consumers"));
}

static void a_disk_that_refuses_pushes_is_low(void **state)
{
    struct rig *rig = *state;
    assert_false(says(rig, "WEIR.ATTENTION", "low-disk"));
    rig->broker.storage.space.state = SPACE_LOW;
    assert_true(says(rig, "WEIR.ATTENTION", "low-disk"));
}

static void history_keeps_the_last_ten_minutes(void **state)
{
    struct rig *rig = *state;
    each_second(rig, 700, "PUBLISH news a");
    const struct sampler *sampler = &rig->broker.metrics->sampler;
    assert_int_equal(sampler_length(sampler), 600);
    for (size_t i = 0; i < 600; i++) {
        assert_int_equal(sampler_sample(sampler, i)[FIGURE_TIME],
                         RIG_START_US / 1000 + (int64_t)(101 + i) * 1000);
        assert_int_equal(sampler_sample(sampler, i)[FIGURE_IN], 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_growing_queue_is_known_before_anybody_asks),
        RIG_TEST(a_stream_may_grow_but_not_the_lag_of_a_group),
        RIG_TEST(a_group_is_deserted_once_nobody_waits_or_has_asked_lately),
        RIG_TEST(a_disk_that_refuses_pushes_is_low),
        RIG_TEST(history_keeps_the_last_ten_minutes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
