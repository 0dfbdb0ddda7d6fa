#include "broker/core/monitors.h"

#include <inttypes.h>

#include "broker/core/call.h"
#include "broker/core/secrets.h"

#define PIECE_BYTES (64 * KIB)

enum { ESCAPE_MAX_BYTES = 4 };

void monitors_add(struct client *client)
{
    monitors_deliver(client->broker);
    chain_append(&client->broker->monitors.clients, &client->monitor_link);
}

/* Redis's escapes, which tools that replay a MONITOR's output undo. */
static char *escape(char *out, uint8_t byte)
{
    static const char plain[] = "\"\\\n\r\t\a\b", escaped[] = "\"\\nrtab",
                      hex[] = "0123456789abcdef";
    if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\') {
        *out = (char)byte;
        return out + 1;
    }
    const char *named = memchr(plain, byte, sizeof plain - 1);
    *out++ = '\\';
    if (named) {
        *out++ = escaped[named - plain];
    } else {
        *out++ = 'x';
        *out++ = hex[byte >> 4];
        *out++ = hex[byte & 15];
    }
    return out;
}

static void append_quoted(struct buffer *line, struct slice word)
{
    char *out = slice_write(buffer_reserve(line, ESCAPE_MAX_BYTES * word.size + 3), SLICE(" \""));
    for (size_t i = 0; i < word.size; i++)
        out = escape(out, (uint8_t)word.data[i]);
    buffer_commit(line, slice_write(out, SLICE("\"")));
}

static void append_source(struct buffer *line, const struct call *call)
{
    const struct client *client = client_principal(call->client);
    const struct endpoints *endpoints = client->endpoints;
    struct slice origin = slice_of(client_origin(client));
    /* EXEC's commands answer the client, and a script's answer Lua. */
    if (call->broker->nesting > 0 && endpoints && call->encoder != call->client->encoder) {
        origin = SLICE("lua");
    } else if (endpoints && endpoints->is_unix_socket) {
        buffer_append(line, SLICE("unix:"));
        origin.size -= strlen(":0");
    }
    buffer_append(line, origin);
}

static size_t most_bytes(const struct config *config)
{
    int64_t hard_bytes = config->output_limits[CLASS_PUBSUB].hard_bytes;
    int64_t bytes = hard_bytes ? hard_bytes : config->maxmemory_clients_bytes;
    return bytes ? (size_t)bytes : SIZE_MAX;
}

void monitors_note(const struct call *call)
{
    struct broker *broker = call->broker;
    struct monitors *monitors = &broker->monitors;
    struct buffer *lines = &monitors->lines;
    if ((call->entry->command.flags & COMMAND_ADMIN) || monitors->has_overflowed)
        return;
    int64_t now_us = broker->clock->unix_us(broker->clock);
    buffer_printf(lines, "+%" PRId64 ".%06" PRId64 " [%u ", now_us / 1000000, now_us % 1000000,
                  call->database->index);
    append_source(lines, call);
    buffer_append(lines, SLICE("]"));
    for (size_t i = 0; i < call->argc && !monitors->has_overflowed; i++) {
        struct slice word =
            argument_is_secret(call->argv, call->argc, i) ? SLICE(REDACTED) : call->argv[i];
        monitors->has_overflowed = buffer_size(lines) + word.size > most_bytes(broker->config);
        if (!monitors->has_overflowed)
            append_quoted(lines, word);
    }
    buffer_append(lines, SLICE("\r\n"));
}

static void queue_lines(struct client *client, struct slice lines)
{
    struct outbox *outbox = &client->outbox;
    client_gate(client, outbox_total(outbox), log_position(&client->broker->log));
    while (lines.size > 0) {
        struct slice piece = {lines.data, MIN_OF(lines.size, PIECE_BYTES)};
        outbox_commit(outbox, slice_write(outbox_reserve(outbox, piece.size), piece));
        lines = slice_skip(lines, piece.size);
    }
    client_queue_flush(client);
}

static void cut_off(struct client *client)
{
    client_log(client, "is disconnected: the lines for MONITOR are past its output limit");
    client->broker->stats.output_limit_cutoffs++;
    client_close(client, CLOSE_OUTPUT_LIMIT);
}

void monitors_deliver(struct broker *broker)
{
    struct monitors *monitors = &broker->monitors;
    if (LIKELY(!monitors->lines.data))
        return;
    chain_each (link, &monitors->clients) {
        struct client *client = CONTAINER_OF(link, struct client, monitor_link);
        if (monitors->has_overflowed)
            cut_off(client);
        else
            queue_lines(client, buffer_slice(&monitors->lines));
    }
    buffer_close(&monitors->lines);
    monitors->has_overflowed = false;
}
