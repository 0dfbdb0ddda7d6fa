#include "broker/net/listener.h"

#include <errno.h>
#include <event2/event.h>
#include <grp.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "broker/net/spare_room.h"
#include "store/base/memory.h"

enum {
    ACCEPTS_PER_TURN = 128,
    RESERVED_DESCRIPTORS = 32, /* so that the log can always open its next file */
    RETRY_US = 100000,
    WARNING_INTERVAL_US = 10000000,
};

struct listener {
    struct link link;
    struct loop *loop;
    struct service *service;
    struct event *event;
    struct task accept;
    struct timer retry;
    int64_t next_warning_us;
    int descriptor;
    char *path; /* of a Unix socket */
};

static void format_address(const struct sockaddr_storage *address, char *text)
{
    char host[64] = "?", port[8] = "0";
    getnameinfo((const struct sockaddr *)address, sizeof *address, host, sizeof host, port,
                sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(text, ADDRESS_MAX_BYTES, address->ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
             port);
}

void socket_describe(int descriptor, struct client_address *address)
{
    struct sockaddr_storage local = {0}, remote = {0};
    getsockname(descriptor, (struct sockaddr *)&local, &(socklen_t){sizeof local - 1});
    getpeername(descriptor, (struct sockaddr *)&remote, &(socklen_t){sizeof remote});
    address->descriptor = descriptor;
    address->unix_socket = local.ss_family == AF_UNIX;
    if (address->unix_socket) {
        snprintf(address->local, sizeof address->local, "%s:0",
                 ((struct sockaddr_un *)&local)->sun_path);
        memcpy(address->remote, address->local, sizeof address->remote);
    } else {
        format_address(&local, address->local);
        format_address(&remote, address->remote);
    }
}

static void set_option(int descriptor, int level, int name, int value)
{
    setsockopt(descriptor, level, name, &value, sizeof value);
}

void socket_tune(int descriptor, int64_t keepalive_seconds)
{
    set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
    int idle_seconds = (int)MIN_OF(keepalive_seconds, INT16_MAX);
    if (idle_seconds == 0)
        return;
    set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, idle_seconds);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, (idle_seconds + 2) / 3);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPCNT, 3);
}

static void warn(struct listener *listener, const char *cause)
{
    struct broker *broker = listener->loop->broker;
    if (broker->steady_us < listener->next_warning_us)
        return;
    listener->next_warning_us = broker->steady_us + WARNING_INTERVAL_US;
    logger_write(broker->logger, LEVEL_WARNING, "Refusing connections: %s", cause);
}

static void refuse(struct listener *listener, int descriptor, const char *cause)
{
    const char *refusal = listener->service->refusal;
    send(descriptor, refusal, strlen(refusal), MSG_NOSIGNAL);
    close(descriptor);
    listener->loop->broker->stats.connections_rejected++;
    warn(listener, cause);
}

/* Descriptors are handed out lowest first, so one from this number on means that few are left. */
static int64_t first_reserved_descriptor(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int64_t)(limit.rlim_cur - MIN_OF(limit.rlim_cur / 4, RESERVED_DESCRIPTORS));
}

void listen_report_descriptor_limit(const struct broker *broker)
{
    int64_t room = first_reserved_descriptor(), wanted = broker->config->maxclients;
    if (room < wanted)
        logger_write(broker->logger, LEVEL_WARNING,
                     "maxclients is %" PRId64 ", but the limit on open files leaves room for fewer "
                     "than %" PRId64 " clients; raise `ulimit -Hn` or LimitNOFILE",
                     wanted, room);
}

/* Twice the spare room, since those who make way are not gone at once. */
static size_t client_limit(const struct listener *listener)
{
    const struct broker *broker = listener->loop->broker;
    bool has_spare_room = listener->service->admits_nodes && broker->hooks.begin_replicating;
    return (size_t)broker->config->maxclients + (has_spare_room ? 2 * SPARE_CLIENTS : 0);
}

static void accept_connections(struct task *task)
{
    struct listener *listener = CONTAINER_OF(task, struct listener, accept);
    struct broker *broker = listener->loop->broker;
    for (int i = 0; i < ACCEPTS_PER_TURN && !broker->stopping; i++) {
        int descriptor = accept4(listener->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (descriptor < 0) {
            if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
                warn(listener, strerror(errno));
                event_del(listener->event);
                timer_start(&broker->timers, &listener->retry, broker->steady_us + RETRY_US);
            }
            return;
        }
        if (descriptor >= first_reserved_descriptor()) {
            refuse(listener, descriptor, "out of file descriptors; raise `ulimit -n`");
        } else if (broker_client_count(broker) + listener->loop->handshakes >=
                   client_limit(listener)) {
            refuse(listener, descriptor, "maxclients is reached");
        } else {
            if (!listener->path)
                socket_tune(descriptor, broker->config->tcp_keepalive_seconds);
            listener->service->accept(listener->service, descriptor);
        }
    }
}

static void on_readable(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct listener *listener = context;
    chain_append(&listener->loop->broker->ready, &listener->accept.link);
}

static void retry(struct timer *timer)
{
    event_add(CONTAINER_OF(timer, struct listener, retry)->event, NULL);
}

/* Returns NULL, with errno set, on failure. */
static struct listener *listener_new(struct loop *loop, const struct sockaddr *address,
                                     socklen_t size, struct service *service)
{
    int descriptor = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return NULL;
    set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->sa_family == AF_INET6)
        set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    if (bind(descriptor, address, size) < 0 ||
        listen(descriptor, (int)loop->broker->config->tcp_backlog) < 0) {
        int cause = errno;
        close(descriptor);
        errno = cause;
        return NULL;
    }

    struct listener *listener = memory_alloc(sizeof *listener);
    *listener = (struct listener){
        .loop = loop,
        .service = service,
        .event = event_new(loop->base, descriptor, EV_READ | EV_PERSIST, on_readable, listener),
        .accept = {.run = accept_connections},
        .retry = {.fire = retry},
        .descriptor = descriptor,
    };
    event_add(listener->event, NULL);
    chain_append(&loop->listeners, &listener->link);
    return listener;
}

