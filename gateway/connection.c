#include "gateway/connection.h"

#include <unistd.h>

#include "gateway/http/reader.h"

enum { UNREPORTED_ASSEMBLY_BYTES = 4096 };

void connection_set_deadline(struct connection *connection, int64_t from_now_us)
{
    connection->deadline_us = system_clock.steady_us(&system_clock) + from_now_us;
}

void connection_report(struct connection *connection, enum report_kind kind, size_t bytes)
{
    if (connection_is_orphan(connection))
        return;
    struct report letter = {kind, connection->id, (uint32_t)bytes};
    memcpy(buffer_extend(&connection->all->reports, sizeof letter), &letter, sizeof letter);
}

size_t connection_begin_request(struct connection *connection)
{
    buffer_extend(&connection->all->reports, sizeof(struct report));
    return buffer_size(&connection->all->reports);
}

void connection_end_request(struct connection *connection, size_t begun_at)
{
    struct buffer *reports = &connection->all->reports;
    struct report letter = {REPORT_REQUEST, connection->id,
                            (uint32_t)(buffer_size(reports) - begun_at)};
    memcpy((char *)buffer_begin(reports) + begun_at - sizeof letter, &letter, sizeof letter);
    connection->outstanding_bytes += letter.bytes;
    if (connection_window_is_full(connection))
        connection_make_due(connection);
}

void connection_report_assembly(struct connection *connection, size_t held_bytes)
{
    size_t bytes = held_bytes > UNREPORTED_ASSEMBLY_BYTES ? held_bytes : 0;
    if (bytes != connection->reported_assembly_bytes)
        connection_report(connection, REPORT_ASSEMBLING, bytes);
    connection->reported_assembly_bytes = bytes;
}

static struct slice piece_bytes(struct piece piece)
{
    return (struct slice){piece.blob->data + piece.offset, piece.size};
}

struct slice connection_peek_output(struct connection *connection)
{
    const struct piece *pieces = buffer_begin(&connection->pieces);
    size_t total = BUFFER_COUNT(&connection->pieces, struct piece), count = 1;
    struct slice bytes = piece_bytes(pieces[0]);
    while (count < total && bytes.size + pieces[count].size <= FRAME_MAX_BYTES)
        bytes.size += pieces[count++].size;
    if (count > 1) {
        char *out = connection->all->scratch;
        bytes.data = out;
        for (size_t i = 0; i < count; i++)
            out = slice_write(out, piece_bytes(pieces[i]));
    }
    return slice_skip(bytes, connection->first_written);
}

void connection_consume_output(struct connection *connection, size_t size)
{
    const struct piece *pieces = buffer_begin(&connection->pieces);
    size_t total = BUFFER_COUNT(&connection->pieces, struct piece), count = 0;
    for (size += connection->first_written; count < total && size >= pieces[count].size; count++) {
        size -= pieces[count].size;
        if (pieces[count].blob != connection->all->sse_heartbeat) /* not the broker's */
            connection->uncredited_bytes += piece_cost(pieces[count]);
        blob_unref(pieces[count].blob);
    }
    connection->first_written = count < total ? size : 0;
    buffer_consume(&connection->pieces, count * sizeof *pieces);
}

void connection_drop_output(struct connection *connection)
{
    connection_consume_output(connection, SIZE_MAX - connection->first_written);
}

void connection_drop_input(struct connection *connection)
{
    buffer_close(&connection->websocket.assembly);
    reader_free(connection->http.reader);
    connection->http.reader = NULL;
}

void connection_abandon(struct connection *connection)
{
    if (connection->state == CONNECTION_GONE)
        return;
    connection->state = CONNECTION_GONE;
    connection_report(connection, REPORT_GONE, 0);
    id_table_remove(&connection->all->by_id, connection->id);
    link_remove(&connection->living_link);
    link_remove(&connection->websocket.stalled_link);
    link_remove(&connection->websocket.reading_link);
    bare_socket_unwatch(&connection->bare, connection->all->poller);
    connection_drop_output(connection);
    connection_drop_input(connection);
    connection_make_due(connection);
}

void connection_drop(struct connection *connection)
{
    connection_abandon(connection);
    if (!connection->socket) {
        close(connection->bare.descriptor);
        return;
    }
    /* Only a timeout closes a socket that has unsent bytes, and timeouts are seen on a wake-up. */
    lws_set_timeout(connection->socket, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_ASYNC);
    lws_cancel_service_pt(connection->socket);
}
