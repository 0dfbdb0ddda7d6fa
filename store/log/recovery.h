/* Verifies and replays the whole log, and finds where it ends. Only reads. */
#pragma once

#include "store/log/log.h"

struct log_end {
    bool has_file;
    uint64_t file_start;       /* of the last file */
    uint64_t position;         /* after the last good record */
    uint64_t first_file_start; /* of those that were read */
};

bool log_recover(const struct log_options *options, struct log_end *end, struct error *error);
