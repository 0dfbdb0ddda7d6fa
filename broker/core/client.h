/* A client: the state that commands run in, and the queue of what it is owed. Its transport embeds
 * it, feeds it to dispatch, and carries its output away. */
#pragma once

#include "broker/core/broker.h"
#include "broker/core/permissions.h"
#include "broker/resp/encoder.h"
#include "broker/resp/outbox.h"

/* How published messages are framed for a client. */
enum wire_format { FORMAT_RESP2, FORMAT_RESP3, FORMAT_WEBSOCKET, FORMAT_SSE, FORMAT_COUNT };

enum client_state {
    CLIENT_OPEN,
    CLIENT_FINISHING, /* runs no more commands, and closes once its output is sent */
    CLIENT_CLOSED,    /* is freed at the end of the turn */
};

enum close_reason {
    CLOSE_NORMAL,
    CLOSE_SHUTDOWN,
    CLOSE_KILLED,
    CLOSE_OUTPUT_LIMIT,
    CLOSE_EVICTED,
    CLOSE_UNAUTHENTICATED,
};

enum reply_mode { REPLY_ON, REPLY_OFF, REPLY_SKIP_NEXT, REPLY_SKIP };

enum topic_kind { TOPIC_CHANNEL, TOPIC_PATTERN, TOPIC_SHARD, TOPIC_KINDS };

enum { ADDRESS_MAX_BYTES = 128 };

struct client_address {
    char remote[ADDRESS_MAX_BYTES], local[ADDRESS_MAX_BYTES]; /* "host:port" */
    int descriptor;
    bool unix_socket;
};

/* The same, kept small. */
struct endpoints {
    int descriptor;
    bool is_unix_socket;
    const char *local;
    char remote[];
};

struct transport {
    /* Takes as much of the outbox as it can: see client_next_output, outbox_peek and
     * outbox_consume. If some is left, it calls client_queue_flush when it can take more. */
    void (*send)(struct client *client);
    /* Ends the connection and frees the client, which the broker has let go of. */
    void (*free)(struct client *client);
    /* Asked once, by client_init. */
    void (*describe)(const struct client *client, struct client_address *address);
    /* Optional, before a closed client's jobs are refunded. Writes no more, and leaves in
     * `unconfirmed_bytes` exactly what was not written. */
    void (*recall)(struct client *client);
};

struct client {
    struct link flush_link; /* beside the outbox's tail: a delivery touches one cache line */
    struct outbox outbox;
    struct shedding *shedding; /* see shedding.h; usually NULL */

    struct broker *broker;
    const struct transport *transport;
    struct task input; /* the transport's: dispatches commands while client_can_run */
    struct encoder *encoder;
    enum wire_format format;
    enum client_state state;
    enum reply_mode reply_mode;
    enum close_reason close_reason : 8;
    bool authenticated;
    bool is_guarded; /* it came through the gateway: see auth/login.h */
    uint8_t failed_logins;
    bool is_encrypted;
    bool no_evict, no_touch;
    bool reads_on_follower; /* it has sent READONLY */
    bool is_paused;         /* its next command waits for a pause to end */
    bool output_paused;     /* until it reads its replies */
    bool owed_wakeup;       /* a reply that ended a wait is among its refunds, or it is paused */
    uint8_t load_waits;     /* how often its next command has been postponed: see cold.h */
    uint64_t awaited_load;
    void *progress; /* of a postponed command that works in steps; one allocation, or NULL */

    uint64_t id;
    struct client *parent; /* see client_init_child */
    struct database *database;
    uint64_t command_count;
    uint64_t depends_on; /* the log position of all that it has written or read */

    struct user *user;               /* see auth/acl.h */
    struct permissions *permissions; /* NULL if it is unrestricted */
    /* Optional. Ends, with that error, what the transport does for it and may no longer. */
    void (*access_changed)(struct client *client, const char *reason);
    struct timer login_timer;        /* its token's expiry, or its deadline to authenticate */
    struct token_check *token_check; /* see auth/verifier.h */

    struct waiter *waiter; /* while it is blocked */
    struct buffer refunds; /* see refund.h */
    uint64_t
        unconfirmed_bytes; /* the last that were sent, which the transport may yet fail to write */
    struct chain holdings; /* see holdings.h */

    union {
        uint64_t awaited_checkpoint; /* during SAVE */
        int64_t awaited_followers;   /* during WAIT and WAITAOF */
    };
    struct backup *backup; /* after BACKUP START */

    struct heir *heir; /* takes its socket, once it has finished: see net/heir.h */

    struct transaction *transaction; /* after MULTI */
    struct table watches;            /* see watch.c */

