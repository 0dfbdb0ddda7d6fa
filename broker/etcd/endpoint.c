#include "broker/etcd/endpoint.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

#include "broker/net/lookup.h"
#include "store/base/chain.h"
#include "store/base/memory.h"

/* A watch that passes one of these ends, and is simply made again. */
enum { SILENCE_MAX_SECONDS = 3600, BODY_MAX_BYTES = 64 * MIB, HEADERS_MAX_BYTES = 64 * KIB };

enum { ADDRESSES_MAX = 8 };

struct addresses {
    size_t count;
    char items[ADDRESSES_MAX][INET6_ADDRSTRLEN];
};

struct endpoint {
    struct event_base *base;
    struct trust *trust;
    char *url;
    struct evhttp_uri *parts;
    struct node_address address;
    bool is_address;

    struct addresses found; /* the last that had any: it serves while names cannot be resolved */
    size_t turn;            /* picks one of those */
    struct lookup *lookup;
    struct event *lookup_event;
    struct chain waiting; /* exchanges, for the first address */
    struct chain idle;    /* lines */
};

/* A connection. libevent would open it again by itself, but with the same address and session. */
struct line {
    struct link link;
    struct evhttp_connection *http;
    size_t turn;
    bool is_closed, is_reused;
};

/* libevent's callbacks only take notes and activate `event`, since freeing a connection from
 * within them is not safe. */
struct exchange {
    struct link link;
    struct endpoint *endpoint;
    char *path, *body, *token;
    bool is_stream;
    etcd_done *done;
    void *context;

    struct event *event;
    struct line *line;
    size_t sendings, connections;
    struct buffer received;
    int http_status;
    bool has_ended, is_whole, was_refused;
    struct error failure; /* set if it could not be sent */
};

/* Lines. */

static void line_free(struct line *line)
{
    link_remove(&line->link);
    evhttp_connection_free(line->http);
    free(line);
}

static void close_idle_lines(struct endpoint *endpoint)
{
    for (struct link *link; (link = chain_shift(&endpoint->idle));)
        line_free(CONTAINER_OF(link, struct line, link));
}

static struct line *take_idle_line(struct endpoint *endpoint)
{
    for (struct link *link; (link = chain_shift(&endpoint->idle));) {
        struct line *line = CONTAINER_OF(link, struct line, link);
        if (!line->is_closed)
            return line;
        line_free(line);
    }
    return NULL;
}

static void note_closing(struct evhttp_connection *http UNUSED, void *context)
{
    ((struct line *)context)->is_closed = true;
}

