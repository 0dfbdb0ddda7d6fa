#include "gateway/bare_socket.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

void bare_socket_watch(struct bare_socket *bare, int poller, bool to_read, bool to_write)
{
    uint32_t events = EPOLLERR | (to_read ? EPOLLIN : 0) |
                      (to_write || (to_read && bare->read_needs_room) ? EPOLLOUT : 0);
    if (events != bare->events)
        epoll_ctl(poller, bare->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, bare->descriptor,
                  &(struct epoll_event){events, {.ptr = bare}});
    bare->events = events;
}

void bare_socket_unwatch(struct bare_socket *bare, int poller)
{
    if (bare->events)
        epoll_ctl(poller, EPOLL_CTL_DEL, bare->descriptor, NULL);
    bare->events = 0;
}

static ssize_t plain_result(ssize_t size)
{
    if (size >= 0)
        return size;
    return errno == EAGAIN ? SOCKET_BLOCKED : SOCKET_BROKEN;
}

static ssize_t tls_result(const struct bare_socket *bare, int size)
{
    switch (SSL_get_error(bare->tls, size)) {
    case SSL_ERROR_NONE:
        return size;
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
        return SOCKET_BLOCKED;
    case SSL_ERROR_ZERO_RETURN:
        return 0;
    default:
        ERR_clear_error();
        return SOCKET_BROKEN;
    }
}

static ssize_t receive(struct bare_socket *bare, char *room, size_t size, int flags)
{
    if (!bare->tls)
        return plain_result(recv(bare->descriptor, room, size, flags));
    ERR_clear_error(); /* what another connection left would be taken for this one's */
    ssize_t result =
        tls_result(bare, (flags & MSG_PEEK ? SSL_peek : SSL_read)(bare->tls, room, (int)size));
    bare->read_needs_room = result == SOCKET_BLOCKED && SSL_want_write(bare->tls);
    return result;
}

ssize_t bare_socket_receive(struct bare_socket *bare, char *room, size_t size)
{
    return receive(bare, room, size, 0);
}

ssize_t bare_socket_peek(struct bare_socket *bare, char *room, size_t size)
{
    return receive(bare, room, size, MSG_PEEK);
}

static ssize_t write_some(struct bare_socket *bare, struct slice bytes)
{
    if (!bare->tls)
        return plain_result(send(bare->descriptor, bytes.data, bytes.size, MSG_NOSIGNAL));
    ERR_clear_error();
    return tls_result(bare, SSL_write(bare->tls, bytes.data, (int)bytes.size));
}

ssize_t bare_socket_send(struct bare_socket *bare, struct slice bytes)
{
    size_t written = 0;
    while (written < bytes.size) {
        ssize_t size = write_some(bare, slice_skip(bytes, written));
        if (size == SOCKET_BLOCKED)
            break;
        if (size <= 0)
            return SOCKET_BROKEN;
        written += (size_t)size;
    }
    return (ssize_t)written;
}

void bare_socket_end_output(struct bare_socket *bare)
{
    if (bare->tls)
        SSL_shutdown(bare->tls);
    shutdown(bare->descriptor, SHUT_WR);
}
