#include "broker/net/tls_port.h"

#include <ctype.h>
#include <event2/event.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "broker/net/linger.h"
#include "broker/net/listener.h"
#include "broker/net/tls_keeper.h"
#include "store/base/worker.h"

#define PLAIN_TEXT_REPLY "-ERR this port speaks only TLS\r\n"

enum { WARNING_INTERVAL_US = 1000000 };

struct tls_port {
    struct service service;
    struct loop *loop;
    void (*accept)(void *context, struct conduit conduit);
    void *context;
    struct tls_keeper keeper;
    struct worker worker;
    struct doorbell doorbell;
    struct task collect;
    struct chain handshakes;
    int64_t next_warning_us;
};

/* At any time it is either waiting for `event`, or with the worker. */
struct handshake {
    struct link link;
    struct tls_port *port;
    struct conduit conduit;
    struct event *event;
    struct timer deadline;
    struct job step;
    atomic_bool is_abandoned;
    bool has_begun;
    enum handshake_status status;
    char *failure;
};

static struct tls_profile profile_of(const struct config *config)
{
    return (struct tls_profile){"tls", .settings = config->tls};
}

/* Anybody can fail a handshake, so most failures of a burst are logged only when asked for. */
static void report(struct handshake *handshake, const char *cause)
{
    struct tls_port *port = handshake->port;
    struct broker *broker = port->loop->broker;
    bool warns = broker->steady_us >= port->next_warning_us;
    if (warns)
        port->next_warning_us = broker->steady_us + WARNING_INTERVAL_US;
    struct client_address address;
    socket_describe(handshake->conduit.descriptor, &address);
    logger_write(broker->logger, warns ? LEVEL_WARNING : LEVEL_VERBOSE,
                 "The TLS handshake with %s failed: %s", address.remote, cause);
}

/* Returns its conduit. */
static struct conduit handshake_free(struct handshake *handshake)
{
    struct loop *loop = handshake->port->loop;
    struct conduit conduit = handshake->conduit;
    timer_stop(&loop->broker->timers, &handshake->deadline);
    if (handshake->event)
        event_free(handshake->event);
    link_remove(&handshake->link);
    loop->handshakes--;
    free(handshake->failure);
    free(handshake);
    return conduit;
}

static void drop(struct handshake *handshake)
{
    struct conduit conduit = handshake_free(handshake);
    conduit_close(&conduit);
}

static void fail(struct handshake *handshake, const char *cause)
{
    struct loop *loop = handshake->port->loop;
    report(handshake, cause);
    struct conduit conduit = handshake_free(handshake);
    conduit_end(&conduit);
    linger_and_close(loop, conduit.descriptor); /* so that the peer gets to see why */
}

static void abandon(struct handshake *handshake)
{
    handshake->is_abandoned = true;
    if (handshake->event)
        drop(handshake);
}

static void deadline_passed(struct timer *timer)
{
    struct handshake *handshake = CONTAINER_OF(timer, struct handshake, deadline);
    report(handshake, "it took longer than tls-handshake-timeout");
    abandon(handshake);
}

static void on_ready(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct handshake *handshake = context;
    event_free(handshake->event);
    handshake->event = NULL;
    worker_submit(&handshake->port->worker, &handshake->step);
}

static void wait_for(struct handshake *handshake, short events)
{
    handshake->event = event_new(handshake->port->loop->base, handshake->conduit.descriptor, events,
                                 on_ready, handshake);
    event_add(handshake->event, NULL);
}

/* A client that forgot TLS is told so in words that it can read. */
static bool turn_away_plain_text(int descriptor)
{
    unsigned char input[4096];
    if (recv(descriptor, input, 1, MSG_PEEK) != 1 || !(isprint(*input) || isspace(*input)))
        return false;
    recv(descriptor, input, sizeof input, 0); /* unread input would make the close a reset */
    send(descriptor, PLAIN_TEXT_REPLY, strlen(PLAIN_TEXT_REPLY), MSG_NOSIGNAL);
    return true;
}

