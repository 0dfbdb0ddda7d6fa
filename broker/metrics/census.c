#include "broker/metrics/census.h"

#include <stdlib.h>

#include "broker/metrics/census_pass.h"

enum { SMALL_WORK = 4096, WORK_PER_CLOCK_READ = 256 };
enum { STEP_US = 250, WAIT_MAX_US = 2000000, REST_PER_COST = 100 };
enum { SCOPED_REST_PER_COST = 250 }; /* one console keeps several going */

/* Long enough for those who waited to have their turn; short enough for any scrape interval. */
enum { REST_MIN_US = 1000000, REST_MAX_US = 60000000 };

struct census {
    struct broker *broker;
    const struct census_scope *scope;
    struct snapshot latest;
    bool has_latest;
    int64_t rests_until_us;

    bool is_counting;
    struct census_pass pass;
    int64_t cost_us;
    struct task step;
    struct chain waiting; /* clients, by their throttled_link */
};

static int64_t read_clock(const struct census *census)
{
    return census->broker->clock->steady_us(census->broker->clock);
}

static void finish(struct census *census)
{
    snapshot_close(&census->latest);
    census->latest = census->pass.snapshot;
    census->has_latest = true;
    census->is_counting = false;
}

static bool is_worth_waiting_for(const struct census *census)
{
    return census->is_counting &&
           census->broker->steady_us - census->pass.snapshot.began_us < WAIT_MAX_US;
}

static void step(struct task *task)
{
    struct census *census = CONTAINER_OF(task, struct census, step);
    int64_t began_us = read_clock(census), now_us = began_us;
    bool is_over = false;
    while (!is_over && now_us - began_us < STEP_US) {
        is_over = census_pass_step(&census->pass, WORK_PER_CLOCK_READ);
        now_us = read_clock(census);
    }
    census->cost_us += now_us - began_us;
    if (is_over) {
        finish(census);
        int64_t rest_us = census->cost_us * (census->scope ? SCOPED_REST_PER_COST : REST_PER_COST);
        census->rests_until_us = now_us + MIN_OF(MAX_OF(rest_us, REST_MIN_US), REST_MAX_US);
    } else {
        chain_append(&census->broker->after_flush, &task->link);
    }
    if (!is_worth_waiting_for(census))
        for (struct link *link; (link = chain_shift(&census->waiting));)
            client_queue_input(CONTAINER_OF(link, struct client, throttled_link));
}

static void begin(struct census *census)
{
    struct broker *broker = census->broker;
    int64_t began_us = read_clock(census);
    census_pass_begin(&census->pass, &broker->keyspace,
                      (size_t)broker->config->monitoring.metrics_max_names, broker->steady_us);
    if (census->scope)
        census_pass_narrow(&census->pass, census->scope);
    census->is_counting = true;
    bool is_over = census_pass_step(&census->pass, SMALL_WORK);
    census->cost_us = read_clock(census) - began_us;
    if (is_over)
        return finish(census);
    chain_append(&broker->after_flush, &census->step.link);
}

void census_refresh(struct census *census)
{
    if (!census->is_counting && census->broker->steady_us >= census->rests_until_us)
        begin(census);
}

bool census_is_counting(const struct census *census)
{
    return census->is_counting;
}

int64_t census_cost_us(const struct census *census)
{
    return census->cost_us;
}

bool census_consult(struct census *census, struct call *call, const struct snapshot **snapshot)
{
    census_refresh(census);
    if (call->may_block && is_worth_waiting_for(census)) {
        chain_append(&census->waiting, &call->client->throttled_link);
        call->blocked = call->postponed = true;
        return false;
    }
    *snapshot = census->has_latest ? &census->latest : NULL;
    return true;
}

struct census *census_new(struct broker *broker, const struct census_scope *scope)
{
    struct census *census = memory_alloc(sizeof *census);
    *census = (struct census){.broker = broker, .scope = scope, .step.run = step};
    chain_init(&census->waiting);
    return census;
}

void census_free(struct census *census)
{
    link_remove(&census->step.link);
    if (census->is_counting)
        census_pass_abandon(&census->pass);
    snapshot_close(&census->latest);
    free(census);
}
