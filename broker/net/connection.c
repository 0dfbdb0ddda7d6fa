#include "broker/net/connection.h"

#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

#include "broker/auth/login.h"
#include "broker/core/config_listener.h"
#include "broker/core/dispatch.h"
#include "broker/core/shedding.h"
#include "broker/net/conduit.h"
#include "broker/net/idle.h"
#include "broker/net/linger.h"
#include "broker/net/listener.h"
#include "broker/net/pipeline.h"
#include "broker/net/tls_context.h"
#include "broker/net/tls_port.h"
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
    struct transport transport;
    struct loop *loop;
    struct tls_port *tls_port; /* or NULL */
    struct idle_sweep idle_sweep;
    struct config_listener listener;
    int64_t reported_maxclients;
    struct workspace
        workspaces[2]; /* the second serves others while a long script holds the first */
};

struct connection {
    struct client client;
    struct resp_encoder encoder;
    struct conduit conduit;
    struct event *read_event;
    struct event *write_event; /* while the socket is full */
    struct buffer unread;      /* input that has not run yet */
    struct request_progress progress;
    bool watching, readable, input_ended;
    bool hung_up;    /* its input has an end, which may not have been read yet */
    bool backlogged; /* `unread` holds commands that could run now */
};

static struct connection *connection_of(const struct client *client)
{
    return CONTAINER_OF(client, struct connection, client);
}

static struct resp_server *server_of(const struct connection *connection)
{
    return CONTAINER_OF(connection->client.transport, struct resp_server, transport);
}

static struct workspace *workspace_for(const struct connection *connection)
{
    return &server_of(connection)->workspaces[connection->client.broker->busy];
}

static void queue_read(struct connection *connection)
{
    struct client *client = &connection->client;
    connection->readable = true;
    /* A waiter may be hanging up, and must not be handed a job first. */
    chain_append(client->waiter ? &client->broker->early : &client->broker->ready,
                 &client->input.link);
}

static void on_readable(evutil_socket_t descriptor UNUSED, short events, void *context)
{
    struct connection *connection = context;
    connection->hung_up |= (events & EV_CLOSED) != 0;
    queue_read(connection);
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
    connection->client.active_us = connection->client.broker->steady_us; /* it is reading */
    client_queue_flush(&connection->client);
    connection->readable |= conduit_read_needs_room(&connection->conduit);
    if (connection->conduit.tls)
        client_queue_input(&connection->client);
}

static void wait_to_write(struct connection *connection)
{
    if (connection->write_event)
        return;
    connection->write_event =
        event_new(server_of(connection)->loop->base, connection->conduit.descriptor, EV_WRITE,
                  on_writable, connection);
    event_add(connection->write_event, NULL);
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
    bool wanted = wants_input(connection) && !conduit_read_needs_room(&connection->conduit);
    if (wanted && !connection->watching)
        event_add(connection->read_event, NULL);
    else if (!wanted && connection->watching)
        event_del(connection->read_event);
    connection->watching = wanted;
}

static size_t receive(struct connection *connection, char *room, size_t capacity)
{
    struct client *client = &connection->client;
    connection->readable = false;
    ssize_t size = conduit_read(&connection->conduit, room, capacity);
    if (size > 0) {
        client->broker->stats.input_bytes += (size_t)size;
        client->active_us = client->broker->steady_us;
        return (size_t)size;
    }
    if (size == 0)
        connection->input_ended = true;
    else if (size == CONDUIT_BROKEN)
        client_close(client, CLOSE_NORMAL);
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
        client_refuse(client, slice_of(message));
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

/* Bytes that TLS has taken count as sent, but a job among them can still be refunded. */
static void note_pending_output(struct connection *connection)
{
    connection->client.unconfirmed_bytes = conduit_pending_bytes(&connection->conduit);
    if (connection->client.unconfirmed_bytes > 0)
        wait_to_write(connection);
}

/* Under TLS, the input task also does the work that the outbox and the socket do not show. */
static void run_tls_input(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, input);
    struct connection *connection = connection_of(client);
    struct conduit *conduit = &connection->conduit;
    run_input(task);
    if (client->state == CLIENT_CLOSED)
        return;
    connection->readable |= conduit_has_input(conduit);
    if (conduit_has_input(conduit) && wants_input(connection))
        queue_read(connection);
    if (conduit_read_needs_room(conduit) && !connection->readable)
        wait_to_write(connection);
    if (connection->write_event || conduit_pending_bytes(conduit) == 0)
        return;
    if (!conduit_flush(conduit))
        return client_close(client, CLOSE_NORMAL);
    note_pending_output(connection);
    client_queue_flush(client);
}

