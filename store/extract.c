#include "store/extract.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/varint.h"
#include "store/extract_sieve.h"
#include "store/log/format.h"
#include "store/log_cursor.h"
#include "store/pin.h"

#define BATCH_BYTES (256 * KIB)

struct extraction {
    struct extract extract;
    struct pin pin;
    struct extract_sieve sieve;

    struct checkpoint_file checkpoint; /* closed once its last frame has been read */
    struct buffer frame;
    uint64_t checkpoint_end;

    struct log_cursor *cursor;
    size_t records_taken; /* bytes of the cursor's records that have been given to the sieve */
    uint64_t input_end;   /* the position that is reached once the sieve has no input left */
};

static struct extraction *extraction_of(struct job *job)
{
    return CONTAINER_OF(job, struct extraction, pin.job);
}

static void submit(struct extraction *extraction, struct worker *worker, struct job job)
{
    extraction->extract.is_busy = true;
    pin_submit(&extraction->pin, worker, job);
}

static void run_open(struct job *job)
{
    struct extraction *extraction = extraction_of(job);
    extraction->extract.failed = !checkpoint_file_open(
        &extraction->checkpoint, extraction->pin.storage->options.disk, &extraction->extract.error);
    extraction->input_end = extraction->checkpoint.position;
}

/* The same worker installs checkpoints, so these are the segments of the one that was opened. */
static void list_segments(struct job *job)
{
    struct extraction *extraction = extraction_of(job);
    struct segments *segments = &extraction->pin.storage->keyspace->backlog.pages.segments;
    struct btree_cursor cursor;
    for (struct segment *at = segments_first(segments, &cursor); at; at = segments_next(&cursor))
        if (at->in_checkpoint)
            *BUFFER_PUSH(&extraction->sieve.segments, struct segment) = *at;
    extraction->extract.is_busy = false;
}

static void close_files(struct pin *pin)
{
    checkpoint_file_close(&CONTAINER_OF(pin, struct extraction, pin)->checkpoint);
}

static void release(struct pin *pin)
{
    struct extraction *extraction = CONTAINER_OF(pin, struct extraction, pin);
    extract_sieve_close(&extraction->sieve);
    buffer_close(&extraction->frame);
    buffer_close(&extraction->extract.effects);
    free(extraction);
}

struct extract *extract_begin(struct storage *storage, const struct slot_set *slots,
                              int64_t lease_offset_ms)
{
    struct extraction *extraction = memory_zeroed(sizeof *extraction);
    extract_sieve_init(&extraction->sieve, storage->options.disk, slots, lease_offset_ms);
    pin_begin(&extraction->pin, storage, close_files, release);
    submit(extraction, &storage->writer, (struct job){.run = run_open, .done = list_segments});
    return &extraction->extract;
}

static bool take_frame(struct extraction *extraction, struct error *error)
{
    enum frame_kind kind;
    if (!checkpoint_file_read(&extraction->checkpoint, &kind, &extraction->frame, error))
        return false;
    struct slice body = buffer_slice(&extraction->frame);
    if (kind == FRAME_EFFECTS) {
        extraction->sieve.input = body;
        return true;
    }
    checkpoint_file_close(&extraction->checkpoint);
    return (kind == FRAME_LAST && varint_take(&body, &extraction->checkpoint_end)) ||
           error_set(error, "the checkpoint is malformed");
}

static bool has_record(const struct extraction *extraction)
{
    return extraction->cursor &&
           extraction->records_taken < buffer_size(&extraction->cursor->records);
}

static void take_record(struct extraction *extraction)
{
    const char *record = extraction->cursor->records.data + extraction->records_taken;
    uint64_t size = get_64(record);
    extraction->sieve.input = (struct slice){record + sizeof size, size};
    extraction->records_taken += sizeof size + size;
    extraction->input_end += LOG_RECORD_HEADER_BYTES + size;
}

/* Reads one frame or one batch of records at most, so that cold reads get their turn. */
static bool read_batch(struct extraction *extraction, struct error *error)
{
    struct extract *extract = &extraction->extract;
    struct extract_sieve *sieve = &extraction->sieve;
    if (sieve->input.size == 0 && extraction->checkpoint.file && !take_frame(extraction, error))
        return false;
    for (size_t budget_bytes = BATCH_BYTES;; take_record(extraction)) {
        if (!extract_sieve_run(sieve, &extract->effects, &budget_bytes, error))
            return false;
        if (sieve->input.size > 0 || extraction->checkpoint.file)
            return true;
        extract->position = extraction->input_end;
        extract->has_read_checkpoint = extract->position >= extraction->checkpoint_end;
        if (!has_record(extraction))
            return true;
    }
}

static void run_read(struct job *job)
{
    struct extract *extract = &extraction_of(job)->extract;
    buffer_clear(&extract->effects);
    extract->failed = !read_batch(extraction_of(job), &extract->error);
}

static void finish_read(struct job *job)
{
    struct extract *extract = &extraction_of(job)->extract;
    const struct log_cursor *cursor = extraction_of(job)->cursor;
    if (cursor && (cursor->failed || cursor->is_gone)) {
        extract->failed = true;
        extract->error = cursor->error;
    }
    extract->is_busy = false;
}

void extract_read(struct extract *extract, uint64_t until)
{
    struct extraction *extraction = CONTAINER_OF(extract, struct extraction, extract);
    /* The cursor's job runs just before ours, on the same worker, which saves a turn. */
    if (!extraction->checkpoint.file && extraction->sieve.input.size == 0 &&
        !has_record(extraction) && extraction->input_end < until) {
        if (!extraction->cursor)
            extraction->cursor = log_cursor_begin(extraction->pin.storage, extraction->input_end);
        extraction->records_taken = 0;
        log_cursor_read(extraction->cursor, until);
    }
    submit(extraction, &extraction->pin.storage->reader,
           (struct job){.run = run_read, .done = finish_read});
}

void extract_end(struct extract *extract)
{
    if (!extract)
        return;
    struct extraction *extraction = CONTAINER_OF(extract, struct extraction, extract);
    pin_end(&extraction->pin);
    log_cursor_end(extraction->cursor);
}
