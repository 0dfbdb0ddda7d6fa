#include "broker/replication/shipment.h"

#include "store/base/bytes.h"
#include "store/log/format.h"

#define READ_AHEAD_BYTES (4 * MIB)
#define NEAR_BYTES (8 * MIB)
/* More than can be uncommitted, so a follower that commits wait for never has this much queued. */
#define QUEUED_MAX_BYTES (96 * MIB)

enum { PATIENCE_US = 5000000 };

static void stop_closing_in(struct shipment *shipment)
{
    shipment->is_closing_in = false;
    buffer_close(&shipment->recent);
}

void shipment_close(struct shipment *shipment)
{
    backup_end(shipment->backup);
    log_cursor_end(shipment->cursor);
    shipment->backup = NULL;
    shipment->cursor = NULL;
    stop_closing_in(shipment);
}

void shipment_begin_log(struct shipment *shipment, uint64_t position)
{
    shipment_close(shipment);
    shipment->phase = SHIPMENT_READING;
    shipment->sent = position;
    shipment->cursor = log_cursor_begin(shipment->storage, position);
}

void shipment_begin_copy(struct shipment *shipment)
{
    shipment_close(shipment);
    shipment->phase = SHIPMENT_COPYING;
    shipment->has_listed_files = false;
}

static void send_record(struct shipment *shipment, struct slice body)
{
    protocol_send(shipment->link, FRAME_RECORD, &shipment->sent, 1, body);
    shipment->sent += LOG_RECORD_HEADER_BYTES + body.size;
}

static void send_records(struct shipment *shipment, struct buffer *records)
{
    struct slice rest = buffer_slice(records);
    for (uint64_t size; protocol_take(&rest, &size, 1); rest = slice_skip(rest, size))
        send_record(shipment, (struct slice){rest.data, size});
    buffer_clear(records);
}

void shipment_add_record(struct shipment *shipment, uint64_t position, struct slice body)
{
    if (shipment->phase == SHIPMENT_LIVE) {
        if (peer_link_unsent(shipment->link) > QUEUED_MAX_BYTES)
            shipment_begin_log(shipment, position);
        else
            send_record(shipment, body);
    } else if (buffer_size(&shipment->recent) > QUEUED_MAX_BYTES / 2) {
        stop_closing_in(shipment);
    } else if (shipment->is_closing_in) {
        put_64(buffer_extend(&shipment->recent, 8), body.size);
        buffer_append(&shipment->recent, body);
    }
}

static bool has_room(const struct shipment *shipment)
{
    return peer_link_unsent(shipment->link) < READ_AHEAD_BYTES;
}

/* A copy without the present term would not be known for one of this log. */
static bool is_term_written(const struct storage *storage)
{
    struct history history = history_of(&storage->keyspace->terms, storage->log->sealed);
    return history.terms && log_committed(storage->log) > history.terms[history.count - 1].start;
}

static bool step_copying(struct shipment *shipment, struct error *error)
{
    if (!shipment->backup && is_term_written(shipment->storage))
        shipment->backup = backup_begin(shipment->storage);
    struct backup *backup = shipment->backup;
    if (!backup || backup->is_busy || !has_room(shipment))
        return true;
    if (backup->failed) {
        *error = backup->error;
        return error_wrap(error, "copying the files");
    }
    if (!shipment->has_listed_files) {
        files_send(shipment->link, backup);
        shipment->has_listed_files = true;
        shipment->sent = shipment->copy_end = backup->end;
    } else if (buffer_size(&backup->chunk) > 0) {
        protocol_send(shipment->link, FRAME_CHUNK, NULL, 0, buffer_slice(&backup->chunk));
    } else {
        shipment_begin_log(shipment, backup->end);
        return true;
    }
    backup_read(backup);
    return true;
}

static bool step_reading(struct shipment *shipment, struct error *error)
{
    struct log_cursor *cursor = shipment->cursor;
    const struct log *log = shipment->storage->log;
    if (!cursor || cursor->is_busy)
        return true;
    if (cursor->is_gone) {
        shipment_begin_copy(shipment);
        return true;
    }
    if (cursor->failed) {
        *error = cursor->error;
        return error_wrap(error, "reading the log");
    }
    send_records(shipment, &cursor->records);
    if (!shipment->is_closing_in && log->sealed - shipment->sent < NEAR_BYTES) {
        shipment->is_closing_in = true;
        shipment->recent_from = log->sealed;
    }
    uint64_t until = log_committed(log);
    if (shipment->is_closing_in && shipment->sent == shipment->recent_from) {
        send_records(shipment, &shipment->recent);
        shipment_close(shipment);
        shipment->phase = SHIPMENT_LIVE;
    } else if (until > shipment->sent && has_room(shipment)) {
        log_cursor_read(cursor,
                        shipment->is_closing_in ? MIN_OF(until, shipment->recent_from) : until);
    }
    return true;
}

/* No file is removed during a catch-up, and the leader's own writes come first. */
static bool is_in_the_way(const struct shipment *shipment)
{
    const struct storage *storage = shipment->storage;
    return (shipment->cursor || shipment->has_listed_files) && storage->space.state != SPACE_OK &&
           storage->checkpointer.installed.position > shipment->sent;
}

/* One that is loading a copy takes nothing, but without the log it would only need another. */
static bool is_getting_on(const struct shipment *shipment, uint64_t acknowledged)
{
    return shipment->phase != SHIPMENT_READING || has_room(shipment) ||
           acknowledged > shipment->acknowledged || acknowledged < shipment->copy_end;
}

/* A follower whose disk is full, or hangs, would otherwise fill the leader's with old log. */
static void let_log_go_while_stuck(struct shipment *shipment, int64_t now_us)
{
    bool is_stuck = now_us - shipment->got_on_us > PATIENCE_US;
    if (is_stuck && shipment->cursor)
        shipment_close(shipment);
    else if (!is_stuck && !shipment->cursor)
        shipment_begin_log(shipment, shipment->sent);
}

bool shipment_step(struct shipment *shipment, uint64_t acknowledged, int64_t now_us,
                   struct error *error)
{
    if (is_getting_on(shipment, acknowledged))
        shipment->got_on_us = now_us;
    shipment->acknowledged = acknowledged;
    if (shipment->phase == SHIPMENT_LIVE || shipment->phase == SHIPMENT_UNASKED)
        return true;
    if (shipment->phase == SHIPMENT_READING)
        let_log_go_while_stuck(shipment, now_us);
    if (is_in_the_way(shipment))
        return error_set(error, "the leader's disk has no room to keep the log for it");
    /* Either may turn into the other, which then has to be set going. */
    return (shipment->phase != SHIPMENT_COPYING || step_copying(shipment, error)) &&
           (shipment->phase != SHIPMENT_READING || step_reading(shipment, error)) &&
           (shipment->phase != SHIPMENT_COPYING || shipment->backup ||
            step_copying(shipment, error));
}
