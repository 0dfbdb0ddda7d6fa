/* The request parser. An input is | options 1 | seed of the cuts 1 | what a client sends |.
 * However that is cut, the same requests must come out, and each must survive being quoted. */
#include <assert.h>
#include <stdlib.h>

#include "broker/resp/request.h"
#include "broker/resp/words.h"
#include "store/base/memory.h"
#include "store/base/random.h"
#include "tests/fuzz/fuzz.h"

enum {
    OPTION_IS_STRANGER = 1,
    OPTION_SHORT_BULKS = 2,
    OPTION_LONG_LINE = 0xf8, /* all of these: spaces go first, nearly up to the limit of a line */
};

enum { HEADER_BYTES = 2, SHORT_BULK_BYTES = 12, LEFT_OF_LINE_BYTES = 16 };

static void check_quoting(const struct request *request)
{
    struct buffer line = {0}, words = {0};
    for (size_t i = 0; i < request->argc; i++) {
        words_append_quoted(&line, request->argv[i]);
        buffer_append(&line, SLICE(" "));
    }
    bool is_split = words_split(line.data, buffer_size(&line), &words);
    assert(is_split && BUFFER_COUNT(&words, struct slice) == request->argc);
    const struct slice *again = buffer_begin(&words);
    for (size_t i = 0; i < request->argc; i++)
        assert(slice_equal(again[i], request->argv[i]));
    buffer_close(&line);
    buffer_close(&words);
}

static void note_request(struct buffer *notes, const struct request *request, bool checks_quoting)
{
    *BUFFER_PUSH(notes, char) = '*';
    buffer_append(notes, (struct slice){(const char *)&request->size, sizeof request->size});
    for (size_t i = 0; i < request->argc; i++) {
        struct slice word = request->argv[i];
        buffer_append(notes, (struct slice){(const char *)&word.size, sizeof word.size});
        buffer_append(notes, word);
    }
    if (checks_quoting && request->argc > 0)
        check_quoting(request);
}

/* Each read brings up to `most_step` bytes, after the `arrived` of the first. */
static struct buffer read_in_steps(struct slice input, struct request_limits limits, size_t arrived,
                                   size_t most_step, struct random random)
{
    struct buffer notes = {0};
    struct request request = {0};
    struct request_progress progress = {0};
    enum request_status status = REQUEST_INCOMPLETE;
    for (size_t taken = 0; status == REQUEST_INCOMPLETE && arrived < input.size;) {
        arrived += most_step - random_below(&random, most_step / 2 + 1);
        arrived = MIN_OF(arrived, input.size);
        /* A copy of its own, so that the sanitizer sees a read past the end or of an earlier one.
         */
        struct slice unread = {input.data + taken, arrived - taken};
        char *copy = memory_alloc(unread.size);
        slice_write(copy, unread);
        for (unread.data = copy; unread.size; unread = slice_skip(unread, request.size)) {
            status = request_parse(&request, &progress, unread, limits);
            if (status != REQUEST_COMPLETE)
                break;
            assert(request.size > 0 && request.size <= unread.size);
            note_request(&notes, &request, most_step == 1);
            taken += request.size;
            status = REQUEST_INCOMPLETE;
        }
        free(copy);
    }
    assert(status != REQUEST_BROKEN || !strpbrk(request.error, "\r\n"));
    *BUFFER_PUSH(&notes, char) = (char)status;
    request_close(&request);
    return notes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= HEADER_BYTES)
        return 0;
    struct request_limits limits = {data[0] & OPTION_SHORT_BULKS ? SHORT_BULK_BYTES : GIB,
                                    !(data[0] & OPTION_IS_STRANGER)};
    size_t spaces = data[0] >= OPTION_LONG_LINE ? INLINE_MAX_BYTES - LEFT_OF_LINE_BYTES : 0;
    struct buffer sent = {0};
    memset(buffer_extend(&sent, spaces), ' ', spaces);
    buffer_append(&sent, (struct slice){(const char *)data + HEADER_BYTES, size - HEADER_BYTES});
    struct slice input = buffer_slice(&sent);
    struct random random = {data[1]};
    struct buffer whole = read_in_steps(input, limits, input.size - 1, 1, random);
    const size_t steps[] = {1, 2 + data[1] % 64};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct buffer cut = read_in_steps(input, limits, spaces, steps[i], random);
        assert(slice_equal(buffer_slice(&whole), buffer_slice(&cut)));
        buffer_close(&cut);
    }
    buffer_close(&whole);
    buffer_close(&sent);
    return 0;
}
