#include "tests/bench/wire/dialect.h"
#include "tests/bench/wire/resp.h"

static void subscribe(struct connection *connection, const char *name, UNUSED size_t id)
{
    resp_put_command(&connection->output, "%sSUBSCRIBE %s", name_is_pattern(name) ? "P" : "", name);
}

static bool take(UNUSED struct connection *connection, struct slice *in, struct event *event)
{
    struct slice rest = *in, kind, pattern;
    size_t length, subscriptions;
    if (!resp_take_header(&rest, '*', &length) || !resp_take_bulk(&rest, &kind))
        return false;
    bool has_pattern = slice_equal(kind, SLICE("pmessage"));
    bool is_message =
        has_pattern || slice_equal(kind, SLICE("message")) || slice_equal(kind, SLICE("smessage"));
    bool is_known = is_message || slice_equal(kind, SLICE("subscribe")) ||
                    slice_equal(kind, SLICE("psubscribe")) ||
                    slice_equal(kind, SLICE("ssubscribe"));
    if (!is_known || length != (has_pattern ? 4 : 3))
        fail_unexpected("a message or a confirmation", *in);
    if ((has_pattern && !resp_take_bulk(&rest, &pattern)) ||
        !resp_take_bulk(&rest, &event->channel))
        return false;
    if (is_message ? !resp_take_bulk(&rest, &event->payload)
                   : !resp_take_header(&rest, ':', &subscriptions))
        return false;
    event->kind = is_message ? EVENT_MESSAGE : EVENT_SUBSCRIBED;
    *in = rest;
    return true;
}

static void open_secured(struct connection *connection, int port)
{
    connection_open(connection, port);
    connection_secure(connection);
}

const struct dialect resp_tls_dialect = {
    .open = open_secured, .subscribe = subscribe, .take = take};
const struct dialect resp_dialect = {.open = connection_open, .subscribe = subscribe, .take = take};
