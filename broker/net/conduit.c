#include "broker/net/conduit.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "store/base/memory.h"

enum { RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH, CONTROL_MESSAGES_PER_CALL = 64 };

static ssize_t plain_result(ssize_t size)
{
    if (size >= 0)
        return size;
    return errno == EAGAIN || errno == EINTR ? CONDUIT_BLOCKED : CONDUIT_BROKEN;
}

/* OpenSSL does not return while a peer keeps sending key updates, so a flood ends the input. */
static void count_message(UNUSED int is_written, UNUSED int version, int type,
                          UNUSED const void *bytes, UNUSED size_t size, SSL *ssl, void *context)
{
    struct conduit_tls *tls = context;
    if ((type == SSL3_RT_HANDSHAKE || type == SSL3_RT_ALERT) &&
        ++tls->control_messages > CONTROL_MESSAGES_PER_CALL)
        SSL_set_shutdown(ssl, SSL_get_shutdown(ssl) | SSL_RECEIVED_SHUTDOWN);
}

void conduit_start_tls(struct conduit *conduit, SSL_CTX *context, enum conduit_role role)
{
    struct conduit_tls *tls = conduit->tls = memory_zeroed(sizeof *tls);
    tls->ssl = SSL_new(context);
    if (!tls->ssl || !SSL_set_fd(tls->ssl, conduit->descriptor))
        abort(); /* out of memory */
    (role == CONDUIT_SERVER ? SSL_set_accept_state : SSL_set_connect_state)(tls->ssl);
    SSL_set_mode(tls->ssl, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    /* Many clients end without a goodbye, and what is spoken inside marks its own ends. */
    SSL_set_options(tls->ssl, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_set_read_ahead(tls->ssl, 1); /* one system call for a record, not two */
    SSL_set_msg_callback(tls->ssl, count_message);
    SSL_set_msg_callback_arg(tls->ssl, tls);
}

/* An error that another connection left on this thread would be taken for this one's. */
static void begin_call(struct conduit_tls *tls)
{
    tls->control_messages = 0;
    if (ERR_peek_error())
        ERR_clear_error();
}

enum handshake_status conduit_handshake(struct conduit *conduit, struct error *error)
{
    struct conduit_tls *tls = conduit->tls;
    begin_call(tls);
    switch (SSL_get_error(tls->ssl, SSL_do_handshake(tls->ssl))) {
    case SSL_ERROR_NONE:
        tls->has_input = SSL_has_pending(tls->ssl);
        return HANDSHAKE_DONE;
    case SSL_ERROR_WANT_READ:
        return HANDSHAKE_WANTS_READ;
    case SSL_ERROR_WANT_WRITE:
        return HANDSHAKE_WANTS_WRITE;
    case SSL_ERROR_SSL:
        break;
    default:
        return HANDSHAKE_PEER_LEFT;
    }
    long verdict = SSL_get_verify_result(tls->ssl);
    const char *reason = ERR_reason_error_string(ERR_get_error());
    if (verdict != X509_V_OK)
        error_set(error, "its certificate is refused: %s", X509_verify_cert_error_string(verdict));
    else
        error_set(error, "%s", reason ? reason : "protocol error");
    return HANDSHAKE_FAILED;
}

static ssize_t read_records(struct conduit_tls *tls, char *room, size_t capacity)
{
    if (tls->is_broken)
        return CONDUIT_BROKEN;
    begin_call(tls);
    tls->has_input = tls->read_needs_room = false;
    size_t total = 0;
    for (size_t size; SSL_read_ex(tls->ssl, room + total, capacity - total, &size);) {
        total += size;
        bool has_more = SSL_has_pending(tls->ssl);
        /* After a short record the socket is probably empty, and if not, a poll will say so. */
        if (total == capacity || (!has_more && size < RECORD_BYTES)) {
            tls->has_input = has_more;
            return (ssize_t)total;
        }
    }
    int cause = SSL_get_error(tls->ssl, 0);
    bool is_blocked = cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE;
    tls->read_needs_room = cause == SSL_ERROR_WANT_WRITE;
    tls->is_broken = !is_blocked && cause != SSL_ERROR_ZERO_RETURN;
    if (cause == SSL_ERROR_SSL)
        tls->failure = ERR_reason_error_string(ERR_peek_error());
    if (total > 0) {
        tls->has_input = !is_blocked; /* the next call reports the end */
        return (ssize_t)total;
    }
    return is_blocked ? CONDUIT_BLOCKED : tls->is_broken ? CONDUIT_BROKEN : 0;
}

ssize_t conduit_read(struct conduit *conduit, char *room, size_t capacity)
{
    if (conduit->tls)
        return read_records(conduit->tls, room, capacity);
    return plain_result(recv(conduit->descriptor, room, capacity, 0));
}

/* Returns whether the whole record is in the socket. */
static bool write_record(struct conduit_tls *tls, struct slice text)
{
    if (tls->is_broken)
        return false;
    begin_call(tls);
    if (SSL_write_ex(tls->ssl, text.data, text.size, &(size_t){0}))
        return true;
    tls->is_broken = SSL_get_error(tls->ssl, 0) != SSL_ERROR_WANT_WRITE;
    return false;
}

bool conduit_flush(struct conduit *conduit)
{
    struct conduit_tls *tls = conduit->tls;
    if (conduit_pending_bytes(conduit) > 0 && write_record(tls, buffer_slice(&tls->stalled)))
        buffer_close(&tls->stalled);
    return !tls || !tls->is_broken;
}

struct gathering {
    const struct iovec *part, *end;
    size_t offset; /* in `part` */
    char room[RECORD_BYTES];
};

/* The next record's text, which is copied only if it comes from several parts. */
static struct slice gather(struct gathering *from)
{
    size_t size = 0;
    while (from->part < from->end && size < RECORD_BYTES) {
        struct slice piece = {(const char *)from->part->iov_base + from->offset,
                              MIN_OF(from->part->iov_len - from->offset, RECORD_BYTES - size)};
        from->offset += piece.size;
        if (from->offset == from->part->iov_len) {
            from->part++;
            from->offset = 0;
        }
        if (size == 0 && (piece.size == RECORD_BYTES || from->part == from->end))
            return piece;
        slice_write(from->room + size, piece);
        size += piece.size;
    }
    return (struct slice){from->room, size};
}

/* A record that has been sealed has to be sent, so it counts as taken even if the socket is full.
 */
static __attribute__((noinline)) ssize_t write_records(struct conduit *conduit,
                                                       const struct iovec *parts, size_t count)
{
    struct conduit_tls *tls = conduit->tls;
    struct gathering from;
    from.part = parts;
    from.end = parts + count;
    from.offset = 0;
    size_t total = 0;
    conduit_flush(conduit);
    for (struct slice text; buffer_size(&tls->stalled) == 0 && (text = gather(&from)).size;) {
        if (!write_record(tls, text))
            buffer_append(&tls->stalled, text);
        total += text.size;
    }
    if (!tls->is_broken)
        return (ssize_t)total;
    /* What did leave must not be thought unsent, or a job would be handed out twice. */
    total -= MIN_OF(total, buffer_size(&tls->stalled));
    buffer_close(&tls->stalled);
    return total > 0 ? (ssize_t)total : CONDUIT_BROKEN;
}

ssize_t conduit_write(struct conduit *conduit, struct iovec *parts, size_t count)
{
    if (conduit->tls)
        return write_records(conduit, parts, count);
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    ssize_t sent = plain_result(
        count == 1 ? send(conduit->descriptor, parts->iov_base, parts->iov_len, MSG_NOSIGNAL)
                   : sendmsg(conduit->descriptor, &message, MSG_NOSIGNAL));
    return sent == CONDUIT_BLOCKED ? 0 : sent;
}

void conduit_end(struct conduit *conduit)
{
    struct conduit_tls *tls = conduit->tls;
    if (!tls)
        return;
    /* A goodbye would first finish a stalled record, which the caller has given up. */
    if (!tls->is_broken && buffer_size(&tls->stalled) == 0 && SSL_is_init_finished(tls->ssl))
        SSL_shutdown(tls->ssl);
    SSL_free(tls->ssl);
    ERR_clear_error();
    buffer_close(&tls->stalled);
    free(tls);
    conduit->tls = NULL;
}

void conduit_close(struct conduit *conduit)
{
    conduit_end(conduit);
    close(conduit->descriptor);
}
