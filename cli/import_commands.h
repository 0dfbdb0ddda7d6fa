/* Runs the commands of an append-only file, as a client without a connection. */
#pragma once

#include "broker/core/call.h"

struct replayer {
    struct client client;
    struct encoder encoder; /* keeps only errors */
    struct error *error;
    bool failed;
    int64_t now_ms;
};

/* `replayer` must outlast the broker, whose `keyspace.now_ms` must stay 0. Then no key expires,
 * as none may: a later command can still depend on it, or move its deadline. */
void replayer_init(struct replayer *replayer, struct broker *broker, struct error *error);

/* `argv` may be edited. The error names the command and its key. */
bool replayer_run(struct replayer *replayer, struct slice *argv, size_t argc);

/* Handlers for the forms that only a file holds. These two are in import_streams.c. */
void replay_stream_options(struct call *call);
void replay_message_record(struct call *call);

/* For those: runs one of weir's own commands on behalf of `outer`. */
void replay_plainly(const struct call *outer, struct slice *argv, size_t argc);

static inline void call_remove_arguments(struct call *call, size_t at, size_t count)
{
    call->argc -= count;
    memmove(call->argv + at, call->argv + at + count, (call->argc - at) * sizeof *call->argv);
}
