#include "broker/core/output.h"

#include <inttypes.h>
#include <stdlib.h>

#include "broker/core/refund.h"
#include "broker/core/shedding.h"

enum { LAST_FRAME_US = 1000000 };

void output_release(struct broker *broker)
{
    chain_each (link, &broker->held) {
        struct client *client = CONTAINER_OF(link, struct client, held_link);
        if (outbox_release(&client->outbox, broker->committed))
            client_queue_flush(client);
        if (!outbox_is_held(&client->outbox))
            link_remove(link);
    }
}

/* No error frame is sent: it would break the reconnect logic of client libraries. */
static void cut_off(struct client *client, const char *limit, size_t backlog)
{
    struct broker *broker = client->broker;
    client_log(client,
               "is disconnected: its backlog of %zu bytes is past the %s "
               "client-output-buffer-limit",
               backlog, limit);
    broker->stats.output_limit_cutoffs++;
    if (!client_is_subscribed(client))
        return client_close(client, CLOSE_OUTPUT_LIMIT);
    if (client_is_behind_sieve(client))
        sieve_cut(&client->shedding->sieve, &client->outbox);
    else
        outbox_cut(&client->outbox);
    client_finish(client, CLOSE_OUTPUT_LIMIT);
    client_set_deadline(client, broker->steady_us + LAST_FRAME_US);
}

static void relieve(struct client *client, const char *limit, int64_t limit_bytes, size_t backlog)
{
    if (!client->shedding || !shedding_get_under(client->shedding, (size_t)limit_bytes))
        cut_off(client, limit, backlog);
}

static void enforce_limit(struct client *client)
{
    struct broker *broker = client->broker;
    bool is_fed = client_is_subscribed(client) || client_is_monitor(client);
    const struct output_limit *limit =
        &broker->config->output_limits[is_fed ? CLASS_PUBSUB : CLASS_NORMAL];
    size_t backlog =
        client->shedding ? shedding_backlog(client->shedding) : outbox_backlog(&client->outbox);

    if (limit->hard_bytes && backlog >= (size_t)limit->hard_bytes)
        return relieve(client, "hard", limit->hard_bytes, backlog);
    if (!limit->soft_bytes || backlog < (size_t)limit->soft_bytes) {
        client->over_soft_limit_since_us = 0;
        return;
    }
    if (!client->over_soft_limit_since_us)
        client->over_soft_limit_since_us = broker->steady_us;
    int64_t due_us = client->over_soft_limit_since_us +
                     MIN_OF(limit->soft_seconds, (int64_t)INT32_MAX) * 1000000;
    if (broker->steady_us >= due_us)
        relieve(client, "soft", limit->soft_bytes, backlog);
    else if (client->close_timer.due_us != due_us)
        timer_start(&broker->timers, &client->close_timer, due_us);
}

static void note_lag(struct client *client)
{
    if (outbox_sendable(client_next_output(client)) == 0)
        client->behind_since_us = 0;
    else if (!client->behind_since_us)
        client->behind_since_us = client->broker->steady_us;
}

static void evict_client(struct client *client, size_t bytes)
{
    client_log(client,
               "is disconnected: it holds %zu bytes, and clients are past maxmemory-clients",
               bytes);
    client->broker->stats.clients_evicted++;
    client_close(client, CLOSE_EVICTED);
}

static void flush(struct client *client)
{
    if (UNLIKELY(client == client->broker->current)) /* its reply is not yet whole, nor gated */
        return;
    if (UNLIKELY(client->outbox.overflowed))
        return evict_client(client, outbox_pinned(&client->outbox));
    uint64_t sent = client->outbox.sent;
    bool is_next = !client_is_behind_sieve(client) || shedding_send(client->shedding);
    if (is_next && outbox_sendable(&client->outbox) > 0)
        client->transport->send(client);
    if (!client->parent)
        client->broker->stats.output_bytes += client->outbox.sent - sent;
    if (buffer_size(&client->refunds) > 0)
        refunds_settle(client);

    uint64_t unsent = outbox_unsent(&client->outbox);
    if (!is_next && !sieve_is_empty(&client->shedding->sieve))
        unsent += sieve_pinned(&client->shedding->sieve) + GAP_NOTICE_MAX_BYTES;
    if (client->state == CLIENT_FINISHING && unsent == 0 && client->unconfirmed_bytes == 0)
        client_close(client, client->close_reason);
    if (client->state != CLIENT_OPEN)
        return;
    if (client->following)
        client->broker->hooks.follower_flushed(client);
    if (client->output_paused && unsent < OUTPUT_PAUSE_BYTES / 2) {
        client->output_paused = false;
        client_queue_input(client);
    }
    if (unsent > 0 || client->over_soft_limit_since_us || client->behind_since_us) {
        note_lag(client);
        enforce_limit(client);
    }
}

struct candidate {
    struct client *client;
    size_t bytes;
};

static int largest_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* How far clients are past maxmemory-clients. */
static size_t excess_bytes(struct broker *broker)
{
    size_t limit = (size_t)broker->config->maxmemory_clients_bytes;
    size_t used = atomic_load_explicit(&broker->client_memory, memory_order_relaxed);
    return limit && used > limit ? used - limit : 0;
}

/* Shared messages are freed only when all who hold them let go. So once a client can shed, all
 * above the same level do, and those that cannot are left until they are the largest. */
static void make_room(struct broker *broker, const struct candidate *candidates, size_t count,
                      size_t share)
{
    size_t level = 0;
    for (size_t i = 0, excess; i < count && (excess = excess_bytes(broker)); i++) {
        struct client *client = candidates[i].client;
        size_t bytes = candidates[i].bytes;
        if (bytes <= level)
            return;
        size_t to_shed = level ? bytes - level : MIN_OF(MAX_OF(excess, bytes / 16), bytes - share);
        if (client->shedding && shedding_give_up(client->shedding, to_shed))
            level = bytes - to_shed;
        else if (!level || client_slow_mode(client) != SLOW_DISCONNECT)
            evict_client(client, bytes);
    }
}

static void evict(struct broker *broker)
{
    /* Some memory is on its way out and is nobody's. No client within its share pays for that. */
    size_t share = (size_t)broker->config->maxmemory_clients_bytes / broker_client_count(broker);
    struct buffer found = {0};
    struct btree_cursor cursor;
    for (struct client **at = btree_first(&broker->clients, &cursor); at;
         at = btree_next(&cursor)) {
        size_t bytes = client_memory_bytes(*at);
        if (bytes > share && !(*at)->no_evict && *at != broker->current)
            *BUFFER_PUSH(&found, struct candidate) = (struct candidate){*at, bytes};
    }

    struct candidate *candidates = buffer_begin(&found);
    size_t count = BUFFER_COUNT(&found, struct candidate);
    if (count > 0)
        qsort(candidates, count, sizeof *candidates, largest_first);
    make_room(broker, candidates, count, share);
    buffer_close(&found);
}

void output_flush(struct broker *broker)
{
    struct chain due;
    chain_init(&due);
    chain_splice(&due, &broker->unflushed);
    for (struct link *link; (link = chain_shift(&due));)
        flush(CONTAINER_OF(link, struct client, flush_link));
    if (excess_bytes(broker) && broker_client_count(broker) > 0)
        evict(broker);
}
