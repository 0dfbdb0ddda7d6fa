/* Runs a RESP client's input as commands, whichever thread has read it. */
#pragma once

#include <openssl/types.h>

#include "broker/core/client.h"
#include "broker/net/prepared.h"
#include "broker/resp/resp.h"

enum { INTAKE_RUN_US = 2000 };

/* Where commands are parsed. A long script holds one, so those served meanwhile need another. */
struct parsers {
    struct request request, ahead;
};

void parsers_close(struct parsers *parsers);

struct intake {
    struct client client;
    struct resp_encoder encoder;
    struct buffer unread; /* input that has not run yet */
    struct request_progress progress;
    bool input_ended;
    bool hung_up;    /* its input has an end, which may not have been read yet */
    bool backlogged; /* `unread` holds commands that could run now */
    bool is_spare;   /* see spare_room.h */
};

/* `intake` must be zeroed. `ssl` is NULL for a plain connection. */
void intake_init(struct intake *intake, struct broker *broker, const struct transport *transport,
                 void (*run_input)(struct task *task), const SSL *ssl);

/* A paused client's input is still read this far: libraries send a whole pipeline before they read
 * any reply, and would otherwise wait for us as we wait for them. */
#define PAUSED_INPUT_BYTES (128 * MIB)

static inline bool intake_wants_input(const struct intake *intake)
{
    const struct client *client = &intake->client;
    if (client->state == CLIENT_CLOSED || intake->input_ended)
        return false;
    if (client->waiter)
        return true;
    /* One that is owed a job may hang up while it is throttled, or after QUIT. */
    if (client->owed_wakeup || (client->output_paused && client->state == CLIENT_OPEN))
        return buffer_size(&intake->unread) <
               MIN_OF(PAUSED_INPUT_BYTES,
                      (size_t)client->broker->config->query_buffer_limit_bytes / 2);
    return client_can_run(client);
}

/* For a closed client: who takes its socket, or NULL if that is to be closed. */
static inline struct heir *intake_heir(const struct intake *intake)
{
    return intake->client.close_reason == CLOSE_NORMAL ? intake->client.heir : NULL;
}

static inline void intake_count(struct intake *intake, size_t received_bytes)
{
    struct client *client = &intake->client;
    client->broker->stats.input_bytes += received_bytes;
    client->active_us = client->broker->steady_us;
}

/* Runs commands until the input ends, the client has to wait, or its time is up, and keeps the
 * rest. `input` is all that has yet to run: either `unread`, or elsewhere with `unread` closed. */
void intake_run(struct intake *intake, struct parsers *parsers, struct slice input,
                struct prepared prepared);
