#include "broker/net/intake.h"

#include "broker/auth/login.h"
#include "broker/core/dispatch.h"
#include "broker/net/pipeline.h"
#include "broker/net/spare_room.h"
#include "broker/net/tls_context.h"

enum { REQUESTS_PER_CLOCK_READ = 256 };

void parsers_close(struct parsers *parsers)
{
    request_close(&parsers->request);
    request_close(&parsers->ahead);
}

void intake_init(struct intake *intake, struct broker *broker, const struct transport *transport,
                 void (*run_input)(struct task *task), const SSL *ssl)
{
    struct client *client = &intake->client;
    resp_encoder_init(&intake->encoder, &client->outbox);
    client_init(client, broker, transport, &intake->encoder.encoder, run_input);
    client->is_encrypted = ssl != NULL;
    login_expect(client);
    struct buffer name = {0};
    if (ssl && broker->config->tls.auth_clients_user == TLS_USER_COMMON_NAME &&
        tls_peer_common_name(ssl, &name))
        login_with_certificate(client, buffer_slice(&name));
    buffer_close(&name);
}

static void keep_input(struct intake *intake, struct slice rest)
{
    struct buffer *unread = &intake->unread;
    if (unread->data && (rest.size == 0 || rest.size >= unread->capacity / 8)) {
        buffer_consume(unread, buffer_size(unread) - rest.size);
    } else if (rest.size > 0) {
        struct buffer kept = {0};
        buffer_append(&kept, rest);
        buffer_close(unread);
        *unread = kept;
    }
    client_set_input_bytes(&intake->client, rest.size);
}

static void refuse_input(struct client *client, enum request_status status, const char *message)
{
    if (status == REQUEST_HTTP)
        client_log(client, "is disconnected: it sent an HTTP request to the RESP port");
    else
        client_refuse(client, slice_of(message));
    client_finish(client, CLOSE_NORMAL);
}

/* A request that could only end in a disconnection is told so before it is all sent. */
static void refuse_if_too_large(struct client *client, size_t size)
{
    struct broker *broker = client->broker;
    size_t for_clients = client->no_evict ? 0 : (size_t)broker->config->maxmemory_clients_bytes;
    const char *error;
    if (size > (size_t)broker->config->query_buffer_limit_bytes) {
        error = "ERR the request is larger than client-query-buffer-limit";
        broker->stats.query_limit_cutoffs++;
    } else if (for_clients && size > for_clients) {
        error = "ERR the request is larger than maxmemory-clients";
        broker->stats.clients_evicted++;
    } else {
        return;
    }
    client_log(client, "is disconnected: %s", error + strlen("ERR "));
    refuse_input(client, REQUEST_BROKEN, error);
}

/* Returns the rest. */
static struct slice run_commands(struct intake *intake, struct parsers *parsers, struct slice input,
                                 struct prepared prepared)
{
    struct client *client = &intake->client;
    struct broker *broker = client->broker;
    struct request *request = &parsers->request;
    size_t prefetched_until = input.size; /* counted from the end */
    int64_t until_us = 0;
    intake->backlogged = false;
    for (unsigned count = 1; input.size > 0 && client_can_run(client); count++) {
        /* Requests that are blank, refused or only queued do not read the clock themselves. */
        if (UNLIKELY(count % REQUESTS_PER_CLOCK_READ == 0))
            broker_read_clock(broker);
        if (UNLIKELY(until_us && broker->steady_us > until_us)) {
            intake->backlogged = true;
            client_queue_input(client);
            break;
        }
        struct request_limits limits = {(size_t)broker->config->proto_max_bulk_bytes,
                                        !client_must_authenticate(client)};
        enum request_status status =
            prepared_take(&prepared, request, &intake->progress, input, limits);
        if (UNLIKELY(status != REQUEST_COMPLETE)) {
            if (status == REQUEST_INCOMPLETE)
                refuse_if_too_large(client, request_least_size(&intake->progress, input));
            else
                refuse_input(client, status, request->error);
            break;
        }
        if (UNLIKELY(intake->is_spare) && request->argc > 0 &&
            !spare_room_allows(intake, request->argv[0]))
            break;
        if (client->database->keys.count >= LOOKAHEAD_MIN_KEYS && input.size <= prefetched_until &&
            (input.size > request->size || request->argc > 3)) {
            struct prepared from_here = {0};
            if (prepared.next != prepared.end)
                from_here = (struct prepared){request->argv - 1, prepared.end};
            size_t covered = pipeline_prefetch(client, &parsers->ahead, input, from_here, limits);
            prefetched_until = input.size - MIN_OF(covered, input.size);
        }
        if (request->argc > 0 && !dispatch(client, request->argv, request->argc))
            break;
        input = slice_skip(input, request->size);
        if (!until_us)
            until_us = broker->steady_us + INTAKE_RUN_US;
    }
    broker->keyspace.lookahead.count = 0;
    request_trim(request);
    request_trim(&parsers->ahead);
    return client->state == CLIENT_OPEN ? input : SLICE("");
}

void intake_run(struct intake *intake, struct parsers *parsers, struct slice input,
                struct prepared prepared)
{
    struct client *client = &intake->client;
    if ((intake->hung_up || intake->input_ended) && client->owed_wakeup)
        client_input_ended(client);
    keep_input(intake, run_commands(intake, parsers, input, prepared));

    size_t left = buffer_size(&intake->unread);
    if (left > (size_t)client->broker->config->query_buffer_limit_bytes) {
        client_log(client, "is disconnected: its input is past client-query-buffer-limit");
        client->broker->stats.query_limit_cutoffs++;
        client_close(client, CLOSE_NORMAL);
    }
    bool stuck = client->waiter || left == 0 || (client_can_run(client) && !intake->backlogged);
    if ((intake->input_ended && stuck) || (intake->hung_up && client->waiter))
        client_input_ended(client);
}
