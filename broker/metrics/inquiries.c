#include "broker/metrics/inquiries.h"

#include <stdlib.h>

#include "broker/metrics/metrics.h"
#include "store/ds/glob.h"

#define ERR_COUNTING "TRYAGAIN the server is still counting: ask again, outside any transaction"

enum { INQUIRIES_MAX = 16, UNASKED_REST_MIN_US = 5000000, UNASKED_REST_PER_COST = 1000 };

struct inquiry {
    struct census *census; /* NULL while the place is free */
    struct census_scope scope;
    struct buffer pattern;
    int64_t asked_us;
};

struct inquiries {
    struct broker *broker;
    struct inquiry all[INQUIRIES_MAX]; /* the first is of all keys, and stays */
    struct timer unasked;
    int64_t unasked_us;
    uint64_t unasked_backlog_bytes;
};

static void inquiry_init(struct inquiry *inquiry, struct broker *broker, struct question question,
                         struct permissions *reader)
{
    *inquiry = (struct inquiry){.scope = {broker, question.is_of_topics, question.most_names,
                                          .reader = permissions_ref(reader)}};
    if (question.pattern) {
        buffer_append(&inquiry->pattern, *question.pattern);
        inquiry->scope.glob = glob_new(*question.pattern);
    }
    inquiry->census = census_new(broker, &inquiry->scope);
}

static void inquiry_close(struct inquiry *inquiry)
{
    if (!inquiry->census)
        return;
    census_free(inquiry->census);
    if (inquiry->scope.glob)
        glob_free(inquiry->scope.glob);
    permissions_unref(inquiry->scope.reader);
    buffer_close(&inquiry->pattern);
}

static bool answers(const struct inquiry *inquiry, struct question question,
                    const struct permissions *reader)
{
    const struct census_scope *scope = &inquiry->scope;
    return inquiry->census && scope->is_of_topics == question.is_of_topics &&
           scope->reader == reader && scope->most_names >= question.most_names &&
           !scope->glob == !question.pattern &&
           (!scope->glob || slice_equal(buffer_slice(&inquiry->pattern), *question.pattern));
}

/* NULL if every place is taken by a count that is under way. */
static struct inquiry *find_or_open(struct inquiries *inquiries, struct question question,
                                    struct permissions *reader)
{
    struct inquiry *oldest = NULL;
    for (size_t i = 0; i < INQUIRIES_MAX; i++) {
        struct inquiry *each = &inquiries->all[i];
        if (answers(each, question, reader))
            return each;
        if (i > 0 && !(each->census && census_is_counting(each->census)) &&
            (!oldest || each->asked_us < oldest->asked_us))
            oldest = each;
    }
    if (oldest) {
        inquiry_close(oldest);
        inquiry_init(oldest, inquiries->broker, question, reader);
    }
    return oldest;
}

const struct snapshot *inquire(struct call *call, struct question question)
{
    question.most_names = MAX_OF(question.most_names, (size_t)INQUIRY_USUAL_NAMES);
    struct inquiry *inquiry =
        find_or_open(call->broker->metrics->inquiries, question, call->client->permissions);
    const struct snapshot *snapshot = NULL;
    if (inquiry) {
        inquiry->asked_us = call->broker->steady_us;
        if (!census_consult(inquiry->census, call, &snapshot))
            return NULL;
    }
    if (!snapshot)
        reply_error(call, ERR_COUNTING);
    return snapshot;
}

static void count_unasked(struct timer *timer)
{
    struct inquiries *inquiries = CONTAINER_OF(timer, struct inquiries, unasked);
    struct broker *broker = inquiries->broker;
    struct census *census = inquiries->all[0].census;
    uint64_t backlog_bytes = broker->keyspace.backlog.element_bytes;
    if (backlog_bytes != inquiries->unasked_backlog_bytes &&
        broker->steady_us - inquiries->unasked_us >=
            census_cost_us(census) * UNASKED_REST_PER_COST) {
        inquiries->unasked_backlog_bytes = backlog_bytes;
        inquiries->unasked_us = broker->steady_us;
        census_refresh(census);
    }
    timer_start(&broker->timers, timer, broker->steady_us + UNASKED_REST_MIN_US);
}

struct inquiries *inquiries_new(struct broker *broker)
{
    struct inquiries *inquiries = memory_alloc(sizeof *inquiries);
    *inquiries = (struct inquiries){broker, .unasked.fire = count_unasked};
    inquiry_init(&inquiries->all[0], broker, (struct question){.most_names = INQUIRY_USUAL_NAMES},
                 NULL);
    timer_start(&broker->timers, &inquiries->unasked, broker->steady_us + UNASKED_REST_MIN_US);
    return inquiries;
}

void inquiries_free(struct inquiries *inquiries)
{
    timer_stop(&inquiries->broker->timers, &inquiries->unasked);
    for (size_t i = 0; i < INQUIRIES_MAX; i++)
        inquiry_close(&inquiries->all[i]);
    free(inquiries);
}
