#include "broker/net/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/base/memory.h"

#define SMALL_BYTES (4 * KIB)
#define LARGE_BYTES (64 * KIB)
#define READ_MAX_BYTES (256 * KIB)
/* A long queue is many pieces, so that it never has to be moved. */
#define PIECE_BYTES (256 * KIB)

enum { PIECES_PER_WRITE = 16, TRIM_SECONDS = 1 };

struct wire {
    struct wire_options options;
    struct dial *dial;
    struct conduit conduit;
    struct event *read_event, *write_event; /* NULL until it is connected */
    struct event *trim_event;
    char *failure;

    struct buffer input;
    size_t read_bytes;
    bool may_have_input, has_input_ended;

    struct buffer pieces; /* of struct buffer: the queue before `tail` */
    size_t piece_bytes;
    struct buffer tail;
    bool is_full, will_trim;
};

static void notify(const struct wire *wire)
{
    if (wire->options.notify)
        wire->options.notify(wire->options.context);
}

/* Memory. */

static void trim_later(struct wire *wire)
{
    if (wire->will_trim || wire->input.capacity + wire->tail.capacity <= 4 * SMALL_BYTES)
        return;
    wire->will_trim = true;
    evtimer_add(wire->trim_event, &(struct timeval){.tv_sec = TRIM_SECONDS});
}

static void on_trim(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct wire *wire = context;
    if (buffer_size(&wire->input) == 0) {
        buffer_close(&wire->input);
        wire->read_bytes = SMALL_BYTES;
    }
    if (buffer_size(&wire->tail) == 0)
        buffer_close(&wire->tail);
    wire->will_trim = false;
    trim_later(wire);
}

/* Failure. */

static void drop_sent(struct wire *wire, size_t size)
{
    while (size > 0 && wire->piece_bytes > 0) {
        struct buffer *piece = buffer_begin(&wire->pieces);
        size_t part = MIN_OF(size, buffer_size(piece));
        size -= part;
        wire->piece_bytes -= part;
        buffer_consume(piece, part);
        if (!piece->data)
            buffer_consume(&wire->pieces, sizeof *piece);
    }
    wire->tail.start += size;
    if (buffer_size(&wire->tail) == 0)
        buffer_clear(&wire->tail);
}

static size_t queued_bytes(const struct wire *wire)
{
    return wire->piece_bytes + buffer_size(&wire->tail);
}

static void fail(struct wire *wire, const char *cause)
{
    if (!wire->failure)
        wire->failure = memory_text(slice_of(cause));
    drop_sent(wire, queued_bytes(wire));
}

/* Call straight after the transfer, which must have begun with errno at 0. */
static void fail_from_errno(struct wire *wire)
{
    fail(wire, errno && errno != EAGAIN ? strerror(errno) : "the TLS connection broke");
}

static void end_input(struct wire *wire)
{
    wire->has_input_ended = true;
    if (wire->read_event)
        event_del(wire->read_event);
}

void wire_break(struct wire *wire, const char *format, ...)
{
    struct buffer cause = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&cause, format, arguments);
    va_end(arguments);
    fail(wire, cause.data);
    buffer_close(&cause);
    if (wire->dial)
        dial_cancel(wire->dial);
    wire->dial = NULL;
    end_input(wire);
    buffer_clear(&wire->input);
}

const char *wire_failure(const struct wire *wire)
{
    return wire->failure;
}

/* Input. */

/* The socket stays watched while the owner keeps up, which saves two system calls a message. */
static void on_readable(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct wire *wire = context;
    if (wire->may_have_input) {
        event_del(wire->read_event);
        return;
    }
    wire->may_have_input = true;
    notify(wire);
}

static void wait_for_room(struct wire *wire)
{
    wire->is_full = true;
    event_add(wire->write_event, NULL);
}

static void wait_for_input(struct wire *wire)
{
    wire->may_have_input = false;
    if (conduit_read_needs_room(&wire->conduit)) {
        event_del(wire->read_event);
        wait_for_room(wire);
    } else {
        event_add(wire->read_event, NULL);
    }
}

/* A read ends with a large message, so that no part of the next has to be moved. Memory follows
 * what has arrived, and not what has been announced. */
static size_t read_size(const struct wire *wire, size_t missing_bytes)
{
    if (missing_bytes < LARGE_BYTES)
        return wire->read_bytes;
    size_t spare = wire->input.capacity - wire->input.end;
    return MIN_OF(missing_bytes, spare >= LARGE_BYTES ? spare : READ_MAX_BYTES);
}

bool wire_read(struct wire *wire, size_t missing_bytes)
{
    /* After a failed write, the peer's last words may be waiting unannounced. */
    if (!wire->read_event || wire->has_input_ended || !(wire->may_have_input || wire->failure))
        return false;
    if (buffer_size(&wire->input) == 0)
        buffer_clear(&wire->input);
    size_t capacity = read_size(wire, missing_bytes);
    char *room = buffer_reserve(&wire->input, capacity);
    trim_later(wire);
    errno = 0;
    ssize_t size = conduit_read(&wire->conduit, room, capacity);
    if (size == 0 || size == CONDUIT_BROKEN) {
        if (size == 0)
            fail(wire, "it closed the connection");
        else
            fail_from_errno(wire);
        end_input(wire);
        return false;
    }
    if (size == (ssize_t)capacity)
        wire->read_bytes = MIN_OF(4 * wire->read_bytes, READ_MAX_BYTES);
    else if (!conduit_has_input(&wire->conduit))
        wait_for_input(wire);
    wire->input.end += (size_t)MAX_OF(size, 0);
    return size > 0;
}

