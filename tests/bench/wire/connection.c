#include "tests/bench/wire/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/bench/harness/process.h"

enum { READ_BYTES = 256 * 1024, EVENTS_PER_TURN = 256, CONNECT_RETRY_MS = 5 };

void loop_init(struct loop *loop)
{
    *loop = (struct loop){.epoll_fd = epoll_create1(EPOLL_CLOEXEC)};
    if (loop->epoll_fd < 0)
        fail("creating an epoll set: %s", strerror(errno));
}

/* Once half of an address's ports are in use, the kernel takes a millisecond to find each next
 * one. So later sockets come from the next loopback address. */
static bool choose_source(int fd)
{
    enum { SOCKETS_PER_ADDRESS = 10000 };
    struct sockaddr_in source = {.sin_family = AF_INET,
                                 .sin_addr.s_addr =
                                     htonl(INADDR_LOOPBACK + fd / SOCKETS_PER_ADDRESS)};
    return setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int)) == 0 &&
           bind(fd, (struct sockaddr *)&source, sizeof source) == 0;
}

void connection_open(struct connection *connection, int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    /* A reset on close keeps thousands of ports out of TIME_WAIT. */
    struct linger reset = {.l_onoff = 1};
    for (int waited_ms = 0;; waited_ms += CONNECT_RETRY_MS) {
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
            setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) < 0 || !choose_source(fd))
            fail("creating a socket: %s", strerror(errno));
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0) {
            *connection = (struct connection){.fd = fd};
            return;
        }
        if (errno != ECONNREFUSED || waited_ms >= PATIENCE_MS)
            fail("connecting to port %d: %s", port, strerror(errno));
        close(fd);
        sleep_ms(CONNECT_RETRY_MS);
    }
}

/* Fails unless the call that returned `result` only has to wait. */
static void require_waiting(SSL *tls, int result)
{
    int code = SSL_get_error(tls, result);
    if (code != SSL_ERROR_WANT_READ && code != SSL_ERROR_WANT_WRITE)
        fail("TLS failed with code %d: %s", code, ERR_error_string(ERR_get_error(), NULL));
}

/* Every server gets the same cipher. Its certificate was made for this trial, and is not checked.
 */
void connection_secure(struct connection *connection)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = connection->tls = context ? SSL_new(context) : NULL;
    if (!tls || !SSL_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256") ||
        !SSL_set_fd(tls, connection->fd) || fcntl(connection->fd, F_SETFL, O_NONBLOCK) < 0)
        fail("setting up TLS");
    SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    for (int result; (result = SSL_connect(tls)) != 1;) {
        require_waiting(tls, result);
        if (poll(&(struct pollfd){connection->fd, POLLIN, 0}, 1, PATIENCE_MS) == 0)
            fail("the server left a TLS handshake unanswered for %d ms", PATIENCE_MS);
    }
}

static ssize_t send_secured(SSL *tls, struct slice output)
{
    size_t sent = 0;
    for (size_t part; sent < output.size; sent += part) {
        if (!SSL_write_ex(tls, output.data + sent, output.size - sent, &part)) {
            require_waiting(tls, 0);
            break;
        }
    }
    return (ssize_t)sent;
}

/* Takes all there is, since epoll knows nothing of what OpenSSL holds. */
static bool read_secured(struct buffer *buffer, SSL *tls)
{
    for (bool has_grown = false;; has_grown = true) {
        char *room = buffer_reserve(buffer, SSL3_RT_MAX_PLAIN_LENGTH);
        size_t size;
        if (!SSL_read_ex(tls, room, SSL3_RT_MAX_PLAIN_LENGTH, &size)) {
            require_waiting(tls, 0);
            return has_grown;
        }
        buffer_commit(buffer, room + size);
    }
}

static void control(struct connection *connection, int operation)
{
    struct epoll_event event = {.events = EPOLLIN | (connection->awaits_room ? EPOLLOUT : 0),
                                .data.ptr = connection};
    if (epoll_ctl(connection->loop->epoll_fd, operation, connection->fd, &event) < 0)
        fail("changing an epoll set: %s", strerror(errno));
}

void connection_watch(struct connection *connection, struct loop *loop,
                      void (*receive)(struct connection *connection, struct slice *in))
{
    connection->loop = loop;
    connection->receive = receive;
    control(connection, EPOLL_CTL_ADD);
}

void connection_unwatch(struct connection *connection)
{
    control(connection, EPOLL_CTL_DEL);
    connection->loop = NULL;
}

void connection_flush(struct connection *connection)
{
    struct slice output = buffer_slice(&connection->output);
    if (!output.size)
        return;
    ssize_t sent = connection->tls ? send_secured(connection->tls, output)
                                   : send(connection->fd, output.data, output.size,
                                          MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN)
        fail("writing to the server: %s", strerror(errno));
    bool awaits_room = sent != (ssize_t)output.size;
    if (!awaits_room)
        buffer_clear(&connection->output);
    else if (sent > 0)
        buffer_consume(&connection->output, sent);
    if (awaits_room != connection->awaits_room) {
        connection->awaits_room = awaits_room;
        if (connection->loop)
            control(connection, EPOLL_CTL_MOD);
    }
}

static bool read_into(struct buffer *buffer, const struct connection *connection, size_t limit)
{
    if (connection->tls)
        return read_secured(buffer, connection->tls);
    char *room = buffer_reserve(buffer, limit);
    ssize_t size = recv(connection->fd, room, limit, MSG_DONTWAIT);
    if (size == 0)
        fail("the server closed a connection");
    if (size < 0 && errno != EAGAIN)
        fail("reading from the server: %s", strerror(errno));
    if (size > 0)
        buffer_commit(buffer, room + size);
    return size > 0;
}

void connection_exchange(struct connection *connection)
{
    do {
        connection_flush(connection);
        struct pollfd wanted = {connection->fd, POLLIN | (connection->awaits_room ? POLLOUT : 0),
                                0};
        if (poll(&wanted, 1, PATIENCE_MS) == 0)
            fail("the server gave no reply for %d ms", PATIENCE_MS);
    } while (!read_into(&connection->input, connection, 16 * KIB));
}

static void serve(struct loop *loop, struct connection *connection)
{
    buffer_clear(&loop->scratch);
    buffer_append(&loop->scratch, buffer_slice(&connection->input));
    if (!read_into(&loop->scratch, connection, READ_BYTES))
        return;
    loop->read_at_ns = clock_read_ns(CLOCK_MONOTONIC);
    struct slice in = buffer_slice(&loop->scratch);
    connection->receive(connection, &in);
    buffer_clear(&connection->input);
    if (in.size)
        buffer_append(&connection->input, in);
}

bool loop_turn(struct loop *loop, int timeout_ms)
{
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(loop->epoll_fd, events, EVENTS_PER_TURN, timeout_ms);
    if (count < 0 && errno != EINTR)
        fail("waiting for the server: %s", strerror(errno));
    for (int i = 0; i < count; i++) {
        if (events[i].events & EPOLLOUT)
            connection_flush(events[i].data.ptr);
        if (events[i].events & ~EPOLLOUT)
            serve(loop, events[i].data.ptr);
    }
    return count != 0;
}
