#include "broker/net/io_thread.h"

#include <event2/event.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "broker/net/bell.h"
#include "broker/net/loop.h"
#include "store/base/memory.h"
#include "store/base/thread.h"

#define READ_BYTES (256 * KIB)
#define REPEATED_MAX_BYTES (4 * KIB)
/* The keyspace thread is not woken just to free less than this; that waits for PUT_OFF_US. */
#define PUT_OFF_BYTES (256 * KIB)

enum { PUT_OFF_US = 2000, REPORTS_PER_POST = 64 };

struct io_thread {
    pthread_t thread;
    struct bell bell;
    struct mailbox orders;
    struct mailbox *reports;
    pthread_mutex_t lock;
    pthread_cond_t shipping_changed;

    struct event_base *base;
    struct event *put_off_event;
    struct buffer batch; /* of reports */
    size_t urgent_count, put_off_bytes;
    bool is_stopping;
    struct request request;
    struct buffer words; /* of struct slice */
    char input[READ_BYTES];
};

static void post_reports(struct io_thread *thread)
{
    mailbox_post(thread->reports, &thread->batch);
    thread->urgent_count = thread->put_off_bytes = 0;
}

static void report(struct line *line, enum letter_kind kind, void *item)
{
    struct io_thread *thread = line->thread;
    *BUFFER_PUSH(&thread->batch, struct letter) = (struct letter){kind, line, item};
    if (++thread->urgent_count == REPORTS_PER_POST)
        post_reports(thread);
}

/* Input. */

/* Parses into `words` as far as it can, and returns the rest if that is an unfinished request.
 * `input` may begin in the middle of a long request: the keyspace thread knows, and drops them. */
static struct slice prepare(struct io_thread *thread, struct slice input)
{
    struct request *request = &thread->request;
    struct buffer *words = &thread->words;
    buffer_clear(words);
    while (input.size > 0 && input.data[0] == '*') {
        enum request_status status = request_parse(request, &(struct request_progress){0}, input,
                                                   (struct request_limits){INT32_MAX, true});
        if (status != REQUEST_COMPLETE)
            return status == REQUEST_INCOMPLETE ? input : SLICE("");
        input = slice_skip(input, request->size);
        *BUFFER_PUSH(words, struct slice) = (struct slice){input.data, request->argc};
        for (size_t i = 0; i < request->argc; i++)
            *BUFFER_PUSH(words, struct slice) = request->argv[i];
    }
    return SLICE("");
}

static struct arrival *arrival_new(const struct buffer *words, struct slice input,
                                   size_t repeated_bytes)
{
    size_t size = sizeof(struct arrival) + buffer_size(words) + input.size;
    size_t count = BUFFER_COUNT(words, struct slice);
    struct arrival *arrival = memory_alloc(size);
    char *copy = (char *)(arrival->words + count);
    *arrival = (struct arrival){.input = {copy, input.size},
                                .repeated_bytes = repeated_bytes,
                                .prepared = {arrival->words, arrival->words + count},
                                .cost_bytes = size};
    slice_write(copy, input);
    const struct slice *word = buffer_begin(words);
    for (size_t i = 0; i < count; i++)
        arrival->words[i] = (struct slice){copy + (word[i].data - input.data), word[i].size};
    return arrival;
}

static void receive(struct line *line)
{
    struct io_thread *thread = line->thread;
    size_t repeated_bytes = line->unfinished_bytes;
    char *room = thread->input + repeated_bytes;
    ssize_t size = conduit_read(&line->conduit, room, READ_BYTES - repeated_bytes);
    if (size == CONDUIT_BLOCKED)
        return;
    if (size <= 0) {
        line->has_ended = true;
        return report(line, size == 0 ? REPORT_INPUT_ENDED : REPORT_INPUT_BROKEN, NULL);
    }
    if (repeated_bytes > 0)
        memcpy(thread->input, line->unfinished, repeated_bytes);
    struct slice input = {thread->input, repeated_bytes + (size_t)size};
    struct slice unfinished = prepare(thread, input);
    free(line->unfinished);
    line->unfinished_bytes = unfinished.size <= REPEATED_MAX_BYTES ? (uint16_t)unfinished.size : 0;
    line->unfinished = line->unfinished_bytes ? memory_text(unfinished) : NULL;
    struct arrival *arrival = arrival_new(&thread->words, input, repeated_bytes);
    line->lent_bytes += arrival->cost_bytes;
    report(line, REPORT_ARRIVAL, arrival);
}

