#include "gateway/server.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>
#include <uv.h>

#include "gateway/http/reader.h"
#include "gateway/websocket.h"
#include "store/base/memory.h"
#include "store/base/thread.h"

enum { SWEEP_MS = 1000, JAM_CHECK_MS = 100, STOP_MS = 1000 };
enum { DESCRIPTORS_AT_LEAST = 65536 };

/* A whole record. If a part of one is left inside OpenSSL while libwebsockets is closing a full
 * socket, it loops for ever. */
enum { TLS_READ_BYTES = 16 * 1024 };

struct server {
    pthread_t thread;
    bool is_started;
    uv_loop_t loop;
    uv_prepare_t before_poll;
    uv_check_t after_poll;
    uv_timer_t timer; /* sweeps for deadlines and heartbeats, and then limits the stop */
    uv_timer_t jam_timer;
    uv_poll_t bare_sockets;
    struct lws_protocols protocols[2]; /* the second ends the list */
    struct lws_context *context;
    SSL_CTX *outgoing_tls; /* unused, but libwebsockets would load and leak one of its own */
    struct tls_identity identity;
    rlim_t descriptor_limit;

    struct waker waker;
    struct mailbox orders;
    struct mailbox *reports;
    bool stopping;

    struct connections connections;
};

static void wake(struct waker *waker)
{
    lws_cancel_service(CONTAINER_OF(waker, struct server, waker)->context);
}

static void sweep(uv_timer_t *timer)
{
    connections_sweep(&CONTAINER_OF(timer, struct server, timer)->connections);
}

static void check_for_jams(uv_timer_t *timer)
{
    websockets_drop_jammed(&CONTAINER_OF(timer, struct server, jam_timer)->connections);
}

static void poll_bare_sockets(uv_poll_t *bare_sockets, UNUSED int status, UNUSED int events)
{
    connections_poll(&CONTAINER_OF(bare_sockets, struct server, bare_sockets)->connections);
}

static void read_on(uv_check_t *after_poll)
{
    websockets_read_on(&CONTAINER_OF(after_poll, struct server, after_poll)->connections);
}

static void stop_waiting(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

static void take_orders(struct server *server)
{
    struct buffer batch = mailbox_take(&server->orders);
    const struct order *orders = buffer_begin(&batch);
    for (size_t i = 0; i < BUFFER_COUNT(&batch, struct order); i++) {
        if (orders[i].kind == ORDER_STOP) {
            server->stopping = true;
            uv_timer_start(&server->timer, stop_waiting, STOP_MS, 0);
        } else {
            connections_obey(&server->connections, &orders[i]);
        }
    }
    buffer_close(&batch);
}

static void finish_turn(uv_prepare_t *before_poll)
{
    struct server *server = CONTAINER_OF(before_poll, struct server, before_poll);
    connections_serve(&server->connections);
    mailbox_post(server->reports, &server->connections.reports);
    if (!chain_is_empty(&server->connections.stalled) &&
        !uv_is_active((uv_handle_t *)&server->jam_timer))
        uv_timer_start(&server->jam_timer, check_for_jams, JAM_CHECK_MS, 0);
    if (server->stopping && !server->connections.count)
        uv_stop(&server->loop);
}

static int handle_event(struct lws *socket, enum lws_callback_reasons reason, void *user,
                        void *data, size_t size)
{
    if (!socket)
        return 0;
    struct server *server = lws_context_user(lws_get_context(socket));
    switch (reason) {
    case LWS_CALLBACK_EVENT_WAIT_CANCELLED:
        take_orders(server);
        return 0;
    case LWS_CALLBACK_SERVER_NEW_CLIENT_INSTANTIATED:
        websocket_attach(&server->connections, socket);
        return 0;
    case LWS_CALLBACK_OPENSSL_LOAD_EXTRA_SERVER_VERIFY_CERTS:
        tls_identity_attach(&server->identity, user);
        return 0;
    default:
        return websocket_handle(socket, reason, (struct slice){data ? data : "", size}) ? 0 : -1;
    }
}

/* libwebsockets fills a table as long as the descriptor limit that it finds, which in a container
 * can be a billion, and Debian's build searches that table at every close. */
static void create_context(struct server *server, const struct lws_context_creation_info *info)
{
    struct rlimit real;
    getrlimit(RLIMIT_NOFILE, &real);
    server->descriptor_limit = MIN_OF(server->descriptor_limit, real.rlim_cur);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){server->descriptor_limit, real.rlim_max});
    server->context = lws_create_context(info);
    setrlimit(RLIMIT_NOFILE, &real);
}

/* The kernel doubles a process's table of descriptors as it fills, and in one that has threads each
 * time blocks accept for tens of milliseconds. */
static void grow_descriptor_table(const struct server *server)
{
    int highest = (int)MIN_OF(server->descriptor_limit, (rlim_t)DESCRIPTORS_AT_LEAST) - 1;
    int copy = fcntl(server->connections.poller, F_DUPFD_CLOEXEC, highest);
    if (copy >= 0)
        close(copy);
}

