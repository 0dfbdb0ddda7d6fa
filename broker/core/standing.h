/* What a node that is replicated may serve. Replication keeps it current, and dispatch obeys it.
 * All zeroes is a single node. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct broker;
struct call;
struct client;

struct standing {
    bool is_guarded; /* if not, none of the rest applies */
    bool follows;    /* its log is a copy, and only that changes the keyspace */
    const char *write_refusal, *read_refusal; /* errors, or NULL */
    int64_t
        fresh_until_us; /* on the boot clock. From then on, whatever touches the keyspace waits */
};

/* The error for a command with those flags, or NULL. */
const char *standing_refusal(const struct standing *standing, unsigned flags);

/* Whether an admitted call has to wait. If so, its client is set aside, as by a pause. */
bool standing_holds(const struct call *call);

/* Stops all that the node would write by itself, and lets it go on. Call between commands. */
void standing_begin_following(struct broker *broker);
void standing_end_following(struct broker *broker);

/* Closes the clients that wait for a commit, and so will never know whether it came. */
void standing_close_held_clients(struct broker *broker);

/* Sends away every client that `stays` does not approve, after what it is owed. */
void standing_dismiss_clients(struct broker *broker,
                              bool (*stays)(const struct client *client, void *context),
                              void *context);

/* Whether the client is in the middle of taking work: blocked, or with consumers or errands. */
bool client_takes_work(const struct client *client);
