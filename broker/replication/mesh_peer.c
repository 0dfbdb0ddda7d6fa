#include "broker/replication/mesh_peer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "broker/pubsub/packing.h"
#include "broker/replication/protocol.h"
#include "store/base/memory.h"

#define BATCH_BYTES (64 * KIB)
#define LISTING_BACKLOG_BYTES MIB

enum {
    SIGN_US = 500000,
    SILENCE_MAX_US = 5000000,
    FULL_MAX_US = 30000000, /* since changes of topics cannot be dropped, and pile up meanwhile */
    RETRY_MIN_US = 25000,
    RETRY_MAX_US = 500000,
    LOG_EVERY_US = 1000000,
    WORK_PER_CLOCK_READ = 1024,
    BYTES_PER_WORK = 16,
};

enum mesh_frame_type {
    MESH_HELLO = 1, /* | version | node id | addressee's id | port | is distant | host | */
    MESH_REFUSAL,   /* | text | */
    MESH_TOPICS,    /* | as messages, each with a payload unless it is no longer wanted | */
    MESH_MARK,      /* | mark | */
    MESH_RECEIPT,   /* | mark | */
    MESH_MESSAGES,  /* | number of the first | see packing.h | */
};

#define MALFORMED "it sent a malformed frame"

void mesh_hello_send(struct peer_link *frames, const struct mesh_hello *hello)
{
    uint64_t numbers[] = {PROTOCOL_VERSION, hello->node_id, hello->addressee_id,
                          (uint64_t)hello->address.port, hello->is_distant};
    protocol_send(frames, (enum frame_type)MESH_HELLO, numbers, COUNT_OF(numbers),
                  slice_of(hello->address.host));
}

bool mesh_hello_read(struct peer_frame frame, struct mesh_hello *hello)
{
    uint64_t numbers[5];
    if (frame.type != MESH_HELLO || !protocol_take(&frame.body, numbers, COUNT_OF(numbers)) ||
        numbers[0] != PROTOCOL_VERSION || numbers[1] == 0 || numbers[3] > UINT16_MAX ||
        frame.body.size >= HOST_MAX_BYTES)
        return false;
    *hello = (struct mesh_hello){numbers[1], numbers[2], {.port = (int)numbers[3]}, numbers[4]};
    slice_write(hello->address.host, frame.body);
    return true;
}

void mesh_refuse(struct peer_link *frames, const char *reason)
{
    peer_link_send(frames, MESH_REFUSAL, SLICE(""), slice_of(reason));
    peer_link_flush(frames);
    peer_link_free(frames);
}

void mesh_pack_topic(struct buffer *topics, enum topic_kind kind, struct slice name, bool is_wanted)
{
    message_pack(topics,
                 &(struct message){.kind = kind, .channel = name, .payload = {"+", is_wanted}});
}

void mesh_peer_log(const struct mesh_peer *peer, enum log_level level, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    logger_write(peer->side->broker->logger, level, "Pub/sub with %s:%d %s", peer->address.host,
                 peer->address.port, text.data);
    buffer_close(&text);
}

static int64_t now_us(const struct mesh_peer *peer)
{
    return peer->side->broker->steady_us;
}

struct mesh_peer *mesh_peer_new(struct mesh_side *side, enum relation relation, uint64_t node_id)
{
    struct mesh_peer *peer = memory_alloc(sizeof *peer);
    *peer = (struct mesh_peer){.side = side, .relation = relation, .node_id = node_id};
    interest_init(&peer->interest);
    return peer;
}

void mesh_peer_free(struct mesh_peer *peer)
{
    mesh_peer_unlink(peer, NULL);
    interest_close(&peer->interest);
    link_remove(&peer->place);
    free(peer);
}

static void note_up(struct mesh_peer *peer)
{
    peer->link.is_up = true;
    peer->has_logged_outage = false;
    peer->excused_until = 0;
    interest_doubt(&peer->interest);
    mesh_peer_log(peer, LEVEL_NOTICE, "is linked");
}