struct slice wire_input(const struct wire *wire)
{
    return buffer_slice(&wire->input);
}

void wire_consume(struct wire *wire, size_t size)
{
    wire->input.start += MIN_OF(size, buffer_size(&wire->input)); /* a break may have emptied it */
}

/* Output. */

static void on_writable(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct wire *wire = context;
    wire->is_full = false;
    wire->may_have_input |= conduit_read_needs_room(&wire->conduit);
    notify(wire);
}

/* Writes the front of the queue, and `extra` if that is all of it. Returns the rest of `extra`. */
static struct slice write_once(struct wire *wire, struct slice extra)
{
    struct iovec parts[PIECES_PER_WRITE + 2];
    const struct buffer *pieces = buffer_begin(&wire->pieces);
    size_t piece_count = BUFFER_COUNT(&wire->pieces, struct buffer), count = 0, offered = 0;
    for (; count < MIN_OF(piece_count, (size_t)PIECES_PER_WRITE); count++)
        parts[count] = (struct iovec){buffer_begin(&pieces[count]), buffer_size(&pieces[count])};
    bool reaches_tail = count == piece_count;
    if (reaches_tail && buffer_size(&wire->tail) > 0)
        parts[count++] = (struct iovec){buffer_begin(&wire->tail), buffer_size(&wire->tail)};
    if (reaches_tail && extra.size > 0)
        parts[count++] = (struct iovec){(void *)extra.data, extra.size};
    for (size_t i = 0; i < count; i++)
        offered += parts[i].iov_len;

    errno = 0;
    ssize_t sent = conduit_write(&wire->conduit, parts, count);
    if (sent == CONDUIT_BROKEN) {
        fail_from_errno(wire);
        return SLICE("");
    }
    if ((size_t)sent < offered || conduit_pending_bytes(&wire->conduit) > 0)
        wait_for_room(wire);
    size_t from_queue = MIN_OF((size_t)sent, queued_bytes(wire));
    drop_sent(wire, from_queue);
    return slice_skip(extra, (size_t)sent - from_queue);
}

static bool can_write(const struct wire *wire)
{
    return wire->write_event && !wire->is_full && !wire->failure;
}

/* The end of the queue, to append to. */
static struct buffer *wire_output(struct wire *wire)
{
    if (wire->failure) {
        drop_sent(wire, queued_bytes(wire));
    } else if (wire->tail.end >= PIECE_BYTES) {
        *BUFFER_PUSH(&wire->pieces, struct buffer) = wire->tail;
        wire->piece_bytes += buffer_size(&wire->tail);
        wire->tail = (struct buffer){0};
        buffer_reserve(&wire->tail, PIECE_BYTES + SMALL_BYTES);
    }
    return &wire->tail;
}

void wire_write(struct wire *wire, struct slice bytes)
{
    if (bytes.size >= LARGE_BYTES && can_write(wire))
        bytes = write_once(wire, bytes);
    while (bytes.size > 0 && !wire->failure) {
        struct buffer *tail = wire_output(wire);
        size_t size = MIN_OF(bytes.size, PIECE_BYTES - tail->end);
        buffer_append(tail, (struct slice){bytes.data, size});
        bytes = slice_skip(bytes, size);
    }
}

void wire_flush(struct wire *wire)
{
    while (can_write(wire) && wire_unsent(wire) > 0)
        write_once(wire, SLICE(""));
    trim_later(wire);
}

size_t wire_unsent(const struct wire *wire)
{
    return queued_bytes(wire) + conduit_pending_bytes(&wire->conduit);
}

/* Its life. */

static struct wire *wire_new(const struct wire_options *options)
{
    struct wire *wire = memory_zeroed(sizeof *wire);
    wire->options = *options;
    wire->read_bytes = SMALL_BYTES;
    wire->trim_event = evtimer_new(options->base, on_trim, wire);
    return wire;
}

static void take_conduit(struct wire *wire, struct conduit conduit)
{
    struct event_base *base = wire->options.base;
    wire->conduit = conduit;
    wire->read_event = event_new(base, conduit.descriptor, EV_READ | EV_PERSIST, on_readable, wire);
    wire->write_event = event_new(base, conduit.descriptor, EV_WRITE, on_writable, wire);
    event_add(wire->read_event, NULL);
    if (conduit_has_input(&conduit))
        event_active(wire->read_event, EV_READ, 0);
}

static void dialled(void *context, struct conduit *conduit, const struct error *error)
{
    struct wire *wire = context;
    wire->dial = NULL;
    if (conduit)
        take_conduit(wire, *conduit);
    else
        fail(wire, error->message);
    notify(wire);
}

struct wire *wire_dial(const struct wire_options *options, struct dialer *dialer,
                       const struct node_address *address, const char *const *request)
{
    struct wire *wire = wire_new(options);
    wire->dial = dial_start(dialer, options->base, address, request, dialled, wire);
    return wire;
}

struct wire *wire_adopt(const struct wire_options *options, struct conduit conduit)
{
    struct wire *wire = wire_new(options);
    take_conduit(wire, conduit);
    return wire;
}

bool wire_is_dialling(const struct wire *wire)
{
    return wire->dial != NULL;
}

void wire_free(struct wire *wire)
{
    if (!wire)
        return;
    if (wire->dial)
        dial_cancel(wire->dial);
    drop_sent(wire, queued_bytes(wire));
    if (wire->read_event) {
        event_free(wire->read_event);
        event_free(wire->write_event);
        conduit_close(&wire->conduit);
    }
    event_free(wire->trim_event);
    buffer_close(&wire->input);
    buffer_close(&wire->tail);
    free(wire->failure);
    free(wire);
}
