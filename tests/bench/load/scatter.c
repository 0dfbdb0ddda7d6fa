/* Messages to many channels in no order. Each channel has `depth` subscribers, drawn at random, so
 * that their sets of channels overlap. A subscriber may get only its own channels' messages, in
 * rising order; the feed's count then shows that it got them all. */
#include <inttypes.h>

#include "store/base/memory.h"
#include "store/base/random.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/load/feed.h"
#include "tests/bench/load/name.h"
#include "tests/bench/load/workloads.h"
#include "tests/bench/wire/dialect.h"
#include "tests/bench/wire/resp.h"

struct member {
    struct connection connection;
    struct scatter *scatter;
    uint64_t next;
};

struct scatter {
    struct feed feed;
    const struct row *row;
    const struct dialect *dialect;
    size_t channel_offset; /* in a command */
    struct member *members;
    uint32_t *seats; /* for each channel, the numbers of its members */
};

static size_t channel_of(const struct scatter *scatter, uint64_t number)
{
    return random_below(&(struct random){number}, scatter->row->names);
}

static void address(struct feed *feed, uint64_t number, char *command)
{
    struct scatter *scatter = CONTAINER_OF(feed, struct scatter, feed);
    name_write(command + scatter->channel_offset, SCATTER_CHANNEL, channel_of(scatter, number));
}

static bool is_among(const uint32_t *seats, size_t count, size_t member)
{
    for (size_t i = 0; i < count; i++)
        if (seats[i] == member)
            return true;
    return false;
}

static void check_message(struct member *member, const struct event *event)
{
    struct scatter *scatter = member->scatter;
    struct feed *feed = &scatter->feed;
    uint64_t number = payload_check(&feed->traffic.payloads, event->payload, feed->sent);
    size_t channel = channel_of(scatter, number);
    char name[NAME_ROOM];
    if (!slice_equal(event->channel,
                     (struct slice){name, name_write(name, SCATTER_CHANNEL, channel)}))
        fail_unexpected("the channel that the message was sent to", event->channel);
    if (!is_among(scatter->seats + channel * feed->copies, feed->copies, member - scatter->members))
        fail_unexpected("a channel of this subscriber's", event->channel);
    if (number < member->next)
        fail("message %" PRIu64 " came after message %" PRIu64, number, member->next - 1);
    member->next = number + 1;
    feed_deliver(feed, number, 1);
}

static void receive(struct connection *connection, struct slice *in)
{
    struct member *member = CONTAINER_OF(connection, struct member, connection);
    struct event event = {0};
    while (member->scatter->dialect->take(connection, in, &event)) {
        if (event.kind == EVENT_MESSAGE)
            check_message(member, &event);
        else if (event.kind == EVENT_SUBSCRIBED)
            traffic_count_replies(&member->scatter->feed.traffic, 1);
    }
}

static void fill_seats(struct scatter *scatter, size_t channel, struct random *random)
{
    const struct row *row = scatter->row;
    uint32_t *seats = scatter->seats + channel * row->depth;
    char name[NAME_ROOM] = "";
    name_write(name, row->variant, channel);
    for (size_t taken = 0; taken < row->depth;) {
        seats[taken] = random_below(random, row->clients);
        if (!is_among(seats, taken, seats[taken]))
            scatter->dialect->subscribe(&scatter->members[seats[taken++]].connection, name,
                                        channel);
    }
    scatter->feed.traffic.replies_owed += row->depth;
}

void run_scatter(struct trial *trial)
{
    const struct row *row = trial->row;
    struct scatter scatter = {.row = row,
                              .dialect = feed_dialect(trial),
                              .members = memory_zeroed(row->clients * sizeof(struct member)),
                              .seats = memory_alloc(row->names * row->depth * sizeof(uint32_t))};
    struct feed *feed = &scatter.feed;
    feed_open_publisher(feed, trial, SCATTER_CHANNEL, row->depth);
    scatter.channel_offset = feed_offset_of(feed, SCATTER_CHANNEL);
    feed->address = address;

    for (struct member *member = scatter.members; member < scatter.members + row->clients;
         member++) {
        member->scatter = &scatter;
        scatter.dialect->open(&member->connection, trial->server.port.number);
        connection_watch(&member->connection, &feed->traffic.loop, receive);
    }
    struct random random = {0};
    for (size_t channel = 0; channel < row->names; channel++)
        fill_seats(&scatter, channel, &random);
    for (size_t i = 0; i < row->clients; i++)
        connection_flush(&scatter.members[i].connection);
    traffic_await_replies(&feed->traffic);
    trial->sample = traffic_measure(&feed->traffic);
}