static bool wants_input(const struct line *line)
{
    return !line->has_ended && line->lent_bytes < LINE_WINDOW_BYTES;
}

static void wait_to_write(struct line *line);

/* Also reads what TLS holds, which no poll would show. */
static void watch_input(struct line *line)
{
    while (conduit_has_input(&line->conduit) && wants_input(line))
        receive(line);
    bool needs_room = conduit_read_needs_room(&line->conduit);
    if (needs_room && wants_input(line))
        wait_to_write(line);
    bool wanted = wants_input(line) && !needs_room;
    if (wanted && !line->is_watching)
        event_add(line->read_event, NULL);
    else if (!wanted && line->is_watching)
        event_del(line->read_event);
    line->is_watching = wanted;
}

static void on_readable(evutil_socket_t descriptor UNUSED, short events, void *context)
{
    struct line *line = context;
    if ((events & EV_CLOSED) && !line->has_hung_up) {
        line->has_hung_up = true;
        report(line, REPORT_HUNG_UP, NULL);
    }
    receive(line);
    watch_input(line);
}

/* Output. */

/* Returns whether the keyspace thread is waiting to hear. */
static bool set_shipping(struct line *line, enum shipping state)
{
    line->shipping = state;
    if (!line->is_awaited)
        return false;
    pthread_mutex_lock(&line->thread->lock);
    pthread_mutex_unlock(&line->thread->lock);
    pthread_cond_signal(&line->thread->shipping_changed);
    return true;
}

void line_wait_while(struct line *line, enum shipping state)
{
    line->is_awaited = true;
    pthread_mutex_lock(&line->thread->lock);
    while (line->shipping == state)
        pthread_cond_wait(&line->thread->shipping_changed, &line->thread->lock);
    pthread_mutex_unlock(&line->thread->lock);
}

static void end_shipment(struct line *line)
{
    struct io_thread *thread = line->thread;
    struct shipment *shipment = line->shipment;
    line->shipment = NULL;
    shipment->written = line->taken_bytes -
                        MIN_OF((size_t)line->taken_bytes, conduit_pending_bytes(&line->conduit));
    thread->put_off_bytes += shipment->size;
    bool is_urgent = shipment->written < shipment->size || thread->put_off_bytes > PUT_OFF_BYTES;
    if (set_shipping(line, SHIPPING_DONE) || is_urgent)
        return report(line, REPORT_SHIPPED, NULL);
    *BUFFER_PUSH(&thread->batch, struct letter) = (struct letter){REPORT_SHIPPED, line, NULL};
}

static void stop_waiting_to_write(struct line *line)
{
    if (line->write_event)
        event_free(line->write_event);
    line->write_event = NULL;
}

static void end_line(struct line *line)
{
    line->has_ended = true;
    watch_input(line);
    stop_waiting_to_write(line);
    if (line->shipment)
        end_shipment(line);
}

/* Returns false if the conduit is broken. */
static bool write_shipment(struct line *line)
{
    const struct shipment *shipment = line->shipment;
    struct iovec parts[SHIPMENT_RANGES];
    size_t count = 0, skip = line->taken_bytes;
    for (const struct range *at = shipment->ranges; at < shipment->ranges + shipment->count; at++) {
        if (skip < at->size)
            parts[count++] = (struct iovec){at->blob->data + at->offset + skip, at->size - skip};
        skip -= MIN_OF(skip, (size_t)at->size);
    }
    if (count == 0)
        return conduit_flush(&line->conduit);
    ssize_t size = conduit_write(&line->conduit, parts, count);
    line->taken_bytes += (uint32_t)MAX_OF(size, 0);
    return size != CONDUIT_BROKEN;
}

/* The keyspace thread may have handed out a job while the news was on its way to it. */
static bool has_hung_up(const struct line *line)
{
    return poll(&(struct pollfd){line->conduit.descriptor, POLLRDHUP, 0}, 1, 0) > 0;
}

static void ship(struct line *line)
{
    if ((line->shipment->ends_wait && has_hung_up(line)) || !write_shipment(line))
        return end_line(line);
    if (line->taken_bytes == line->shipment->size && conduit_pending_bytes(&line->conduit) == 0)
        return end_shipment(line);
    wait_to_write(line);
    set_shipping(line, SHIPPING_STALLED);
}

