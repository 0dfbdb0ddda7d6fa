/* Holding the data still. While anyone asks for a pause, nothing changes the keyspace: writes and
 * publishing wait, as do expiry, eviction, alarms, waiters' wake-ups and what departed clients give
 * back. Leases do not run down. */
#pragma once

#include <stdint.h>

#include "broker/core/timers.h"
#include "store/base/chain.h"

struct broker;
struct call;
struct client;

enum pause_level {
    PAUSE_NONE,
    PAUSE_BACKGROUND, /* holds no command: the node's standing keeps writes out. A follower's least
                       */
    PAUSE_WRITES,
    PAUSE_ALL,
};

/* One party's wish. All zeroes asks for nothing. */
struct pause_request {
    struct link link;
    enum pause_level level;
};

struct pause {
    enum pause_level level; /* the highest that is asked for */
    struct chain requests;
    int64_t began_us;
    int64_t ended_us, lasted_us; /* the last one */

    struct chain clients;  /* whose next command waits */
    struct chain departed; /* closed clients whose jobs have yet to be put back */
    struct chain tasks;    /* to run afterwards */

    struct pause_request by_client; /* CLIENT PAUSE's */
    struct timer deadline;          /* likewise */
};

void pause_init(struct pause *pause);

/* Takes effect once the running command, if any, has ended. PAUSE_NONE withdraws the request. */
void pause_set(struct broker *broker, struct pause_request *request, enum pause_level level);

/* CLIENT PAUSE, which never weakens or shortens one that is under way, and CLIENT UNPAUSE. */
void pause_until(struct broker *broker, enum pause_level level, int64_t due_us);
void pause_lift(struct broker *broker);

/* Withdraws every request, for a shutdown. */
void pause_abandon(struct broker *broker);

/* During a pause: whether an admitted call has to wait. If so, its client is set aside. */
bool pause_holds(const struct call *call);

/* Has the client's next command wait, until a pause ends or all are retried. */
void pause_set_aside(struct client *client);
void pause_retry_clients(struct pause *pause);

/* Call when the node has begun or ceased to follow. */
void pause_review(struct broker *broker);

/* A follower's waiters only read. */
bool pause_lets_waiters_run(const struct broker *broker);
