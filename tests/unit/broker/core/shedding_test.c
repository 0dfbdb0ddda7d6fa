#include "broker/core/shedding.h"

#include <stdlib.h>

#include "tests/unit/support/rig.h"
#include "tests/unit/support/test.h"

enum { PUBLISHER, SUBSCRIBER, TWIN, WRITER };
enum { CHANNELS = 6, EVENTS = 4000 };

static void subscribe(struct rig *rig, int who, const char *mode)
{
    rig_send(rig, who, mode);
    rig_send(rig, who, "SUBSCRIBE c0 c1 c2 c3 c4 c5");
    buffer_close(&rig->clients[who].received);
    rig->clients[who].is_stalled = true;
}

static void publish(struct rig *rig, int who, unsigned channel, int number, int padding)
{
    struct buffer line = {0};
    buffer_printf(&line, "PUBLISH c%u %d.%0*d", channel, number, padding, 0);
    rig_send(rig, who, line.data);
    buffer_close(&line);
}

/* As a socket would: any number of bytes, whatever frame they end in. */
static void trickle(struct rig *rig, int who, size_t size)
{
    struct rig_client *peer = &rig->clients[who];
    struct outbox *outbox = client_next_output(&peer->client);
    for (struct range range; size > 0 && outbox_peek(outbox, &range, 1); size -= range.size) {
        range.size = (uint32_t)MIN_OF(size, range.size);
        buffer_append(&peer->received, range_bytes(range));
        outbox_consume(outbox, range.size);
    }
    client_queue_flush(&peer->client);
}

struct reading {
    int next; /* every message and PING has a number, in the order sent */
    int missed, pongs;
    int latest[CHANNELS];
};

static const char *take_bulk(char **at)
{
    assert_int_equal(**at, '$');
    long size = strtol(*at + 1, at, 10);
    char *text = *at + 2;
    assert_memory_equal(text + size, "\r\n", 2);
    text[size] = '\0';
    *at = text + size + 2;
    return text;
}

static int take_number(char **at)
{
    return (int)strtol(take_bulk(at), NULL, 10);
}

static struct reading read_received(struct rig *rig, int who)
{
    struct reading reading = {0};
    struct buffer *received = &rig->clients[who].received;
    *BUFFER_PUSH(received, char) = '\0';
    for (char *at = received->data; *at;) {
        assert_int_equal(*at, '*');
        at += strlen("*3\r\n");
        bool is_pong = strcmp(take_bulk(&at), "pong") == 0;
        const char *channel = is_pong ? "" : take_bulk(&at);
        int number = take_number(&at);
        if (strcmp(channel, "__weir__:missed") == 0) {
            reading.missed += number;
            reading.next += number;
            continue;
        }
        assert_int_equal(number, reading.next++);
        if (is_pong)
            reading.pongs++;
        else
            reading.latest[channel[1] - '0'] = number;
    }
    return reading;
}

static struct reading drain(struct rig *rig, int who)
{
    rig->clients[who].is_stalled = false;
    client_queue_flush(&rig->clients[who].client);
    rig_settle(rig);
    assert_true(rig->clients[who].is_open);
    return read_received(rig, who);
}

static void ping_both(struct rig *rig, int number)
{
    struct buffer line = {0};
    buffer_printf(&line, "PING %d", number);
    rig_queue(rig, SUBSCRIBER, line.data);
    rig_send(rig, TWIN, line.data);
    buffer_close(&line);
}

static void every_gap_is_told_in_its_place_however_the_socket_drains(void **state)
{
    struct rig *rig = *state;
    struct random random = test_random();
    rig->config.output_limits[CLASS_PUBSUB].hard_bytes = 64 * KIB << random_below(&random, 3);
    subscribe(rig, SUBSCRIBER, "WEIR.SLOW LATEST");
    subscribe(rig, TWIN, "WEIR.SLOW DROP");
    struct reading sent = {0};
    for (; sent.next < EVENTS; sent.next++) {
        unsigned channel = (unsigned)random_below(&random, 1 + random_below(&random, CHANNELS));
        if (random_below(&random, 150) == 0) {
            ping_both(rig, sent.next);
            sent.pongs++;
        } else {
            publish(rig, PUBLISHER, channel, sent.next, (int)random_below(&random, 800));
            sent.latest[channel] = sent.next;
        }
        if (random_below(&random, 20) == 0)
            trickle(rig, SUBSCRIBER + (int)random_below(&random, 2), random_below(&random, 3000));
    }

    struct reading latest = drain(rig, SUBSCRIBER), dropping = drain(rig, TWIN);
    assert_int_equal(latest.next, EVENTS);
    assert_int_equal(dropping.next, EVENTS);
    assert_int_equal(latest.pongs, sent.pongs);
    assert_int_equal(dropping.pongs, sent.pongs);
    assert_memory_equal(latest.latest, sent.latest, sizeof sent.latest);
    assert_true(latest.missed > 0 && dropping.missed > 0);
    assert_int_equal(rig->broker.stats.messages_dropped, latest.missed + dropping.missed);
}

static void held_messages_are_neither_dropped_nor_sent_early(void **state)
{
    enum { FREE = 200, HELD = 5 };
    struct rig *rig = *state;
    subscribe(rig, SUBSCRIBER, "WEIR.SLOW DROP");
    for (int number = 0; number < FREE; number++)
        publish(rig, PUBLISHER, 0, number, 1000);
    rig_send(rig, WRITER, "LPUSH list item");
    for (int number = FREE; number < FREE + HELD; number++)
        publish(rig, WRITER, 0, number, 1000);
    rig_send(rig, PUBLISHER, "CONFIG SET client-output-buffer-limit \"pubsub 2000 0 0\"");
    rig->clients[SUBSCRIBER].is_stalled = false;
    rig_turn(rig);
    rig_turn(rig);
    struct reading reading = read_received(rig, SUBSCRIBER);
    assert_int_equal(reading.next, FREE);
    assert_true(reading.missed >= FREE - 1);
    assert_true(outbox_unsent(&rig->clients[SUBSCRIBER].client.outbox) > (size_t)HELD * 1000);
}

static void drop_also_takes_what_latest_had_kept(void **state)
{
    struct rig *rig = *state;
    rig->config.output_limits[CLASS_PUBSUB].hard_bytes = 32 * KIB;
    subscribe(rig, SUBSCRIBER, "WEIR.SLOW LATEST");
    for (int number = 0; number < 200; number++) {
        if (number == 100)
            rig->clients[SUBSCRIBER].client.shedding->mode = SLOW_DROP;
        publish(rig, PUBLISHER, number == 50, number, 1000);
    }
    struct reading reading = drain(rig, SUBSCRIBER);
    assert_int_equal(reading.next, 200);
    assert_int_equal(reading.latest[1], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_gap_is_told_in_its_place_however_the_socket_drains),
        RIG_TEST(held_messages_are_neither_dropped_nor_sent_early),
        RIG_TEST(drop_also_takes_what_latest_had_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
