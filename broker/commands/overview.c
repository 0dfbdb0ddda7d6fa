#include "broker/commands/overview.h"

#include <math.h>

#include "broker/commands/fields.h"
#include "broker/metrics/concerns.h"
#include "broker/metrics/metrics.h"
#include "broker/metrics/ranking.h"

void command_history(struct call *call)
{
    static const char *const names[FIGURE_COUNT] = {"time", "in",     "out",  "backlog",
                                                    "sync", "memory", "disk", "connections"};
    int64_t after_ms = 0;
    if (call->argc != 1 && (call->argc != 3 || !slice_is(call->argv[1], "after")))
        return reply_error(call, ERR_SYNTAX);
    if (call->argc == 3 && !call_integer(call, 2, &after_ms, NULL))
        return;
    const struct sampler *sampler = &call->broker->metrics->sampler;
    size_t length = sampler_length(sampler), first = length;
    while (first > 0 && sampler_sample(sampler, first - 1)[FIGURE_TIME] > after_ms)
        first--;
    reply_map(call, FIGURE_COUNT);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        reply_string(call, names[figure]);
        reply_array(call, length - first);
        for (size_t i = first; i < length; i++)
            reply_integer(call, sampler_sample(sampler, i)[figure]);
    }
}

/* [MATCH glob] [COUNT count] */
static bool parse_question(struct call *call, struct question *question)
{
    int64_t count = INQUIRY_USUAL_NAMES;
    if (call->argc % 2 == 0)
        return refuse(call, ERR_SYNTAX);
    for (size_t at = 1; at < call->argc; at += 2) {
        if (slice_is(call->argv[at], "match")) {
            if (!call_pattern_fits(call, at + 1))
                return false;
            question->pattern = slice_is(call->argv[at + 1], "*") ? NULL : &call->argv[at + 1];
        } else if (!slice_is(call->argv[at], "count")) {
            return refuse(call, ERR_SYNTAX);
        } else if (!call_integer_in(call, at + 1, 1, INQUIRY_MAX_NAMES, &count,
                                    "ERR COUNT must be from 1 to 1000")) {
            return false;
        }
    }
    question->most_names = (size_t)count;
    return true;
}

enum { COLUMNS_MAX = 5 };

static const struct {
    const char *name;
    bool has_growth;
    size_t column_count;
    struct {
        const char *name;
        enum fact fact;
    } columns[COLUMNS_MAX];
} tables[SUBJECT_COUNT] = {
    [SUBJECT_LIST] = {"lists", true, 2, {{"depth", FACT_LIST_DEPTH}, {"bytes", FACT_LIST_BYTES}}},
    [SUBJECT_STREAM] = {"streams",
                        true,
                        2,
                        {{"length", FACT_STREAM_LENGTH}, {"bytes", FACT_STREAM_BYTES}}},
    [SUBJECT_GROUP] = {"groups",
                       false,
                       5,
                       {{"lag", FACT_GROUP_LAG},
                        {"pending", FACT_GROUP_PENDING},
                        {"oldest", FACT_GROUP_OLDEST_PENDING_MS},
                        {"consumers", FACT_GROUP_CONSUMERS},
                        {"dead", FACT_GROUP_DEAD_LETTERED}}},
    [SUBJECT_SCHEDULE] = {"schedules",
                          false,
                          3,
                          {{"delayed", FACT_SCHEDULE_DELAYED},
                           {"leased", FACT_SCHEDULE_LEASED},
                           {"failed", FACT_SCHEDULE_FAILED}}},
};

static void reply_row(struct call *call, enum subject subject, const struct census_item *item)
{
    bool is_group = subject == SUBJECT_GROUP, has_growth = tables[subject].has_growth;
    reply_map(call, 2 + is_group + tables[subject].column_count + (has_growth ? 2 : 0));
    reply_count_field(call, "db", item->database);
    reply_string(call, "name");
    reply_bulk(call, item->name);
    if (is_group) {
        reply_string(call, "group");
        reply_bulk(call, item->group);
    }
    for (size_t i = 0; i < tables[subject].column_count; i++)
        reply_count_field(call, tables[subject].columns[i].name,
                          item->facts[tables[subject].columns[i].fact]);
    if (has_growth) {
        reply_count_field(call, subject == SUBJECT_LIST ? "waiters" : "groups", item->readers);
        reply_string(call, "growth");
        reply_double(call, (double)llround((double)item->growth * 100) / 100);
    }
}

