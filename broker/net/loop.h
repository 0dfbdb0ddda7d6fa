/* The event loop. libevent's callbacks only queue tasks; the broker runs them between polls. */
#pragma once

#include "broker/core/broker.h"

struct loop {
    struct event_base *base;
    struct broker *broker;
    struct event *alarm;
    int64_t alarm_due_us;
    struct event *signals[2];
    struct connection_shared *connections;
    struct chain listeners;
    int spare_descriptor; /* given up for a moment to refuse a connection when none is left */
};

/* `broker` need not be open yet. */
bool loop_init(struct loop *loop, struct broker *broker, struct error *error);
void loop_close(struct loop *loop);

/* Serves until the broker has stopped, on SIGTERM, SIGINT or SHUTDOWN, and its clients are gone.
 * Returns false if the log fails. */
bool loop_run(struct loop *loop, struct error *error);

/* Lets another thread start a turn: `waker` queues `task`, if there is one, as an early task. */
struct doorbell {
    struct waker waker;
    struct loop *loop;
    struct task *task;
    struct event *event;
    int descriptor;
};

bool doorbell_init(struct doorbell *doorbell, struct loop *loop, struct task *task,
                   struct error *error);
void doorbell_close(struct doorbell *doorbell);
