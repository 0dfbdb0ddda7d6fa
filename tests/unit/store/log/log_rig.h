/* A log on a disk, filled with numbered records whose bytes follow from their number. */
#pragma once

#include "tests/unit/support/test.h"

#include <stdlib.h>

#include "store/log/format.h"
#include "store/log/log.h"
#include "tests/unit/support/fake_disk.h"

#define assert_contains(text, part)                          \
    do {                                                     \
        if (!strstr(text, part))                             \
            fail_msg("\"%s\" lacks \"%s\"", (text), (part)); \
    } while (0)

struct log_rig {
    struct log log;
    struct log_options options;
    struct disk *disk;
    struct error error;
    struct logger logger;
    char *logged;
    size_t logged_bytes;
    size_t largest_body;
    size_t count; /* records replayed or submitted */
    int64_t now_ms;
};

static inline void log_rig_body(const struct log_rig *rig, size_t number, struct buffer *body)
{
    struct random random = {number};
    size_t size = 1 + random_below(&random, rig->largest_body);
    char *bytes = buffer_extend(body, size);
    bool is_blank = number % 7 == 6; /* looks like space that was never written */
    for (size_t i = 0; i < size; i++)
        bytes[i] = is_blank ? 0 : (char)random_next(&random);
}

/* Refuses anything but the next record, whole. */
static inline bool log_rig_replay(void *context, struct slice body, struct error *error)
{
    struct log_rig *rig = context;
    struct buffer expected = {0};
    log_rig_body(rig, rig->count++, &expected);
    bool is_expected = slice_equal(body, buffer_slice(&expected));
    buffer_close(&expected);
    return is_expected || error_set(error, "not the record that was written");
}

/* Takes the disk. */
static inline void log_rig_init(struct log_rig *rig, struct disk *disk, enum log_sync sync,
                                size_t file_bytes)
{
    *rig = (struct log_rig){.disk = disk, .largest_body = 150};
    rig->logger.file = open_memstream(&rig->logged, &rig->logged_bytes);
    fflush(rig->logger.file);
    rig->options = (struct log_options){disk,           &rig->logger, sync, file_bytes, NULL,
                                        log_rig_replay, rig,          0,    0,          NULL};
}

static inline bool log_rig_try_open(struct log_rig *rig)
{
    rig->count = 0;
    return log_open(&rig->log, &rig->options, &rig->error);
}

static inline void log_rig_open(struct log_rig *rig)
{
    if (!log_rig_try_open(rig))
        fail_msg("%s", rig->error.message);
}

static inline void log_rig_close(struct log_rig *rig)
{
    if (!log_close(&rig->log, &rig->error))
        fail_msg("%s", rig->error.message);
}

static inline void log_rig_free(struct log_rig *rig)
{
    log_close(&rig->log, &rig->error);
    disk_close(rig->disk);
    fclose(rig->logger.file);
    free(rig->logged);
}

static inline void log_rig_submit(struct log_rig *rig, size_t count)
{
    for (; count; count--) {
        log_rig_body(rig, rig->count++, &rig->log.record);
        log_submit(&rig->log);
    }
}

/* Writes records one at a time. */
static inline void log_rig_commit(struct log_rig *rig, size_t count)
{
    for (; count; count--) {
        log_rig_submit(rig, 1);
        log_write_submitted(&rig->log);
        assert_int_equal(log_committed(&rig->log), log_position(&rig->log));
    }
}

static inline void log_rig_pass_time(struct log_rig *rig, int64_t ms)
{
    for (; ms > 0; ms -= 100) {
        log_tick(&rig->log, rig->now_ms += 100);
        if (!rig->options.waker)
            log_write_submitted(&rig->log);
    }
}

/* `how` is fake_disk_kill or fake_disk_lose_power. */
static inline void log_rig_crash(struct log_rig *rig, void (*how)(struct disk *))
{
    how(rig->disk);
    log_close(&rig->log, &rig->error);
}

static inline void log_rig_count_name(void *count, UNUSED const char *name)
{
    ++*(size_t *)count;
}

static inline size_t log_rig_count_files(struct log_rig *rig)
{
    size_t count = 0;
    assert_true(rig->disk->list(rig->disk, log_rig_count_name, &count, &rig->error));
    return count;
}