static void send_numbered(struct mesh_peer *peer, enum mesh_frame_type type, uint64_t number,
                          struct slice rest)
{
    protocol_send(peer->link.frames, (enum frame_type)type, &number, 1, rest);
}

static void frame_batch(struct mesh_peer *peer)
{
    struct mesh_link *link = &peer->link;
    send_numbered(peer, MESH_MESSAGES, peer->next_sent - link->batch_count,
                  buffer_slice(&link->batch));
    link->batch_count = 0;
    link->next_sign_us = now_us(peer) + SIGN_US;
    buffer_clear(&link->batch);
    if (link->batch.capacity > 4 * BATCH_BYTES)
        buffer_close(&link->batch);
}

void mesh_peer_link(struct mesh_peer *peer, struct peer_link *frames, bool is_up)
{
    mesh_peer_unlink(peer, "it has connected again");
    peer->link = (struct mesh_link){
        .frames = frames,
        .heard_us = now_us(peer),
        .listed_kind = peer->relation == PEER_FOLLOWER ? TOPIC_KINDS : 0,
    };
    if (is_up)
        note_up(peer);
    frame_batch(peer);
    mesh_peer_send_mark(peer, SLICE(""));
}

void mesh_peer_unlink(struct mesh_peer *peer, const char *reason)
{
    struct mesh_link *link = &peer->link;
    if (!link->frames)
        return;
    if (reason && !peer->has_logged_outage)
        mesh_peer_log(peer, LEVEL_WARNING, "is cut off, and messages may be lost: %s", reason);
    peer->has_logged_outage = true;
    peer->side->totals.links_lost += reason && link->is_up;
    peer->retry_us = link->is_up ? RETRY_MIN_US
                                 : MIN_OF(2 * peer->retry_us + RETRY_MIN_US, (int64_t)RETRY_MAX_US);
    peer->unlinked_us = now_us(peer);
    peer->excused_until = UINT64_MAX;
    peer_link_free(link->frames);
    buffer_close(&link->batch);
    buffer_close(&link->unread);
    *link = (struct mesh_link){0};
}

/* That of a subscriber, and no more than a share of what all clients may hold. */
static size_t backlog_limit(const struct config *config)
{
    int64_t hard_bytes = config->output_limits[CLASS_PUBSUB].hard_bytes;
    int64_t share_bytes = config->maxmemory_clients_bytes / 4;
    return (size_t)MIN_OF(hard_bytes ? hard_bytes : INT64_MAX,
                          share_bytes ? share_bytes : INT64_MAX);
}

/* The batch must be empty, since its messages are numbered without a gap. */
static void write_out(struct mesh_peer *peer)
{
    struct mesh_link *link = &peer->link;
    peer_link_flush(link->frames);
    if (peer_link_unsent(link->frames) < backlog_limit(peer->side->broker->config))
        link->full_since_us = 0;
    else if (!link->full_since_us)
        link->full_since_us = now_us(peer);
}

void mesh_peer_send(struct mesh_peer *peer, const struct message *message)
{
    struct mesh_link *link = &peer->link;
    peer->next_sent++;
    if (UNLIKELY(!link->frames || link->full_since_us)) {
        peer->side->totals.dropped++;
        peer->unlogged_dropped += link->frames != NULL;
        return;
    }
    peer->side->totals.sent++;
    message_pack(&link->batch, message);
    link->batch_count++;
    if (buffer_size(&link->batch) >= BATCH_BYTES) {
        frame_batch(peer);
        write_out(peer);
    }
}

static void send_topics(struct mesh_peer *peer, struct slice topics)
{
    if (topics.size > 0 && peer->relation != PEER_FOLLOWER)
        peer_link_send(peer->link.frames, MESH_TOPICS, SLICE(""), topics);
}

