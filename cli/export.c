/* `weir export`: a data folder as one RDB file. */
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/export_extras.h"
#include "cli/import.h"
#include "cli/subcommand.h"
#include "store/base/memory.h"
#include "store/base/progress.h"
#include "store/keyspace/ledger.h"
#include "store/rdb/format.h"
#include "store/rdb/write.h"
#include "store/storage.h"

struct exporter {
    struct rdb_output output;
    const char *path;
    FILE *file;
    struct progress progress;
    struct error *error;
    uint64_t key_count;
    bool listpacks_chosen;
};

static bool cannot_write(const struct exporter *exporter)
{
    return error_from_errno(exporter->error, "cannot write %s", exporter->path);
}

static bool drain(struct rdb_output *output, struct slice bytes)
{
    struct exporter *exporter = CONTAINER_OF(output, struct exporter, output);
    if (output->has_disputed_item && !exporter->listpacks_chosen)
        return error_set(exporter->error,
                         "a stream has a field of a size that releases of Redis write in two "
                         "incompatible ways: add `--listpacks new` for Redis 8.8, Valkey 9.1 and "
                         "later, or `--listpacks old` for Redis 7");
    progress_add(&exporter->progress, bytes.size);
    return fwrite(bytes.data, 1, bytes.size, exporter->file) == bytes.size ||
           cannot_write(exporter);
}

typedef void filler(struct exporter *exporter, struct keyspace *keyspace);

static void fill_rdb(struct exporter *exporter, struct keyspace *keyspace)
{
    progress_begin(&exporter->progress, "Exporting", 0);
    exporter->key_count = rdb_write_file(&exporter->output, keyspace);
    progress_clear(&exporter->progress);
    buffer_close(&exporter->output.bytes);
}

static void fill_extras(struct exporter *exporter, struct keyspace *keyspace)
{
    extras_write(keyspace, exporter->file);
}

static bool write_temporary(struct exporter *exporter, int descriptor, struct keyspace *keyspace,
                            filler *fill)
{
    FILE *file = exporter->file = fdopen(descriptor, "w");
    fill(exporter, keyspace);
    bool written =
        !exporter->output.failed &&
        ((fflush(file) == 0 && !ferror(file) && fsync(descriptor) == 0) || cannot_write(exporter));
    fclose(file);
    return written;
}

static bool sync_parent(const struct exporter *exporter)
{
    char *copy = memory_text(slice_of(exporter->path));
    int descriptor = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = (descriptor >= 0 && fsync(descriptor) == 0) || cannot_write(exporter);
    if (descriptor >= 0)
        close(descriptor);
    free(copy);
    return synced;
}

static bool write_file(struct exporter *exporter, struct keyspace *keyspace, filler *fill)
{
    struct buffer temporary = {0};
    buffer_printf(&temporary, "%s.partial-XXXXXX", exporter->path);
    int descriptor = mkostemp(temporary.data, O_CLOEXEC);
    bool written = (descriptor >= 0 || cannot_write(exporter)) &&
                   write_temporary(exporter, descriptor, keyspace, fill) &&
                   (rename(temporary.data, exporter->path) == 0 || cannot_write(exporter));
    if (descriptor >= 0 && !written)
        unlink(temporary.data);
    buffer_close(&temporary);
    return written && sync_parent(exporter);
}

static bool is_unused(const char *path, struct error *error)
{
    struct stat status;
    return lstat(path, &status) < 0 || error_set(error, "%s already exists", path);
}

/* The extras come first, so that the RDB file is never there without them. */
static bool write_with_extras(struct exporter *exporter, struct keyspace *keyspace,
                              struct logger *logger)
{
    struct extra_counts counts = extras_write(keyspace, NULL);
    if (counts.delayed + counts.policies + counts.held_entries + counts.retentions == 0)
        return write_file(exporter, keyspace, fill_rdb);
    struct buffer path = {0};
    buffer_printf(&path, "%s.weir", exporter->path);
    struct exporter extras = {.path = path.data, .error = exporter->error};
    bool has_extras =
        is_unused(extras.path, extras.error) && write_file(&extras, keyspace, fill_extras);
    bool written = has_extras && write_file(exporter, keyspace, fill_rdb);
    if (written)
        logger_write(
            logger, LEVEL_WARNING,
            "An RDB file has no place for delayed messages (%" PRIu64 "), policies (%" PRIu64
            "), entries held for retry (%" PRIu64 ") or retention settings (%" PRIu64
            "). They are in %s, as commands for `redis-cli --pipe`",
            counts.delayed, counts.policies, counts.held_entries, counts.retentions, extras.path);
    else if (has_extras)
        unlink(extras.path);
    buffer_close(&path);
    return written;
}

