/* Reads Redis's files into a keyspace. Each is an RDB, or commands, or the one and then the other.
 */
#pragma once

#include "cli/import_commands.h"
#include "cli/import_source.h"
#include "store/base/progress.h"

/* Fails with the replayer's error. */
bool import_files(const struct source *source, struct replayer *replayer,
                  struct progress *progress);
