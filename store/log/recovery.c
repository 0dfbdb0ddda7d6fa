#include "store/log/recovery.h"

#include <inttypes.h>

#include "store/log/files.h"
#include "store/log/reader.h"

static bool report_damage(const struct log_reader *reader, struct error *error)
{
    return error_wrap(error, "%s/%s is damaged at offset %" PRIu64, reader->disk->path,
                      log_file_name(reader->header.start).text, log_reader_offset(reader));
}

/* A bad record in the last file is a torn write, unless something after it shows that it had been
 * synced. `error` holds what is wrong with it. */
static bool judge_tail(const struct log_options *options, struct log_reader *reader,
                       struct error *error)
{
    struct log_remains remains;
    if (!log_reader_survey(reader, &remains, error))
        return false;
    if (MAX_OF(remains.durable, options->durable) > reader->position)
        return report_damage(reader, error);
    if (remains.bytes)
        logger_write(options->logger, LEVEL_WARNING,
                     "Dropping a torn tail, a write that a crash interrupted: %" PRIu64
                     " bytes at offset %" PRIu64 " of %s/%s",
                     remains.bytes, log_reader_offset(reader), reader->disk->path,
                     log_file_name(reader->header.start).text);
    return true;
}

/* A file was trimmed and synced before the next one appeared, so it must end just where that one
 * begins. */
static bool check_seam(const struct log_reader *reader, uint64_t next_start, struct error *error)
{
    if (reader->position == next_start)
        return true;
    if (reader->position > next_start)
        return error_set(error, "%s/%s overlaps %s: they are not from the same log",
                         reader->disk->path, log_file_name(reader->header.start).text,
                         log_file_name(next_start).text);
    return error_set(error,
                     "%s/%s ends at offset %" PRIu64 ", %" PRIu64 " bytes before %s begins: "
                     "it is cut short, or %s is missing",
                     reader->disk->path, log_file_name(reader->header.start).text,
                     log_reader_offset(reader), next_start - reader->position,
                     log_file_name(next_start).text, log_file_name(reader->position).text);
}

/* `next_start` is NULL for the last file. */
static bool replay_file(const struct log_options *options, struct log_reader *reader,
                        const uint64_t *next_start, struct error *error)
{
    for (;;) {
        struct slice body;
        uint64_t offset = log_reader_offset(reader);
        switch (log_reader_next(reader, &body, error)) {
        case LOG_READ_RECORD:
            if (options->replay(options->context, body, error))
                break;
            return error_wrap(error, "cannot replay the record at offset %" PRIu64 " of %s/%s",
                              offset, reader->disk->path, log_file_name(reader->header.start).text);
        case LOG_READ_END:
            if (next_start)
                return check_seam(reader, *next_start, error);
            error_set(error, "the log ends there, but the checkpoint needs more of it");
            return reader->position >= options->durable || report_damage(reader, error);
        case LOG_READ_BAD_RECORD:
            return next_start ? report_damage(reader, error) : judge_tail(options, reader, error);
        case LOG_READ_FAILED:
            return false;
        }
    }
}

static bool replay_files(const struct log_options *options, const uint64_t *starts, size_t count,
                         struct log_end *end, struct error *error)
{
    if (starts[0] > options->start)
        return error_set(
            error, "%s/%s is missing, or the checkpoint is: the log only begins with %s",
            options->disk->path, log_file_name(options->start).text, log_file_name(starts[0]).text);
    for (size_t i = 0; i < count; i++) {
        struct log_reader reader;
        if (!log_reader_open(&reader, options->disk, starts[i], error))
            return false;
        reader.position = MAX_OF(reader.position, options->start);
        bool replayed =
            log_reader_offset(&reader) <= reader.file_bytes
                ? replay_file(options, &reader, i + 1 < count ? &starts[i + 1] : NULL, error)
                : error_set(error, "the file ends before the checkpoint's position") ||
                      report_damage(&reader, error);
        *end = (struct log_end){true, starts[i], reader.position, starts[0]};
        log_reader_close(&reader);
        if (!replayed)
            return false;
    }
    return true;
}

bool log_recover(const struct log_options *options, struct log_end *end, struct error *error)
{
    *end = (struct log_end){0};
    struct buffer found = {0};
    size_t first = 0;
    bool recovered = log_files_list(options->disk, options->start, &found, &first, error);
    if (recovered && found.data)
        recovered = replay_files(options, (uint64_t *)found.data + first,
                                 BUFFER_COUNT(&found, uint64_t) - first, end, error);
    else if (recovered && options->durable > 0)
        recovered = error_set(error, "%s has a checkpoint, but its log files are missing",
                              options->disk->path);
    buffer_close(&found);
    return recovered;
}
