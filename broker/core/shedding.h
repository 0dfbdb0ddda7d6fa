/* For a subscriber that would rather miss messages than be cut off. Publishing does nothing for it:
 * only once it is at a limit is its backlog thinned out, oldest first, a little in each turn. */
#pragma once

#include "broker/core/client.h"
#include "broker/resp/sieve.h"

enum slow_mode { SLOW_DISCONNECT, SLOW_DROP, SLOW_LATEST, SLOW_MODES };

/* Takes all clients that have something to shed in turn. */
struct shedder {
    struct broker *broker;
    struct sieves sieves;
    struct chain due;
    struct task task;
    int64_t paused_us; /* when it last left work for the next turn, or 0 */
};

/* Of a client that has ever chosen a mode. */
struct shedding {
    struct client *client;
    struct shedder *shedder;
    enum slow_mode mode;
    struct sieve sieve;
    uint64_t dropped;
    struct link due_link;
    size_t target_bytes; /* of its backlog, the last time that it had to shed */
    size_t began_bytes;  /* likewise */
};

#define SLOW_MODE_CHOICES "disconnect, drop or latest"

/* In any letter case. */
bool slow_mode_parse(struct slice name, enum slow_mode *mode);
const char *slow_mode_name(enum slow_mode mode);

void shedder_init(struct shedder *shedder, struct broker *broker);
void shedder_close(struct shedder *shedder);

void shedding_set_mode(struct shedder *shedder, struct client *client, enum slow_mode mode,
                       const struct frame_syntax *syntax);

/* What counts toward the client's output limit. */
size_t shedding_backlog(const struct shedding *shedding);

/* These have the backlog brought down, or return false if shedding cannot help. The first is for an
 * output limit that it has reached, and the second for maxmemory-clients. */
bool shedding_get_under(struct shedding *shedding, size_t limit_bytes);
bool shedding_give_up(struct shedding *shedding, size_t bytes);

/* Sends what has to go before the client's outbox. Returns false if some of that is left. */
bool shedding_send(struct shedding *shedding);

/* Drops what is unsent. The client frees the struct itself. */
void shedding_close(struct shedding *shedding);

static inline enum slow_mode client_slow_mode(const struct client *client)
{
    return client->shedding ? client->shedding->mode : SLOW_DISCONNECT;
}

static inline bool client_is_behind_sieve(const struct client *client)
{
    return UNLIKELY(client->shedding) && client->shedding->sieve.is_ahead;
}

/* What the client's transport sends from. */
static inline struct outbox *client_next_output(struct client *client)
{
    return client_is_behind_sieve(client) ? &client->shedding->sieve.front : &client->outbox;
}

/* The offset in its outbox up to which the transport has been given everything. */
static inline uint64_t client_sent(const struct client *client)
{
    return client->shedding ? sieve_sent(&client->shedding->sieve, &client->outbox)
                            : client->outbox.sent;
}
