#include "broker/net/connection.h"

#include <event2/event.h>
#include <stdlib.h>

#include "broker/core/config_listener.h"
#include "broker/core/shedding.h"
#include "broker/net/conduit.h"
#include "broker/net/heir.h"
#include "broker/net/idle.h"
#include "broker/net/intake.h"
#include "broker/net/linger.h"
#include "broker/net/listener.h"
#include "broker/net/relay.h"
#include "broker/net/spare_room.h"
#include "broker/net/tls_port.h"
#include "store/base/memory.h"

#define READ_BYTES (256 * KIB)
#define SEND_BYTES (4 * MIB)

enum { SEND_RANGES = 1024 };

/* Where commands are parsed and run in place. */
struct workspace {
    struct parsers parsers;
    char input[READ_BYTES];
};

struct resp_server {
    struct service service;
    struct transport transport;
    struct loop *loop;
    struct tls_port *tls_port; /* or NULL */
    struct relays *relays;     /* NULL without I/O threads */
    struct idle_sweep idle_sweep;
    struct spare_room spare_room;
    struct config_listener listener;
    int64_t reported_maxclients;
    struct workspace
        workspaces[2]; /* the second serves others while a long script holds the first */
};

/* A client whose socket the keyspace thread serves itself. */
struct connection {
    struct intake intake;
    struct conduit conduit;
    struct event *read_event;
    struct event *write_event; /* while the socket is full */
    bool watching, readable;
};

static struct connection *connection_of(const struct client *client)
{
    return CONTAINER_OF(client, struct connection, intake.client);
}

static struct resp_server *server_of(const struct connection *connection)
{
    return CONTAINER_OF(connection->intake.client.transport, struct resp_server, transport);
}

static struct workspace *workspace_for(const struct connection *connection)
{
    return &server_of(connection)->workspaces[connection->intake.client.broker->busy];
}

static void queue_read(struct connection *connection)
{
    struct client *client = &connection->intake.client;
    connection->readable = true;
    /* A waiter may be hanging up, and must not be handed a job first. */
    chain_append(client->waiter ? &client->broker->early : &client->broker->ready,
                 &client->input.link);
}

static void on_readable(evutil_socket_t descriptor UNUSED, short events, void *context)
{
    struct connection *connection = context;
    connection->intake.hung_up |= (events & EV_CLOSED) != 0;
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
    connection->intake.client.active_us =
        connection->intake.client.broker->steady_us; /* it is reading */
    client_queue_flush(&connection->intake.client);
    connection->readable |= conduit_read_needs_room(&connection->conduit);
    if (connection->conduit.tls)
        client_queue_input(&connection->intake.client);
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

static void watch_input(struct connection *connection)
{
    bool wanted =
        intake_wants_input(&connection->intake) && !conduit_read_needs_room(&connection->conduit);
    if (wanted && !connection->watching)
        event_add(connection->read_event, NULL);
    else if (!wanted && connection->watching)
        event_del(connection->read_event);
    connection->watching = wanted;
}

static size_t receive(struct connection *connection, char *room, size_t capacity)
{
    struct client *client = &connection->intake.client;
    connection->readable = false;
    ssize_t size = conduit_read(&connection->conduit, room, capacity);
    if (size > 0) {
        intake_count(&connection->intake, (size_t)size);
        return (size_t)size;
    }
    if (size == 0)
        connection->intake.input_ended = true;
    else if (size == CONDUIT_BROKEN)
        client_close(client, CLOSE_NORMAL);
    return 0;
}

/* Reads, and returns all the input that has yet to run: in the shared buffer when what was left
 * from before is small, and otherwise in the connection's own. */
static struct slice read_input(struct connection *connection)
{
    struct buffer *unread = &connection->intake.unread;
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

static void run_input(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, input);
    struct connection *connection = connection_of(client);
    bool reading = connection->readable && intake_wants_input(&connection->intake) &&
                   !connection->intake.backlogged;
    struct slice input =
        reading ? read_input(connection) : buffer_slice(&connection->intake.unread);
    intake_run(&connection->intake, &workspace_for(connection)->parsers, input,
               (struct prepared){0});
    watch_input(connection);
}

/* Bytes that TLS has taken count as sent, but a job among them can still be refunded. */
static void note_pending_output(struct connection *connection)
{
    connection->intake.client.unconfirmed_bytes = conduit_pending_bytes(&connection->conduit);
    if (connection->intake.client.unconfirmed_bytes > 0)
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
    if (conduit_has_input(conduit) && intake_wants_input(&connection->intake))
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
    struct client *client = &connection->intake.client;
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
    struct heir *heir = intake_heir(&connection->intake);
    if (heir) {
        heir->inherit(heir, connection->conduit);
    } else if (connection->intake.input_ended) {
        conduit_close(&connection->conduit);
    } else {
        conduit_end(&connection->conduit);
        linger_and_close(server_of(connection)->loop, connection->conduit.descriptor);
    }
    buffer_close(&connection->intake.unread);
    free(connection);
}

static void describe(const struct client *client, struct client_address *address)
{
    socket_describe(connection_of(client)->conduit.descriptor, address);
}

static void connection_new(struct resp_server *server, struct conduit conduit)
{
    struct connection *connection = memory_zeroed(sizeof *connection);
    connection->conduit = conduit;
    connection->read_event = event_new(server->loop->base, conduit.descriptor,
                                       EV_READ | EV_CLOSED | EV_PERSIST, on_readable, connection);
    intake_init(&connection->intake, server->loop->broker, &server->transport,
                conduit.tls ? run_tls_input : run_input, conduit.tls ? conduit.tls->ssl : NULL);
    watch_input(connection);
    if (conduit_has_input(&conduit))
        queue_read(connection);
}

static void accept_conduit(void *context, struct conduit conduit)
{
    struct resp_server *server = context;
    if (server->relays)
        relays_accept(server->relays, conduit);
    else
        connection_new(server, conduit);
    spare_room_admit(&server->spare_room, server->loop->broker);
}

static void accept_plain(struct service *service, int descriptor)
{
    accept_conduit(CONTAINER_OF(service, struct resp_server, service),
                   (struct conduit){.descriptor = descriptor});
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
        server->tls_port = tls_port_open(loop, accept_conduit, server, error);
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
    size_t io_thread_count = (size_t)loop->broker->config->io_threads - 1;
    server->relays = io_thread_count ? relays_start(loop, io_thread_count, error) : NULL;
    if (io_thread_count && !server->relays) {
        free(server);
        return NULL;
    }
    server->loop = loop;
    server->service = (struct service){
        .accept = accept_plain,
        .refusal = "-" ERR_MAX_CLIENTS "\r\n",
        .scheme = "redis",
        .admits_nodes = true,
    };
    server->transport =
        (struct transport){.send = send_output, .free = connection_free, .describe = describe};
    server->listener.apply = check_maxclients;
    chain_append(&loop->broker->config_listeners, &server->listener.link);
    idle_sweep_start(&server->idle_sweep, loop->broker,
                     server->relays ? relays_transport(server->relays) : &server->transport);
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
    for (size_t i = 0; i < COUNT_OF(server->workspaces); i++)
        parsers_close(&server->workspaces[i].parsers);
    if (server->relays)
        relays_stop(server->relays);
    free(server);
}
