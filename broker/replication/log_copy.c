#include "broker/replication/log_copy.h"

#include <inttypes.h>

#include "broker/core/dataset.h"
#include "broker/core/dispatch.h"
#include "broker/metrics/metrics.h"
#include "store/base/bytes.h"
#include "store/incoming.h"
#include "store/log/format.h"

#define UNWRITTEN_MAX_BYTES (32 * MIB)
#define APPLICABLE_MAX_BYTES (8 * MIB)

enum { APPLY_US = 2000 };

void log_copy_open(struct log_copy *copy, struct broker *broker, struct rebuild_counts *counts)
{
    *copy = (struct log_copy){broker, .counts = counts};
    log_submit(&broker->log);
    buffer_append(&copy->terms, buffer_slice(&broker->keyspace.terms));
    replay_init(&copy->replay, &broker->keyspace);
}

void log_copy_close(struct log_copy *copy)
{
    buffer_close(&copy->terms);
    buffer_close(&copy->unapplied);
}

struct history log_copy_history(const struct log_copy *copy)
{
    return history_of(&copy->terms, log_received(&copy->broker->log));
}

uint64_t log_copy_highest_epoch(const struct log_copy *copy)
{
    struct history history = log_copy_history(copy);
    uint64_t epoch = 0;
    for (size_t i = 0; history.terms && i < history.count && history.terms[i].start < history.end;
         i++)
        epoch = MAX_OF(epoch, history.terms[i].epoch);
    return epoch;
}

uint64_t log_copy_floor(const struct log_copy *copy)
{
    return MAX_OF(copy->broker->log.agreed, copy->broker->storage.checkpointer.installed.end);
}

bool log_copy_is_empty(const struct log_copy *copy)
{
    const struct keyspace *keyspace = &copy->broker->keyspace;
    for (unsigned i = 0; i < keyspace_database_total(keyspace); i++)
        if (keyspace->databases[i].keys.count > 0)
            return false;
    return buffer_size(&copy->unapplied) == 0;
}

static void take_terms(struct log_copy *copy, const struct buffer *terms)
{
    buffer_clear(&copy->terms);
    buffer_append(&copy->terms, buffer_slice(terms));
}

/* Loads the keyspace again, after `change` has been made to the folder. */
static bool rebuild(struct log_copy *copy, dataset_change *change, void *context,
                    struct error *error)
{
    struct broker *broker = copy->broker;
    copy->counts->rebuilds++;
    buffer_close(&copy->unapplied);
    dataset_close_busy_clients(broker);
    metrics_close(broker);
    if (!dataset_reload(broker, change, context, error))
        return false;
    broker->log.awaits_agreement = true;
    broker->committed = broker->log.agreed = broker->storage.checkpointer.installed.end;
    return metrics_open(broker, error);
}

static bool cut_files(struct disk *disk, void *position, struct error *error)
{
    return log_cut_files(disk, *(uint64_t *)position, error);
}

static void forget_from(struct log_copy *copy, uint64_t position)
{
    const char *records = buffer_begin(&copy->unapplied);
    size_t kept = 0;
    for (uint64_t at = copy->broker->log.sealed;
         at < position && kept < buffer_size(&copy->unapplied);) {
        uint64_t size = get_64(records + kept);
        kept += 8 + size;
        at += LOG_RECORD_HEADER_BYTES + size;
    }
    copy->unapplied.end = copy->unapplied.start + kept;
}

bool log_copy_cut(struct log_copy *copy, uint64_t position, const struct buffer *terms,
                  struct error *error)
{
    struct broker *broker = copy->broker;
    uint64_t end = log_received(&broker->log), agreed = broker->log.agreed;
    take_terms(copy, terms);
    if (position == end)
        return true;
    logger_write(broker->logger, LEVEL_NOTICE,
                 "Dropping the last %" PRIu64 " bytes of the log, which the leader does not have",
                 end - position);
    if (!log_write_what_fits(&broker->log, error))
        return false;
    position = MIN_OF(position, log_committed(&broker->log));
    broker->log.agreed = agreed = MIN_OF(agreed, position);
    if (position >= broker->log.sealed) {
        forget_from(copy, position);
        return storage_cut_log(&broker->storage, position, error);
    }
    if (!rebuild(copy, cut_files, &position, error))
        return false;
    broker->log.agreed = MAX_OF(broker->log.agreed, agreed);
    return log_received(&broker->log) == position ||
           error_set(error, "the log does not end where it was cut");
}

static bool install(struct disk *disk, void *set_aside, struct error *error)
{
    return incoming_install(disk, set_aside, error);
}

bool log_copy_replace(struct log_copy *copy, const char *set_aside, const struct buffer *terms,
                      struct error *error)
{
    take_terms(copy, terms);
    copy->counts->full_copies++;
    return log_write_what_fits(&copy->broker->log, error) &&
           rebuild(copy, install, (void *)set_aside, error);
}

void log_copy_append(struct log_copy *copy, struct slice body)
{
    put_64(buffer_extend(&copy->unapplied, 8), body.size);
    buffer_append(&copy->unapplied, body);
    log_receive(&copy->broker->log, body);
}

static uint64_t applicable_bytes(const struct log *log)
{
    uint64_t until = MIN_OF(log->agreed, log_committed(log));
    return until > log->sealed ? until - log->sealed : 0;
}

/* Records that are not committed do not count: the news that they are may come behind more. */
bool log_copy_is_full(const struct log_copy *copy)
{
    const struct log *log = &copy->broker->log;
    bool needs_news_for_room = log_is_stalled(log) && log->agreed <= log->sealed;
    return (log_received(log) - log_committed(log) > UNWRITTEN_MAX_BYTES && !needs_news_for_room) ||
           applicable_bytes(log) > APPLICABLE_MAX_BYTES;
}

bool log_copy_can_apply(const struct log_copy *copy)
{
    return applicable_bytes(&copy->broker->log) > 0 && !dispatch_is_behind(copy->broker);
}

/* As in recovery, nothing is logged and no key's time is up. The leader announces the changes. */
static bool apply_one(struct log_copy *copy, struct error *error)
{
    struct broker *broker = copy->broker;
    struct keyspace *keyspace = &broker->keyspace;
    const char *record = buffer_begin(&copy->unapplied);
    struct slice body = {record + 8, get_64(record)};
    int64_t now_ms = keyspace->now_ms;
    unsigned announced_classes = keyspace->announced_classes;
    keyspace->log = NULL;
    keyspace->now_ms = 0;
    keyspace->announced_classes = 0;
    bool applied = replay_record(&copy->replay, body, error);
    keyspace->log = &broker->log;
    keyspace->now_ms = now_ms;
    keyspace->announced_classes = announced_classes;
    if (!applied)
        return error_wrap(error, "cannot apply the leader's record at position %" PRIu64,
                          broker->log.sealed);
    log_note_applied(&broker->log, body.size);
    buffer_consume(&copy->unapplied, 8 + body.size);
    keyspace_count_change(keyspace);
    pages_shed(&keyspace->backlog.pages);
    return true;
}

bool log_copy_apply(struct log_copy *copy, struct error *error)
{
    struct broker *broker = copy->broker;
    for (int64_t until_us = broker->steady_us + APPLY_US;
         broker->steady_us < until_us && log_copy_can_apply(copy); broker_read_clock(broker))
        if (!apply_one(copy, error))
            return false;
    return true;
}

bool log_copy_apply_all(struct log_copy *copy, struct error *error)
{
    while (buffer_size(&copy->unapplied) > 0)
        if (!apply_one(copy, error))
            return false;
    return true;
}
