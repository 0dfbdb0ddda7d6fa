#include "tests/bench/harness/process.h"
#include "tests/bench/load/audience.h"
#include "tests/bench/load/entry.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/resp.h"

enum { FEW_PATTERNS = 10, SETTLE_MS = 1000 };

static void gather(struct audience *audience, struct trial *trial, size_t patterns)
{
    audience_open(audience, trial);
    audience_grow_patterns(audience, patterns);
    audience_grow(audience, trial->row->clients);
}

void run_pubsub(struct trial *trial)
{
    struct audience audience;
    gather(&audience, trial, trial->row->patterns);
    trial->sample = traffic_measure(&audience.feed.traffic);
}

/* Beside the publisher, a client that always has some XADDs waiting for the disk. */
struct busy_audience {
    struct audience audience;
    struct connection writer;
    struct buffer writes;
    size_t writes_owed;
    void (*publish)(struct traffic *traffic);
};

static void publish_and_write(struct traffic *traffic)
{
    struct busy_audience *busy = CONTAINER_OF(traffic, struct busy_audience, audience.feed.traffic);
    busy->publish(traffic);
    if (busy->writes_owed)
        return;
    busy->writes_owed = traffic->trial->row->depth;
    traffic->replies_owed += busy->writes_owed;
    buffer_append(&busy->writer.output, buffer_slice(&busy->writes));
    connection_flush(&busy->writer);
}

static void receive_ids(struct connection *connection, struct slice *in)
{
    struct busy_audience *busy = CONTAINER_OF(connection, struct busy_audience, writer);
    for (struct slice id; resp_take_bulk(in, &id); busy->writes_owed--)
        traffic_count_replies(&busy->audience.feed.traffic, 1);
}

void run_pubsub_beside_writes(struct trial *trial)
{
    struct busy_audience busy = {0};
    struct traffic *traffic = &busy.audience.feed.traffic;
    gather(&busy.audience, trial, 0);
    for (size_t i = 0; i < trial->row->depth; i++)
        resp_put_command(&busy.writes, STREAM_ADD " %s", payload_text(&traffic->payloads, i));
    resp_open(&busy.writer, trial->server.port.number);
    connection_watch(&busy.writer, &traffic->loop, receive_ids);
    busy.publish = traffic->refill;
    traffic->refill = publish_and_write;
    trial->sample = traffic_measure(traffic);
}

void run_pattern_growth(struct trial *trial)
{
    struct audience audience;
    gather(&audience, trial, FEW_PATTERNS);
    double few_ns = traffic_measure(&audience.feed.traffic).metrics[METRIC_FIGURE];
    audience_grow_patterns(&audience, trial->row->patterns);
    double many_ns = traffic_measure(&audience.feed.traffic).metrics[METRIC_FIGURE];
    trial->sample.metrics[METRIC_FIGURE] = many_ns / few_ns;
}

void run_stream_against_channel(struct trial *trial)
{
    struct audience subscribers, followers;
    gather(&subscribers, trial, 0);
    double channel_ns = traffic_measure(&subscribers.feed.traffic).metrics[METRIC_FIGURE];
    audience_open_stream(&followers, trial);
    audience_grow(&followers, trial->row->clients);
    double stream_ns = traffic_measure(&followers.feed.traffic).metrics[METRIC_FIGURE];
    trial->sample.metrics[METRIC_FIGURE] = stream_ns / channel_ns;
}

/* Reading everything afterwards shows that no memory was saved by dropping anything. */
void run_stalled_subscribers(struct trial *trial)
{
    struct audience audience;
    struct traffic *traffic = &audience.feed.traffic;
    gather(&audience, trial, 0);
    audience_stop_reading(&audience);
    double before = server_resident_bytes(&trial->server);
    traffic->refill(traffic);
    traffic_await_replies(traffic);
    trial->sample.metrics[METRIC_FIGURE] = (server_resident_bytes(&trial->server) - before) / MIB;
    audience_resume_reading(&audience);
    traffic_finish(traffic);
}

/* The first subscriber pays for what a server sets up once, so it is left out. */
void run_idle_subscribers(struct trial *trial)
{
    struct audience audience;
    struct traffic *traffic = &audience.feed.traffic;
    audience_open(&audience, trial);
    audience_grow(&audience, 1);
    double before = server_resident_bytes(&trial->server);
    audience_grow(&audience, trial->row->clients);
    sleep_ms(SETTLE_MS);
    trial->sample.metrics[METRIC_FIGURE] =
        (server_resident_bytes(&trial->server) - before) / (double)(audience.count - 1);
    traffic->refill(traffic);
    traffic_finish(traffic);
}
