#include "gateway/http/routes.h"

#include <http_parser.h>
#include <sodium.h>

#include "gateway/http/assets.h"
#include "gateway/http/response.h"
#include "gateway/http/target.h"
#include "store/base/number.h"

#define PAGE_HEADERS                                                                     \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; " \
    "connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "          \
    "frame-ancestors 'none'\r\n"                                                         \
    "Referrer-Policy: same-origin\r\n"

#define PREFLIGHT_HEADERS                                                                         \
    "Access-Control-Allow-Methods: GET, POST\r\n"                                                 \
    "Access-Control-Allow-Headers: Authorization, Cache-Control, Content-Type, Last-Event-ID\r\n" \
    "Access-Control-Max-Age: 600\r\n"

static void add_headers(struct route *route, const char *lines)
{
    buffer_append(&route->headers, slice_of(lines));
}

static void make_last(struct route *route)
{
    route->exchange.is_last = true;
    add_headers(route, "Connection: close\r\n");
}

static void keep_alive_if_asked(struct route *route, const struct http_request *request)
{
    if (request->keeps_alive)
        add_headers(route, "Connection: keep-alive\r\n"); /* for HTTP/1.0 */
    else
        make_last(route);
}

static void answer(struct route *route, int status, const char *type, struct slice body,
                   const struct http_request *request)
{
    make_last(route);
    response_write(&route->response, status, buffer_slice(&route->headers), type, body);
    if (request->method == METHOD_HEAD)
        route->response.end -= body.size;
    route->exchange.kind = EXCHANGE_TEXT;
    route->exchange.text = buffer_slice(&route->response);
}

/* Returns false, like every step that has refused the request. */
static bool refuse(struct route *route, const struct http_request *request, int status,
                   const char *message)
{
    struct buffer body = {0};
    route->exchange.error_code = status == HTTP_STATUS_FORBIDDEN ? "NOPERM" : "BADREQUEST";
    response_add_error(&body, slice_of(route->exchange.error_code), slice_of(message));
    answer(route, status, JSON_TYPE, buffer_slice(&body), request);
    buffer_close(&body);
    return false;
}

static bool refuse_as_bad(struct route *route, const struct http_request *request,
                          const char *message)
{
    return refuse(route, request, HTTP_STATUS_BAD_REQUEST, message);
}

static bool check_method(struct route *route, const struct http_request *request, bool is_allowed,
                         const char *allowed)
{
    if (is_allowed)
        return true;
    buffer_printf(&route->headers, "Allow: %s, OPTIONS\r\n", allowed);
    return refuse(route, request, HTTP_STATUS_METHOD_NOT_ALLOWED,
                  "this route takes only the methods in the Allow header");
}

/* Orchestrators and scrapers call a server by whichever address it happens to have. */
static bool is_for_monitoring(const struct http_request *request)
{
    struct slice query = request->target, path;
    text_cut(&query, '?', &path);
    return (slice_equal(path, SLICE("/healthz")) || slice_equal(path, SLICE("/readyz")) ||
            slice_equal(path, SLICE("/metrics"))) &&
           host_is_address(request->headers[HEADER_HOST]);
}

/* Lets a page that has passed read the response. */
static bool check_access(struct route *route, const struct access *access,
                         const struct http_request *request)
{
    struct slice origin = request->headers[HEADER_ORIGIN];
    add_headers(route, "Vary: Origin\r\n");
    if (!access_allows_host(access, request->headers[HEADER_HOST]) && !is_for_monitoring(request))
        return refuse(route, request, HTTP_STATUS_FORBIDDEN, "this Host is not in http-hosts");
    route->is_own_origin = access_is_own_origin(access, origin, request->headers[HEADER_HOST]);
    if (!route->is_own_origin && !access_allows_origin(access, origin))
        return refuse(route, request, HTTP_STATUS_FORBIDDEN, "this Origin is not in http-origins");
    if (origin.size)
        buffer_printf(&route->headers, "Access-Control-Allow-Origin: %.*s\r\n", (int)origin.size,
                      origin.data);
    return true;
}

/* An image or a frame on another site's page is fetched without an Origin. */
static bool check_site(struct route *route, const struct http_request *request)
{
    struct slice site = request->headers[HEADER_FETCH_SITE];
    return request->headers[HEADER_ORIGIN].size ||
           !(slice_is(site, "cross-site") || slice_is(site, "same-site")) ||
           refuse(route, request, HTTP_STATUS_FORBIDDEN, "a page of another site sent no Origin");
}

static void add_word(struct exchange_command *command, struct slice word)
{
    command->argv[command->argc++] = word;
}

static void add_words(struct exchange_command *command, const char *keyword, struct slice value)
{
    add_word(command, slice_of(keyword));
    add_word(command, value);
}

