#include "broker/replication/upstream.h"

#include <inttypes.h>

#define RECEIVED_PER_TURN_BYTES (4 * MIB)
#define UNWRITTEN_COPY_MAX_BYTES (8 * MIB)

enum { FIRST_RETRY_US = 4000, LAST_RETRY_US = 250000, SILENCE_MAX_US = 2000000 };

/* After a copy has failed, most likely for want of room, the next would too. */
enum { COPY_RETRY_US = 5000000 };

/* What became of a frame. */
enum outcome { TAKEN, LINK_FAILED, LOG_FAILED };

void upstream_open(struct upstream *upstream)
{
    heartbeat_follow(upstream->heartbeat, &upstream->leader, upstream->hello.epoch);
}

static void hang_up(struct upstream *upstream)
{
    peer_link_free(upstream->link);
    incoming_end(upstream->incoming, false);
    buffer_close(&upstream->terms);
    upstream->link = NULL;
    upstream->incoming = NULL;
    upstream->has_input = false;
    upstream->phase = UPSTREAM_WAITING;
}

void upstream_close(struct upstream *upstream)
{
    hang_up(upstream);
    heartbeat_rest(upstream->heartbeat);
}

static void dial(struct upstream *upstream, int64_t now_us)
{
    struct peer_link_options options = {upstream->base, .frame_max_bytes = SIZE_MAX};
    upstream->link = peer_link_dial(&options, upstream->dialer, &upstream->leader, "log");
    upstream->phase = UPSTREAM_GREETING;
    upstream->dialled_us = now_us;
    upstream->loses_data = false;
    upstream->acknowledged[0] = upstream->acknowledged[1] = 0;
    hello_send(upstream->link, &upstream->hello);
}

static void give_up(struct upstream *upstream, const struct error *cause, int64_t now_us)
{
    bool was_streaming = upstream->phase == UPSTREAM_STREAMING;
    bool has_copy_failed = upstream->incoming && upstream->incoming->failed;
    hang_up(upstream);
    upstream->retry_us = has_copy_failed ? COPY_RETRY_US
                                         : MIN_OF(MAX_OF(2 * upstream->retry_us, FIRST_RETRY_US),
                                                  (int64_t)LAST_RETRY_US);
    upstream->dialled_us = now_us;
    /* A new leader may hear of it a moment after its followers, which is not worth a line. */
    if (!was_streaming && upstream->retry_us < LAST_RETRY_US)
        return;
    if (strcmp(cause->message, upstream->trouble.message) != 0)
        logger_write(upstream->copy->broker->logger, LEVEL_WARNING, "No link to leader %s:%d: %s",
                     upstream->leader.host, upstream->leader.port, cause->message);
    upstream->trouble = *cause;
}

static enum outcome out_of_place(struct peer_frame frame, struct error *error)
{
    error_set(error, "its frame %u is out of place or malformed", frame.type);
    return LINK_FAILED;
}

/* After a restart, a node does not know how much of its log was committed. */
static bool may_cut_at(const struct upstream *upstream, uint64_t position)
{
    const struct log_copy *copy = upstream->copy;
    if (log_copy_highest_epoch(copy) < upstream->recovered_epoch)
        return position == log_received(&copy->broker->log);
    return position >= log_copy_floor(copy);
}

static enum outcome take_welcome(struct upstream *upstream, struct peer_frame frame,
                                 struct error *error)
{
    struct log_copy *copy = upstream->copy;
    uint64_t end, common;
    if (frame.type != FRAME_WELCOME ||
        !welcome_read(frame.body, &upstream->terms, &end, &upstream->commit))
        return out_of_place(frame, error);
    upstream->first_commit = upstream->commit;
    upstream->first_end = end;
    upstream->trouble = (struct error){0};
    if (!history_common_end(log_copy_history(copy), history_of(&upstream->terms, end), &common) ||
        !may_cut_at(upstream, common)) {
        upstream->loses_data = !log_copy_is_empty(copy);
        upstream->phase = UPSTREAM_COPYING;
        protocol_send(upstream->link, FRAME_ASK_COPY, NULL, 0, SLICE(""));
        return TAKEN;
    }
    if (!log_copy_cut(copy, common, &upstream->terms, error))
        return LOG_FAILED;
    upstream->phase = UPSTREAM_STREAMING;
    uint64_t position = log_received(&copy->broker->log);
    protocol_send(upstream->link, FRAME_ASK_LOG, &position, 1, SLICE(""));
    return TAKEN;
}

static enum outcome take_files(struct upstream *upstream, struct peer_frame frame,
                               struct error *error)
{
    struct broker *broker = upstream->copy->broker;
    struct buffer files = {0};
    uint64_t end;
    bool is_in_order = !upstream->incoming && files_read(frame.body, &files, &end);
    if (is_in_order) {
        upstream->phase = UPSTREAM_COPYING;
        upstream->incoming = incoming_begin(&broker->storage, buffer_begin(&files),
                                            BUFFER_COUNT(&files, struct backup_file), end);
        logger_write(broker->logger, LEVEL_NOTICE, "Copying %" PRIu64 " bytes from the leader",
                     upstream->incoming->total_bytes);
    }
    buffer_close(&files);
    return is_in_order ? TAKEN : out_of_place(frame, error);
}