static void on_writable(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct line *line = context;
    stop_waiting_to_write(line);
    report(line, REPORT_READING, NULL);
    if (line->shipment)
        ship(line);
    if (conduit_read_needs_room(&line->conduit) && wants_input(line))
        receive(line);
    watch_input(line);
}

static void wait_to_write(struct line *line)
{
    if (line->write_event)
        return;
    line->write_event =
        event_new(line->thread->base, line->conduit.descriptor, EV_WRITE, on_writable, line);
    event_add(line->write_event, NULL);
}

/* The thread. */

static void close_line(struct line *line, bool keeps_conduit)
{
    end_line(line);
    event_free(line->read_event);
    if (!keeps_conduit)
        conduit_end(&line->conduit);
    free(line->unfinished);
    report(line, REPORT_CLOSED, NULL);
}

static void obey(struct io_thread *thread, const struct letter *order)
{
    struct line *line = order->line;
    switch (order->kind) {
    case ORDER_ADOPT:
        line->read_event = event_new(thread->base, line->conduit.descriptor,
                                     EV_READ | EV_CLOSED | EV_PERSIST, on_readable, line);
        return watch_input(line);
    case ORDER_SHIP:
        line->shipment = order->item;
        line->taken_bytes = 0;
        return ship(line);
    case ORDER_RETURN:
        line->lent_bytes -= ((struct arrival *)order->item)->cost_bytes;
        free(order->item);
        return watch_input(line);
    case ORDER_STOP_READING:
        line->has_ended = true;
        return watch_input(line);
    case ORDER_RECALL:
        return end_line(line);
    case ORDER_CLOSE:
    case ORDER_RELEASE:
        return close_line(line, order->kind == ORDER_RELEASE);
    default:
        thread->is_stopping = true;
    }
}

static void on_bell(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct io_thread *thread = context;
    struct buffer batch = mailbox_take(&thread->orders);
    const struct letter *orders = buffer_begin(&batch);
    for (size_t i = 0; i < BUFFER_COUNT(&batch, struct letter); i++)
        obey(thread, &orders[i]);
    buffer_close(&batch);
}

static void on_put_off(evutil_socket_t descriptor UNUSED, short events UNUSED, void *thread)
{
    post_reports(thread);
}

static void *run(void *context)
{
    struct io_thread *thread = context;
    while (!thread->is_stopping) {
        event_base_loop(thread->base, EVLOOP_ONCE);
        if (thread->urgent_count > 0)
            post_reports(thread);
        else if (buffer_size(&thread->batch) > 0 && !evtimer_pending(thread->put_off_event, NULL))
            evtimer_add(thread->put_off_event, &(struct timeval){.tv_usec = PUT_OFF_US});
    }
    return NULL;
}

static void io_thread_free(struct io_thread *thread)
{
    bell_close(&thread->bell);
    event_free(thread->put_off_event);
    event_base_free(thread->base);
    mailbox_close(&thread->orders);
    pthread_mutex_destroy(&thread->lock);
    pthread_cond_destroy(&thread->shipping_changed);
    request_close(&thread->request);
    buffer_close(&thread->words);
    buffer_close(&thread->batch);
    free(thread);
}

struct io_thread *io_thread_start(struct mailbox *reports, struct error *error)
{
    struct event_base *base = loop_base_new(error);
    if (!base)
        return NULL;
    struct io_thread *thread = memory_zeroed(sizeof *thread);
    if (!bell_open(&thread->bell, base, on_bell, thread, error)) {
        event_base_free(base);
        free(thread);
        return NULL;
    }
    thread->reports = reports;
    thread->base = base;
    thread->put_off_event = evtimer_new(base, on_put_off, thread);
    mailbox_init(&thread->orders, &thread->bell.waker);
    pthread_mutex_init(&thread->lock, NULL);
    pthread_cond_init(&thread->shipping_changed, NULL);
    if (thread_start(&thread->thread, "weir-io", run, thread, error))
        return thread;
    io_thread_free(thread);
    return NULL;
}

void io_thread_post(struct io_thread *thread, struct buffer *orders)
{
    mailbox_post(&thread->orders, orders);
}

void io_thread_stop(struct io_thread *thread)
{
    struct buffer last = {0};
    *BUFFER_PUSH(&last, struct letter) = (struct letter){.kind = ORDER_STOP};
    io_thread_post(thread, &last);
    pthread_join(thread->thread, NULL);
    io_thread_free(thread);
}