static bool add_basic_login(struct route *route, struct slice base64)
{
    struct slice password = {arena_alloc(&route->scratch, base64.size + 1), 0}, user;
    if (sodium_base642bin((unsigned char *)password.data, base64.size, base64.data, base64.size,
                          NULL, &password.size, NULL, sodium_base64_VARIANT_ORIGINAL) != 0 ||
        !text_cut(&password, ':', &user))
        return false;
    add_word(&route->exchange.login, SLICE("auth"));
    if (user.size)
        add_word(&route->exchange.login, user);
    add_word(&route->exchange.login, password);
    return true;
}

/* `token` is from the query, and has no data if there is none. */
static bool add_login(struct route *route, const struct http_request *request, struct slice token)
{
    struct slice credentials = request->headers[HEADER_AUTHORIZATION], scheme;
    if (credentials.size) {
        text_cut(&credentials, ' ', &scheme);
        credentials = text_trim(credentials);
        if (slice_is(scheme, "basic") && add_basic_login(route, credentials))
            return true;
        if (!slice_is(scheme, "bearer"))
            return refuse_as_bad(route, request,
                                 "Authorization must be Bearer and a token, or Basic and "
                                 "user:password in base64");
        token = credentials;
    }
    if (token.data)
        add_words(&route->exchange.login, "weir.auth", token);
    return true;
}

static bool add_follow(struct route *route, const struct http_request *request, struct query query)
{
    struct slice event_id = request->headers[HEADER_LAST_EVENT_ID];
    if (event_id.size) {
        if (!text_cut(&event_id, ':', &query.incarnation))
            return refuse_as_bad(route, request, "Last-Event-ID must be incarnation:cursor");
        query.after = event_id;
        query.last.data = NULL;
    }
    if (query.after.data && query.last.data)
        return refuse_as_bad(route, request, "give after or last, not both");
    struct exchange_command *command = &route->exchange.command;
    add_words(command, "weir.follow", query.stream);
    if (query.after.data)
        add_words(command, "after", query.after);
    if (query.last.data)
        add_words(command, "last", query.last);
    if (query.incarnation.size)
        add_words(command, "incarnation", query.incarnation);
    return true;
}

static void route_events(struct route *route, const struct http_request *request,
                         struct slice query_text)
{
    struct query query;
    const char *problem = query_parse(query_text, &route->scratch, &query);
    if (!problem && !!query.stream.data + !!query.channel.data + !!query.pattern.data != 1)
        problem = "give one of stream, channel and pattern";
    if (!problem && !query.stream.data && (query.after.data || query.last.data))
        problem = "after and last go with stream: channels keep no history";
    if (!problem && query.slow.data && query.stream.data)
        problem = "slow goes with channel or pattern: a follower only lags";
    if (!problem && query.slow.data && !slow_mode_parse(query.slow, &route->exchange.slow))
        problem = "slow must be " SLOW_MODE_CHOICES;
    if (problem) {
        refuse_as_bad(route, request, problem);
        return;
    }
    if (!check_method(route, request, request->method == METHOD_GET, "GET") ||
        !check_site(route, request) || !add_login(route, request, query.token))
        return;
    if (query.channel.data)
        add_words(&route->exchange.command, "subscribe", query.channel);
    else if (query.pattern.data)
        add_words(&route->exchange.command, "psubscribe", query.pattern);
    else if (!add_follow(route, request, query))
        return;
    make_last(route);
    route->exchange.kind = EXCHANGE_EVENTS;
    route->exchange.text = buffer_slice(&route->headers);
}

struct post_route {
    const char *prefix, *command;
    const char *field; /* of a stream entry */
};

static const struct post_route *find_post_route(struct slice *path)
{
    static const struct post_route routes[] = {{"/channels/", "publish", NULL},
                                               {"/queues/", "lpush", NULL},
                                               {"/streams/", "xadd", "data"}};
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        size_t size = strlen(routes[i].prefix);
        if (path->size > size && memcmp(path->data, routes[i].prefix, size) == 0) {
            *path = slice_skip(*path, size);
            return &routes[i];
        }
    }
    return NULL;
}

/* What goes before a command that is for later. Returns NULL, or what is wrong. */
static const char *add_delay(struct route *route, struct slice query_text)
{
    struct post_query query;
    const char *problem = post_query_parse(query_text, &route->scratch, &query);
    if (problem)
        return problem;
    if (query.delay.data && query.at.data)
        return "give delay or at, not both";
    if (!query.delay.data && !query.at.data)
        return query.delay_id.data ? "delayid goes with delay or at" : NULL;
    struct slice time = query.delay.data ? query.delay : query.at;
    if (!number_parse_unsigned(time, &(uint64_t){0}))
        return "delay and at take a whole number of milliseconds";
    struct exchange_command *command = &route->exchange.command;
    add_word(command, SLICE("weir.delay"));
    add_words(command, query.delay.data ? "in" : "at", time);
    if (query.delay_id.data)
        add_words(command, "id", query.delay_id);
    return NULL;
}