static struct line *line_new(struct endpoint *endpoint)
{
    struct bufferevent *secured = NULL;
    if (endpoint->trust) {
        SSL *session =
            trust_new_session(endpoint->trust, endpoint->address.host, endpoint->is_address);
        if (!session)
            return NULL;
        secured =
            bufferevent_openssl_socket_new(endpoint->base, -1, session, BUFFEREVENT_SSL_CONNECTING,
                                           BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
        bufferevent_openssl_set_allow_dirty_shutdown(secured, 1);
    }
    struct line *line = memory_zeroed(sizeof *line);
    line->turn = endpoint->turn;
    line->http = evhttp_connection_base_bufferevent_new(
        endpoint->base, NULL, secured, endpoint->found.items[line->turn % endpoint->found.count],
        (uint16_t)endpoint->address.port);
    evhttp_connection_set_timeout(line->http, SILENCE_MAX_SECONDS);
    evhttp_connection_set_max_body_size(line->http, BODY_MAX_BYTES);
    evhttp_connection_set_max_headers_size(line->http, HEADERS_MAX_BYTES);
    evhttp_connection_set_closecb(line->http, note_closing, line);
    return line;
}

/* What has happened to one connection may have happened unseen to the others. */
static void abandon_line(struct exchange *exchange)
{
    struct endpoint *endpoint = exchange->endpoint;
    if (!exchange->http_status) {
        close_idle_lines(endpoint);
        if (!exchange->line->is_reused && exchange->line->turn == endpoint->turn)
            endpoint->turn++;
    }
    line_free(exchange->line);
    exchange->line = NULL;
}

/* Sending. */

static void note_bytes(struct evhttp_request *request, void *context)
{
    struct exchange *exchange = context;
    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    size_t size = evbuffer_get_length(input);
    evbuffer_remove(input, buffer_extend(&exchange->received, size), size);
    exchange->http_status = evhttp_request_get_response_code(request);
    event_active(exchange->event, 0, 0);
}

static void note_end(struct evhttp_request *request, void *context)
{
    struct exchange *exchange = context;
    exchange->has_ended = true;
    exchange->is_whole = request && evhttp_request_get_response_code(request);
    exchange->was_refused = request && !exchange->is_whole;
    if (exchange->is_whole)
        exchange->http_status = evhttp_request_get_response_code(request);
    event_active(exchange->event, 0, 0);
}

static void post(struct exchange *exchange)
{
    const struct endpoint *endpoint = exchange->endpoint;
    struct evhttp_request *request = evhttp_request_new(note_end, exchange);
    evhttp_request_set_chunked_cb(request, note_bytes);
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    struct buffer text = {0};
    buffer_printf(&text, "%s:%d%c", evhttp_uri_get_host(endpoint->parts), endpoint->address.port,
                  '\0');
    evhttp_add_header(headers, "Host", buffer_begin(&text));
    evhttp_add_header(headers, "Content-Type", "application/json");
    /* A member that has no leader then refuses at once, and ends its watches. */
    evhttp_add_header(headers, "Grpc-Metadata-Hasleader", "true");
    if (*exchange->token)
        evhttp_add_header(headers, "Authorization", exchange->token);
    evbuffer_add(evhttp_request_get_output_buffer(request), exchange->body, strlen(exchange->body));
    buffer_clear(&text);
    buffer_printf(&text, "%s/v3/%s%c", evhttp_uri_get_path(endpoint->parts), exchange->path, '\0');

    struct evhttp_connection *http = exchange->line->http;
    exchange->sendings++;
    if (evhttp_make_request(http, request, EVHTTP_REQ_POST, buffer_begin(&text)) < 0)
        note_end(NULL, exchange);
    buffer_close(&text);
    setsockopt(bufferevent_getfd(evhttp_connection_get_bufferevent(http)), IPPROTO_TCP, TCP_NODELAY,
               &(int){1}, sizeof(int));
}

static void send_on_new_line(struct exchange *exchange)
{
    exchange->connections++;
    exchange->line = line_new(exchange->endpoint);
    if (exchange->line) {
        post(exchange);
        return;
    }
    error_set(&exchange->failure, "cannot start a TLS session");
    note_end(NULL, exchange);
}

static void end_lookup(struct endpoint *endpoint)
{
    event_free(endpoint->lookup_event);
    lookup_end(endpoint->lookup);
    endpoint->lookup = NULL;
}

static void take_addresses(int descriptor UNUSED, short events UNUSED, void *context)
{
    struct endpoint *endpoint = context;
    struct addresses found = {0};
    struct error error = {.message = "its host has no address"};
    for (const struct addrinfo *at = lookup_result(endpoint->lookup, &error);
         at && found.count < ADDRESSES_MAX; at = at->ai_next)
        found.count += getnameinfo(at->ai_addr, at->ai_addrlen, found.items[found.count],
                                   INET6_ADDRSTRLEN, NULL, 0, NI_NUMERICHOST) == 0;
    end_lookup(endpoint);
    if (found.count)
        endpoint->found = found;
    for (struct link *link; (link = chain_shift(&endpoint->waiting));) {
        struct exchange *exchange = CONTAINER_OF(link, struct exchange, link);
        if (found.count) {
            send_on_new_line(exchange);
        } else {
            exchange->failure = error;
            note_end(NULL, exchange);
        }
    }
}

static void begin_lookup(struct endpoint *endpoint, struct error *error)
{
    endpoint->lookup = lookup_start(&endpoint->address, error);
    if (!endpoint->lookup)
        return;
    endpoint->lookup_event = event_new(endpoint->base, lookup_descriptor(endpoint->lookup), EV_READ,
                                       take_addresses, endpoint);
    event_add(endpoint->lookup_event, NULL);
}

static void dispatch(struct exchange *exchange)
{
    struct endpoint *endpoint = exchange->endpoint;
    exchange->has_ended = false;
    if ((exchange->line = take_idle_line(endpoint))) {
        post(exchange);
        return;
    }
    if (!endpoint->is_address && !endpoint->lookup)
        begin_lookup(endpoint, &exchange->failure);
    if (endpoint->found.count)
        send_on_new_line(exchange);
    else if (endpoint->lookup)
        chain_append(&endpoint->waiting, &exchange->link);
    else
        note_end(NULL, exchange);
}

/* Receiving. */

static bool has_tls_failed(const struct line *line, struct error *error)
{
    struct bufferevent *socket = evhttp_connection_get_bufferevent(line->http);
    const SSL *session = bufferevent_openssl_get_ssl(socket);
    if (session && SSL_get_verify_result(session) != X509_V_OK)
        return !error_set(error, "its certificate is not accepted: %s",
                          X509_verify_cert_error_string(SSL_get_verify_result(session)));
    for (unsigned long code; session && (code = bufferevent_get_openssl_error(socket));)
        if (ERR_GET_LIB(code) == ERR_LIB_SSL && ERR_reason_error_string(code))
            return !error_set(error, "TLS failed: %s", ERR_reason_error_string(code));
    return false;
}

/* Returns false if it has been sent again instead. */
static bool explain_failure(struct exchange *exchange, struct error *error)
{
    if (!exchange->line) {
        *error = exchange->failure;
    } else if (!has_tls_failed(exchange->line, error)) {
        if (!exchange->http_status && exchange->connections < exchange->endpoint->found.count) {
            abandon_line(exchange);
            dispatch(exchange);
            return false;
        }
        error_set(error, exchange->was_refused ? "the connection was refused"
                                               : "the connection failed, or was closed");
    }
    return true;
}

static void finish(struct exchange *exchange)
{
    struct etcd_reply reply = {0};
    if (exchange->is_whole && (!exchange->is_stream || exchange->http_status != HTTP_OK)) {
        reply = etcd_reply_parse(exchange->http_status, buffer_slice(&exchange->received));
        exchange->line->is_reused = true;
        chain_append(&exchange->endpoint->idle, &exchange->line->link);
        exchange->line = NULL;
    } else if (!explain_failure(exchange, &reply.error)) {
        return;
    }
    reply.has_siblings = exchange->sendings > 1;
    etcd_done *done = exchange->done;
    void *context = exchange->context;
    exchange_cancel(exchange);
    done(context, &reply);
    json_decref(reply.body);
}

static void advance(int descriptor UNUSED, short events UNUSED, void *context)
{
    struct exchange *exchange = context;
    struct slice text = buffer_slice(&exchange->received);
    const char *end = exchange->is_stream && exchange->http_status == HTTP_OK
                          ? memchr(text.data, '\n', text.size)
                          : NULL;
    if (!end) {
        if (exchange->has_ended)
            finish(exchange);
        return;
    }
    text.size = (size_t)(end + 1 - text.data);
    struct etcd_reply reply = etcd_reply_parse(HTTP_OK, text);
    buffer_consume(&exchange->received, text.size);
    etcd_done *done = exchange->done;
    void *listener = exchange->context;
    if (reply.body)
        event_active(exchange->event, 0, 0);
    else
        exchange_cancel(exchange);
    done(listener, &reply);
    json_decref(reply.body);
}

struct exchange *exchange_start(struct endpoint *endpoint, struct posting posting, etcd_done *done,
                                void *context)
{
    struct exchange *exchange = memory_alloc(sizeof *exchange);
    *exchange = (struct exchange){.endpoint = endpoint,
                                  .path = memory_text(slice_of(posting.path)),
                                  .body = memory_text(slice_of(posting.body)),
                                  .token = memory_text(slice_of(posting.token)),
                                  .is_stream = posting.is_stream,
                                  .done = done,
                                  .context = context,
                                  .event = event_new(endpoint->base, -1, 0, advance, exchange)};
    dispatch(exchange);
    return exchange;
}

void exchange_cancel(struct exchange *exchange)
{
    if (exchange->line)
        abandon_line(exchange);
    link_remove(&exchange->link);
    event_free(exchange->event);
    buffer_close(&exchange->received);
    free(exchange->path);
    free(exchange->body);
    free(exchange->token);
    free(exchange);
}

struct endpoint *endpoint_new(struct event_base *base, const char *url, struct trust *trust,
                              struct error *error)
{
    struct evhttp_uri *parts = evhttp_uri_parse(url);
    const char *name = parts ? evhttp_uri_get_host(parts) : NULL;
    if (!name || !*name) {
        if (parts)
            evhttp_uri_free(parts);
        error_set(error, "'etcd': %s is not a URL", url);
        return NULL;
    }
    struct slice host = slice_of(name);
    if (*name == '[')
        host = (struct slice){name + 1, host.size - 2};
    int port = evhttp_uri_get_port(parts), usual_port = trust ? 443 : 80;
    struct endpoint *endpoint = memory_alloc(sizeof *endpoint);
    *endpoint = (struct endpoint){base, trust, memory_text(slice_of(url)), parts,
                                  .address.port = port < 0 ? usual_port : port};
    snprintf(endpoint->address.host, HOST_MAX_BYTES, "%.*s", (int)host.size, host.data);
    endpoint->is_address = *name == '[' || inet_pton(AF_INET, name, &(struct in_addr){0}) == 1;
    if (endpoint->is_address) {
        endpoint->found.count = 1;
        snprintf(endpoint->found.items[0], INET6_ADDRSTRLEN, "%.*s", (int)host.size, host.data);
    }
    chain_init(&endpoint->waiting);
    chain_init(&endpoint->idle);
    return endpoint;
}

void endpoint_free(struct endpoint *endpoint)
{
    close_idle_lines(endpoint);
    if (endpoint->lookup)
        end_lookup(endpoint);
    evhttp_uri_free(endpoint->parts);

    free(endpoint->url);
    free(endpoint);
}

const char *endpoint_url(const struct endpoint *endpoint)
{
    return endpoint->url;
}
