/* There may be tens of thousands of lines, so none of this goes through printf. */
#include "broker/commands/client_line.h"

#include "broker/core/access.h"
#include "broker/core/blocking.h"
#include "broker/core/shedding.h"
#include "broker/core/transaction.h"
#include "broker/pubsub/feeds.h"
#include "store/base/number.h"

enum { SHOWN_KEYS = 8, SHOWN_NAME_BYTES = 128 };

static inline void add_text(struct buffer *out, const char *label, const char *text)
{
    buffer_append(out, slice_of(label));
    buffer_append(out, slice_of(text ? text : ""));
}

static inline void add_number(struct buffer *out, const char *label, int64_t value)
{
    char *at = buffer_reserve(out, strlen(label) + NUMBER_MAX_DIGITS);
    buffer_commit(out, number_write(slice_write(at, slice_of(label)), value));
}

/* Percent-encoded, so that no name can forge a field or a line. */
static void add_name(struct buffer *out, struct slice name)
{
    static const char hex[] = "0123456789ABCDEF";
    size_t size = MIN_OF(name.size, (size_t)SHOWN_NAME_BYTES);
    char *at = buffer_reserve(out, 3 * size + sizeof "...");
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = (uint8_t)name.data[i];
        if (byte > ' ' && byte <= '~' && byte != '%' && byte != ',' && byte != '=') {
            *at++ = (char)byte;
        } else {
            *at++ = '%';
            *at++ = hex[byte >> 4];
            *at++ = hex[byte & 15];
        }
    }
    buffer_commit(out, size < name.size ? slice_write(at, SLICE("...")) : at);
}

/* A browser waits through its children. Gives those that wait in turn, from NULL and until NULL. */
static const struct client *next_waiting(const struct client *client, const struct client *after)
{
    if (!after && client->waiter)
        return client;
    const struct link *link =
        after && after != client ? &after->child_link : &client->children.ends;
    while ((link = chain_next(&client->children, link))) {
        const struct client *child = CONTAINER_OF(link, struct client, child_link);
        if (child->waiter)
            return child;
    }
    return NULL;
}

static void add_waits(struct buffer *out, const struct client *client)
{
    int64_t began_us = client->broker->steady_us;
    struct slice group = SLICE("");
    size_t count = 0;
    buffer_append(out, SLICE(" wait-keys="));
    for (const struct client *at = NULL; (at = next_waiting(client, at));) {
        struct wait_summary wait = blocking_summary(at);
        began_us = MIN_OF(began_us, wait.began_us);
        group = group.size ? group : wait.group;
        for (size_t i = 0; i < wait.key_count && count + i < SHOWN_KEYS; i++) {
            buffer_append(out, count + i ? SLICE(",") : SLICE(""));
            add_name(out, blocking_awaited_key(at, i));
        }
        count += wait.key_count;
    }
    add_number(out, " wait-key-count=", (int64_t)count);
    buffer_append(out, SLICE(" wait-group="));
    add_name(out, group);
    add_number(out, " wait-ms=", (client->broker->steady_us - began_us) / 1000);
}

void client_flags(const struct client *client, char flags[CLIENT_FLAGS_MAX_BYTES])
{
    const struct {
        char letter;
        bool is_set;
    } all[] = {
        {'O', client_is_monitor(client)},
        {'P', client_is_subscribed(client)},
        {'x', client->transaction != NULL},
        {'b', client->is_paused || next_waiting(client, NULL)},
        {'c', client->state == CLIENT_FINISHING},
        {'r', client->reads_on_follower},
        {'U', client->endpoints && client->endpoints->is_unix_socket},
        {'e', client->no_evict},
        {'T', client->no_touch},
    };
    char *end = flags;
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].is_set)
            *end++ = all[i].letter;
    if (end == flags)
        *end++ = 'N';
    *end = '\0';
}

uint64_t client_backlog_bytes(const struct client *client)
{
    return outbox_unsent(&client->outbox) +
           (client->shedding ? sieve_pinned(&client->shedding->sieve) : 0);
}

/* redis-py needs qbuf-free, argv-mem and obl, which measure buffers that weir does without. */
static void add_memory(struct buffer *out, const struct client *client)
{
    const struct outbox *outbox = &client->outbox;
    size_t output_bytes =
        outbox_pinned(outbox) + (client->shedding ? sieve_pinned(&client->shedding->sieve) : 0);
    add_number(out, " qbuf=", client->input_bytes);
    add_number(out, " qbuf-free=0 argv-mem=0 multi-mem=",
               client->transaction ? client->transaction->bytes : 0);
    add_number(out, " obl=0 oll=",
               outbox_unsent(outbox) ? BUFFER_COUNT(&outbox->ranges, struct range) + 1 : 0);
    add_number(out, " omem=", output_bytes);
    add_number(out, " tot-mem=", sizeof *client + client_memory_bytes(client));
}

static void add_own_fields(struct buffer *out, const struct client *client)
{
    static const char *const transports[FORMAT_COUNT] = {[FORMAT_RESP2] = "resp",
                                                         [FORMAT_RESP3] = "resp",
                                                         [FORMAT_WEBSOCKET] = "websocket",
                                                         [FORMAT_SSE] = "http"};
    add_text(out, " transport=", transports[client->format]);
    add_number(out, " tls=", client->is_encrypted);
    add_text(out, " slow=", slow_mode_name(client_slow_mode(client)));
    add_number(out, " dropped=", client->shedding ? client->shedding->dropped : 0);
    add_number(out, " follows=", feeds_follow_count(client));
    add_number(out, " backlog=", client_backlog_bytes(client));
    int64_t since_us = client->behind_since_us;
    add_number(out, " behind-ms=", since_us ? (client->broker->steady_us - since_us) / 1000 : 0);
    add_waits(out, client);
}

void client_append_line(struct buffer *out, const struct client *client)
{
    const struct endpoints *endpoints = client_principal(client)->endpoints;
    const struct transaction *transaction = client->transaction;
    char flags[CLIENT_FLAGS_MAX_BYTES];
    client_flags(client, flags);
    add_number(out, "id=", client->id);
    add_text(out, " addr=", endpoints->remote);
    add_text(out, " laddr=", endpoints->local);
    add_number(out, " fd=", endpoints->descriptor);
    add_text(out, " name=", client->name);
    add_number(out, " age=", client_seconds_since(client, client->created_us));
    add_number(out, " idle=", client_seconds_since(client, client->active_us));
    add_text(out, " flags=", flags);
    add_number(out, " db=", client->database->index);
    add_number(out, " sub=", client->subscriptions[TOPIC_CHANNEL]);
    add_number(out, " psub=", client->subscriptions[TOPIC_PATTERN]);
    add_number(out, " ssub=", client->subscriptions[TOPIC_SHARD]);
    add_number(out, " multi=",
               transaction ? (int64_t)BUFFER_COUNT(&transaction->commands, struct queued_command)
                           : -1);
    add_number(out, " watch=", client->watches.count);
    add_memory(out, client);
    add_text(out, " cmd=", client->last_command ? client->last_command->full_name : "NULL");
    buffer_append(out, SLICE(" user="));
    add_name(out, slice_of(client_user_name(client)));
    add_number(out, " redir=-1 resp=", client->encoder->protocol);
    add_text(out, " lib-name=", client->library_name);
    add_text(out, " lib-ver=", client->library_version);
    add_number(out, " tot-net-out=", client->outbox.sent);
    add_number(out, " tot-cmds=", client->command_count);
    add_own_fields(out, client);
    buffer_append(out, SLICE("\n"));
}