static void route_post(struct route *route, const struct http_request *request,
                       const struct post_route *post, struct slice name, struct slice query)
{
    if (!check_method(route, request, request->method == METHOD_POST, "POST") ||
        !check_site(route, request) || !add_login(route, request, (struct slice){0}))
        return;
    const char *problem = percent_decode(&name, '+', &route->scratch) ? add_delay(route, query)
                                                                      : BAD_PERCENT_ENCODING;
    if (problem) {
        refuse_as_bad(route, request, problem);
        return;
    }
    struct exchange_command *command = &route->exchange.command;
    add_words(command, post->command, name);
    if (post->field)
        add_words(command, "*", slice_of(post->field));
    add_word(command, request->body);
    keep_alive_if_asked(route, request);
    route->exchange.kind = EXCHANGE_POST;
    route->exchange.text = buffer_slice(&route->headers);
}

static void route_websocket(struct route *route, const struct http_request *request)
{
    const struct slice *headers = request->headers;
    route->is_websocket =
        request->method == METHOD_GET && slice_is(headers[HEADER_UPGRADE], "websocket") &&
        slice_is(headers[HEADER_WEBSOCKET_VERSION], "13") && headers[HEADER_WEBSOCKET_KEY].size;
    add_headers(route, "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n");
    refuse(route, request, HTTP_STATUS_UPGRADE_REQUIRED,
           "/ws takes a WebSocket handshake, with no other request in flight");
}

static void route_preflight(struct route *route, const struct http_request *request)
{
    add_headers(route, PREFLIGHT_HEADERS);
    keep_alive_if_asked(route, request);
    response_write_head(&route->response, HTTP_STATUS_NO_CONTENT, buffer_slice(&route->headers),
                        NULL);
    route->exchange.text = buffer_slice(&route->response);
}

static bool check_only_reads(struct route *route, const struct http_request *request)
{
    return check_method(route, request,
                        request->method == METHOD_GET || request->method == METHOD_HEAD,
                        "GET, HEAD");
}

static void route_metrics(struct route *route, const struct http_request *request)
{
    if (!check_only_reads(route, request) || !check_site(route, request) ||
        !add_login(route, request, (struct slice){0}))
        return;
    add_word(&route->exchange.command, SLICE("weir.metrics"));
    keep_alive_if_asked(route, request);
    route->exchange.kind = EXCHANGE_METRICS;
    route->exchange.text = buffer_slice(&route->headers);
}

static void route_readiness(struct route *route, const struct http_request *request)
{
    if (!check_only_reads(route, request))
        return;
    make_last(route);
    route->exchange.kind = EXCHANGE_READINESS;
    route->exchange.text = buffer_slice(&route->headers);
}

static void route_file(struct route *route, const struct http_request *request, const char *type,
                       struct slice content)
{
    if (!check_only_reads(route, request))
        return;
    add_headers(route, PAGE_HEADERS);
    answer(route, HTTP_STATUS_OK, type, content, request);
}

void route_request(struct route *route, const struct access *access,
                   const struct http_request *request)
{
    route->exchange.is_head = request->method == METHOD_HEAD;
    if (!check_access(route, access, request))
        return;
    struct slice query = request->target, path;
    text_cut(&query, '?', &path);
    const struct post_route *post = find_post_route(&path);
    const struct asset *asset = post ? NULL : asset_find(path);
    if (request->method == METHOD_OPTIONS)
        route_preflight(route, request);
    else if (post)
        route_post(route, request, post, path, query);
    else if (asset)
        route_file(route, request, asset->type, asset->content);
    else if (slice_equal(path, SLICE("/healthz")))
        route_file(route, request, "text/plain", SLICE("ok\n"));
    else if (slice_equal(path, SLICE("/readyz")))
        route_readiness(route, request);
    else if (slice_equal(path, SLICE("/metrics")))
        route_metrics(route, request);
    else if (slice_equal(path, SLICE("/sse")))
        route_events(route, request, query);
    else if (slice_equal(path, SLICE("/ws")))
        route_websocket(route, request);
    else
        refuse(
            route, request, HTTP_STATUS_NOT_FOUND,
            "the routes are /, /ws, /sse, /channels/NAME, /queues/NAME, /streams/NAME, /weir.js, "
            "/chat, /healthz, /readyz and /metrics");
}

void route_unreadable(struct route *route, const struct access *access,
                      const struct http_request *request, int status, const char *message)
{
    if (check_access(route, access, request))
        refuse(route, request, status, message);
}

void route_close(struct route *route)
{
    buffer_close(&route->headers);
    buffer_close(&route->response);
    arena_close(&route->scratch);
}
