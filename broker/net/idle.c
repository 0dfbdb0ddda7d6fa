#include "broker/net/idle.h"

enum { ROUND_US = 1000000, STEPS_PER_ROUND = 20, LEAST_PER_STEP = 64, CLOSES_PER_STEP = 128 };

/* Such a client is silent because it is waiting for weir. */
static bool is_waiting(const struct client *client)
{
    return client_is_subscribed(client) || client->following || client_is_monitor(client) ||
           client->waiter || client->is_paused || link_is_chained(&client->throttled_link) ||
           link_is_chained(&client->input.link) || link_is_chained(&client->flush_link) ||
           outbox_is_held(&client->outbox);
}

/* Returns how long until the next step. */
static int64_t close_some(struct idle_sweep *sweep, int64_t active_before_us)
{
    struct broker *broker = sweep->broker;
    size_t count = broker_client_count(broker) / STEPS_PER_ROUND + LEAST_PER_STEP;
    for (int closed = 0; count-- > 0;) {
        struct client *client = client_after(broker, sweep->last_id);
        sweep->last_id = client ? client->id : 0;
        if (!client)
            break;
        if (client->active_us >= active_before_us || client->transport != sweep->transport ||
            is_waiting(client))
            continue;
        client_close(client, CLOSE_NORMAL);
        if (++closed == CLOSES_PER_STEP)
            return 1;
    }
    return ROUND_US / STEPS_PER_ROUND;
}

static void step(struct timer *timer)
{
    struct idle_sweep *sweep = CONTAINER_OF(timer, struct idle_sweep, step);
    struct broker *broker = sweep->broker;
    int64_t limit_us = broker->config->tls.idle_timeout_seconds * 1000000;
    int64_t pause_us = limit_us ? close_some(sweep, broker->steady_us - limit_us) : ROUND_US;
    timer_start(&broker->timers, timer, broker->steady_us + pause_us);
}

void idle_sweep_start(struct idle_sweep *sweep, struct broker *broker,
                      const struct transport *transport)
{
    *sweep = (struct idle_sweep){broker, transport, .step = {.fire = step}};
    step(&sweep->step);
}

void idle_sweep_stop(struct idle_sweep *sweep)
{
    timer_stop(&sweep->broker->timers, &sweep->step);
}
