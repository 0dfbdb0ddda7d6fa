#include "store/log/log.h"

#include <assert.h>

#include "store/log/format.h"
#include "store/log/writer.h"

enum {
    SYNC_INTERVAL_MS = 900, /* leaves room for the gap between two ticks */
    RELEASE_AFTER_IDLE_MS = 1000,
};

bool log_open(struct log *log, const struct log_options *options, struct error *error)
{
    *log = (struct log){.sync = options->sync};
    if (!options->disk)
        return true;
    struct log_end end;
    if (!log_recover(options, &end, error))
        return false;
    log->sealed = log->received_at_tick = end.position;
    log->recovered_from = end.first_file_start;
    log->writer = log_writer_new(options, &end, error);
    return log->writer != NULL;
}

bool log_close(struct log *log, struct error *error)
{
    log_submit(log);
    bool closed = !log->writer || log_writer_free(log->writer, error);
    log->writer = NULL;
    buffer_close(&log->record);
    return closed;
}

static void queue(struct log *log, struct buffer *body, unsigned requests)
{
    bool must_sync = log->sync == LOG_SYNC_ALWAYS || log->was_promised_sync;
    log->was_promised_sync = false;
    log->has_unsynced = !must_sync;
    log_writer_queue(log->writer, body, requests | (must_sync ? LOG_REQUEST_SYNC : 0));
}

static void queue_record(struct log *log)
{
    if (!log->writer)
        return buffer_clear(&log->record);
    log->handed_bytes += buffer_footprint(&log->record);
    queue(log, &log->record, 0);
    log->handed_bytes -= buffer_footprint(&log->record);
}

void log_submit(struct log *log)
{
    if (!buffer_size(&log->record))
        return;
    assert(log->unapplied_bytes == 0);
    if (log->tap)
        log->tap->sealed(log->tap, log->sealed, buffer_slice(&log->record));
    log->sealed += LOG_RECORD_HEADER_BYTES + buffer_size(&log->record);
    queue_record(log);
}

void log_receive(struct log *log, struct slice body)
{
    assert(buffer_size(&log->record) == 0 && body.size > 0);
    buffer_append(&log->record, body);
    log->unapplied_bytes += LOG_RECORD_HEADER_BYTES + body.size;
    queue_record(log);
}

void log_note_applied(struct log *log, size_t body_bytes)
{
    uint64_t bytes = LOG_RECORD_HEADER_BYTES + body_bytes;
    assert(bytes <= log->unapplied_bytes);
    log->sealed += bytes;
    log->unapplied_bytes -= bytes;
}

bool log_write_what_fits(struct log *log, struct error *error)
{
    return !log->writer || log_writer_drain(log->writer, error);
}

bool log_cut(struct log *log, uint64_t position, struct error *error)
{
    assert(position >= log->sealed && position <= log_received(log));
    log->unapplied_bytes = position - log->sealed;
    log->has_unsynced = false;
    return !log->writer || log_writer_cut(log->writer, position, error);
}

uint64_t log_committed(const struct log *log)
{
    return log->writer ? log_writer_committed(log->writer) : log_received(log);
}

uint64_t log_freed_bytes(const struct log *log)
{
    return log->writer ? log_writer_freed_bytes(log->writer) : 0;
}

void log_request_sync(struct log *log)
{
    log_submit(log);
    if (log->writer && log->has_unsynced) {
        log->has_unsynced = false;
        log_writer_queue(log->writer, NULL, LOG_REQUEST_BACKGROUND_SYNC);
    }
}

void log_start_file(struct log *log)
{
    log_submit(log);
    if (log->writer)
        log_writer_queue(log->writer, NULL, LOG_REQUEST_NEW_FILE);
}

bool log_is_starting_file(const struct log *log)
{
    return log->writer && log_writer_is_starting_file(log->writer);
}

uint64_t log_file_start(const struct log *log)
{
    return log_writer_file_start(log->writer);
}

uint64_t log_reserved(const struct log *log)
{
    return log_writer_reserved(log->writer);
}

bool log_is_stalled(const struct log *log)
{
    return log_writer_is_stalled(log->writer);
}

void log_set_limit(struct log *log, uint64_t position)
{
    log_writer_set_limit(log->writer, position);
}

struct sync_times log_sync_times(const struct log *log)
{
    return log_writer_sync_times(log->writer);
}

uint64_t log_take_slowest_sync_us(struct log *log)
{
    return log->writer ? log_writer_take_slowest_sync_us(log->writer) : 0;
}

uint64_t log_durable(const struct log *log)
{
    return log->writer ? log_writer_durable(log->writer) : 0;
}

bool log_failed(const struct log *log, struct error *error)
{
    return log->writer && log_writer_failed(log->writer, error);
}

void log_tick(struct log *log, int64_t steady_ms)
{
    bool is_idle = log_received(log) == log->received_at_tick && log->record.end == 0;
    log->received_at_tick = log_received(log);
    if (!is_idle)
        log->busy_at_ms = steady_ms;
    bool releases = steady_ms - log->busy_at_ms >= RELEASE_AFTER_IDLE_MS;
    if (releases)
        buffer_close(&log->record);
    if (!log->writer)
        return;

    if (releases)
        log_writer_release_spares(log->writer);
    if (is_idle && log_writer_needs_mark(log->writer))
        queue(log, NULL, LOG_REQUEST_MARK);
    if (log->has_unsynced && log->sync != LOG_SYNC_NO &&
        steady_ms - log->synced_at_ms >= SYNC_INTERVAL_MS) {
        log->synced_at_ms = steady_ms;
        log_request_sync(log);
    }
}

void log_set_sync(struct log *log, enum log_sync sync)
{
    if (log->sync == LOG_SYNC_ALWAYS && buffer_size(&log->record))
        log->was_promised_sync = true;
    log->sync = sync;
}

void log_write_submitted(struct log *log)
{
    if (log->writer)
        log_writer_run(log->writer);
}
