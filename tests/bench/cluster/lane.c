#include "tests/bench/cluster/lane.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "store/base/memory.h"
#include "store/base/random.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/feed.h"
#include "tests/bench/load/name.h"
#include "tests/bench/wire/dialect.h"
#include "tests/bench/wire/resp.h"

enum { NAMES_TRIED = 2000 };

static const struct {
    const char *verb, *template;
} works[WORK_COUNT] = {
    [WORK_SHARDED] = {"SPUBLISH", "room.######.chat"},
    [WORK_TO_ONE] = {"PUBLISH", "user.######.chat"},
    [WORK_TO_ALL] = {"PUBLISH", "news.######.chat"},
    [WORK_QUEUES] = {"LPUSH", "work.######.jobs"},
};

struct receiver {
    struct connection connection;
    struct lane *lane;
    uint64_t next;
    struct buffer pop; /* the command of a worker */
};

struct lane {
    struct feed feed;
    struct trial trial; /* with the shard's leader as its server */
    char names[LANE_NAMES][NAME_ROOM];
    size_t name_size, name_offset;
};

static struct slice name_of(const struct lane *lane, uint64_t number)
{
    return (struct slice){lane->names[random_below(&(struct random){number}, LANE_NAMES)],
                          lane->name_size};
}

static void address(struct feed *feed, uint64_t number, char *command)
{
    struct lane *lane = CONTAINER_OF(feed, struct lane, feed);
    slice_write(command + lane->name_offset, name_of(lane, number));
}

static void find_names(struct lane *lane, const char *template)
{
    struct connection leader;
    resp_open(&leader, lane->trial.server.port.number);
    for (size_t tried = 0, found = 0; found < LANE_NAMES; tried++) {
        lane->name_size = name_write(lane->names[found], template, tried);
        resp_put_command(&leader.output, "EXISTS %s", lane->names[found]);
        struct slice reply = resp_await(&leader);
        if (tried == NAMES_TRIED)
            fail_unexpected("each shard to serve its share of the slots", reply);
        found += slice_equal(reply, SLICE(":0\r\n"));
    }
    close(leader.fd);
}

static void check_name(const struct lane *lane, uint64_t number, struct slice name)
{
    if (!slice_equal(name, name_of(lane, number)))
        fail_unexpected("the name that the message was sent to", name);
}

static void receive_messages(struct connection *connection, struct slice *in)
{
    struct receiver *receiver = CONTAINER_OF(connection, struct receiver, connection);
    struct feed *feed = &receiver->lane->feed;
    uint64_t first = receiver->next;
    for (struct event event = {0}; resp_dialect.take(connection, in, &event);) {
        if (event.kind == EVENT_SUBSCRIBED) {
            traffic_count_replies(&feed->traffic, 1);
            continue;
        }
        uint64_t number = payload_check(&feed->traffic.payloads, event.payload, feed->sent);
        if (number != receiver->next++)
            fail("message %" PRIu64 " came in place of %" PRIu64, number, receiver->next - 1);
        check_name(receiver->lane, number, event.channel);
    }
    feed_deliver(feed, first, receiver->next - first);
}

static void receive_jobs(struct connection *connection, struct slice *in)
{
    struct receiver *worker = CONTAINER_OF(connection, struct receiver, connection);
    struct slice rest = *in, list, job;
    while (take_literal(&rest, SLICE("*2\r\n")) && resp_take_bulk(&rest, &list) &&
           resp_take_bulk(&rest, &job)) {
        feed_claim(&worker->lane->feed, job, &worker->next);
        check_name(worker->lane, worker->next - 1, list);
        buffer_append(&connection->output, buffer_slice(&worker->pop));
        *in = rest;
    }
    connection_flush(connection);
}

static struct receiver *connect_receiver(struct lane *lane, const struct server *node,
                                         void (*receive)(struct connection *, struct slice *))
{
    struct receiver *receiver = memory_zeroed(sizeof *receiver);
    receiver->lane = lane;
    resp_open(&receiver->connection, node->port.number);
    connection_watch(&receiver->connection, &lane->feed.traffic.loop, receive);
    return receiver;
}

