/* WebSocket frames, as a server sends them (RFC 6455).
 *
 * A long message is cut into fragments, so that no frame is above FRAME_MAX_BYTES. Writes are made
 * of whole frames: a pong or a close can then go between any two, and libwebsockets, which copies
 * whatever a socket does not take, never copies more than that for a stalled subscriber. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"

enum {
    FRAME_MAX_BYTES = 64 * 1024,
    FRAME_TEXT_OFFSET = 4,
    FRAME_CONTROL_MAX_BYTES = 127,
};

#define FRAME_PING "\x89\x01?"

/* The room that a message with that much text needs. */
size_t frame_room(size_t text_size);

/* Turns the text that runs from `out` + FRAME_TEXT_OFFSET to `text_end` into a message that begins
 * at `out`, and returns its end. */
char *frame_seal(char *out, const char *text_end);

/* Writes a close frame and returns its end. */
char *frame_write_close(char *out, uint16_t code, struct slice reason);

/* The size of the first message in `frames`. `beginning` is the text of its first fragment. */
size_t frame_read_message(struct slice frames, struct slice *beginning);

/* The size of as many of `frames`, from the first on, as fit in FRAME_MAX_BYTES. */
size_t frame_run(struct slice frames);
