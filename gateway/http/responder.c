#include "gateway/http/responder.h"

#include <http_parser.h>

#include "broker/core/dispatch.h"
#include "broker/core/output.h"
#include "gateway/http/probe.h"
#include "gateway/http/response.h"
#include "gateway/http/sse.h"
#include "gateway/http/target.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* What a command replied. None of those that routes run can block. */
struct outcome {
    struct encoder encoder;
    enum http_status status;
    bool is_passing;  /* an error that a failover or another node would cure */
    const char *type; /* of the body */
    struct buffer body;
    struct buffer event_id; /* the values of WEIR.FOLLOW's map, joined by a colon */
    size_t map_items_left;
};

static enum http_status status_of(struct slice code)
{
    static const struct {
        const char *code;
        enum http_status status;
    } statuses[] = {
        {"err", HTTP_STATUS_BAD_REQUEST},        {"noauth", HTTP_STATUS_UNAUTHORIZED},
        {"wrongpass", HTTP_STATUS_UNAUTHORIZED}, {"noperm", HTTP_STATUS_FORBIDDEN},
        {"wrongtype", HTTP_STATUS_CONFLICT},     {"oom", HTTP_STATUS_INSUFFICIENT_STORAGE},
        {"unknown", HTTP_STATUS_BAD_GATEWAY},
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (slice_is(code, statuses[i].code))
            return statuses[i].status;
    return HTTP_STATUS_SERVICE_UNAVAILABLE;
}

static struct outcome *outcome_of(struct encoder *encoder)
{
    return CONTAINER_OF(encoder, struct outcome, encoder);
}

/* Of an aggregate, the last value is kept. */
static struct buffer *begin_body(struct encoder *encoder)
{
    buffer_clear(&outcome_of(encoder)->body);
    return &outcome_of(encoder)->body;
}

static void note_map_item(struct outcome *outcome, struct slice bytes)
{
    if (!outcome->map_items_left || --outcome->map_items_left % 2)
        return;
    buffer_append(&outcome->event_id, bytes);
    if (outcome->map_items_left)
        buffer_append(&outcome->event_id, SLICE(":"));
}

static void take_bulk(struct encoder *encoder, struct slice bytes)
{
    struct buffer *body = begin_body(encoder);
    buffer_append(body, SLICE("{\"ok\":"));
    response_add_payload(body, bytes);
    buffer_append(body, SLICE("}\n"));
    note_map_item(outcome_of(encoder), bytes);
}

static void take_text(struct encoder *encoder, enum text_kind kind, struct slice text)
{
    if (kind == TEXT_VERBATIM) {
        outcome_of(encoder)->type = METRICS_TYPE;
        return buffer_append(begin_body(encoder), text);
    }
    if (kind != TEXT_ERROR)
        return take_bulk(encoder, text);
    struct slice code;
    text_cut(&text, ' ', &code);
    outcome_of(encoder)->status = status_of(code);
    outcome_of(encoder)->is_passing =
        slice_is(code, "masterdown") || slice_is(code, "noreplicas") || slice_is(code, "unknown");
    response_add_error(begin_body(encoder), code, text);
}

static void take_integer(struct encoder *encoder, int64_t value)
{
    struct buffer *body = begin_body(encoder);
    buffer_append(body, SLICE("{\"ok\":"));
    response_add_number(body, value);
    buffer_append(body, SLICE("}\n"));
}

static void take_null(struct encoder *encoder, UNUSED enum null_kind kind)
{
    note_map_item(outcome_of(encoder), SLICE(""));
}

static void take_aggregate(struct encoder *encoder, enum aggregate_kind kind, size_t count)
{
    if (kind == AGGREGATE_MAP)
        outcome_of(encoder)->map_items_left = 2 * count;
}

/* Returns false if the command has to wait. */
static bool run(struct client *client, struct exchange_command *command, struct outcome *outcome)
{
    if (!command->argc)
        return true;
    struct encoder *own = client->encoder;
    client->encoder = &outcome->encoder;
    bool has_run = client_can_run(client) && dispatch(client, command->argv, command->argc);
    client->encoder = own;
    return has_run;
}

static void send_text(struct client *client, struct slice text)
{
    struct outbox *outbox = &client->outbox;
    client_gate(client, outbox_total(outbox), client->depends_on);
    outbox_commit(outbox, slice_write(outbox_reserve(outbox, text.size), text));
    client_queue_flush(client);
    if (outbox_unsent(outbox) > OUTPUT_PAUSE_BYTES)
        client->output_paused = true;
}

static void send_outcome(struct client *client, struct exchange *exchange,
                         const struct outcome *outcome)
{
    struct buffer response = {0};
    if (exchange->kind == EXCHANGE_EVENTS && outcome->status == HTTP_STATUS_OK) {
        sse_write_opening(&response, exchange->text, buffer_slice(&outcome->event_id));
        exchange->is_last = false;
        if (exchange->slow != SLOW_DISCONNECT)
            pubsub_set_slow_mode(client, exchange->slow);
    } else if (exchange->kind == EXCHANGE_EVENTS && outcome->is_passing) {
        sse_write_postponement(&response, exchange->text, buffer_slice(&outcome->body));
    } else {
        response_write(&response, outcome->status, exchange->text, outcome->type,
                       buffer_slice(&outcome->body));
        if (exchange->is_head)
            response.end -= buffer_size(&outcome->body);
    }
    send_text(client, buffer_slice(&response));
    buffer_close(&response);
}

static struct outcome outcome_new(void)
{
    static const struct encoding as_outcome = {take_bulk, take_text, take_integer, take_null,
                                               take_aggregate};
    return (struct outcome){
        {&as_outcome, .protocol = 3}, .status = HTTP_STATUS_OK, .type = JSON_TYPE};
}

static void outcome_close(struct outcome *outcome)
{
    buffer_close(&outcome->body);
    buffer_close(&outcome->event_id);
}

static void conclude(struct client *client, struct exchange *exchange,
                     const struct outcome *outcome)
{
    if (client->state != CLIENT_CLOSED)
        send_outcome(client, exchange, outcome);
    /* A proxy sends the requests of many users down one connection. */
    if (exchange->kind != EXCHANGE_EVENTS && client->state == CLIENT_OPEN)
        client_reset(client);
}

static enum course run_commands(struct detour *detour, struct exchange *exchange,
                                struct outcome *outcome)
{
    struct client *client = detour->caller.client;
    struct exchange_command *command = &exchange->command;
    /* It is authenticated already if the command had to wait. */
    if (!client->authenticated && !run(client, &exchange->login, outcome))
        return COURSE_WAITS;
    if (outcome->status != HTTP_STATUS_OK)
        return COURSE_HERE;
    if (!client_can_run(client))
        return COURSE_WAITS;
    enum course course = detour_choose(detour, 0, command->argv, command->argc);
    if (course == COURSE_REFUSED)
        take_text(&outcome->encoder, TEXT_ERROR, slice_of(detour->refusal));
    return course == COURSE_HERE && !run(client, command, outcome) ? COURSE_WAITS : course;
}

/* For a probe that follows other requests, and so has to keep its place among their responses. */
static void send_readiness(struct client *client, const struct exchange *exchange)
{
    struct buffer response = {0};
    probe_write_response(&response, &client->broker->pulse, exchange);
    send_text(client, buffer_slice(&response));
    buffer_close(&response);
}

enum course responder_run(struct detour *detour, struct slice packed, size_t *size)
{
    struct client *client = detour->caller.client;
    struct exchange exchange;
    *size = exchange_unpack(packed, &exchange);
    if (exchange.error_code)
        error_counts_add(&client->broker->stats.errors, slice_of(exchange.error_code));
    if (exchange.kind == EXCHANGE_TEXT) {
        send_text(client, exchange.text);
    } else if (exchange.kind == EXCHANGE_READINESS) {
        send_readiness(client, &exchange);
    } else {
        struct outcome outcome = outcome_new();
        enum course course = run_commands(detour, &exchange, &outcome);
        bool is_over = course == COURSE_HERE || course == COURSE_REFUSED;
        if (is_over)
            conclude(client, &exchange, &outcome);
        outcome_close(&outcome);
        if (!is_over)
            return course;
    }
    if (exchange.is_last)
        client_finish(client, CLOSE_NORMAL);
    return COURSE_HERE;
}

size_t responder_answer(struct pursuits *pursuits, struct slice packed, struct forwarder *from,
                        const struct forward_reply *reply)
{
    struct client *client = pursuits->caller->client;
    struct exchange exchange;
    size_t size = exchange_unpack(packed, &exchange);
    struct outcome outcome = outcome_new();
    forward_reply_play(reply, &outcome.encoder);
    if (exchange.kind == EXCHANGE_EVENTS) /* of a stream: nothing is forwarded for a channel */
        pursuits_begin(pursuits, exchange.command.argv[1], from, reply);
    conclude(client, &exchange, &outcome);
    outcome_close(&outcome);
    if (exchange.is_last)
        client_finish(client, CLOSE_NORMAL);
    return size;
}
