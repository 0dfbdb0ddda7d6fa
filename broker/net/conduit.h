/* Moves bytes through a non-blocking socket, plain or under TLS, as a server or as a client. It
 * knows nothing of the broker or of an event loop, and one thread at a time may use it. */
#pragma once

#include <openssl/types.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "store/base/buffer.h"
#include "store/base/error.h"

/* What a transfer returns in place of a size. */
enum { CONDUIT_BLOCKED = -1, CONDUIT_BROKEN = -2 };

struct conduit_tls {
    SSL *ssl;
    struct buffer stalled; /* the text of a record that the socket did not take whole */
    const char *failure;   /* OpenSSL's reason for a read that broke, if it gave one */
    unsigned control_messages;
    bool has_input, read_needs_room, is_broken;
};

/* A descriptor and a NULL are a plain conduit. */
struct conduit {
    int descriptor;
    struct conduit_tls *tls;
};

enum conduit_role { CONDUIT_SERVER, CONDUIT_CLIENT };

/* Keeps `context` alive for as long as it needs it. The handshake must come next; before that, a
 * client tells `tls->ssl` which name to expect. */
void conduit_start_tls(struct conduit *conduit, SSL_CTX *context, enum conduit_role role);

enum handshake_status {
    HANDSHAKE_DONE,
    HANDSHAKE_WANTS_READ,
    HANDSHAKE_WANTS_WRITE,
    HANDSHAKE_PEER_LEFT,
    HANDSHAKE_FAILED, /* which sets the error */
};

/* Takes the handshake as far as the socket allows. One call can cost milliseconds. */
enum handshake_status conduit_handshake(struct conduit *conduit, struct error *error);

/* Returns 0 at the end of the input, after which writing still works. */
ssize_t conduit_read(struct conduit *conduit, char *room, size_t capacity);

/* Returns how many bytes it has taken, which may be none, or CONDUIT_BROKEN. The caller is done
 * with those, and is free to offer something else than the rest next time. */
ssize_t conduit_write(struct conduit *conduit, struct iovec *parts, size_t count);

/* Bytes that were taken and are not yet all in the socket. Call conduit_flush when it has room. */
static inline size_t conduit_pending_bytes(const struct conduit *conduit)
{
    return conduit->tls ? buffer_size(&conduit->tls->stalled) : 0;
}

/* Returns false if the conduit is broken. */
bool conduit_flush(struct conduit *conduit);

/* Whether to read again without waiting: polling cannot see what has left the socket. */
static inline bool conduit_has_input(const struct conduit *conduit)
{
    return conduit->tls && conduit->tls->has_input;
}

/* Whether a blocked read waits for the socket to be writable, and not readable. */
static inline bool conduit_read_needs_room(const struct conduit *conduit)
{
    return conduit->tls && conduit->tls->read_needs_room;
}

/* Why TLS broke, such as the peer's alert, or NULL. */
static inline const char *conduit_tls_failure(const struct conduit *conduit)
{
    return conduit->tls ? conduit->tls->failure : NULL;
}

/* Says goodbye, if that needs no waiting, and frees all but the descriptor. */
void conduit_end(struct conduit *conduit);

/* The same, and closes that too. */
void conduit_close(struct conduit *conduit);
