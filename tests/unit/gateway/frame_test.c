#include "gateway/frame.h"

#include "store/base/buffer.h"
#include "tests/unit/support/test.h"

static void append_message(struct buffer *frames, struct slice text)
{
    char *out = buffer_reserve(frames, frame_room(text.size));
    char *end = frame_seal(out, slice_write(out + FRAME_TEXT_OFFSET, text));
    assert_true(end <= out + frame_room(text.size));
    buffer_commit(frames, end);
}

static void a_short_message_and_a_close_are_one_frame_each(UNUSED void **state)
{
    struct buffer frames = {0};
    append_message(&frames, SLICE("Hello"));
    assert_slice_equal(buffer_slice(&frames), SLICE("\x81\x05Hello"));
    char *out = buffer_reserve(&frames, FRAME_CONTROL_MAX_BYTES);
    buffer_commit(&frames, frame_write_close(out, 1001, SLICE("going")));
    assert_slice_equal(buffer_slice(&frames), SLICE("\x81\x05Hello\x88\x07\x03\xe9going"));
    buffer_close(&frames);
}

/* Appends the text of a run of whole frames, and a newline wherever a message ends. */
static void read_run(struct slice run, struct buffer *lines)
{
    while (run.size) {
        const uint8_t *header = (const uint8_t *)run.data;
        size_t header_size = header[1] == 126 ? 4 : 2;
        size_t size = header[1] == 126 ? (size_t)(header[2] << 8 | header[3]) : header[1];
        bool begins_message = !lines->end || lines->data[lines->end - 1] == '\n';
        assert_int_equal(header[0] & 0x7f, begins_message);
        assert_true(header_size + size <= run.size);
        buffer_append(lines, (struct slice){run.data + header_size, size});
        if (header[0] & 0x80)
            buffer_append(lines, SLICE("\n"));
        run = slice_skip(run, header_size + size);
    }
}

static void runs_hold_whole_frames_that_join_into_the_messages(UNUSED void **state)
{
    static const size_t sizes_near[] = {0, 120, 5000, FRAME_MAX_BYTES - 10,
                                        2 * FRAME_MAX_BYTES - 14};
    struct random random = test_random();
    struct buffer frames = {0}, sent = {0}, received = {0};
    for (int round = 0; round < 300; round++) {
        size_t size = sizes_near[random_below(&random, COUNT_OF(sizes_near))];
        size += random_below(&random, 12);
        char *text = buffer_extend(&sent, size + 1);
        for (size_t i = 0; i < size; i++)
            text[i] = (char)('a' + random_below(&random, 26));
        text[size] = '\n';
        append_message(&frames, (struct slice){text, size});
    }
    while (buffer_size(&frames)) {
        size_t size = frame_run(buffer_slice(&frames));
        assert_in_range(size, 1, FRAME_MAX_BYTES);
        read_run((struct slice){buffer_begin(&frames), size}, &received);
        buffer_consume(&frames, size);
    }
    assert_slice_equal(buffer_slice(&received), buffer_slice(&sent));
    buffer_close(&sent);
    buffer_close(&received);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_message_and_a_close_are_one_frame_each),
        cmocka_unit_test(runs_hold_whole_frames_that_join_into_the_messages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
