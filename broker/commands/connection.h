/* What the connection, client and server commands share. */
#pragma once

#include "broker/core/access.h"
#include "broker/core/call.h"

/* The Redis release whose commands weir has. Clients parse it and choose features by it. */
#define COMPATIBLE_REDIS_VERSION "7.2.4"

enum { MICROSECONDS_PER_SECOND = 1000000 };

/* Refuses text that would break a line of CLIENT LIST. `what` begins the error. */
bool call_check_label(struct call *call, struct slice text, const char *what);

/* As call_glob, but to match lower-case names whatever the pattern's letter case. */
struct glob *call_name_glob(struct call *call, size_t index);

/* An array of their full names. */
void reply_commands_in_category(struct call *call, struct slice category);

/* The row for a command that weir leaves out on purpose. COMMAND does not list it, because clients
 * look there to see what they may use. */
void command_out_of_scope(struct call *call);
#define OUT_OF_SCOPE_PREFIX "Not supported: "
#define OUT_OF_SCOPE(name, feature)                                                               \
    {                                                                                             \
        name, command_out_of_scope, -1, .syntax = "",                                             \
                                        .summary = OUT_OF_SCOPE_PREFIX "weir has no " feature "." \
    }
