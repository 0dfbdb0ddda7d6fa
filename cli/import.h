/* Fills an unused data folder from Redis's files, all or nothing.
 *
 * While that goes on, the folder holds a marker. It is synced before anything else is written, and
 * removed once all is; so whatever lies beside one is debris, which nothing serves. */
#pragma once

#include "cli/import_source.h"
#include "store/base/disk.h"
#include "store/base/progress.h"

enum folder_state { FOLDER_UNUSED, FOLDER_INTERRUPTED, FOLDER_USED };

bool folder_state_read(struct disk *disk, enum folder_state *state, struct error *error);

bool import_source(const struct source *source, struct disk *disk, struct config *config,
                   struct logger *logger, struct progress *progress, struct error *error);

/* Before serving: imports Redis's files if they are all that the folder holds. */
bool import_at_start(struct disk *disk, struct config *config, struct logger *logger,
                     struct progress *progress, struct error *error);
