#include "gateway/http/probe.h"

#include "gateway/connection.h"
#include "gateway/http/response.h"

static void write_verdict(struct buffer *out, const char *trouble, struct slice headers,
                          bool is_head)
{
    struct buffer body = {0};
    buffer_printf(&body, "%s\n", trouble ? trouble : "ok");
    response_write(out, trouble ? HTTP_STATUS_SERVICE_UNAVAILABLE : HTTP_STATUS_OK, headers,
                   "text/plain", buffer_slice(&body));
    if (is_head)
        out->end -= buffer_size(&body);
    buffer_close(&body);
}

static const char *find_trouble(const struct pulse *pulse)
{
    return pulse_trouble(pulse, system_clock.steady_us(&system_clock));
}

void probe_write_response(struct buffer *out, const struct pulse *pulse,
                          const struct exchange *exchange)
{
    write_verdict(out, find_trouble(pulse), exchange->text, exchange->is_head);
}

static void send_last(struct connection *connection, struct slice response)
{
    struct blob *blob = blob_new(response.size, &connection->all->own_blob_meter);
    slice_write(blob->data, response);
    *BUFFER_PUSH(&connection->pieces, struct piece) =
        (struct piece){blob, .size = (uint32_t)response.size};
    id_table_remove(&connection->all->by_id, connection->id);
    connection->state = CONNECTION_CLOSING;
    connection_set_deadline(connection, HANDSHAKE_US);
    connection_make_due(connection);
}

bool probe_answer(struct connection *connection, const struct exchange *exchange)
{
    if (connection->state != CONNECTION_OPENING)
        return connection_is_orphan(connection); /* which has had its one response */
    const struct pulse *pulse = connection->all->pulse;
    struct buffer response = {0};
    if (exchange->kind == EXCHANGE_READINESS) {
        probe_write_response(&response, pulse, exchange);
    } else if (connection_is_orphan(connection)) {
        const char *trouble = find_trouble(pulse);
        write_verdict(&response, trouble ? trouble : "the server was busy: try again",
                      SLICE("Connection: close\r\n"), exchange->is_head);
    } else {
        return false;
    }
    send_last(connection, buffer_slice(&response));
    buffer_close(&response);
    return true;
}
