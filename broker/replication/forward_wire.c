#include "broker/replication/forward_wire.h"

#include <assert.h>

#include "store/base/varint.h"

#define RECEIVED_PER_TURN_BYTES MIB

enum { TICK_US = 100000, PING_US = 1000000, SILENCE_MAX_US = 10000000, NUMBERS_MAX = 5 };

static void queue_wake(void *context)
{
    struct forward_wire *wire = context;
    chain_append(&wire->broker->early, &wire->wake.link);
}

static void tick(struct timer *timer)
{
    queue_wake(CONTAINER_OF(timer, struct forward_wire, tick));
}

void forward_wire_serve_soon(struct forward_wire *wire)
{
    if (!wire->tick.due_us)
        timer_start(&wire->broker->timers, &wire->tick, wire->broker->steady_us + TICK_US);
}

static void flush(struct task *task)
{
    struct forward_wire *wire = CONTAINER_OF(task, struct forward_wire, flush);
    bool was_full = forward_wire_is_full(wire);
    peer_link_flush(wire->link);
    if (was_full && !forward_wire_is_full(wire))
        queue_wake(wire);
}

static void wake(struct task *task)
{
    struct forward_wire *wire = CONTAINER_OF(task, struct forward_wire, wake);
    struct broker *broker = wire->broker;
    if (wire->link) {
        if (broker->steady_us - wire->pinged_us >= PING_US) {
            wire->pinged_us = broker->steady_us;
            forward_wire_send(wire, FORWARD_PING, NULL, 0, SLICE(""));
        }
        chain_append(&broker->after_flush, &wire->flush.link);
        forward_wire_serve_soon(wire);
    }
    wire->received_bytes = 0;
    if (broker->current) /* a slow script is halfway through */
        queue_wake(wire);
    else
        wire->serve(wire);
}

void forward_wire_init(struct forward_wire *wire, struct broker *broker,
                       void (*serve)(struct forward_wire *wire))
{
    *wire = (struct forward_wire){broker, .serve = serve, .wake.run = wake, .flush.run = flush,
                                  .tick.fire = tick};
}

struct peer_link_options forward_wire_open(struct forward_wire *wire, struct event_base *base)
{
    wire->heard_us = wire->broker->steady_us;
    wire->pinged_us = wire->heard_us - PING_US;
    queue_wake(wire);
    return (struct peer_link_options){base, SIZE_MAX, queue_wake, wire};
}

void forward_wire_close(struct forward_wire *wire)
{
    if (wire->link)
        peer_link_flush(wire->link);
    peer_link_free(wire->link);
    wire->link = NULL;
    link_remove(&wire->wake.link);
    link_remove(&wire->flush.link);
    timer_stop(&wire->broker->timers, &wire->tick);
}

bool forward_wire_receive(struct forward_wire *wire, struct peer_frame *frame)
{
    if (wire->received_bytes >= RECEIVED_PER_TURN_BYTES) {
        queue_wake(wire);
        return false;
    }
    if (!peer_link_receive(wire->link, frame))
        return false;
    wire->heard_us = wire->broker->steady_us;
    wire->received_bytes += KIB + frame->body.size;
    return true;
}

const char *forward_wire_failure(const struct forward_wire *wire)
{
    if (wire->received_bytes >= RECEIVED_PER_TURN_BYTES)
        return NULL;
    return wire->broker->steady_us - wire->heard_us > SILENCE_MAX_US
               ? "it has fallen silent"
               : peer_link_failure(wire->link);
}

void forward_wire_send(struct forward_wire *wire, enum forward_frame type, const uint64_t *numbers,
                       size_t count, struct slice rest)
{
    assert(count <= NUMBERS_MAX);
    char head[NUMBERS_MAX * VARINT_MAX_BYTES] = "", *end = head;
    for (size_t i = 0; i < count; i++)
        end = varint_write(end, numbers[i]);
    peer_link_send(wire->link, type, (struct slice){head, (size_t)(end - head)}, rest);
    chain_append(&wire->broker->after_flush, &wire->flush.link);
}

void forward_put_number(struct buffer *out, uint64_t number)
{
    buffer_commit(out, varint_write(buffer_reserve(out, VARINT_MAX_BYTES), number));
}

void forward_put_string(struct buffer *out, struct slice string)
{
    forward_put_number(out, string.size);
    buffer_append(out, string);
}

bool forward_take_numbers(struct slice *body, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!varint_take(body, &numbers[i]))
            return false;
    return true;
}
