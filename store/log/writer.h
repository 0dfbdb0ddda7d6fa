/* Writes and syncs records off the keyspace thread.
 *
 * One thread does the writing, and the syncs that a commit waits for. It hands every other sync to
 * a second thread, and carries on writing meanwhile. */
#pragma once

#include "store/log/recovery.h"

/* What to do after writing all that is queued. Requests merge. */
enum log_request {
    LOG_REQUEST_SYNC = 1,            /* before any of it commits */
    LOG_REQUEST_BACKGROUND_SYNC = 2, /* nothing waits for it */
    LOG_REQUEST_MARK = 4,
    LOG_REQUEST_NEW_FILE = 8, /* before what is queued later */
};

struct log_writer *log_writer_new(const struct log_options *options, const struct log_end *end,
                                  struct error *error);

/* Writes and syncs what is queued, and marks the shutdown as clean. Frees the writer either way. */
bool log_writer_free(struct log_writer *writer, struct error *error);

/* As log_write_what_fits. */
bool log_writer_drain(struct log_writer *writer, struct error *error);

/* Writes what is queued, and then does as log_cut says. */
bool log_writer_cut(struct log_writer *writer, uint64_t position, struct error *error);

/* Takes the memory of `body`, unless that is NULL, and leaves an empty buffer in its place. */
void log_writer_queue(struct log_writer *writer, struct buffer *body, unsigned requests);

void log_writer_set_limit(struct log_writer *writer, uint64_t position);

uint64_t log_writer_committed(const struct log_writer *writer);
uint64_t log_writer_durable(const struct log_writer *writer);
uint64_t log_writer_file_start(const struct log_writer *writer);
uint64_t log_writer_reserved(const struct log_writer *writer);
bool log_writer_is_starting_file(const struct log_writer *writer);
bool log_writer_is_stalled(const struct log_writer *writer);
bool log_writer_failed(const struct log_writer *writer, struct error *error);
struct sync_times log_writer_sync_times(struct log_writer *writer);
uint64_t log_writer_take_slowest_sync_us(struct log_writer *writer);

/* Whether there are synced records that nothing on disk shows to be so. */
bool log_writer_needs_mark(const struct log_writer *writer);

/* Frees the buffers kept for reuse. */
void log_writer_release_spares(struct log_writer *writer);
uint64_t log_writer_freed_bytes(const struct log_writer *writer);

/* For a writer without threads: does all that is queued, or that there is room for. */
void log_writer_run(struct log_writer *writer);
