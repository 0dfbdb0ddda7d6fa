#include "broker/net/dial.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "broker/net/dialer.h"
#include "broker/net/listener.h"
#include "broker/net/lookup.h"

enum stage { LOOKING_UP, CONNECTING, SHAKING_HANDS, ASKING };

static const struct {
    const char *activity;
    int seconds;
} stages[] = {
    [LOOKING_UP] = {"looking up its name", 6}, /* past the resolver's wait for a dead server */
    [CONNECTING] = {"connecting", 1},          /* for each address */
    [SHAKING_HANDS] = {"in the TLS handshake", 3},
    [ASKING] = {"waiting for its reply", 3},
};

enum { REPLY_MAX_BYTES = 256 };

struct dial {
    struct event_base *base;
    struct node_address address;
    struct credentials credentials;
    dial_done *done;
    void *context;

    enum stage stage;
    struct event *event, *deadline;
    struct lookup *lookup;
    const struct addrinfo *next_address;
    struct conduit conduit; /* its descriptor is -1 if there is none */
    struct error error;

    struct buffer requests;
    int awaited_replies;
    bool awaits_login;
    char reply[REPLY_MAX_BYTES];
    size_t reply_size;
};

static void stop_waiting(struct dial *dial)
{
    if (dial->event)
        event_free(dial->event);
    dial->event = NULL;
}

static void hang_up(struct dial *dial)
{
    stop_waiting(dial);
    if (dial->conduit.descriptor >= 0)
        conduit_close(&dial->conduit);
    dial->conduit = (struct conduit){.descriptor = -1};
}

void dial_cancel(struct dial *dial)
{
    hang_up(dial);
    event_free(dial->deadline);
    lookup_end(dial->lookup);
    credentials_close(&dial->credentials);
    buffer_close(&dial->requests);
    free(dial);
}

static void finish(struct dial *dial, bool succeeded)
{
    struct dial last = *dial;
    if (succeeded)
        dial->conduit = (struct conduit){.descriptor = -1};
    dial_cancel(dial);
    last.done(last.context, succeeded ? &last.conduit : NULL, &last.error);
}

static void on_ready(evutil_socket_t descriptor, short events, void *context);

static void wait_for(struct dial *dial, int descriptor, short events)
{
    dial->event = event_new(dial->base, descriptor, events, on_ready, dial);
    event_add(dial->event, NULL);
}

static void begin(struct dial *dial, enum stage stage)
{
    dial->stage = stage;
    evtimer_add(dial->deadline, &(struct timeval){.tv_sec = stages[stage].seconds});
}

/* Asking. */

static void add_request(struct dial *dial, const char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    buffer_printf(&dial->requests, "*%zu\r\n", count);
    for (size_t i = 0; i < count; i++)
        buffer_printf(&dial->requests, "$%zu\r\n%s\r\n", strlen(words[i]), words[i]);
    dial->awaited_replies++;
}

/* Returns false if the peer has refused. */
static bool take_reply_byte(struct dial *dial, char byte)
{
    if (byte != '\n' && dial->reply_size < REPLY_MAX_BYTES) {
        if (byte != '\r')
            dial->reply[dial->reply_size++] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
        return true;
    }
    struct slice reply = {dial->reply, dial->reply_size};
    if (slice_equal(reply, SLICE("+OK"))) {
        dial->reply_size = 0;
        dial->awaited_replies--;
        dial->awaits_login = false;
        return true;
    }
    if (dial->reply[0] != '-')
        return error_set(&dial->error, "it is no weir node: it answered \"%.*s\"",
                         SLICE_FORMAT(reply, 64));
    reply = slice_skip(reply, MIN_OF(reply.size, (size_t)1));
    return error_set(&dial->error, "it %s \"%.*s\"",
                     dial->awaits_login ? "answered the login with" : "answered",
                     SLICE_FORMAT(reply, REPLY_MAX_BYTES));
}

static bool report_hang_up(struct dial *dial)
{
    /* Under TLS 1.3, a client learns only now that its certificate was refused. */
    const char *alert = conduit_tls_failure(&dial->conduit);
    return alert ? error_set(&dial->error, "TLS failed: %s", alert)
                 : error_set(&dial->error, "it closed the connection without a reply");
}

/* A write that fails is left for the read to report: the peer may have said why it hung up. */
static bool send_requests(struct dial *dial)
{
    struct buffer *requests = &dial->requests;
    struct iovec part = {buffer_begin(requests), buffer_size(requests)};
    ssize_t sent = part.iov_len > 0 ? conduit_write(&dial->conduit, &part, 1) : 0;
    buffer_consume(requests, sent == CONDUIT_BROKEN ? part.iov_len : (size_t)sent);
    return !conduit_flush(&dial->conduit) ||
           buffer_size(requests) + conduit_pending_bytes(&dial->conduit) == 0;
}

