#include "store/check/log_walk.h"

#include <inttypes.h>

#include "store/keyspace/key_effects.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/replay.h"
#include "store/log/reader.h"

struct walker {
    const struct log_walk *walk;
    struct replay tables;
    uint64_t start, next_start; /* of the file */
    uint64_t position;
    uint64_t search_end; /* while looking for a record after damage: where the file's bytes end */
};

static bool visit_effects(const struct walker *walker, struct slice body, struct error *error)
{
    struct logged_effect logged = {.position = walker->position};
    while (body.size > 0) {
        if (!replay_take_effect(&walker->tables, &body, &logged.effect, &logged.operands, error))
            return false;
        if (logged.effect->flags & EFFECT_ON_DATABASE) {
            logged.database = values_index_of(logged.operands.numbers[0]);
            logged.is_schedule = logged.operands.numbers[0] != logged.database;
            logged.key = logged.effect == &ledger_slots_effect ? (struct slice){0}
                                                               : logged.operands.strings[0];
        }
        if (logged.effect != &select_effect)
            walker->walk->visit(walker->walk->context, &logged);
        if (logged.effect == &move_effect) {
            logged.database = logged.operands.numbers[0];
            logged.key = logged.operands.strings[0];
        }
    }
    return true;
}

static bool locate(const struct walker *walker, struct error *error)
{
    return error_wrap(error, "%s/%s %s at offset %" PRIu64, walker->walk->disk->path,
                      log_file_name(walker->start).text,
                      error_is_damage(error) ? "is damaged" : "cannot be read",
                      log_file_offset(walker->start, walker->position));
}

static bool judge_end(const struct walker *walker, struct error *error)
{
    const struct log_walk *walk = walker->walk;
    uint64_t expected = MIN_OF(walker->next_start, walk->to);
    if (expected == UINT64_MAX || walker->position == expected)
        return true;
    if (walker->position < expected && walker->next_start <= walk->gaps_end) {
        if (walk->gap)
            walk->gap(walk->context, walker->position, expected);
        return true;
    }
    error_set(error, "it is cut short, or the file after it is missing");
    return locate(walker, error);
}

static bool judge_bad_record(struct walker *walker, struct log_reader *reader,
                             uint64_t *remains_end, struct error *error)
{
    struct log_remains remains;
    if (!log_reader_survey(reader, &remains, error))
        return false;
    *remains_end = walker->position + remains.bytes;
    bool is_tail = MIN_OF(walker->next_start, walker->walk->to) == UINT64_MAX;
    return (is_tail && remains.durable <= walker->position) || locate(walker, error);
}

/* Returns true once the file is done with. Otherwise `position` is where it went wrong, and
 * `remains_end` is set if there may be records after that. */
static bool read_records(struct walker *walker, struct log_reader *reader, uint64_t *remains_end,
                         struct error *error)
{
    const struct log_walk *walk = walker->walk;
    if (log_file_offset(walker->start, walker->position) > reader->file_bytes)
        return error_set(error, "the file ends before that") || locate(walker, error);
    for (reader->position = walker->position; walker->position < walk->to;
         walker->position = reader->position) {
        struct slice body;
        enum log_read result = log_reader_next(reader, &body, error);
        if (result == LOG_READ_FAILED)
            return false;
        if (result == LOG_READ_RECORD) {
            walker->search_end = 0;
            progress_add(walk->progress, LOG_RECORD_HEADER_BYTES + body.size);
            if (walk->visit && !visit_effects(walker, body, error))
                return locate(walker, error);
        } else if (walker->search_end) {
            if (++reader->position >= walker->search_end)
                return true;
        } else {
            return result == LOG_READ_END ? judge_end(walker, error)
                                          : judge_bad_record(walker, reader, remains_end, error);
        }
    }
    return true;
}

/* Returns whether to go on to the next file. */
static bool walk_file(struct walker *walker)
{
    const struct log_walk *walk = walker->walk;
    for (uint64_t failed_at = UINT64_MAX;;) {
        struct error error;
        struct log_reader reader;
        if (!log_reader_open(&reader, walk->disk, walker->start, &error))
            return walk->fault(walk->context, walker->start, &error);
        uint64_t remains_end = 0;
        bool done = read_records(walker, &reader, &remains_end, &error);
        log_reader_close(&reader);
        if (done)
            return true;
        /* A running server may have been writing just there, so look a second time. */
        if (walker->position != failed_at && error_is_damage(&error)) {
            failed_at = walker->position;
            continue;
        }
        if (!walk->fault(walk->context, walker->start, &error))
            return false;
        if (remains_end <= ++walker->position)
            return true;
        walker->search_end = remains_end;
    }
}

void log_walk(const struct log_walk *walk)
{
    struct walker walker = {.walk = walk};
    replay_init(&walker.tables, NULL);
    for (size_t i = 0; i < inventory_log_count(walk->inventory); i++) {
        walker.start = inventory_log(walk->inventory, i);
        walker.next_start = inventory_log_end(walk->inventory, i);
        walker.position = MAX_OF(walker.start, walk->from);
        walker.search_end = 0;
        if (walker.next_start > walk->from && walker.start < walk->to && !walk_file(&walker))
            return;
    }
}