static enum outcome take_frame(struct upstream *upstream, struct peer_frame frame,
                               struct error *error)
{
    uint64_t position;
    if (frame.type == FRAME_REFUSAL) {
        error_set(error, "%.*s", SLICE_FORMAT(frame.body, 512));
        return LINK_FAILED;
    }
    if (upstream->phase == UPSTREAM_GREETING)
        return take_welcome(upstream, frame, error);
    if (frame.type == FRAME_FILES)
        return take_files(upstream, frame, error);
    if (frame.type == FRAME_CHUNK && upstream->incoming)
        incoming_write(upstream->incoming, frame.body);
    else if (frame.type == FRAME_COMMIT && protocol_take(&frame.body, &position, 1))
        upstream->commit = position;
    else if (frame.type == FRAME_RECORD && upstream->phase == UPSTREAM_STREAMING &&
             protocol_take(&frame.body, &position, 1) && frame.body.size > 0 &&
             position == log_received(&upstream->copy->broker->log))
        log_copy_append(upstream->copy, frame.body);
    else
        return out_of_place(frame, error);
    return TAKEN;
}

static bool install_copy(struct upstream *upstream, struct error *error)
{
    struct broker *broker = upstream->copy->broker;
    char folder[48];
    snprintf(folder, sizeof folder, "replaced-%" PRId64, broker->keyspace.now_ms);
    incoming_end(upstream->incoming, true);
    upstream->incoming = NULL;
    if (upstream->loses_data)
        logger_write(broker->logger, LEVEL_WARNING,
                     "The leader lacks data that this node had, so that is kept in %s/%s",
                     broker->config->dir, folder);
    upstream->phase = UPSTREAM_STREAMING;
    bool installed = log_copy_replace(upstream->copy, upstream->loses_data ? folder : NULL,
                                      &upstream->terms, error);
    upstream->loses_data = false;
    return installed;
}

/* The records that follow a copy stay in the socket until it has been installed. */
static bool wants_frames(const struct upstream *upstream)
{
    const struct incoming *incoming = upstream->incoming;
    if (!incoming)
        return !log_copy_is_full(upstream->copy);
    return !incoming->failed && incoming->received_bytes < incoming->total_bytes &&
           incoming->queued_bytes < UNWRITTEN_COPY_MAX_BYTES;
}

static enum outcome take_frames(struct upstream *upstream, struct error *error)
{
    if (upstream->incoming && upstream->incoming->is_whole && !install_copy(upstream, error))
        return LOG_FAILED;
    upstream->has_input = true;
    struct peer_frame frame;
    for (size_t bytes = 0; bytes < RECEIVED_PER_TURN_BYTES && wants_frames(upstream);
         bytes += KIB + frame.body.size) {
        if (!peer_link_receive(upstream->link, &frame)) {
            upstream->has_input = false;
            if (!peer_link_failure(upstream->link))
                return TAKEN;
            error_set(error, "%s", peer_link_failure(upstream->link));
            return LINK_FAILED;
        }
        enum outcome outcome = take_frame(upstream, frame, error);
        if (outcome != TAKEN)
            return outcome;
    }
    if (!upstream->incoming || !upstream->incoming->failed)
        return TAKEN;
    *error = upstream->incoming->error;
    error_wrap(error, "copying its data");
    return LINK_FAILED;
}

static void acknowledge(struct upstream *upstream)
{
    struct log *log = &upstream->copy->broker->log;
    log->agreed = MAX_OF(log->agreed, MIN_OF(upstream->commit, log_received(log)));
    uint64_t positions[] = {log_committed(log), log_durable(log)};
    if (memcmp(positions, upstream->acknowledged, sizeof positions) == 0)
        return;
    if (positions[0] >= upstream->first_commit && upstream->acknowledged[0])
        upstream->retry_us = 0;
    memcpy(upstream->acknowledged, positions, sizeof positions);
    protocol_send(upstream->link, FRAME_ACK, positions, 2, SLICE(""));
}

bool upstream_receive(struct upstream *upstream, int64_t now_us, struct error *error)
{
    if (upstream->phase == UPSTREAM_WAITING) {
        if (now_us < upstream_due_us(upstream))
            return true;
        dial(upstream, now_us);
    }
    enum outcome outcome = take_frames(upstream, error);
    int64_t heard_us = MAX_OF(heartbeat_answered_us(upstream->heartbeat), upstream->dialled_us);
    if (outcome == TAKEN && now_us - heard_us > SILENCE_MAX_US) {
        error_set(error, "it sends no heartbeats");
        outcome = LINK_FAILED;
    }
    if (outcome == LOG_FAILED)
        return false;
    if (upstream->phase == UPSTREAM_STREAMING)
        acknowledge(upstream);
    if (outcome == LINK_FAILED)
        give_up(upstream, error, now_us);
    else
        peer_link_flush(upstream->link);
    return true;
}

int64_t upstream_due_us(const struct upstream *upstream)
{
    if (upstream->phase == UPSTREAM_WAITING)
        return upstream->dialled_us + upstream->retry_us;
    return upstream->has_input && wants_frames(upstream) ? 0 : INT64_MAX;
}