/* Reads byte by byte, since what follows the last reply is not its to take. */
static void ask(struct dial *dial)
{
    struct conduit *conduit = &dial->conduit;
    if (!send_requests(dial))
        return wait_for(dial, conduit->descriptor, EV_WRITE);
    while (dial->awaited_replies > 0) {
        char byte;
        ssize_t size = conduit_read(conduit, &byte, 1);
        if (size == CONDUIT_BLOCKED)
            return wait_for(dial, conduit->descriptor,
                            conduit_read_needs_room(conduit) ? EV_WRITE : EV_READ);
        if (!(size > 0 ? take_reply_byte(dial, byte) : report_hang_up(dial)))
            return finish(dial, false);
    }
    finish(dial, true);
}

/* TLS. */

static void shake_hands(struct dial *dial)
{
    switch (conduit_handshake(&dial->conduit, &dial->error)) {
    case HANDSHAKE_DONE:
        begin(dial, ASKING);
        return ask(dial);
    case HANDSHAKE_WANTS_READ:
        return wait_for(dial, dial->conduit.descriptor, EV_READ);
    case HANDSHAKE_WANTS_WRITE:
        return wait_for(dial, dial->conduit.descriptor, EV_WRITE);
    case HANDSHAKE_PEER_LEFT:
        error_set(&dial->error, "it closed the connection");
        break;
    case HANDSHAKE_FAILED:
        break;
    }
    finish(dial, error_wrap(&dial->error, "the TLS handshake failed"));
}

static bool expect_host(SSL *ssl, const char *host)
{
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) ||
           (SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host));
}

static void greet(struct dial *dial)
{
    socket_tune(dial->conduit.descriptor, dial->credentials.keepalive_seconds);
    begin(dial, dial->credentials.tls ? SHAKING_HANDS : ASKING);
    if (!dial->credentials.tls)
        return ask(dial);
    conduit_start_tls(&dial->conduit, dial->credentials.tls, CONDUIT_CLIENT);
    if (expect_host(dial->conduit.tls->ssl, dial->address.host))
        shake_hands(dial);
    else
        finish(dial, error_set(&dial->error, "no certificate can name that host"));
}

/* Connecting. */

/* Of several addresses, the first one's failure is told: it is the one that the system prefers. */
static void note_unreachable(struct dial *dial, int code)
{
    errno = code;
    if (!*dial->error.message)
        error_from_errno(&dial->error, "cannot connect");
    hang_up(dial);
}

static void try_next_address(struct dial *dial)
{
    for (const struct addrinfo *at; (at = dial->next_address);) {
        dial->next_address = at->ai_next;
        int descriptor = socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        dial->conduit.descriptor = descriptor;
        if (descriptor >= 0 &&
            (connect(descriptor, at->ai_addr, at->ai_addrlen) == 0 || errno == EINPROGRESS)) {
            begin(dial, CONNECTING);
            return wait_for(dial, descriptor, EV_WRITE);
        }
        note_unreachable(dial, errno);
    }
    finish(dial, false);
}

static void check_connection(struct dial *dial)
{
    int code = 0;
    getsockopt(dial->conduit.descriptor, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code});
    if (code == 0)
        return greet(dial);
    note_unreachable(dial, code);
    try_next_address(dial);
}

static void on_ready(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct dial *dial = context;
    stop_waiting(dial);
    switch (dial->stage) {
    case LOOKING_UP:
        dial->next_address = lookup_result(dial->lookup, &dial->error);
        return try_next_address(dial);
    case CONNECTING:
        return check_connection(dial);
    case SHAKING_HANDS:
        return shake_hands(dial);
    case ASKING:
        return ask(dial);
    }
}

static void on_deadline(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct dial *dial = context;
    if (dial->stage == CONNECTING) {
        note_unreachable(dial, ETIMEDOUT);
        return try_next_address(dial);
    }
    if (dial->lookup)
        error_set(&dial->error, "gave up after %d s %s", stages[dial->stage].seconds,
                  stages[dial->stage].activity);
    finish(dial, false);
}

struct dial *dial_start(struct dialer *dialer, struct event_base *base,
                        const struct node_address *address, const char *const *request,
                        dial_done *done, void *context)
{
    struct dial *dial = memory_alloc(sizeof *dial);
    *dial = (struct dial){base, *address, dialer_credentials(dialer),
                          done, context,  .conduit = {.descriptor = -1}};
    const struct credentials *credentials = &dial->credentials;
    dial->awaits_login = credentials->user != NULL;
    if (dial->awaits_login)
        add_request(dial, (const char *[]){"AUTH", credentials->user, credentials->password, NULL});
    if (request)
        add_request(dial, request);

    dial->deadline = evtimer_new(base, on_deadline, dial);
    dial->lookup = lookup_start(address, &dial->error);
    if (dial->lookup) {
        begin(dial, LOOKING_UP);
        wait_for(dial, lookup_descriptor(dial->lookup), EV_READ);
    } else {
        evtimer_add(dial->deadline, &(struct timeval){0});
    }
    return dial;
}