/* Empty lists that have waiters get up to a quarter of the rows, however many are deeper. */
static void reply_table(struct call *call, const struct snapshot *snapshot, enum subject subject,
                        size_t most)
{
    const struct ranking *ranking = &snapshot->rankings[subject];
    size_t count = MIN_OF(ranking_length(ranking), most), idle = 0;
    if (subject == SUBJECT_LIST) {
        idle = MIN_OF(ranking_length(&snapshot->idle_lists), MAX_OF(most - count, most / 4));
        count = MIN_OF(count, most - idle);
    }
    reply_string(call, tables[subject].name);
    reply_array(call, count + idle);
    for (size_t i = 0; i < count; i++)
        reply_row(call, subject, ranking_item(ranking, i));
    for (size_t i = 0; i < idle; i++)
        reply_row(call, subject, ranking_item(&snapshot->idle_lists, i));
}

void command_queues(struct call *call)
{
    struct question question = {0};
    const struct snapshot *snapshot =
        parse_question(call, &question) ? inquire(call, question) : NULL;
    if (!snapshot)
        return;
    reply_map(call, 2 + SUBJECT_COUNT);
    reply_count_field(call, "age", (uint64_t)(call->broker->steady_us - snapshot->began_us) / 1000);
    reply_string(call, "counts");
    reply_map(call, SUBJECT_COUNT);
    for (enum subject subject = 0; subject < SUBJECT_COUNT; subject++)
        reply_count_field(call, tables[subject].name,
                          snapshot->rankings[subject].count +
                              (subject == SUBJECT_LIST ? snapshot->idle_lists.count : 0));
    for (enum subject subject = 0; subject < SUBJECT_COUNT; subject++)
        reply_table(call, snapshot, subject, question.most_names);
}

void command_channels(struct call *call)
{
    static const char *const kinds[TOPIC_KINDS] = {"channel", "pattern", "shard"};
    struct question question = {.is_of_topics = true};
    const struct snapshot *snapshot =
        parse_question(call, &question) ? inquire(call, question) : NULL;
    if (!snapshot)
        return;
    size_t count = MIN_OF(ranking_length(&snapshot->topics), question.most_names);
    reply_map(call, 2);
    reply_count_field(call, "total", snapshot->topics.count);
    reply_string(call, "channels");
    reply_array(call, count);
    for (size_t i = 0; i < count; i++) {
        const struct census_item *topic = ranking_item(&snapshot->topics, i);
        reply_map(call, 3);
        reply_string(call, "name");
        reply_bulk(call, topic->name);
        reply_string(call, "kind");
        reply_string(call, kinds[topic->kind]);
        reply_count_field(call, "subscribers", topic->size);
    }
}

static void reply_concern(struct call *call, const struct census_item *concern)
{
    static const char *const kinds[CONCERN_COUNT] = {
        [CONCERN_DEAD_LETTERS] = "dead-letters",
        [CONCERN_FAILED_MESSAGES] = "failed-messages",
        [CONCERN_GROWING] = "growing",
        [CONCERN_NO_CONSUMERS] = "no-consumers",
        [CONCERN_SLOW_SUBSCRIBER] = "slow-subscriber",
        [CONCERN_OUT_OF_SYNC] = "out-of-sync",
        [CONCERN_NO_SPARE] = "no-spare",
        [CONCERN_NO_ETCD] = "no-etcd",
        [CONCERN_LOW_MEMORY] = "low-memory",
        [CONCERN_LOW_DISK] = "low-disk",
        [CONCERN_SLOTS] = "slots",
        [CONCERN_REPLICATION] = "replication",
    };
    bool is_of_key = concern->kind < CONCERN_SLOW_SUBSCRIBER;
    reply_map(call, 7);
    reply_string(call, "kind");
    reply_string(call, kinds[concern->kind]);
    if (reply_field_name(call, "db", is_of_key))
        reply_integer(call, concern->database);
    if (reply_field_name(call, "name", is_of_key || concern->name.size))
        reply_bulk(call, concern->name);
    if (reply_field_name(call, "type", concern->type))
        reply_string(call, concern->type == TYPE_LIST ? "list" : "stream");
    if (reply_field_name(call, "group", concern->is_of_group))
        reply_bulk(call, concern->group);
    if (reply_field_name(call, "client", concern->client_id))
        reply_integer(call, (int64_t)concern->client_id);
    reply_count_field(call, "value", concern_value(concern));
}

void command_attention(struct call *call)
{
    const struct snapshot *snapshot = inquire(call, (struct question){0});
    if (!snapshot)
        return;
    struct ranking concerns = {0};
    concerns_add_server(&concerns, call->client);
    for (size_t i = 0; i < ranking_length(&snapshot->concerns); i++)
        ranking_add(&concerns, CONCERNS_MAX, ranking_item(&snapshot->concerns, i));
    reply_array(call, ranking_length(&concerns));
    for (size_t i = 0; i < ranking_length(&concerns); i++)
        reply_concern(call, ranking_item(&concerns, i));
    ranking_close(&concerns);
}