static void take_step(struct job *job)
{
    struct handshake *handshake = CONTAINER_OF(job, struct handshake, step);
    if (handshake->is_abandoned)
        return;
    struct error error;
    if (!handshake->has_begun && turn_away_plain_text(handshake->conduit.descriptor)) {
        handshake->status = HANDSHAKE_FAILED;
        error_set(&error, "it sent plain text to tls-port");
    } else {
        handshake->status = conduit_handshake(&handshake->conduit, &error);
    }
    handshake->has_begun = true;
    if (handshake->status == HANDSHAKE_FAILED)
        handshake->failure = memory_text(slice_of(error.message));
}

static void step_taken(struct job *job)
{
    struct handshake *handshake = CONTAINER_OF(job, struct handshake, step);
    struct tls_port *port = handshake->port;
    if (handshake->is_abandoned || handshake->status == HANDSHAKE_PEER_LEFT)
        drop(handshake);
    else if (handshake->status == HANDSHAKE_FAILED)
        fail(handshake, handshake->failure);
    else if (handshake->status != HANDSHAKE_DONE)
        wait_for(handshake, handshake->status == HANDSHAKE_WANTS_READ ? EV_READ : EV_WRITE);
    else if (port->loop->broker->config->tls.auth_clients == TLS_AUTH_YES &&
             !SSL_get0_peer_certificate(handshake->conduit.tls->ssl))
        fail(handshake, "certificates became required after it had begun");
    else
        port->accept(port->context, handshake_free(handshake));
}

static void collect(struct task *task)
{
    worker_collect(&CONTAINER_OF(task, struct tls_port, collect)->worker);
}

static void begin_handshake(struct service *service, int descriptor)
{
    struct tls_port *port = CONTAINER_OF(service, struct tls_port, service);
    struct broker *broker = port->loop->broker;
    struct handshake *handshake = memory_alloc(sizeof *handshake);
    *handshake = (struct handshake){
        .port = port,
        .conduit = {.descriptor = descriptor},
        .deadline = {.fire = deadline_passed},
        .step = {.run = take_step, .done = step_taken},
    };
    conduit_start_tls(&handshake->conduit, port->keeper.context, CONDUIT_SERVER);
    chain_append(&port->handshakes, &handshake->link);
    port->loop->handshakes++;
    timer_start(&broker->timers, &handshake->deadline,
                broker->steady_us + broker->config->tls.handshake_timeout_ms * 1000);
    wait_for(handshake, EV_READ);
}

struct tls_port *tls_port_open(struct loop *loop,
                               void (*accept)(void *context, struct conduit conduit), void *context,
                               struct error *error)
{
    const struct config *config = loop->broker->config;
    struct tls_port *port = memory_alloc(sizeof *port);
    *port = (struct tls_port){
        /* A refusal does not cost a handshake: the connection is only closed. */
        .service = {.accept = begin_handshake,
                    .refusal = "",
                    .scheme = "rediss",
                    .admits_nodes = true},
        .loop = loop,
        .accept = accept,
        .context = context,
        .keeper = {.profile = profile_of},
        .collect = {.run = collect},
    };
    if (!doorbell_init(&port->doorbell, loop, &port->collect, error)) {
        free(port);
        return NULL;
    }
    chain_init(&port->handshakes);
    worker_init(&port->worker);
    if (tls_keeper_open(&port->keeper, loop->broker, error) &&
        worker_start(&port->worker, "weir-handshake", &port->doorbell.bell.waker, error) &&
        listen_tcp(loop, &config->bind, (int)config->tls.port, &port->service, error))
        return port;
    tls_port_close(port);
    return NULL;
}

void tls_port_close(struct tls_port *port)
{
    chain_each (link, &port->handshakes)
        abandon(CONTAINER_OF(link, struct handshake, link));
    worker_close(&port->worker);
    doorbell_close(&port->doorbell);
    tls_keeper_close(&port->keeper);
    free(port);
}

bool tls_port_check(const struct config *config, struct error *error)
{
    struct tls_profile profile = profile_of(config);
    return tls_profile_check(&profile, error);
}