static void add_subscriber(struct lane *lane, const struct server *node, const char *verb)
{
    struct receiver *subscriber = connect_receiver(lane, node, receive_messages);
    for (size_t i = 0; i < LANE_NAMES; i++)
        resp_put_command(&subscriber->connection.output, "%s %s", verb, lane->names[i]);
    connection_flush(&subscriber->connection);
    lane->feed.traffic.replies_owed += LANE_NAMES;
}

static void add_worker(struct lane *lane, const char *list)
{
    struct receiver *worker = connect_receiver(lane, &lane->trial.server, receive_jobs);
    resp_put_command(&worker->pop, "BRPOP %s 0", list);
    for (size_t i = 0; i < LANE_POPS; i++)
        buffer_append(&worker->connection.output, buffer_slice(&worker->pop));
    connection_flush(&worker->connection);
}

static void open_lane(struct lane *lane, struct trial *trial, enum lane_work work, size_t shard)
{
    size_t size = row_shard_size(trial->row), nodes = row_node_count(trial->row);
    lane->trial = *trial;
    lane->trial.server = *trial_node(trial, shard * size);
    find_names(lane, works[work].template);
    char command[2 * NAME_ROOM];
    snprintf(command, sizeof command, "%s %s", works[work].verb, works[work].template);
    feed_open(&lane->feed, &lane->trial, command, RECEIPT_INTEGER, work == WORK_TO_ALL ? nodes : 1);
    lane->name_offset = feed_offset_of(&lane->feed, works[work].template);
    lane->feed.address = address;

    if (work == WORK_SHARDED)
        add_subscriber(lane, &lane->trial.server, "SSUBSCRIBE");
    if (work == WORK_TO_ONE) /* the last node of the next shard */
        add_subscriber(lane, trial_node(trial, ((shard + 2) * size - 1) % nodes), "SUBSCRIBE");
    for (size_t i = 0; work == WORK_TO_ALL && i < nodes; i++)
        add_subscriber(lane, trial_node(trial, i), "SUBSCRIBE");
    for (size_t i = 0; work == WORK_QUEUES && i < LANE_NAMES; i++)
        add_worker(lane, lane->names[i]);
    traffic_await_replies(&lane->feed.traffic);
}

struct lane *lanes_open(struct trial *trial, enum lane_work work)
{
    struct lane *lanes = memory_zeroed(row_shard_count(trial->row) * sizeof *lanes);
    for (size_t shard = 0; shard < row_shard_count(trial->row); shard++)
        open_lane(&lanes[shard], trial, work, shard);
    return lanes;
}

static uint64_t count_sent(const struct lane *lanes, size_t count)
{
    uint64_t sent = 0;
    for (size_t i = 0; i < count; i++)
        sent += lanes[i].feed.sent;
    return sent;
}

/* Returns false if nothing is owed. */
static bool serve_lanes(struct lane *lanes, size_t count)
{
    struct pollfd loops[MAX_SHARDS];
    uint64_t owed = 0;
    for (size_t i = 0; i < count; i++) {
        const struct traffic *traffic = &lanes[i].feed.traffic;
        loops[i] = (struct pollfd){traffic->loop.epoll_fd, POLLIN, 0};
        owed += traffic->deliveries_owed + traffic->replies_owed;
    }
    if (owed == 0)
        return false;
    if (poll(loops, count, PATIENCE_MS) == 0)
        fail("%" PRIu64 " deliveries and replies are missing after %d ms of silence", owed,
             PATIENCE_MS);
    for (size_t i = 0; i < count; i++)
        if (loops[i].revents)
            loop_turn(&lanes[i].feed.traffic.loop, 0);
    return true;
}

uint64_t lanes_drive(struct lane *lanes, size_t count, double seconds)
{
    uint64_t before = count_sent(lanes, count);
    int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC) + (int64_t)(seconds * 1e9);
    do {
        for (size_t i = 0; i < count; i++)
            lanes[i].feed.traffic.refill(&lanes[i].feed.traffic);
        serve_lanes(lanes, count);
    } while (clock_read_ns(CLOCK_MONOTONIC) < end_ns);
    while (serve_lanes(lanes, count))
        continue;
    return count_sent(lanes, count) - before;
}

void lanes_finish(struct lane *lanes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        traffic_finish(&lanes[i].feed.traffic);
}