    struct subscriber *subscriber; /* while it has subscriptions */
    size_t subscriptions[TOPIC_KINDS];
    struct following *following; /* while it follows streams */
    struct buffer deferred;      /* messages that go out when its running command ends */

    struct link held_link, throttled_link, monitor_link;
    struct timer close_timer;
    int64_t over_soft_limit_since_us; /* 0 when under it */
    int64_t behind_since_us;          /* 0 when it has taken all that may be sent */
    size_t input_bytes;               /* memory that the transport holds for unexecuted input */
    size_t state_bytes;               /* for its names, subscriptions, watches and wait */

    char *name, *library_name, *library_version; /* each may be NULL */
    const struct command_entry *last_command;
    int64_t created_us, active_us;
    struct endpoints *endpoints; /* NULL for a child, and for what runs a delayed message */
    struct chain children;
    struct link child_link;
};

/* `client` must be zeroed. `run_input` is its input task. */
void client_init(struct client *client, struct broker *broker, const struct transport *transport,
                 struct encoder *encoder, void (*run_input)(struct task *task));

/* The same for a client that runs commands in `parent`'s stead. It is no
 * connection, so nothing lists or counts it, and its transport must close it with its parent. */
void client_init_child(struct client *client, struct client *parent,
                       const struct transport *transport, struct encoder *encoder,
                       void (*run_input)(struct task *task));

/* On whose behalf the client acts. */
static inline const struct client *client_principal(const struct client *client)
{
    return UNLIKELY(client->parent) ? client->parent : client;
}

/* Where its commands come from: the peer's address, unless they were delayed. */
static inline const char *client_origin(const struct client *client)
{
    const struct endpoints *endpoints = client_principal(client)->endpoints;
    return endpoints ? endpoints->remote : "delayed";
}

/* The open or finishing client with that id, or NULL. Ids are never reused. */
struct client *client_find(struct broker *broker, uint64_t id);

/* The client with the lowest id above `id`, or NULL: walks them all, even while some close. */
struct client *client_after(struct broker *broker, uint64_t id);

/* When this turns true again, the broker queues the client's input task. */
static inline bool client_can_run(const struct client *client)
{
    return client->state == CLIENT_OPEN && !client->waiter && !client->output_paused &&
           !link_is_chained(&client->throttled_link);
}

/* One whose token has expired is left with permissions that allow nothing. */
static inline bool client_must_authenticate(const struct client *client)
{
    return UNLIKELY(!client->authenticated) &&
           (!client_principal(client)->user || permissions_are_token(client->permissions));
}

static inline bool client_is_subscribed(const struct client *client)
{
    return client->subscriber != NULL;
}

static inline bool client_is_monitor(const struct client *client)
{
    return link_is_chained(&client->monitor_link);
}

static inline void client_queue_input(struct client *client)
{
    chain_append(&client->broker->ready, &client->input.link);
}

static inline void client_queue_flush(struct client *client)
{
    if (!link_is_chained(&client->flush_link))
        chain_append(&client->broker->unflushed, &client->flush_link);
}

/* The commit gate: output from `offset` on leaves only once log `position` is committed. */
static inline void client_gate(struct client *client, uint64_t offset, uint64_t position)
{
    if (position > client->broker->committed) {
        outbox_hold(&client->outbox, offset, position);
        chain_append(&client->broker->held, &client->held_link);
    }
}

/* Gives, and counts, an error for a request that its transport does not dispatch. */
void client_refuse(struct client *client, struct slice error);

/* Logs a warning that begins by saying who the client is. */
PRINTF_LIKE(2) void client_log(const struct client *client, const char *format, ...);

/* Counts toward maxmemory-clients. */
void client_set_input_bytes(struct client *client, size_t bytes);

/* Likewise: memory that is kept for as long as the client has asked for something. */
void client_charge(struct client *client, size_t bytes);
void client_discharge(struct client *client, size_t bytes);

/* Sets the client's name, library name or library version. An empty `text` clears it. */
void client_set_label(struct client *client, char **label, struct slice text);

/* All that it holds toward maxmemory-clients. */
size_t client_memory_bytes(const struct client *client);

/* Back to the state of a new connection, as RESET asks; the protocol is the caller's to reset. */
void client_reset(struct client *client);

/* Runs no more commands, and closes once the output is sent. */
void client_finish(struct client *client, enum close_reason reason);

/* Closes a finishing client by then, whatever is unsent. */
void client_set_deadline(struct client *client, int64_t due_us);

/* The peer will send no more. It may have half-closed and still be reading, or be gone. */
void client_input_ended(struct client *client);

/* Drops the output and closes. The client stays valid until the turn ends. */
void client_close(struct client *client, enum close_reason reason);

/* For the broker, once a closed client's turn has ended. */
void client_free(struct client *client);
