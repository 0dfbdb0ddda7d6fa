#include "tests/unit/support/test.h"

#include "broker/resp/outbox.h"

static void add_reply(struct outbox *outbox, struct slice bytes)
{
    outbox_commit(outbox, slice_write(outbox_reserve(outbox, bytes.size), bytes));
}

/* Sends up to `limit` bytes into `wire`. */
static void send_some(struct outbox *outbox, size_t limit, struct buffer *wire)
{
    struct range ranges[8];
    size_t sent = 0;
    for (size_t i = 0, count = outbox_peek(outbox, ranges, COUNT_OF(ranges)); i < count; i++) {
        size_t size = MIN_OF(ranges[i].size, limit - sent);
        buffer_append(wire, (struct slice){ranges[i].blob->data + ranges[i].offset, size});
        sent += size;
    }
    outbox_consume(outbox, sent);
}

static void bytes_leave_in_order_and_only_once_committed(void **state UNUSED)
{
    enum { SOURCE_BYTES = 100000, STEPS = 5000 };
    struct random random = test_random();
    atomic_size_t meter = 0;
    struct outbox outbox = {.meter = &meter};
    struct blob *source = blob_new(SOURCE_BYTES, &meter);
    for (size_t i = 0; i < SOURCE_BYTES; i++)
        source->data[i] = (char)random_next(&random);

    struct buffer queued = {0}, wire = {0};
    size_t held_from[STEPS + 2] = {0}; /* by log position */
    uint64_t position = 0, committed = 0;
    size_t shared_end = 0;
    for (int step = 0; step < STEPS; step++) {
        size_t size = 1 + random_below(&random, random_below(&random, 20) ? 100 : 40000);
        size_t before = queued.end;
        switch (random_below(&random, 6)) {
        case 0:
            add_reply(&outbox, (struct slice){source->data, size});
            buffer_append(&queued, (struct slice){source->data, size});
            break;
        case 1:
            shared_end = shared_end + size > SOURCE_BYTES ? 0 : shared_end;
            outbox_share(&outbox, source, source->data + shared_end, size);
            buffer_append(&queued, (struct slice){source->data + shared_end, size});
            shared_end += size;
            break;
        case 2:
            held_from[++position] = before;
            outbox_hold(&outbox, before, position);
            break;
        case 3:
            committed += random_below(&random, position - committed + 1);
            outbox_release(&outbox, committed);
            break;
        case 4:
            add_reply(&outbox, (struct slice){source->data, size});
            outbox_truncate(&outbox, before);
            break;
        default:
            send_some(&outbox, size * 4, &wire);
        }
        size_t released = committed < position ? held_from[committed + 1] : queued.end;
        assert_int_equal(wire.end + outbox_sendable(&outbox), released);
        assert_true(outbox_pinned(&outbox) >= queued.end - wire.end);
    }
    outbox_release(&outbox, position);
    while (outbox_sendable(&outbox) > 0)
        send_some(&outbox, SIZE_MAX, &wire);
    assert_slice_equal(buffer_slice(&wire), buffer_slice(&queued));

    blob_unref(source);
    assert_int_equal(meter, 0);
    assert_int_equal(outbox_pinned(&outbox), 0);
    buffer_close(&queued);
    buffer_close(&wire);
}

static void a_cut_keeps_only_the_rest_of_what_is_being_sent(void **state UNUSED)
{
    atomic_size_t meter = 0;
    struct outbox outbox = {.meter = &meter};
    struct blob *frames = blob_new(16, &meter);
    slice_write(frames->data, SLICE("first.--second."));
    outbox_share(&outbox, frames, frames->data, 6);
    outbox_share(&outbox, frames, frames->data + 8, 7);
    add_reply(&outbox, SLICE("reply."));
    blob_unref(frames);

    struct buffer wire = {0};
    send_some(&outbox, 2, &wire);
    outbox_cut(&outbox);
    send_some(&outbox, SIZE_MAX, &wire);
    assert_slice_equal(buffer_slice(&wire), SLICE("first."));
    assert_int_equal(meter, 0);
    buffer_close(&wire);
}

static void closing_in_mid_send_frees_everything(void **state UNUSED)
{
    atomic_size_t meter = 0;
    struct outbox outbox = {.meter = &meter};
    add_reply(&outbox, SLICE("reply."));
    outbox_consume(&outbox, 2);
    outbox_hold(&outbox, 6, 1);
    outbox_close(&outbox);
    assert_int_equal(meter, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_leave_in_order_and_only_once_committed),
        cmocka_unit_test(a_cut_keeps_only_the_rest_of_what_is_being_sent),
        cmocka_unit_test(closing_in_mid_send_frees_everything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