/* Sends up to `limit` bytes. Returns how many, or 0 if no more can follow now. */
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

    ssize_t sent = conduit_write(&connection->conduit, parts, count);
    if (sent == CONDUIT_BROKEN) {
        client_close(client, CLOSE_NORMAL);
        return 0;
    }
    outbox_consume(outbox, (size_t)sent);
    if (connection->conduit.tls)
        note_pending_output(connection);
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
    wait_to_write(connection);
}

static void connection_free(struct client *client)
{
    struct connection *connection = connection_of(client);
    event_free(connection->read_event);
    stop_waiting_to_write(connection);
    conduit_end(&connection->conduit);
    if (connection->input_ended)
        close(connection->conduit.descriptor);
    else
        linger_and_close(server_of(connection)->loop, connection->conduit.descriptor);
    buffer_close(&connection->unread);
    free(connection);
}

static void describe(const struct client *client, struct client_address *address)
{
    socket_describe(connection_of(client)->conduit.descriptor, address);
}

static struct connection *connection_new(struct resp_server *server, struct conduit conduit)
{
    struct connection *connection = memory_zeroed(sizeof *connection);
    connection->conduit = conduit;
    connection->read_event = event_new(server->loop->base, conduit.descriptor,
                                       EV_READ | EV_CLOSED | EV_PERSIST, on_readable, connection);
    resp_encoder_init(&connection->encoder, &connection->client.outbox);
    client_init(&connection->client, server->loop->broker, &server->transport,
                &connection->encoder.encoder, conduit.tls ? run_tls_input : run_input);
    connection->client.is_encrypted = conduit.tls != NULL;
    login_expect(&connection->client);
    watch_input(connection);
    return connection;
}

static void accept_plain(struct service *service, int descriptor)
{
    connection_new(CONTAINER_OF(service, struct resp_server, service),
                   (struct conduit){.descriptor = descriptor});
}

static void accept_tls(void *server, struct conduit conduit)
{
    struct connection *connection = connection_new(server, conduit);
    struct client *client = &connection->client;
    struct buffer name = {0};
    if (client->broker->config->tls.auth_clients_user == TLS_USER_COMMON_NAME &&
        tls_peer_common_name(conduit.tls->ssl, &name))
        login_with_certificate(client, buffer_slice(&name));
    buffer_close(&name);
    if (conduit_has_input(&conduit))
        queue_read(connection);
}

static bool check_maxclients(struct config_listener *listener, UNUSED struct error *error)
{
    struct resp_server *server = CONTAINER_OF(listener, struct resp_server, listener);
    const struct broker *broker = server->loop->broker;
    if (broker->config->maxclients != server->reported_maxclients)
        listen_report_descriptor_limit(broker);
    server->reported_maxclients = broker->config->maxclients;
    return true;
}

static bool open_listeners(struct resp_server *server, struct error *error)
{
    struct loop *loop = server->loop;
    const struct config *config = loop->broker->config;
    if (config->tls.port) {
        server->tls_port = tls_port_open(loop, accept_tls, server, error);
        if (!server->tls_port)
            return false;
    }
    return (!config->port ||
            listen_tcp(loop, &config->bind, (int)config->port, &server->service, error)) &&
           (!*config->unixsocket || listen_unix(loop, &server->service, error));
}

struct resp_server *resp_server_start(struct loop *loop, struct error *error)
{
    struct resp_server *server = memory_zeroed(sizeof *server);
    server->loop = loop;
    server->service = (struct service){
        .accept = accept_plain,
        .refusal = "-ERR max number of clients reached\r\n",
        .scheme = "redis",
    };
    server->transport =
        (struct transport){.send = send_output, .free = connection_free, .describe = describe};
    server->listener.apply = check_maxclients;
    chain_append(&loop->broker->config_listeners, &server->listener.link);
    idle_sweep_start(&server->idle_sweep, loop->broker, &server->transport);
    if (open_listeners(server, error) && check_maxclients(&server->listener, error))
        return server;
    listeners_close(loop);
    resp_server_free(server);
    return NULL;
}

bool resp_server_check(const struct config *config, struct error *error)
{
    return (!config->tls.port || tls_port_check(config, error)) &&
           (!(config->port || config->tls.port) || listen_check_tcp(&config->bind, error)) &&
           (!*config->unixsocket || listen_check_unix(config, error));
}

void resp_server_free(struct resp_server *server)
{
    if (server->tls_port)
        tls_port_close(server->tls_port);
    idle_sweep_stop(&server->idle_sweep);
    link_remove(&server->listener.link);
    for (size_t i = 0; i < COUNT_OF(server->workspaces); i++) {
        request_close(&server->workspaces[i].request);
        request_close(&server->workspaces[i].ahead);
    }
    free(server);
}
