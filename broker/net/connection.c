#include "broker/net/connection.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "broker/core/dispatch.h"
#include "broker/core/shedding.h"
#include "broker/net/linger.h"
#include "broker/net/listener.h"
#include "broker/net/pipeline.h"
#include "broker/resp/request.h"
#include "broker/resp/resp.h"
#include "store/base/memory.h"

#define READ_BYTES (256 * KIB)
#define SEND_BYTES (4 * MIB)
/* A paused client's input is still read this far: libraries send a whole pipeline before they read
 * any reply, and would otherwise wait for us as we wait for them. */
#define PAUSED_INPUT_BYTES (128 * MIB)

enum { SEND_RANGES = 1024, RUN_US = 2000, REQUESTS_PER_CLOCK_READ = 256 };

/* Where commands are parsed and run in place. */
struct workspace {
    struct request request, ahead;
    char input[READ_BYTES];
};

struct resp_server {
    struct service service;
    struct loop *loop;
    struct workspace
        workspaces[2]; /* the second serves others while a long script holds the first */
};

struct connection {
    struct client client;
    struct resp_encoder encoder;
    struct resp_server *server;
    struct event *read_event;
    struct event *write_event; /* while the socket is full */
    struct buffer unread;      /* input that has not run yet */
    struct request_progress progress;
    int descriptor;
    bool watching, readable, input_ended;
    bool hung_up;    /* its input has an end, which may not have been read yet */
    bool backlogged; /* `unread` holds commands that could run now */
};

static struct connection *connection_of(const struct client *client)
{
    return CONTAINER_OF(client, struct connection, client);
}

static struct workspace *workspace_for(const struct connection *connection)
{
    return &connection->server->workspaces[connection->client.broker->busy];
}

static void on_readable(evutil_socket_t descriptor UNUSED, short events, void *context)
{
    struct connection *connection = context;
    struct client *client = &connection->client;
    connection->readable = true;
    connection->hung_up |= (events & EV_CLOSED) != 0;
    /* A waiter may be hanging up, and must not be handed a job first. */
    chain_append(client->waiter ? &client->broker->early : &client->broker->ready,
                 &client->input.link);
}

static void stop_waiting_to_write(struct connection *connection)
{
    if (connection->write_event)
        event_free(connection->write_event);
    connection->write_event = NULL;
}

static void on_writable(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct connection *connection = context;
    stop_waiting_to_write(connection);
    client_queue_flush(&connection->client);
}

static bool wants_input(const struct connection *connection)
{
    const struct client *client = &connection->client;
    if (client->state == CLIENT_CLOSED || connection->input_ended)
        return false;
    if (client->waiter)
        return true;
    /* One that is owed a job may hang up while it is throttled, or after QUIT. */
    if (client->owed_wakeup || (client->output_paused && client->state == CLIENT_OPEN))
        return buffer_size(&connection->unread) <
               MIN_OF(PAUSED_INPUT_BYTES,
                      (size_t)client->broker->config->query_buffer_limit_bytes / 2);
    return client_can_run(client);
}

static void watch_input(struct connection *connection)
{
    bool wanted = wants_input(connection);
    if (wanted && !connection->watching)
        event_add(connection->read_event, NULL);
    else if (!wanted && connection->watching)
        event_del(connection->read_event);
    connection->watching = wanted;
}

static size_t receive(struct connection *connection, char *room, size_t capacity)
{
    connection->readable = false;
    ssize_t size = recv(connection->descriptor, room, capacity, 0);
    if (size > 0) {
        connection->client.broker->stats.input_bytes += (size_t)size;
        return (size_t)size;
    }
    if (size == 0)
        connection->input_ended = true;
    else if (errno != EAGAIN && errno != EINTR)
        client_close(&connection->client, CLOSE_NORMAL);
    return 0;
}

/* Reads, and returns all the input that has yet to run: in the shared buffer when what was left
 * from before is small, and otherwise in the connection's own. */
