/* The heartbeat's thread, with the test as the node at the other end. */
#include "broker/replication/heartbeat.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "broker/replication/peer_link.h"
#include "store/base/bytes.h"
#include "tests/unit/support/test.h"

enum { HELLO = 1, CALL, ANSWER };
enum { OWN_ID = 11, OTHER_ID = 22, EPOCH = 5 };

struct bench {
    struct config config;
    struct broker broker;
    struct dialer *dialer;
    struct waker waker;
    struct heartbeat *heartbeat;
    struct event_base *base;
    struct peer_link *link;
};

static void wake_nobody(struct waker *waker UNUSED)
{
}

static int set_up(void **state)
{
    struct bench *bench = *state = memory_zeroed(sizeof *bench);
    struct error error;
    config_init(&bench->config);
    bench->broker.config = &bench->config;
    chain_init(&bench->broker.config_listeners);
    bench->dialer = dialer_new(&bench->broker, &error);
    bench->waker.wake = wake_nobody;
    bench->heartbeat = heartbeat_start(bench->dialer, OWN_ID, &bench->waker, &error);
    bench->base = event_base_new();
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    peer_link_free(bench->link);
    event_base_free(bench->base);
    heartbeat_stop(bench->heartbeat);
    dialer_free(bench->dialer);
    config_close(&bench->config);
    free(bench);
    return 0;
}

static int64_t now_us(void)
{
    return system_clock.boot_us(&system_clock);
}

static void adopt(struct bench *bench, int descriptor)
{
    peer_link_free(bench->link);
    bench->link = peer_link_adopt(&(struct peer_link_options){bench->base, .frame_max_bytes = 16},
                                  (struct conduit){.descriptor = descriptor});
}

static void say(struct bench *bench, uint8_t type, uint64_t first, uint64_t second)
{
    char body[16];
    put_64(body, first);
    put_64(body + 8, second);
    peer_link_send(bench->link, type, (struct slice){body, sizeof body}, SLICE(""));
    peer_link_flush(bench->link);
}

/* Returns false if the link has ended. */
static bool hear(struct bench *bench, struct peer_frame *frame)
{
    while (!peer_link_receive(bench->link, frame)) {
        if (peer_link_failure(bench->link))
            return false;
        event_base_loop(bench->base, EVLOOP_ONCE);
    }
    return true;
}

static void expect(struct bench *bench, uint8_t type, uint64_t first, uint64_t second)
{
    struct peer_frame frame;
    assert_true(hear(bench, &frame));
    assert_int_equal(frame.type, type);
    assert_int_equal(get_64(frame.body.data), first);
    assert_int_equal(get_64(frame.body.data + 8), second);
}

/* Returns how many frames came before that. */
static int wait_for_end(struct bench *bench)
{
    int count = 0;
    for (struct peer_frame frame; hear(bench, &frame);)
        count++;
    return count;
}

static void connect_as_follower(struct bench *bench, uint64_t epoch)
{
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets), 0);
    adopt(bench, sockets[0]);
    struct heir *heir = heartbeat_heir(bench->heartbeat);
    heir->inherit(heir, (struct conduit){.descriptor = sockets[1]});
    say(bench, HELLO, OTHER_ID, epoch);
}

static void a_late_answer_is_worth_the_time_of_its_heartbeat(void **state)
{
    struct bench *bench = *state;
    heartbeat_lead(bench->heartbeat, EPOCH);
    int64_t before_us = now_us();
    connect_as_follower(bench, EPOCH);
    expect(bench, CALL, EPOCH, 1);
    int64_t heard_us = now_us();
    expect(bench, CALL, EPOCH, 2);
    assert_int_equal(heartbeat_confirmed_us(bench->heartbeat, OTHER_ID), 0);
    say(bench, ANSWER, EPOCH, 1);
    say(bench, ANSWER, EPOCH, 1000); /* which was never sent */
    wait_for_end(bench);
    assert_in_range(heartbeat_confirmed_us(bench->heartbeat, OTHER_ID), before_us, heard_us);
    heartbeat_lead(bench->heartbeat, EPOCH + 1);
    assert_int_equal(heartbeat_confirmed_us(bench->heartbeat, OTHER_ID), 0);
}

static void answers_to_an_earlier_lead_never_count(void **state)
{
    struct bench *bench = *state;
    for (int i = 0; i < 50; i++) {
        heartbeat_lead(bench->heartbeat, EPOCH);
        connect_as_follower(bench, EPOCH);
        expect(bench, CALL, EPOCH, 1);
        say(bench, ANSWER, EPOCH, 1);
        heartbeat_lead(bench->heartbeat, EPOCH);
        wait_for_end(bench);
        assert_int_equal(heartbeat_confirmed_us(bench->heartbeat, OTHER_ID), 0);
    }
    connect_as_follower(bench, EPOCH - 1);
    assert_int_equal(wait_for_end(bench), 0);
}

static void accept_as_leader(struct bench *bench, int listener)
{
    static const char request[] = "*2\r\n$9\r\nWEIR.PEER\r\n$9\r\nheartbeat\r\n";
    char heard[sizeof request] = "";
    int descriptor = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, -1);
    assert_int_equal(read(descriptor, heard, sizeof heard), strlen(request));
    assert_string_equal(heard, request);
    assert_int_equal(write(descriptor, "+OK\r\n", 5), 5);
    adopt(bench, descriptor);
    expect(bench, HELLO, OWN_ID, EPOCH);
}

static void a_follower_answers_only_what_it_has_put_on_record(void **state)
{
    struct bench *bench = *state;
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 8), 0);
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    heartbeat_follow(bench->heartbeat, &(struct node_address){"127.0.0.1", ntohs(address.sin_port)},
                     EPOCH);

    accept_as_leader(bench, listener);
    say(bench, CALL, EPOCH - 1, 1);
    assert_int_equal(wait_for_end(bench), 0);
    assert_int_equal(heartbeat_answered_us(bench->heartbeat), 0);

    accept_as_leader(bench, listener);
    int64_t before_us = now_us();
    say(bench, CALL, EPOCH, 1);
    expect(bench, ANSWER, EPOCH, 1);
    heartbeat_rest(bench->heartbeat);
    int64_t answered_us = heartbeat_answered_us(bench->heartbeat);
    assert_in_range(answered_us, before_us, now_us());
    say(bench, CALL, EPOCH, 2);
    assert_int_equal(wait_for_end(bench), 0);
    assert_int_equal(heartbeat_answered_us(bench->heartbeat), answered_us);
    close(listener);
}

#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    alarm(60);
    const struct CMUnitTest tests[] = {
        BENCH_TEST(a_late_answer_is_worth_the_time_of_its_heartbeat),
        BENCH_TEST(answers_to_an_earlier_lead_never_count),
        BENCH_TEST(a_follower_answers_only_what_it_has_put_on_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
