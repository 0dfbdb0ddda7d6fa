/* Lines for the operator. (The log that holds data is store/log.) Safe from any thread. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "store/base/util.h"

enum log_level { LEVEL_DEBUG, LEVEL_VERBOSE, LEVEL_NOTICE, LEVEL_WARNING, LEVEL_NOTHING };

struct logger {
    FILE *file;
    _Atomic enum log_level level;
};

/* Writes one line. Control characters are escaped, so a client's text cannot forge another. */
PRINTF_LIKE(3)
void logger_write(struct logger *logger, enum log_level level, const char *format, ...);