static struct slice read_input(struct connection *connection)
{
    struct buffer *unread = &connection->unread;
    size_t left = buffer_size(unread);
    if (left <= READ_BYTES / 16) {
        char *input = workspace_for(connection)->input;
        char *room = slice_write(input, buffer_slice(unread));
        buffer_close(unread);
        return (struct slice){input, left + receive(connection, room, READ_BYTES - left)};
    }
    size_t capacity = MIN_OF(left * 2, 4 * READ_BYTES);
    char *room = buffer_reserve(unread, capacity);
    unread->end += receive(connection, room, capacity);
    return buffer_slice(unread);
}

/* `rest` is the end of what read_input returned. */
static void keep_input(struct connection *connection, struct slice rest)
{
    struct buffer *unread = &connection->unread;
    if (unread->data && (rest.size == 0 || rest.size >= unread->capacity / 8)) {
        buffer_consume(unread, buffer_size(unread) - rest.size);
    } else if (rest.size > 0) {
        struct buffer kept = {0};
        buffer_append(&kept, rest);
        buffer_close(unread);
        *unread = kept;
    }
    client_set_input_bytes(&connection->client, rest.size);
}

static void refuse_input(struct client *client, enum request_status status, const char *message)
{
    if (status == REQUEST_HTTP)
        client_log(client, "is disconnected: it sent an HTTP request to the RESP port");
    else
        client->encoder->as->text(client->encoder, TEXT_ERROR, slice_of(message));
    client_finish(client, CLOSE_NORMAL);
}

/* Runs commands until the input ends, the client has to wait, or its time is up. Returns the rest.
 */
static struct slice run_commands(struct connection *connection, struct slice input)
{
    struct client *client = &connection->client;
    struct broker *broker = client->broker;
    struct workspace *workspace = workspace_for(connection);
    struct request *request = &workspace->request;
    size_t prefetched_until = input.size; /* counted from the end */
    int64_t until_us = 0;
    connection->backlogged = false;
    for (unsigned count = 1; input.size > 0 && client_can_run(client); count++) {
        /* Requests that are blank, refused or only queued do not read the clock themselves. */
        if (UNLIKELY(count % REQUESTS_PER_CLOCK_READ == 0))
            broker_read_clock(broker);
        if (UNLIKELY(until_us && broker->steady_us > until_us)) {
            connection->backlogged = true;
            client_queue_input(client);
            break;
        }
        struct request_limits limits = {(size_t)broker->config->proto_max_bulk_bytes,
                                        !client_must_authenticate(client)};
        enum request_status status = request_parse(request, &connection->progress, input, limits);
        if (UNLIKELY(status != REQUEST_COMPLETE)) {
            if (status != REQUEST_INCOMPLETE)
                refuse_input(client, status, request->error);
            break;
        }
        if (client->database->keys.count >= LOOKAHEAD_MIN_KEYS && input.size <= prefetched_until &&
            (input.size > request->size || request->argc > 3)) {
            size_t covered = pipeline_prefetch(client, &workspace->ahead, input, limits);
            prefetched_until = input.size - MIN_OF(covered, input.size);
        }
        if (request->argc > 0 && !dispatch(client, request->argv, request->argc))
            break;
        input = slice_skip(input, request->size);
        if (!until_us)
            until_us = broker->steady_us + RUN_US;
    }
    broker->keyspace.lookahead.count = 0;
    request_trim(request);
    request_trim(&workspace->ahead);
    return client->state == CLIENT_OPEN ? input : SLICE("");
}

static void run_input(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, input);
    struct connection *connection = connection_of(client);
    bool reading = connection->readable && wants_input(connection) && !connection->backlogged;
    struct slice input = reading ? read_input(connection) : buffer_slice(&connection->unread);
    if ((connection->hung_up || connection->input_ended) && client->owed_wakeup)
        client_input_ended(client);
    keep_input(connection, run_commands(connection, input));

    size_t left = buffer_size(&connection->unread);
    if (left > (size_t)client->broker->config->query_buffer_limit_bytes) {
        client_log(client, "is disconnected: its input is past client-query-buffer-limit");
        client->broker->stats.query_limit_cutoffs++;
        client_close(client, CLOSE_NORMAL);
    }
    bool stuck = client->waiter || left == 0 || (client_can_run(client) && !connection->backlogged);
    if (connection->input_ended && stuck)
        client_input_ended(client);
    watch_input(connection);
}

