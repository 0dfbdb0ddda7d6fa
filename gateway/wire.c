#include "gateway/wire.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

void wire_watch(struct wire *wire, int poller, bool to_read, bool to_write)
{
    uint32_t events = EPOLLERR | (to_read ? EPOLLIN : 0) |
                      (to_write || (to_read && wire->read_needs_room) ? EPOLLOUT : 0);
    if (events != wire->events)
        epoll_ctl(poller, wire->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, wire->descriptor,
                  &(struct epoll_event){events, {.ptr = wire}});
    wire->events = events;
}

void wire_unwatch(struct wire *wire, int poller)
{
    if (wire->events)
        epoll_ctl(poller, EPOLL_CTL_DEL, wire->descriptor, NULL);
    wire->events = 0;
}

static ssize_t plain_result(ssize_t size)
{
    if (size >= 0)
        return size;
    return errno == EAGAIN ? WIRE_BLOCKED : WIRE_BROKEN;
}

static ssize_t tls_result(const struct wire *wire, int size)
{
    switch (SSL_get_error(wire->tls, size)) {
    case SSL_ERROR_NONE:
        return size;
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
        return WIRE_BLOCKED;
    case SSL_ERROR_ZERO_RETURN:
        return 0;
    default:
        ERR_clear_error();
        return WIRE_BROKEN;
    }
}

static ssize_t receive(struct wire *wire, char *room, size_t size, int flags)
{
    if (!wire->tls)
        return plain_result(recv(wire->descriptor, room, size, flags));
    ERR_clear_error(); /* what another connection left would be taken for this one's */
    ssize_t result =
        tls_result(wire, (flags & MSG_PEEK ? SSL_peek : SSL_read)(wire->tls, room, (int)size));
    wire->read_needs_room = result == WIRE_BLOCKED && SSL_want_write(wire->tls);
    return result;
}

ssize_t wire_receive(struct wire *wire, char *room, size_t size)
{
    return receive(wire, room, size, 0);
}

ssize_t wire_peek(struct wire *wire, char *room, size_t size)
{
    return receive(wire, room, size, MSG_PEEK);
}

static ssize_t write_some(struct wire *wire, struct slice bytes)
{
    if (!wire->tls)
        return plain_result(send(wire->descriptor, bytes.data, bytes.size, MSG_NOSIGNAL));
    ERR_clear_error();
    return tls_result(wire, SSL_write(wire->tls, bytes.data, (int)bytes.size));
}

ssize_t wire_send(struct wire *wire, struct slice bytes)
{
    size_t written = 0;
    while (written < bytes.size) {
        ssize_t size = write_some(wire, slice_skip(bytes, written));
        if (size == WIRE_BLOCKED)
            break;
        if (size <= 0)
            return WIRE_BROKEN;
        written += (size_t)size;
    }
    return (ssize_t)written;
}

void wire_end_output(struct wire *wire)
{
    if (wire->tls)
        SSL_shutdown(wire->tls);
    shutdown(wire->descriptor, SHUT_WR);
}
