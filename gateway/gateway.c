#include "gateway/gateway.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "broker/net/listener.h"
#include "broker/net/tls_keeper.h"
#include "gateway/event.h"
#include "gateway/http/sse.h"
#include "gateway/server.h"
#include "gateway/session.h"
#include "gateway/tls.h"
#include "store/base/memory.h"

#define REFUSAL                                                                                 \
    "HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n" \
    "too many connections\n"

struct gateway {
    struct service service;
    struct sessions sessions;
    struct server **servers;
    size_t server_count;
    struct ticket_keys ticket_keys;
    struct mailbox reports; /* from all of them */
    struct buffer batch;    /* of reports: taken from the mailbox, and not yet dealt with */
    struct doorbell doorbell;
    struct task take_reports;
    struct tls_keeper certificate;
};

static void accept_socket(struct service *service, int descriptor)
{
    struct gateway *gateway = CONTAINER_OF(service, struct gateway, service);
    if (server_can_adopt(gateway->servers[0], descriptor)) {
        sessions_accept(&gateway->sessions, descriptor);
        return;
    }
    send(descriptor, service->refusal, strlen(service->refusal), MSG_NOSIGNAL);
    close(descriptor);
    gateway->sessions.broker->stats.connections_rejected++;
}

/* The first gateway thread's copy stays open while the broker is stopping. Should there be no
 * descriptor for it, only the answers to probes of a stuck broker are lost. */
static void share_listener(struct service *service, int descriptor)
{
    struct gateway *gateway = CONTAINER_OF(service, struct gateway, service);
    struct buffer batch = {0};
    *BUFFER_PUSH(&batch, struct order) =
        (struct order){ORDER_STAND_BY, .descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0)};
    mailbox_post(server_orders(gateway->servers[0]), &batch);
}

static void take_reports(struct task *task)
{
    struct gateway *gateway = CONTAINER_OF(task, struct gateway, take_reports);
    struct buffer *batch = &gateway->batch;
    bool is_left_over = buffer_size(batch) > 0;
    if (!is_left_over)
        *batch = mailbox_take(&gateway->reports);
    buffer_consume(batch, sessions_take_reports(&gateway->sessions, buffer_slice(batch)));
    /* The doorbell may have rung meanwhile, and does not ring again until the mailbox is emptied.
     */
    if (is_left_over || buffer_size(batch))
        chain_append(&gateway->sessions.broker->early, &task->link);
}

static void pass_on_certificate(struct tls_keeper *keeper)
{
    struct gateway *gateway = CONTAINER_OF(keeper, struct gateway, certificate);
    for (size_t i = 0; i < gateway->server_count; i++)
        server_set_certificate(gateway->servers[i], keeper->context);
}

static bool load_certificate(struct gateway *gateway, struct broker *broker, struct error *error)
{
    gateway->certificate =
        (struct tls_keeper){.profile = tls_gateway_profile, .replaced = pass_on_certificate};
    if (!tls_keeper_open(&gateway->certificate, broker, error))
        return false;
    pass_on_certificate(&gateway->certificate);
    return true;
}

static const struct words *addresses_of(const struct config *config)
{
    return config->http_bind.count ? &config->http_bind : &config->bind;
}

bool gateway_check(const struct config *config, struct error *error)
{
    struct tls_profile profile = tls_gateway_profile(config);
    return !config->http_port ||
           ((!tls_is_configured(config) || tls_profile_check(&profile, error)) &&
            listen_check_tcp(addresses_of(config), error));
}

static bool start_servers(struct gateway *gateway, struct broker *broker, struct error *error)
{
    size_t count = (size_t)broker->config->io_threads;
    gateway->servers = memory_alloc(count * sizeof(struct server *));
    randombytes_buf(&gateway->ticket_keys, sizeof gateway->ticket_keys);
    while (gateway->server_count < count) {
        struct server *server = server_new(broker, &gateway->reports, &gateway->ticket_keys, error);
        if (!server)
            return false;
        gateway->servers[gateway->server_count++] = server;
        sessions_add_lane(&gateway->sessions, server_orders(server));
    }
    for (size_t i = 0; i < count; i++)
        if (!server_start(gateway->servers[i], error))
            return false;
    return true;
}

static void stop_servers(struct gateway *gateway)
{
    for (size_t i = 0; i < gateway->server_count; i++)
        server_stop(gateway->servers[i]);
    for (size_t i = 0; i < gateway->server_count; i++)
        server_join(gateway->servers[i]);
    for (size_t i = 0; i < gateway->server_count; i++)
        server_free(gateway->servers[i]);
    free(gateway->servers);
}

struct gateway *gateway_start(struct loop *loop, struct error *error)
{
    const struct config *config = loop->broker->config;
    struct gateway *gateway = memory_zeroed(sizeof *gateway);
    /* A refusal does not cost a TLS handshake: the connection is only closed. */
    gateway->service = tls_is_configured(config)
                           ? (struct service){accept_socket, "", .scheme = "https"}
                           : (struct service){accept_socket, REFUSAL, .scheme = "http"};
    gateway->service.listening = share_listener;
    gateway->take_reports.run = take_reports;
    if (!doorbell_init(&gateway->doorbell, loop, &gateway->take_reports, error)) {
        free(gateway);
        return NULL;
    }
    mailbox_init(&gateway->reports, &gateway->doorbell.bell.waker);
    sessions_init(&gateway->sessions, loop->broker);
    if (!start_servers(gateway, loop->broker, error)) {
        error_wrap(error, "starting the gateway");
        gateway_stop(gateway);
        return NULL;
    }
    pubsub_set_framing(loop->broker->pubsub, FORMAT_WEBSOCKET, &event_framing);
    pubsub_set_framing(loop->broker->pubsub, FORMAT_SSE, &sse_framing);

    if ((!tls_is_configured(config) || load_certificate(gateway, loop->broker, error)) &&
        listen_tcp(loop, addresses_of(config), (int)config->http_port, &gateway->service, error))
        return gateway;
    gateway_stop(gateway);
    return NULL;
}

void gateway_stop(struct gateway *gateway)
{
    sessions_close(&gateway->sessions);
    stop_servers(gateway);
    tls_keeper_close(&gateway->certificate);
    link_remove(&gateway->take_reports.link);
    buffer_close(&gateway->batch);
    mailbox_close(&gateway->reports);
    doorbell_close(&gateway->doorbell);
    free(gateway);
}
