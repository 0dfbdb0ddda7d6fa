#include "cli/import.h"

#include <inttypes.h>
#include <stdlib.h>

#include "broker/node.h"
#include "cli/import_files.h"
#include "cli/subcommand.h"
#include "store/blocks/segment_file.h"
#include "store/checkpoint/file.h"
#include "store/inventory.h"
#include "store/log/format.h"

#define MARKER_NAME "import-unfinished"

/* The files that an inventory leaves out. */
struct extras {
    bool has_marker, has_ballast;
};

static void note_extra(void *context, const char *name)
{
    struct extras *extras = context;
    extras->has_marker |= strcmp(name, MARKER_NAME) == 0;
    extras->has_ballast |= strcmp(name, BALLAST_NAME) == 0;
}

bool folder_state_read(struct disk *disk, enum folder_state *state, struct error *error)
{
    struct inventory inventory;
    struct extras extras = {0};
    bool was_read =
        inventory_take(&inventory, disk, error) && disk->list(disk, note_extra, &extras, error);
    bool is_unused = inventory_is_empty(&inventory) && !inventory.is_partial_backup;
    *state = extras.has_marker ? FOLDER_INTERRUPTED : is_unused ? FOLDER_UNUSED : FOLDER_USED;
    inventory_close(&inventory);
    return was_read;
}

static bool remove_debris(struct disk *disk, struct error *error)
{
    struct inventory found;
    struct extras extras = {0};
    bool removed =
        inventory_take(&found, disk, error) && disk->list(disk, note_extra, &extras, error) &&
        (!extras.has_ballast || disk->remove(disk, BALLAST_NAME, error)) &&
        (!found.has_checkpoint || disk->remove(disk, CHECKPOINT_NAME, error)) &&
        (!found.has_temporary_checkpoint || disk->remove(disk, CHECKPOINT_TEMPORARY_NAME, error));
    for (size_t i = 0; removed && i < inventory_log_count(&found); i++)
        removed = disk->remove(disk, log_file_name(inventory_log(&found, i)).text, error);
    for (size_t i = 0; removed && i < inventory_segment_count(&found); i++)
        removed = disk->remove(disk, segment_name(inventory_segment(&found, i)).text, error);
    inventory_close(&found);
    return removed && disk->sync_folder(disk, error);
}

static bool mark(struct disk *disk, struct error *error)
{
    struct disk_file *file = disk->open(disk, MARKER_NAME, DISK_CREATE, error);
    if (file)
        disk->close(file);
    return file && disk->sync_folder(disk, error);
}

static bool unmark(struct disk *disk, struct error *error)
{
    return disk->sync_folder(disk, error) && disk->remove(disk, MARKER_NAME, error) &&
           disk->sync_folder(disk, error);
}

static bool fill(const struct source *source, const struct broker_options *options,
                 uint64_t *key_count, struct error *error)
{
    struct broker broker;
    if (!node_open(&broker, options, error))
        return false;
    /* Nothing is logged or announced: one checkpoint holds it all. */
    struct keyspace *keyspace = &broker.keyspace;
    keyspace->log = NULL;
    keyspace->announced_classes = 0;
    keyspace->now_ms = 0;
    struct replayer replayer;
    replayer_init(&replayer, &broker, error);
    bool filled = import_files(source, &replayer, options->progress);
    keyspace->log = &broker.log;
    for (unsigned i = 0; i < keyspace->database_count; i++)
        *key_count += keyspace->databases[i].keys.count;
    filled = filled && storage_checkpoint_now(&broker.storage, error);
    struct error later;
    return node_close(&broker, filled ? error : &later) && filled;
}

bool import_source(const struct source *source, struct disk *disk, struct config *config,
                   struct logger *logger, struct progress *progress, struct error *error)
{
    enum folder_state state;
    if (!folder_state_read(disk, &state, error))
        return false;
    if (state == FOLDER_USED)
        return error_set(error, "%s already holds weir's data: import into another folder",
                         disk->path);
    for (size_t i = 0; i < source_count(source); i++)
        logger_write(logger, LEVEL_NOTICE, "Importing %s", source_path(source, i));
    if (!mark(disk, error) || !remove_debris(disk, error))
        return false;

    uint64_t key_count = 0;
    struct broker_options options = {.config = config,
                                     .logger = logger,
                                     .clock = &system_clock,
                                     .disk = disk,
                                     .progress = progress};
    if (!fill(source, &options, &key_count, error)) {
        struct error later;
        if (remove_debris(disk, &later))
            unmark(disk, &later);
        return error_wrap(error, "nothing was imported");
    }
    if (!unmark(disk, error))
        return false;
    logger_write(logger, LEVEL_NOTICE, "Imported %" PRIu64 " %s into %s", key_count,
                 key_count == 1 ? "key" : "keys", disk->path);
    return true;
}

bool import_at_start(struct disk *disk, struct config *config, struct logger *logger,
                     struct progress *progress, struct error *error)
{
    enum folder_state state;
    if (!folder_state_read(disk, &state, error))
        return false;
    if (state == FOLDER_USED)
        return true;
    struct source source;
    bool is_ready = source_find(&source, disk->path, config, error);
    if (is_ready && source_count(&source) > 0)
        is_ready = import_source(&source, disk, config, logger, progress, error);
    else if (is_ready && state == FOLDER_INTERRUPTED)
        is_ready = error_set(error,
                             "an import into %s was interrupted: run `weir import` again, or "
                             "start on another folder",
                             disk->path);
    source_close(&source);
    return is_ready;
}

static bool import_path(const char *path, struct config *config, struct logger *logger,
                        struct error *error)
{
    struct source source;
    struct disk *disk =
        source_open(&source, path, config, error) ? disk_open(config->dir, error) : NULL;
    struct progress progress = progress_on_stderr();
    bool imported = disk && import_source(&source, disk, config, logger, &progress, error);
    disk_close(disk);
    source_close(&source);
    return imported;
}

static int import_main(int argc, char **argv)
{
    if (argc < 2 || argv[1][0] == '-')
        return subcommand_misused(&import_subcommand);
    struct logger logger = {stdout, .level = LEVEL_NOTICE};
    struct config config;
    struct error error;
    config_init(&config);
    bool imported = config_load(&config, argc - 2, argv + 2, &logger, &error) &&
                    import_path(argv[1], &config, &logger, &error);
    config_close(&config);
    return imported ? EXIT_SUCCESS : subcommand_failed(&error);
}

const struct subcommand import_subcommand = {
    "import",
    "SOURCE [--dir DIR] [--name value ...]",
    "Fills a new data folder from the files of Redis or Valkey.",
    "SOURCE is a dump.rdb, an appendonlydir, or a single append-only file. It is only read.\n"
    "DIR must hold no weir data. If anything cannot be imported, nothing is.\n"
    "The settings are the server's; --databases and --backlog-memory matter here.\n",
    import_main,
};