/* Sends up to `limit` bytes in one system call. Returns how many, or 0 if no more can follow now.
 */
static size_t send_ranges(struct connection *connection, size_t limit)
{
    struct client *client = &connection->client;
    struct outbox *outbox = client_next_output(client);
    struct range ranges[SEND_RANGES];
    struct iovec parts[SEND_RANGES];
    size_t available = outbox_peek(outbox, ranges, SEND_RANGES);
    size_t count = 0, size = 0;
    for (; count < available && size < limit; size += parts[count++].iov_len)
        parts[count] = (struct iovec){ranges[count].blob->data + ranges[count].offset,
                                      MIN_OF(ranges[count].size, limit - size)};

    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    ssize_t sent = count == 1 ? send(connection->descriptor, parts->iov_base, size, MSG_NOSIGNAL)
                              : sendmsg(connection->descriptor, &message, MSG_NOSIGNAL);
    if (sent > 0)
        outbox_consume(outbox, (size_t)sent);
    else if (errno != EAGAIN && errno != EINTR)
        client_close(client, CLOSE_NORMAL);
    return sent == (ssize_t)size ? size : 0;
}

static void send_output(struct client *client)
{
    struct connection *connection = connection_of(client);
    if (connection->write_event)
        return;
    size_t budget = SEND_BYTES, sent;
    do {
        sent = send_ranges(connection, budget);
        budget -= sent;
        if (outbox_sendable(client_next_output(client)) == 0)
            return;
    } while (sent > 0 && budget > 0);
    connection->write_event = event_new(connection->server->loop->base, connection->descriptor,
                                        EV_WRITE, on_writable, connection);
    event_add(connection->write_event, NULL);
}

static void connection_free(struct client *client)
{
    struct connection *connection = connection_of(client);
    event_free(connection->read_event);
    stop_waiting_to_write(connection);
    if (connection->input_ended)
        close(connection->descriptor);
    else
        linger_and_close(connection->server->loop, connection->descriptor);
    buffer_close(&connection->unread);
    free(connection);
}

static void describe(const struct client *client, struct client_address *address)
{
    socket_describe(connection_of(client)->descriptor, address);
}

static void accept_connection(struct service *service, int descriptor)
{
    static const struct transport transport = {send_output, connection_free, describe};
    struct resp_server *server = CONTAINER_OF(service, struct resp_server, service);
    struct connection *connection = memory_zeroed(sizeof *connection);
    connection->server = server;
    connection->descriptor = descriptor;
    connection->read_event = event_new(server->loop->base, descriptor,
                                       EV_READ | EV_CLOSED | EV_PERSIST, on_readable, connection);
    resp_encoder_init(&connection->encoder, &connection->client.outbox);
    client_init(&connection->client, server->loop->broker, &transport, &connection->encoder.encoder,
                run_input);
    watch_input(connection);
}

struct resp_server *resp_server_start(struct loop *loop, struct error *error)
{
    const struct config *config = loop->broker->config;
    struct resp_server *server = memory_zeroed(sizeof *server);
    server->loop = loop;
    server->service = (struct service){
        .accept = accept_connection,
        .refusal = "-ERR max number of clients reached\r\n",
        .scheme = "redis",
    };
    if ((config->port &&
         !listen_tcp(loop, &config->bind, (int)config->port, &server->service, error)) ||
        (*config->unixsocket && !listen_unix(loop, config->unixsocket, (int)config->unixsocketperm,
                                             &server->service, error))) {
        resp_server_free(server);
        return NULL;
    }
    return server;
}

void resp_server_free(struct resp_server *server)
{
    for (size_t i = 0; i < COUNT_OF(server->workspaces); i++) {
        request_close(&server->workspaces[i].request);
        request_close(&server->workspaces[i].ahead);
    }
    free(server);
}
