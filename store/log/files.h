/* The log's files as a row. log.h declares the functions that remove and cut them. */
#pragma once

#include "store/log/log.h"

/* Pushes the files' start positions in order, and finds the last that is at most `position`, or
 * else the first. */
bool log_files_list(struct disk *disk, uint64_t position, struct buffer *starts, size_t *index,
                    struct error *error);

/* Finds the last file that begins at or before `position`. The code is ENOENT if there is none. */
bool log_files_find(struct disk *disk, uint64_t position, uint64_t *start, struct error *error);