void mesh_peer_send_mark(struct mesh_peer *peer, struct slice topics)
{
    if (!peer->link.frames)
        return;
    if (peer->link.batch_count > 0)
        frame_batch(peer);
    send_topics(peer, topics);
    if (peer->link.listed_kind == TOPIC_KINDS)
        send_numbered(peer, MESH_MARK, mesh_peer_mark(peer), SLICE(""));
}

struct listing {
    enum topic_kind kind;
    struct buffer topics;
};

static void list_topic(struct table_node *node, void *context)
{
    struct listing *listing = context;
    mesh_pack_topic(&listing->topics, listing->kind, table_key(node), true);
}

/* Changes go out between these steps, and a topic that comes twice does no harm. */
static void list_some_topics(struct mesh_peer *peer)
{
    struct mesh_link *link = &peer->link;
    struct listing listing = {0};
    while (link->listed_kind < TOPIC_KINDS && buffer_size(&listing.topics) < BATCH_BYTES) {
        listing.kind = link->listed_kind;
        const struct table *topics = pubsub_topics(peer->side->broker->pubsub, listing.kind);
        if (listing.kind != TOPIC_SHARD || peer->relation != PEER_DISTANT)
            link->listed_cursor = table_scan(topics, link->listed_cursor, list_topic, &listing);
        link->listed_kind += link->listed_cursor == 0;
    }
    if (peer->side->wants_everything)
        mesh_pack_topic(&listing.topics, TOPIC_EVERYTHING, SLICE(""), true);
    mesh_peer_send_mark(peer, buffer_slice(&listing.topics));
    buffer_close(&listing.topics);
}

static bool can_list(const struct mesh_link *link)
{
    return link->listed_kind < TOPIC_KINDS &&
           peer_link_unsent(link->frames) < LISTING_BACKLOG_BYTES;
}

static void log_losses(struct mesh_peer *peer)
{
    if ((!peer->unlogged_missed && !peer->unlogged_dropped) || now_us(peer) < peer->next_log_us)
        return;
    if (peer->unlogged_missed)
        mesh_peer_log(peer, LEVEL_WARNING, "has lost %" PRIu64 " messages from that node",
                      peer->unlogged_missed);
    if (peer->unlogged_dropped)
        mesh_peer_log(peer, LEVEL_WARNING,
                      "has dropped %" PRIu64 " messages for that node, whose backlog is past %zu "
                      "bytes",
                      peer->unlogged_dropped, backlog_limit(peer->side->broker->config));
    peer->unlogged_missed = peer->unlogged_dropped = 0;
    peer->next_log_us = now_us(peer) + LOG_EVERY_US;
}

bool mesh_peer_flush(struct mesh_peer *peer)
{
    struct mesh_link *link = &peer->link;
    log_losses(peer);
    if (!link->frames)
        return false;
    if (link->batch_count > 0 || now_us(peer) >= link->next_sign_us)
        frame_batch(peer);
    if (can_list(link))
        list_some_topics(peer);
    write_out(peer);
    if (link->full_since_us && now_us(peer) - link->full_since_us > FULL_MAX_US) {
        mesh_peer_unlink(peer, "it does not read");
        return false;
    }
    return (link->has_listed && interest_sweep(&peer->interest)) || can_list(link);
}

static void note_missed(struct mesh_peer *peer, uint64_t count)
{
    peer->side->totals.missed += count;
    peer->unlogged_missed += count;
}

/* A number that goes back is that of a node which has started again. */
static void note_number(struct mesh_peer *peer, uint64_t number)
{
    if (peer->knows_numbering && number > peer->next_received)
        note_missed(peer, number - peer->next_received);
    peer->knows_numbering = true;
    peer->next_received = number;
}

