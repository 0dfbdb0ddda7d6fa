#include "gateway/frame.h"

#include <assert.h>

#include "store/base/util.h"

/* | final, opcode | size < 126 | text...
 * | final, opcode | 126 | size, 16 bits | text... */
enum { FINAL = 0x80, OPCODE_CONTINUATION = 0, OPCODE_TEXT = 1, OPCODE_CLOSE = 8 };
enum { SHORT_HEADER = 2, LONG_HEADER = FRAME_TEXT_OFFSET, LONG_SIZE_MARK = 126 };
enum { FRAGMENT_BYTES = FRAME_MAX_BYTES - LONG_HEADER };

static size_t fragment_count(size_t text_size)
{
    return text_size ? (text_size - 1) / FRAGMENT_BYTES + 1 : 1;
}

static char *write_16_bits(char *out, size_t value)
{
    *out++ = (char)(value >> 8);
    *out++ = (char)value;
    return out;
}

/* `text` may overlap the frame. */
static char *write_frame(char *out, unsigned first_byte, struct slice text)
{
    bool is_short = text.size < LONG_SIZE_MARK;
    char *body = out + (is_short ? SHORT_HEADER : LONG_HEADER);
    if (body != text.data)
        memmove(body, text.data, text.size);
    out[0] = (char)first_byte;
    out[1] = (char)(is_short ? text.size : LONG_SIZE_MARK);
    if (!is_short)
        write_16_bits(out + SHORT_HEADER, text.size);
    return body + text.size;
}

size_t frame_room(size_t text_size)
{
    return text_size + fragment_count(text_size) * LONG_HEADER;
}

char *frame_seal(char *out, const char *text_end)
{
    const char *text = out + FRAME_TEXT_OFFSET;
    size_t size = (size_t)(text_end - text);
    char *end = NULL;
    /* Last first, since each fragment moves up to make room for the headers before it. */
    for (size_t i = fragment_count(size); i-- > 0;) {
        struct slice fragment = {text + i * FRAGMENT_BYTES, size - i * FRAGMENT_BYTES};
        unsigned first_byte = (end ? 0 : FINAL) | (i ? OPCODE_CONTINUATION : OPCODE_TEXT);
        char *frame_end = write_frame(out + i * FRAME_MAX_BYTES, first_byte, fragment);
        end = end ? end : frame_end;
        size -= fragment.size;
    }
    return end;
}

char *frame_write_close(char *out, uint16_t code, struct slice reason)
{
    char *body = out + SHORT_HEADER;
    assert(SHORT_HEADER + sizeof code + reason.size <= FRAME_CONTROL_MAX_BYTES);
    slice_write(write_16_bits(body, code), reason);
    return write_frame(out, FINAL | OPCODE_CLOSE, (struct slice){body, sizeof code + reason.size});
}

static struct slice frame_text(const char *frame)
{
    const uint8_t *header = (const uint8_t *)frame;
    return header[1] < LONG_SIZE_MARK
               ? (struct slice){frame + SHORT_HEADER, header[1]}
               : (struct slice){frame + LONG_HEADER, (size_t)header[2] << 8 | header[3]};
}

static size_t frame_size(const char *frame)
{
    struct slice text = frame_text(frame);
    return (size_t)(text.data - frame) + text.size;
}

size_t frame_read_message(struct slice frames, struct slice *beginning)
{
    *beginning = frame_text(frames.data);
    size_t last = 0;
    while (!(frames.data[last] & FINAL))
        last += frame_size(frames.data + last);
    return last + frame_size(frames.data + last);
}

size_t frame_run(struct slice frames)
{
    if (frames.size <= FRAME_MAX_BYTES)
        return frames.size;
    for (size_t run = 0;;) {
        size_t size = frame_size(frames.data + run);
        if (run + size > FRAME_MAX_BYTES)
            return run;
        run += size;
    }
}
