#include "cli/import_files.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "broker/resp/request.h"
#include "store/rdb/format.h"
#include "store/rdb/read.h"

static const struct request_limits limits = {512 * MIB, true};

struct reading {
    struct rdb_input input;
    FILE *file;
    uint64_t size;
    struct progress *progress;
    struct replayer *replayer;

    struct request request;
    bool in_transaction;
    struct buffer transaction; /* its commands, which wait for the EXEC */
    uint64_t applied;          /* the offset up to which all has taken effect */
};

static bool read_more(struct rdb_input *input, char *bytes, size_t size)
{
    struct reading *reading = CONTAINER_OF(input, struct reading, input);
    /* To go on would be to hold the whole backlog in memory. */
    if (reading->replayer->client.broker->keyspace.backlog.pages.write_failed)
        return error_set(input->error, "the data folder cannot be written to; is its disk full?");
    progress_add(reading->progress, size);
    if (fread(bytes, 1, size, reading->file) == size)
        return true;
    return ferror(reading->file) ? error_from_errno(input->error, "cannot read")
                                 : error_set(input->error, "it shrank while it was being read");
}

static uint64_t offset(const struct reading *reading)
{
    return reading->size - rdb_input_left(&reading->input);
}

static bool run_request(struct reading *reading)
{
    return replayer_run(reading->replayer, reading->request.argv, reading->request.argc);
}

static bool run_transaction(struct reading *reading)
{
    for (struct slice rest = buffer_slice(&reading->transaction); rest.size > 0;
         rest = slice_skip(rest, reading->request.size)) {
        request_parse(&reading->request, &(struct request_progress){0}, rest, limits);
        if (!run_request(reading))
            return false;
    }
    buffer_clear(&reading->transaction);
    return true;
}

static bool take_request(struct reading *reading)
{
    struct rdb_input *input = &reading->input;
    struct slice bytes = {input->rest.data, reading->request.size};
    if (reading->request.argc == 0)
        return rdb_damaged(input, "a command is empty");
    input->rest = slice_skip(input->rest, bytes.size);
    if (slice_is(reading->request.argv[0], reading->in_transaction ? "exec" : "multi")) {
        reading->in_transaction = !reading->in_transaction;
        return run_transaction(reading);
    }
    if (!reading->in_transaction)
        return run_request(reading);
    buffer_append(&reading->transaction, bytes);
    return true;
}

/* Stops early, without failing, at a command that the end of the file cuts short. */
static bool read_commands(struct reading *reading)
{
    struct rdb_input *input = &reading->input;
    struct request_progress progress = {0};
    for (size_t wanted = 1;;) {
        if (!reading->in_transaction)
            reading->applied = offset(reading);
        if (rdb_input_left(input) < wanted)
            return true;
        if (!rdb_input_fill(input, MIN_OF(2 * wanted - 1, rdb_input_left(input))))
            return false;
        wanted = input->rest.size + 1;
        if (input->rest.data[0] == '#') { /* an annotation, such as a timestamp */
            const char *end = memchr(input->rest.data, '\n', input->rest.size);
            if (!end)
                continue;
            input->rest = slice_skip(input->rest, (size_t)(end + 1 - input->rest.data));
        } else if (input->rest.data[0] == '*') {
            enum request_status status =
                request_parse(&reading->request, &progress, input->rest, limits);
            if (status == REQUEST_INCOMPLETE)
                continue;
            if (status != REQUEST_COMPLETE) {
                rdb_damaged(input, reading->request.error + strlen("ERR "));
                return error_wrap(input->error, "a command is malformed or too large");
            }
            if (!take_request(reading))
                return false;
        } else {
            return offset(reading) ? rdb_damaged(input, "expected a command")
                                   : error_set(input->error, "it is not a file of Redis's");
        }
        wanted = 1;
    }
}

static bool read_contents(struct reading *reading, const struct source *source, size_t index)
{
    struct rdb_input *input = &reading->input;
    struct broker *broker = reading->replayer->client.broker;
    const char *path = source_path(source, index);
    reading->replayer->client.database = broker->keyspace.databases;
    if (!rdb_input_fill(input, MIN_OF(RDB_HEADER_BYTES, reading->size)) ||
        ((source->is_snapshot || rdb_is_file(input->rest)) &&
         !rdb_read_file(input, &broker->keyspace)))
        return error_wrap(input->error, "%s, before byte %" PRIu64, path, offset(reading));
    if (!read_commands(reading))
        return error_wrap(input->error, "%s, at byte %" PRIu64, path, reading->applied);
    if (reading->applied == reading->size)
        return true;
    if (!source->may_be_truncated || index + 1 < source_count(source))
        return error_set(input->error, "%s is cut short after byte %" PRIu64, path,
                         reading->applied);
    progress_clear(reading->progress);
    logger_write(broker->logger, LEVEL_WARNING,
                 "%s ends in an unfinished command or transaction: leaving out its last %" PRIu64
                 " bytes, as Redis would",
                 path, reading->size - reading->applied);
    return true;
}

static bool read_file(const struct source *source, size_t index, struct replayer *replayer,
                      struct progress *progress)
{
    FILE *file = fopen(source_path(source, index), "re");
    struct stat status;
    if (!file || fstat(fileno(file), &status) < 0) {
        error_from_errno(replayer->error, "cannot open %s", source_path(source, index));
        if (file)
            fclose(file);
        return false;
    }
    uint64_t size = (uint64_t)status.st_size;
    struct reading reading = {
        .input = {SLICE(""), replayer->error, .allowance = UINT64_MAX, .read = read_more,
                  .unread_bytes = size},
        .file = file,
        .size = size,
        .progress = progress,
        .replayer = replayer,
    };
    bool was_read = read_contents(&reading, source, index);
    request_close(&reading.request);
    buffer_close(&reading.transaction);
    rdb_input_close(&reading.input);
    fclose(file);
    return was_read;
}

bool import_files(const struct source *source, struct replayer *replayer, struct progress *progress)
{
    progress_begin(progress, "Importing", source->bytes);
    bool was_read = true;
    for (size_t i = 0; was_read && i < source_count(source); i++)
        was_read = read_file(source, i, replayer, progress);
    progress_clear(progress);
    return was_read;
}