static bool open_context(struct server *server, const struct config *config, struct error *error)
{
    server->protocols[0] = (struct lws_protocols){
        "weir.v1", handle_event, .tx_packet_size = FRAME_MAX_BYTES,
        .rx_buffer_size = tls_is_configured(config) ? TLS_READ_BYTES : WEBSOCKET_READ_BYTES};
    /* Its keep-alive timers are a sorted list, too slow for thousands of connections. */
    static const lws_retry_bo_t no_idle_timers = {0};
    void *loops[] = {&server->loop};
    struct lws_context_creation_info info = {
        /* Not VALIDATE_UTF8, which takes a pong amid a message's fragments for the message's end.
         */
        .options = LWS_SERVER_OPTION_LIBUV | LWS_SERVER_OPTION_EXPLICIT_VHOSTS,
        .foreign_loops = loops,
        .port = CONTEXT_PORT_NO_LISTEN_SERVER,
        .protocols = server->protocols,
        .pt_serv_buf_size = TLS_READ_BYTES,
        .retry_and_idle_policy = &no_idle_timers,
        .max_http_header_data = HEAD_MAX_BYTES,
        .alpn = "http/1.1",
        .gid = -1,
        .uid = -1,
        .user = server,
        .pcontext = &server->context,
    };
    if (tls_is_configured(config)) {
        info.options |= LWS_SERVER_OPTION_DO_SSL_GLOBAL_INIT |
                        LWS_SERVER_OPTION_CREATE_VHOST_SSL_CTX |
                        LWS_SERVER_OPTION_IGNORE_MISSING_CERT;
        info.provided_client_ssl_ctx = server->outgoing_tls = SSL_CTX_new(TLS_client_method());
    }
    lws_set_log_level(0, NULL);
    create_context(server, &info);
    grow_descriptor_table(server);
    if (!server->context)
        return error_set(error,
                         "libwebsockets did not start: is libwebsockets-evlib-uv installed?");
    server->connections.host = lws_create_vhost(server->context, &info);
    return server->connections.host || error_set(error, "libwebsockets could not create its host");
}

static void *run(void *server)
{
    uv_run(&((struct server *)server)->loop, UV_RUN_DEFAULT);
    return NULL;
}

void server_free(struct server *server)
{
    connections_drop(&server->connections);
    uv_close((uv_handle_t *)&server->bare_sockets, NULL);
    uv_close((uv_handle_t *)&server->jam_timer, NULL);
    uv_close((uv_handle_t *)&server->before_poll, NULL);
    uv_close((uv_handle_t *)&server->after_poll, NULL);
    uv_close((uv_handle_t *)&server->timer, NULL);
    /* On a loop that is not its own, the first call closes the context's handles, and the second
     * frees it. */
    lws_context_destroy(server->context);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    lws_context_destroy(server->context);
    SSL_CTX_free(server->outgoing_tls);
    uv_loop_close(&server->loop);
    connections_close(&server->connections);
    tls_identity_close(&server->identity);
    mailbox_close(&server->orders);
    free(server);
}

struct server *server_new(const struct broker *broker, struct mailbox *reports,
                          const struct ticket_keys *ticket_keys, struct error *error)
{
    const struct config *config = broker->config;
    int poller = epoll_create1(EPOLL_CLOEXEC);
    if (poller < 0) {
        error_from_errno(error, "creating an epoll instance");
        return NULL;
    }
    struct server *server = memory_zeroed(sizeof *server);
    int status = uv_loop_init(&server->loop);
    if (status < 0) {
        close(poller);
        free(server);
        error_set(error, "creating an event loop: %s", uv_strerror(status));
        return NULL;
    }
    server->waker.wake = wake;
    server->reports = reports;
    server->identity.ticket_keys = ticket_keys;
    server->descriptor_limit = MAX_OF(2 * (rlim_t)config->maxclients, (rlim_t)DESCRIPTORS_AT_LEAST);
    mailbox_init(&server->orders, &server->waker);
    connections_init(&server->connections, config, &broker->pulse, poller);
    uv_poll_init(&server->loop, &server->bare_sockets, poller);
    uv_poll_start(&server->bare_sockets, UV_READABLE, poll_bare_sockets);
    uv_timer_init(&server->loop, &server->jam_timer);
    uv_prepare_init(&server->loop, &server->before_poll);
    uv_prepare_start(&server->before_poll, finish_turn);
    uv_check_init(&server->loop, &server->after_poll);
    uv_check_start(&server->after_poll, read_on);
    uv_timer_init(&server->loop, &server->timer);
    uv_timer_start(&server->timer, sweep, SWEEP_MS, SWEEP_MS);
    json_object_seed(0); /* now, while there is a descriptor to read /dev/urandom with */

    if (open_context(server, config, error))
        return server;
    server_free(server);
    return NULL;
}

bool server_start(struct server *server, struct error *error)
{
    server->is_started = thread_start(&server->thread, "weir-gateway", run, server, error);
    return server->is_started;
}

struct mailbox *server_orders(struct server *server)
{
    return &server->orders;
}

void server_set_certificate(struct server *server, SSL_CTX *source)
{
    tls_identity_set(&server->identity, source);
}

bool server_can_adopt(const struct server *server, int descriptor)
{
    return (rlim_t)descriptor < server->descriptor_limit;
}

void server_stop(struct server *server)
{
    struct buffer batch = {0};
    *BUFFER_PUSH(&batch, struct order) = (struct order){.kind = ORDER_STOP};
    mailbox_post(&server->orders, &batch);
}

void server_join(struct server *server)
{
    if (server->is_started)
        pthread_join(server->thread, NULL);
}
