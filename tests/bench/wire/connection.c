#include "tests/bench/wire/connection.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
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

void connection_open(struct connection *connection, int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    /* A reset on close keeps thousands of ports out of TIME_WAIT. */
    struct linger reset = {.l_onoff = 1};
    for (int waited_ms = 0;; waited_ms += CONNECT_RETRY_MS) {
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
            setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) < 0)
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
    ssize_t sent = send(connection->fd, output.data, output.size, MSG_DONTWAIT | MSG_NOSIGNAL);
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

static bool read_into(struct buffer *buffer, int fd, size_t limit)
{
    char *room = buffer_reserve(buffer, limit);
    ssize_t size = recv(fd, room, limit, MSG_DONTWAIT);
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
    } while (!read_into(&connection->input, connection->fd, 16 * KIB));
}

static void serve(struct loop *loop, struct connection *connection)
{
    buffer_clear(&loop->scratch);
    buffer_append(&loop->scratch, buffer_slice(&connection->input));
    if (!read_into(&loop->scratch, connection->fd, READ_BYTES))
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
