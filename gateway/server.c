#include "gateway/server.h"

#include <errno.h>
#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <uv.h>

#include "gateway/connection.h"
#include "gateway/http.h"
#include "store/base/memory.h"

enum { SWEEP_MS = 1000, STOP_MS = 1000 };
enum { DESCRIPTORS_AT_LEAST = 65536 };
enum { HEADERS_MAX_BYTES = 16 * 1024 }; /* browsers send every cookie of the host */
enum { READ_BYTES = 512 };              /* each connection has a buffer of this size, even idle */

struct server {
    pthread_t thread;
    uv_loop_t loop;
    uv_prepare_t before_poll;
    uv_timer_t timer; /* sweeps for deadlines, and then limits the stop */
    struct lws_context *context;
    struct lws_vhost *host;
    rlim_t descriptor_limit;

    struct waker waker;
    struct mailbox orders;
    struct mailbox *reports;
    bool stopping;

    struct access access;
    struct connections connections;
};

static void wake(struct waker *waker)
{
    lws_cancel_service(CONTAINER_OF(waker, struct server, waker)->context);
}

static void sweep(uv_timer_t *timer)
{
    connections_expire(&CONTAINER_OF(timer, struct server, timer)->connections);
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
            connections_obey(&server->connections, server->host, &orders[i]);
        }
    }
    buffer_close(&batch);
}

static void finish_turn(uv_prepare_t *before_poll)
{
    struct server *server = CONTAINER_OF(before_poll, struct server, before_poll);
    connections_serve(&server->connections);
    mailbox_post(server->reports, &server->connections.reports);
    if (server->stopping && !server->connections.count)
        uv_stop(&server->loop);
}

static int handle_event(struct lws *socket, enum lws_callback_reasons reason, UNUSED void *user,
                        void *data, size_t size)
{
    if (!socket)
        return 0;
    struct server *server = lws_context_user(lws_get_context(socket));
    switch (reason) {
    case LWS_CALLBACK_EVENT_WAIT_CANCELLED:
        take_orders(server);
        return 0;
    case LWS_CALLBACK_HTTP:
    case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE:
        return http_route(socket, &server->access) ? 0 : -1;
    case LWS_CALLBACK_RAW_ADOPT: /* a CONNECT request */
        return -1;
    default:
        return connection_handle(socket, reason, (struct slice){data ? data : "", size}) ? 0 : -1;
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

static bool open_context(struct server *server, struct error *error)
{
    static const struct lws_protocols protocols[] = {
        {"weir.v1", handle_event, .rx_buffer_size = READ_BYTES, .tx_packet_size = FRAME_MAX_BYTES},
        {0},
    };
    /* Its keep-alive timers are a sorted list, too slow for thousands of connections. */
    static const lws_retry_bo_t no_idle_timers = {0};
    void *loops[] = {&server->loop};
    struct lws_context_creation_info info = {
        .options = LWS_SERVER_OPTION_LIBUV | LWS_SERVER_OPTION_EXPLICIT_VHOSTS |
                   LWS_SERVER_OPTION_VALIDATE_UTF8,
        .foreign_loops = loops,
        .port = CONTEXT_PORT_NO_LISTEN_SERVER,
        .protocols = protocols,
        .retry_and_idle_policy = &no_idle_timers,
        .max_http_header_data = HEADERS_MAX_BYTES,
        .alpn = "http/1.1",
        .gid = -1,
        .uid = -1,
        .user = server,
        .pcontext = &server->context,
    };
    lws_set_log_level(0, NULL);
    create_context(server, &info);
    if (!server->context)
        return error_set(error,
                         "libwebsockets did not start: is libwebsockets-evlib-uv installed?");
    server->host = lws_create_vhost(server->context, &info);
    return server->host || error_set(error, "libwebsockets could not create its host");
}

static void *run(void *server)
{
    uv_run(&((struct server *)server)->loop, UV_RUN_DEFAULT);
    return NULL;
}

static bool start_thread(struct server *server, struct error *error)
{
    /* Signals are for the broker thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(&server->thread, NULL, run, server);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code) {
        errno = code;
        return error_from_errno(error, "creating a thread");
    }
    pthread_setname_np(server->thread, "weir-gateway");
    return true;
}

static void free_server(struct server *server)
{
    uv_close((uv_handle_t *)&server->before_poll, NULL);
    uv_close((uv_handle_t *)&server->timer, NULL);
    /* On a loop that is not its own, the first call closes the context's handles, and the second
     * frees it. */
    lws_context_destroy(server->context);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    lws_context_destroy(server->context);
    uv_loop_close(&server->loop);
    connections_close(&server->connections);
    access_close(&server->access);
    mailbox_close(&server->orders);
    free(server);
}

struct server *server_start(const struct config *config, struct mailbox *reports,
                            struct error *error)
{
    struct server *server = memory_zeroed(sizeof *server);
    int status = uv_loop_init(&server->loop);
    if (status < 0) {
        free(server);
        error_set(error, "creating an event loop: %s", uv_strerror(status));
        return NULL;
    }
    server->waker.wake = wake;
    server->reports = reports;
    server->descriptor_limit = MAX_OF(2 * (rlim_t)config->maxclients, (rlim_t)DESCRIPTORS_AT_LEAST);
    mailbox_init(&server->orders, &server->waker);
    access_init(&server->access, config);
    connections_init(&server->connections);
    uv_prepare_init(&server->loop, &server->before_poll);
    uv_prepare_start(&server->before_poll, finish_turn);
    uv_timer_init(&server->loop, &server->timer);
    uv_timer_start(&server->timer, sweep, SWEEP_MS, SWEEP_MS);
    json_object_seed(0); /* now, while there is a descriptor to read /dev/urandom with */

    if (open_context(server, error) && start_thread(server, error))
        return server;
    free_server(server);
    return NULL;
}

struct mailbox *server_orders(struct server *server)
{
    return &server->orders;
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
    pthread_join(server->thread, NULL);
    free_server(server);
}
