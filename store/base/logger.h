/* Lines for the operator. (The log that holds data is store/log.) Safe from any thread. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "store/base/slice.h"
#include "store/base/util.h"

enum log_level { LEVEL_DEBUG, LEVEL_VERBOSE, LEVEL_NOTICE, LEVEL_WARNING, LEVEL_NOTHING };

struct logger {
    FILE *file;
    _Atomic enum log_level level;
    atomic_bool writes_json;
    atomic_bool hides_user_data;
    bool copies_to_syslog; /* set before there are other threads */
};

/* Writes one line. Control characters and bytes that are not UTF-8 are escaped, so a client's text
 * cannot forge another. */
PRINTF_LIKE(3)
void logger_write(struct logger *logger, enum log_level level, const char *format, ...);

/* What a line may show of a name from the keyspace. */
static inline struct slice logger_user_data(struct logger *logger, struct slice name)
{
    return logger->hides_user_data ? SLICE("*redacted*") : name;
}
