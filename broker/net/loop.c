#include "broker/net/loop.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "broker/core/config_listener.h"
#include "broker/net/listener.h"

static void on_alarm(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct loop *loop = context;
    loop->alarm_due_us = INT64_MAX;
}

static void stop(struct task *task)
{
    struct broker *broker = CONTAINER_OF(task, struct loop, stop)->broker;
    logger_write(broker->logger, LEVEL_NOTICE, "Asked to stop: sending clients what they are owed");
    broker_request_stop(broker);
}

static void reload(struct task *task)
{
    struct broker *broker = CONTAINER_OF(task, struct loop, reload)->broker;
    chain_each (link, &broker->config_listeners) {
        struct config_listener *listener = CONTAINER_OF(link, struct config_listener, link);
        struct error error;
        if (listener->reload && !listener->reload(listener, &error))
            logger_write(broker->logger, LEVEL_WARNING,
                         "Could not reload, so the old files stay in use: %s", error.message);
    }
}

static void on_signal(evutil_socket_t number, short events UNUSED, void *context)
{
    struct loop *loop = context;
    chain_append(&loop->broker->early, number == SIGHUP ? &loop->reload.link : &loop->stop.link);
}

struct event_base *loop_base_new(struct error *error)
{
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    event_config_require_features(config, EV_FEATURE_ET);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    if (!base)
        error_from_errno(error, "starting the event loop");
    return base;
}

bool loop_init(struct loop *loop, struct broker *broker, struct error *error)
{
    *loop = (struct loop){.broker = broker,
                          .alarm_due_us = INT64_MAX,
                          .stop = {.run = stop},
                          .reload = {.run = reload}};
    chain_init(&loop->listeners);
    loop->base = loop_base_new(error);
    if (!loop->base)
        return false;
    /* libevent's timers are up to 4 ms late, and its precise ones cost a system call each turn. */
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (timer < 0) {
        error_from_errno(error, "creating a timer");
        event_base_free(loop->base);
        return false;
    }
    loop->alarm = event_new(loop->base, timer, EV_READ | EV_PERSIST | EV_ET, on_alarm, loop);
    event_add(loop->alarm, NULL);
    return true;
}

void loop_catch_signals(struct loop *loop)
{
    static const int numbers[COUNT_OF(loop->signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        loop->signals[i] = evsignal_new(loop->base, numbers[i], on_signal, loop);
        evsignal_add(loop->signals[i], NULL);
    }
}

void loop_close(struct loop *loop)
{
    for (size_t i = 0; i < COUNT_OF(loop->signals); i++)
        if (loop->signals[i])
            event_free(loop->signals[i]);
    int timer = event_get_fd(loop->alarm);
    event_free(loop->alarm);
    close(timer);
    event_base_free(loop->base);
}

static void poll_events(struct loop *loop)
{
    int64_t idle_us = broker_idle_us(loop->broker);
    int64_t due_us = loop->broker->steady_us + idle_us;
    /* An alarm that rings too soon costs one empty turn, which is less than always moving it. */
    if (idle_us > 0 && due_us < loop->alarm_due_us) {
        loop->alarm_due_us = due_us;
        struct itimerspec due = {.it_value = {due_us / 1000000, due_us % 1000000 * 1000}};
        timerfd_settime(event_get_fd(loop->alarm), TFD_TIMER_ABSTIME, &due, NULL);
    }
    event_base_loop(loop->base, EVLOOP_ONCE | (idle_us > 0 ? 0 : EVLOOP_NONBLOCK));
}

static void poll_now(void *loop)
{
    event_base_loop(((struct loop *)loop)->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

bool loop_run(struct loop *loop, struct error *error)
{
    struct broker *broker = loop->broker;
    broker->hooks.poll = poll_now;
    broker->hooks.poller = loop;
    bool is_listening = true;
    while (!broker->stopping || broker_client_count(broker) > 0 || loop->lingering > 0) {
        poll_events(loop);
        if (!broker_turn(broker, error))
            return false;
        if (broker->stopping && is_listening) {
            is_listening = false;
            listeners_close(loop);
            if (loop->on_stopping)
                loop->on_stopping(loop);
        }
    }
    return true;
}

static void on_ring(evutil_socket_t descriptor UNUSED, short events UNUSED, void *context)
{
    struct doorbell *doorbell = context;
    if (doorbell->task)
        chain_append(&doorbell->loop->broker->early, &doorbell->task->link);
}

bool doorbell_init(struct doorbell *doorbell, struct loop *loop, struct task *task,
                   struct error *error)
{
    *doorbell = (struct doorbell){.loop = loop, .task = task};
    return bell_open(&doorbell->bell, loop->base, on_ring, doorbell, error);
}

void doorbell_close(struct doorbell *doorbell)
{
    if (doorbell->task)
        link_remove(&doorbell->task->link);
    bell_close(&doorbell->bell);
}
