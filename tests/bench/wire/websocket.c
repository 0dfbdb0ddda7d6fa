#include "tests/bench/wire/websocket.h"

#include <assert.h>

#include "tests/bench/wire/resp.h"

enum {
    FINAL_BIT = 0x80,
    OPCODE_BITS = 0x0f,
    MASK_BIT = 0x80,
    SIZE_IN_2_BYTES = 126,
    SIZE_IN_8_BYTES = 127,
};

void websocket_connect(struct connection *connection, int port)
{
    connection_open(connection, port);
    buffer_printf(&connection->output,
                  "GET /ws HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nUpgrade: websocket\r\n"
                  "Connection: Upgrade\r\nSec-WebSocket-Key: d2Vpci1iZW5jaC1ub25jZQ==\r\n"
                  "Sec-WebSocket-Version: 13\r\n\r\n",
                  port);
}

bool websocket_take_upgrade(struct connection *connection, struct slice *in)
{
    const char *end = memmem(in->data, in->size, "\r\n\r\n", 4);
    if (!end)
        return false;
    struct slice accepted = SLICE("HTTP/1.1 101");
    if (in->size < accepted.size || memcmp(in->data, accepted.data, accepted.size) != 0)
        fail_unexpected("a WebSocket upgrade", *in);
    *in = slice_skip(*in, end + 4 - in->data);
    connection->is_websocket = true;
    return true;
}

void websocket_open(struct connection *connection, int port)
{
    websocket_connect(connection, port);
    struct slice in;
    do {
        connection_exchange(connection);
        in = buffer_slice(&connection->input);
    } while (!websocket_take_upgrade(connection, &in));
    buffer_consume(&connection->input, buffer_size(&connection->input) - in.size);
}

void websocket_put(struct connection *connection, enum opcode opcode, struct slice data)
{
    static const unsigned char mask[4] = {0x1f, 0x8b, 0x42, 0xd6};
    assert(data.size < SIZE_IN_2_BYTES);
    unsigned char *frame = buffer_extend(&connection->output, 2 + sizeof mask + data.size);
    frame[0] = FINAL_BIT | opcode;
    frame[1] = MASK_BIT | data.size;
    memcpy(frame + 2, mask, sizeof mask);
    for (size_t i = 0; i < data.size; i++)
        frame[2 + sizeof mask + i] = data.data[i] ^ mask[i % sizeof mask];
}

bool websocket_take(struct connection *connection, struct slice *in, struct slice *data)
{
    const unsigned char *frame = (const unsigned char *)in->data;
    if (in->size < 2)
        return false;
    int opcode = frame[0] & OPCODE_BITS;
    if (opcode == OPCODE_CLOSE || frame[1] & MASK_BIT)
        fail_unexpected("an unmasked frame other than a close", *in);

    size_t size = frame[1], header_size = 2;
    if (size >= SIZE_IN_2_BYTES) {
        header_size += size == SIZE_IN_8_BYTES ? 8 : 2;
        if (in->size < header_size)
            return false;
        size = 0;
        for (size_t i = 2; i < header_size; i++)
            size = size << 8 | frame[i];
    }
    if (in->size - header_size < size)
        return false;
    *data = (struct slice){in->data + header_size, size};
    *in = slice_skip(*in, header_size + size);

    if (opcode == OPCODE_PING) {
        websocket_put(connection, OPCODE_PONG, *data);
        connection_flush(connection);
    }
    if (opcode >= OPCODE_PING)
        data->size = 0;
    return true;
}
