/* Links on socket pairs, with the test between them where it needs to be. */
#include "broker/replication/peer_link.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/unit/support/test.h"

struct end {
    struct peer_link *link;
    int far; /* the socket's other end */
    int notices;
};

static void count_notice(void *context)
{
    ((struct end *)context)->notices++;
}

static void end_open(struct end *end, struct event_base *base, size_t frame_max_bytes)
{
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets), 0);
    struct peer_link_options options = {base, frame_max_bytes, count_notice, end};
    *end = (struct end){peer_link_adopt(&options, (struct conduit){.descriptor = sockets[0]}),
                        .far = sockets[1]};
}

static void end_close(struct end *end)
{
    peer_link_free(end->link);
    close(end->far);
}

static void poll_once(struct event_base *base)
{
    event_base_loop(base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

static void feed(struct event_base *base, struct end *end, const char *bytes, size_t size)
{
    assert_int_equal(write(end->far, bytes, size), size);
    poll_once(base);
}

static const char *const bodies[] = {"first", "", "the third"};

enum { HEADER_BYTES = 13, SAMPLE_BYTES = 3 * HEADER_BYTES + 14 };

static void write_sample(struct event_base *base, char sample[SAMPLE_BYTES])
{
    struct end sender;
    end_open(&sender, base, 0);
    peer_link_send(sender.link, 0, SLICE("fir"), SLICE("st"));
    peer_link_send(sender.link, 1, SLICE(""), SLICE(""));
    peer_link_send(sender.link, 2, SLICE(""), SLICE("the third"));
    assert_int_equal(peer_link_unsent(sender.link), SAMPLE_BYTES);
    peer_link_flush(sender.link);
    assert_int_equal(read(sender.far, sample, SAMPLE_BYTES), SAMPLE_BYTES);
    end_close(&sender);
}

/* Returns how many of the sample's frames have come by now. */
static size_t receive_sample(struct end *end, size_t count)
{
    for (struct peer_frame frame; peer_link_receive(end->link, &frame); count++) {
        assert_int_equal(frame.type, count);
        assert_slice_equal(frame.body, slice_of(bodies[count % COUNT_OF(bodies)]));
    }
    return count;
}

static void frames_arrive_however_they_are_split(void **state)
{
    char sample[SAMPLE_BYTES];
    write_sample(*state, sample);
    for (size_t first = 0; first <= SAMPLE_BYTES; first++) {
        for (size_t second = first; second <= SAMPLE_BYTES; second++) {
            const size_t cuts[] = {0, first, second, SAMPLE_BYTES};
            struct end end;
            end_open(&end, *state, 16);
            size_t count = 0;
            for (size_t i = 1; i < COUNT_OF(cuts); i++) {
                feed(*state, &end, sample + cuts[i - 1], cuts[i] - cuts[i - 1]);
                count = receive_sample(&end, count);
            }
            assert_int_equal(count, 3);
            assert_null(peer_link_failure(end.link));
            end_close(&end);
        }
    }
}

static void no_frame_with_a_flipped_bit_is_received(void **state)
{
    char sample[SAMPLE_BYTES];
    for (size_t bit = 0; bit < (size_t)8 * (HEADER_BYTES + 5); bit++) {
        write_sample(*state, sample);
        sample[bit / 8] = (char)(sample[bit / 8] ^ 1 << bit % 8);
        struct end end;
        end_open(&end, *state, 16);
        feed(*state, &end, sample, SAMPLE_BYTES);
        assert_int_equal(receive_sample(&end, 0), 0);
        assert_non_null(peer_link_failure(end.link));
        end_close(&end);
    }
}

static void last_words_are_received_after_a_failed_write(void **state)
{
    char sample[SAMPLE_BYTES];
    write_sample(*state, sample);
    struct end end;
    end_open(&end, *state, 16);
    assert_int_equal(write(end.far, sample, SAMPLE_BYTES), SAMPLE_BYTES);
    shutdown(end.far, SHUT_RDWR);
    peer_link_send(end.link, 0, SLICE(""), SLICE(""));
    peer_link_flush(end.link);
    assert_string_equal(peer_link_failure(end.link), "Broken pipe");
    assert_int_equal(receive_sample(&end, 0), 3);
    end_close(&end);
}

static void input_is_announced_once_until_it_has_been_taken(void **state)
{
    char sample[SAMPLE_BYTES];
    write_sample(*state, sample);
    struct end end;
    end_open(&end, *state, 16);
    for (size_t i = 0; i < SAMPLE_BYTES - 1; i++)
        feed(*state, &end, sample + i, 1);
    assert_int_equal(end.notices, 1);
    assert_int_equal(receive_sample(&end, 0), 2);
    feed(*state, &end, sample + SAMPLE_BYTES - 1, 1);
    assert_int_equal(end.notices, 2);
    assert_int_equal(receive_sample(&end, 2), 3);
    end_close(&end);
}

static void frames_of_any_size_survive_a_long_queue_and_leave_no_memory(void **state)
{
    enum { FRAMES = 600, SOURCE_BYTES = 3 << 20 };
    struct random random = test_random();
    char *source = memory_alloc(SOURCE_BYTES);
    for (size_t i = 0; i < SOURCE_BYTES; i++)
        source[i] = (char)random_below(&random, 256);
    size_t used_before = memory_used();
    struct end sender;
    end_open(&sender, *state, 0);
    struct peer_link *receiver =
        peer_link_adopt(&(struct peer_link_options){*state, .frame_max_bytes = SIZE_MAX},
                        (struct conduit){.descriptor = sender.far});
    struct slice sent[FRAMES];
    for (size_t sent_count = 0, count = 0; count < FRAMES;) {
        for (size_t burst = random_below(&random, 40); burst > 0 && sent_count < FRAMES; burst--) {
            size_t size = random_below(&random, (size_t)1 << random_below(&random, 22));
            sent[sent_count] = (struct slice){source + random_below(&random, MIB), size};
            peer_link_send(sender.link, 0, SLICE(""), sent[sent_count++]);
        }
        for (size_t turns = random_below(&random, 40); turns > 0; turns--) {
            peer_link_flush(sender.link);
            poll_once(*state);
            for (struct peer_frame frame; peer_link_receive(receiver, &frame); count++)
                assert_true(count < sent_count && slice_equal(frame.body, sent[count]));
            assert_null(peer_link_failure(receiver));
        }
    }
    assert_int_equal(peer_link_unsent(sender.link), 0);
    event_base_loopexit(*state, &(struct timeval){1, 100000});
    event_base_dispatch(*state);
    assert_true(memory_used() < used_before + 512 * KIB);
    peer_link_free(receiver);
    peer_link_free(sender.link);
    free(source);
}

static int set_up(void **state)
{
    *state = event_base_new();
    return 0;
}

static int tear_down(void **state)
{
    event_base_free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_arrive_however_they_are_split),
        cmocka_unit_test(no_frame_with_a_flipped_bit_is_received),
        cmocka_unit_test(last_words_are_received_after_a_failed_write),
        cmocka_unit_test(input_is_announced_once_until_it_has_been_taken),
        cmocka_unit_test(frames_of_any_size_survive_a_long_queue_and_leave_no_memory),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