/* Leaves in the body only the items that are still to be taken. False if it is malformed. */
static bool open_frame(struct mesh_peer *peer, struct peer_frame *frame)
{
    struct mesh_link *link = &peer->link;
    uint64_t number;
    link->heard_us = now_us(peer);
    if (!link->is_up)
        note_up(peer);
    if (frame->type == MESH_TOPICS)
        return true;
    if (!protocol_take(&frame->body, &number, 1))
        return false;
    if (frame->type == MESH_MESSAGES) {
        note_number(peer, number);
        return true;
    }
    if (frame->type == MESH_MARK) {
        link->has_listed = true;
        send_numbered(peer, MESH_RECEIPT, number, SLICE(""));
    } else if (frame->type == MESH_RECEIPT) {
        link->receipt = number;
    } else {
        return false;
    }
    return frame->body.size == 0;
}

/* Takes a topic or a message off the front of the body. Returns a measure of the work, or 0 if it
 * is malformed. */
static size_t take_item(struct mesh_peer *peer, struct peer_frame *frame)
{
    struct mesh_side *side = peer->side;
    struct message item;
    if (!message_unpack(&frame->body, &item))
        return 0;
    size_t work = 1 + (item.channel.size + item.payload.size) / BYTES_PER_WORK, reached = 0;
    if (frame->type == MESH_TOPICS)
        return interest_set(&peer->interest, item.kind, item.channel, item.payload.size) ? work : 0;
    if (item.kind != TOPIC_CHANNEL && item.kind != TOPIC_SHARD)
        return 0;
    peer->next_received++;
    side->totals.received++;
    if (!pubsub_deliver_locally(side->broker->pubsub, item, &reached))
        note_missed(peer, 1);
    side->broker->stats.messages_delivered += reached;
    side->pass_on(peer, &item);
    return work + reached;
}

static void check_health(struct mesh_peer *peer)
{
    const char *failure = peer_link_failure(peer->link.frames);
    if (failure)
        mesh_peer_unlink(peer, failure);
    else if (peer->side->polled_us - peer->link.heard_us > SILENCE_MAX_US)
        mesh_peer_unlink(peer, "it has been silent for 5 s");
}

static void take_refusal(struct mesh_peer *peer, struct slice text)
{
    struct error reason;
    error_set(&reason, "it refuses: %.*s", SLICE_FORMAT(text, 256));
    mesh_peer_unlink(peer, reason.message);
}

/* Returns false if there is none, which may have cost the link. */
static bool next_frame(struct mesh_peer *peer, struct peer_frame *frame)
{
    buffer_close(&peer->link.unread);
    if (!peer_link_receive(peer->link.frames, frame))
        check_health(peer);
    else if (frame->type == MESH_REFUSAL)
        take_refusal(peer, frame->body);
    else if (open_frame(peer, frame))
        return true;
    else
        mesh_peer_unlink(peer, MALFORMED);
    return false;
}

static void keep_unread(struct mesh_link *link, struct peer_frame frame)
{
    link->unread_type = frame.type;
    if (link->unread.data)
        buffer_consume(&link->unread, buffer_size(&link->unread) - frame.body.size);
    else if (frame.body.size > 0)
        buffer_append(&link->unread, frame.body);
}

bool mesh_peer_receive(struct mesh_peer *peer, int64_t budget_us)
{
    struct mesh_link *link = &peer->link;
    const struct clock *clock = peer->side->broker->clock;
    if (!link->frames)
        return false;
    struct peer_frame frame = {link->unread_type, buffer_slice(&link->unread)};
    int64_t until_us = 0;
    for (size_t work = 0;;) {
        if (frame.body.size == 0 && !next_frame(peer, &frame))
            return false;
        size_t cost = frame.body.size > 0 ? take_item(peer, &frame) : 1;
        if (cost == 0) {
            mesh_peer_unlink(peer, MALFORMED);
            return false;
        }
        work += cost;
        if (work < WORK_PER_CLOCK_READ)
            continue;
        work = 0;
        int64_t steady_us = clock->steady_us(clock);
        until_us = until_us ? until_us : steady_us + budget_us;
        if (steady_us >= until_us)
            break;
    }
    link->heard_us = now_us(peer);
    keep_unread(link, frame);
    return true;
}
