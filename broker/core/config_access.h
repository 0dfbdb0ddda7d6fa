/* The settings for users. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "store/base/buffer.h"

/* A `user` directive. Its rules can be read only once the commands are known. */
struct user_line {
    char *origin;        /* for messages */
    struct buffer words; /* of struct slice, which it owns: the name, then the rules */
};

enum default_channels { CHANNELS_NONE, CHANNELS_ALL };

struct access_config {
    char *file;
    struct buffer user_lines; /* of struct user_line */
    int default_channels;     /* enum default_channels */
    int64_t log_max_entries;
    int64_t auth_timeout_ms; /* 0 for none */
};

static inline bool access_config_has_users(const struct access_config *access)
{
    return *access->file || buffer_size(&access->user_lines) > 0;
}