static bool export_keyspace(struct exporter *exporter, struct keyspace *keyspace,
                            struct logger *logger)
{
    uint64_t leased = extras_return_leased_jobs(keyspace);
    if (!write_with_extras(exporter, keyspace, logger))
        return false;
    if (leased)
        logger_write(logger, LEVEL_NOTICE, "Leased jobs (%" PRIu64 ") are back in their lists",
                     leased);
    if (rdb_file_version(keyspace) > RDB_VERSION_WRITTEN)
        logger_write(
            logger, LEVEL_WARNING,
            "A stream has idempotent producers, so only Redis 8.8 and later load this file");
    return true;
}

/* The keys of a slot that has been given away are another shard's, and out of date. */
static void keep_own_slots(struct keyspace *keyspace, struct logger *logger)
{
    const struct ledger *ledger = keyspace->ledger;
    ledger_adopt(keyspace, SIZE_MAX);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (ledger->states[slot] == SLOT_GONE)
            ledger_purge(keyspace, slot, SIZE_MAX);
    if (ledger->counts[SLOT_ARRIVED] > 0)
        logger_write(logger, LEVEL_WARNING,
                     "The keys of slots that were being handed to this shard (%u) are left out. "
                     "To have them, start it and let the move end",
                     ledger->counts[SLOT_ARRIVED]);
}

static bool export_disk(struct exporter *exporter, struct disk *disk, const struct config *config,
                        struct logger *logger)
{
    enum folder_state state;
    if (!folder_state_read(disk, &state, exporter->error))
        return false;
    if (state != FOLDER_USED)
        return error_set(exporter->error, "%s holds no weir data", disk->path);
    struct keyspace keyspace;
    struct log log;
    struct storage storage;
    struct storage_options options = {
        .disk = disk, .logger = logger, .clock = &system_clock, .read_only = true};
    options.progress = &exporter->progress;
    keyspace_init(&keyspace, (unsigned)config->databases, 0);
    keyspace.backlog.limit_bytes = (size_t)config->backlog_memory_bytes;
    if (!storage_open(&storage, &keyspace, &log, &options, exporter->error))
        return false;
    if (keyspace.ledger)
        keep_own_slots(&keyspace, logger);
    keyspace.now_ms = system_clock.unix_us(&system_clock) / 1000;
    bool written = export_keyspace(exporter, &keyspace, logger);
    storage_close(&storage, &(struct error){0});
    return written;
}

static bool export_folder(struct exporter *exporter, const char *folder,
                          const struct config *config, struct logger *logger)
{
    struct stat status;
    if (!is_unused(exporter->path, exporter->error))
        return false;
    if (stat(folder, &status) < 0) /* or opening would create it */
        return error_from_errno(exporter->error, "cannot open the data folder %s", folder);
    struct disk *disk = disk_open(folder, exporter->error);
    bool exported = disk && export_disk(exporter, disk, config, logger);
    disk_close(disk);
    return exported;
}

static int export_main(int argc, char **argv)
{
    if (argc < 3 || argv[1][0] == '-' || argv[2][0] == '-')
        return subcommand_misused(&export_subcommand);
    struct logger logger = {stdout, .level = LEVEL_NOTICE};
    struct config config;
    struct error error;
    struct exporter exporter = {
        {.drain = drain}, argv[2], .progress = progress_on_stderr(), .error = &error};
    int settings_at = 3;
    if (argc > 4 && strcmp(argv[3], "--listpacks") == 0) {
        exporter.listpacks_chosen = true;
        exporter.output.old_listpacks = strcmp(argv[4], "old") == 0;
        if (!exporter.output.old_listpacks && strcmp(argv[4], "new") != 0)
            return subcommand_misused(&export_subcommand);
        settings_at += 2;
    }
    config_init(&config);
    bool exported = config_load(&config, argc - settings_at, argv + settings_at, &logger, &error) &&
                    export_folder(&exporter, argv[1], &config, &logger);
    config_close(&config);
    if (!exported)
        return subcommand_failed(&error);
    logger_write(&logger, LEVEL_NOTICE, "Exported %" PRIu64 " %s to %s", exporter.key_count,
                 exporter.key_count == 1 ? "key" : "keys", exporter.path);
    return EXIT_SUCCESS;
}

const struct subcommand export_subcommand = {
    "export",
    "DIR FILE [--listpacks old|new] [--name value ...]",
    "Writes a data folder's keys as an RDB file that Redis 7.0 and later load.",
    "DIR is only read, and no server may be running on it. FILE must not exist.\n"
    "Delayed messages, policies and retention, if there are any, go to FILE.weir.\n"
    "--listpacks is needed for a few streams, and the export then says so.\n"
    "The settings are the server's; --databases and --backlog-memory matter here.\n",
    export_main,
};
