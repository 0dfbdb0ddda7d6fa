/* The event loop. libevent's callbacks only queue tasks; the broker runs them between polls. */
#pragma once

#include "broker/core/broker.h"
#include "broker/net/bell.h"

struct loop {
    struct event_base *base;
    struct broker *broker;
    struct event *alarm;
    int64_t alarm_due_us;
    struct event *signals[3];
    struct task stop, reload;
    void (*on_stopping)(struct loop *loop); /* optional; called once, when a shutdown has begun */
    struct chain listeners;
    size_t handshakes; /* accepted sockets that are not yet clients */
    size_t lingering;  /* closed sockets that are still delivering their last bytes */
};

/* A libevent base for one thread, or NULL. */
struct event_base *loop_base_new(struct error *error);

/* `broker` need not be open yet. */
bool loop_init(struct loop *loop, struct broker *broker, struct error *error);
void loop_close(struct loop *loop);

/* Makes SIGTERM and SIGINT stop the broker, which must be open, and SIGHUP reload its files. */
void loop_catch_signals(struct loop *loop);

/* Serves until the broker has stopped and its clients are gone. Returns false if the log fails. */
bool loop_run(struct loop *loop, struct error *error);

/* Lets another thread start a turn: the bell queues `task`, if there is one, as an early task. */
struct doorbell {
    struct bell bell;
    struct loop *loop;
    struct task *task;
};

bool doorbell_init(struct doorbell *doorbell, struct loop *loop, struct task *task,
                   struct error *error);
void doorbell_close(struct doorbell *doorbell);