/* An address as `bind` has it. */
struct bind_address {
    const char *host;
    bool optional;
    struct addrinfo *found; /* NULL if it is optional and unknown */
};

static bool resolve(const char *text, int port, struct bind_address *address, struct error *error)
{
    bool optional = *text == '-';
    const char *host = text + optional;
    host = strcmp(host, "*") == 0 ? "0.0.0.0" : strcmp(host, "::*") == 0 ? "::" : host;
    *address = (struct bind_address){host, optional, NULL};
    char port_text[8];
    snprintf(port_text, sizeof port_text, "%d", port);
    struct addrinfo hints = {.ai_family = strchr(host, ':') ? AF_INET6 : AF_INET,
                             .ai_socktype = SOCK_STREAM};
    int status = getaddrinfo(host, port_text, &hints, &address->found);
    return status == 0 || optional ||
           error_set(error, "cannot listen on %s: %s", host, gai_strerror(status));
}

bool listen_check_tcp(const struct words *addresses, struct error *error)
{
    for (size_t i = 0; i < addresses->count; i++) {
        struct bind_address address;
        if (!resolve(addresses->items[i], 0, &address, error))
            return false;
        if (address.found)
            freeaddrinfo(address.found);
    }
    return true;
}

static bool listen_at(struct loop *loop, const char *text, int port, struct service *service,
                      struct error *error)
{
    struct bind_address wanted;
    if (!resolve(text, port, &wanted, error))
        return false;
    struct addrinfo *found = wanted.found;
    if (!found)
        return true;

    struct listener *listener = listener_new(loop, found->ai_addr, found->ai_addrlen, service);
    if (listener) {
        struct client_address address;
        socket_describe(listener->descriptor, &address);
        logger_write(loop->broker->logger, LEVEL_NOTICE, "Listening on %s://%s", service->scheme,
                     address.local);
        if (service->listening)
            service->listening(service, listener->descriptor);
    } else {
        error_from_errno(error, "cannot listen on %s port %d", wanted.host, port);
    }
    freeaddrinfo(found);
    return listener ||
           (wanted.optional && (error->code == EADDRNOTAVAIL || error->code == EAFNOSUPPORT));
}

bool listen_tcp(struct loop *loop, const struct words *addresses, int port, struct service *service,
                struct error *error)
{
    const struct link *last_before = loop->listeners.ends.previous;
    for (size_t i = 0; i < addresses->count; i++)
        if (!listen_at(loop, addresses->items[i], port, service, error))
            return false;
    return loop->listeners.ends.previous != last_before ||
           error_set(error, "none of the addresses to bind for port %d is available", port);
}

/* A socket file that nobody answers on is what a crash leaves behind. */
static void remove_stale_socket(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) < 0 || !S_ISSOCK(status.st_mode))
        return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) < 0 &&
        errno == ECONNREFUSED)
        unlink(address->sun_path);
    close(probe);
}

/* Without a name, the id is -1, which chown leaves alone. */
static bool find_group(const char *name, gid_t *id, struct error *error)
{
    const struct group *group = *name ? getgrnam(name) : NULL;
    *id = group ? group->gr_gid : (gid_t)-1;
    return group || !*name || error_set(error, "unixsocketgroup %s: there is no such group", name);
}

static bool check_unix(const struct config *config, gid_t *group, struct error *error)
{
    size_t most = sizeof(struct sockaddr_un){0}.sun_path - 1;
    return find_group(config->tls.unixsocketgroup, group, error) &&
           (strlen(config->unixsocket) <= most ||
            error_set(error, "unixsocket is longer than %zu bytes", most));
}

bool listen_check_unix(const struct config *config, struct error *error)
{
    return check_unix(config, &(gid_t){0}, error);
}

bool listen_unix(struct loop *loop, struct service *service, struct error *error)
{
    const struct config *config = loop->broker->config;
    const char *path = config->unixsocket;
    gid_t group;
    if (!check_unix(config, &group, error))
        return false;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, path, strlen(path) + 1);
    remove_stale_socket(&address);

    struct listener *listener =
        listener_new(loop, (const struct sockaddr *)&address, sizeof address, service);
    if (!listener)
        return error_from_errno(error, "cannot listen on %s", path);
    listener->path = memory_text(slice_of(path));
    if (*config->tls.unixsocketgroup && lchown(path, (uid_t)-1, group) < 0)
        return error_from_errno(error, "giving %s to the group %s", path,
                                config->tls.unixsocketgroup);
    if (config->unixsocketperm && chmod(path, (mode_t)config->unixsocketperm) < 0)
        return error_from_errno(error, "setting the permissions of %s", path);
    logger_write(loop->broker->logger, LEVEL_NOTICE, "Listening on unix://%s", path);
    return true;
}

void listeners_close(struct loop *loop)
{
    for (struct link *link; (link = chain_shift(&loop->listeners));) {
        struct listener *listener = CONTAINER_OF(link, struct listener, link);
        link_remove(&listener->accept.link);
        timer_stop(&loop->broker->timers, &listener->retry);
        event_free(listener->event);
        close(listener->descriptor);
        if (listener->path)
            unlink(listener->path);
        free(listener->path);
        free(listener);
    }
}
