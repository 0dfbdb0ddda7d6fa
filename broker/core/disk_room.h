/* Whether the disk has room for a write. See store/space.h. */
#pragma once

#include "broker/core/transaction.h"

#define ERR_DISK_FULL                                                                          \
    "OOM command not allowed when the disk is too full for it: drain or delete keys, or free " \
    "space."

/* About the most that a command logs, unless it copies what is stored. */
static inline size_t call_logged_bytes(const struct call *call)
{
    enum { PER_RECORD = 96, PER_ARGUMENT = 16 };
    size_t bytes = PER_RECORD + PER_ARGUMENT * call->argc;
    for (size_t i = 1; i < call->argc; i++)
        bytes += call->argv[i].size;
    return bytes;
}

enum space_verdict disk_room_judge(const struct call *call);

/* For a top-level call that writes or may write. A script is never refused here. */
static inline enum space_verdict disk_room_for_call(const struct call *call)
{
    const struct broker *broker = call->broker;
    if (LIKELY(!(call->entry->command.flags & (COMMAND_COPIES | COMMAND_EXECUTES_QUEUE)) &&
               space_is_ample(&broker->storage.space, &broker->log, call_logged_bytes(call))))
        return SPACE_GRANTED;
    return disk_room_judge(call);
}

/* For the first write of a script, which stands for all that follow. */
bool disk_room_for_script(const struct call *script, const struct call *write);

/* For a write that logs about `bytes`, and that no command stands for. */
static inline enum space_verdict disk_room_for(struct broker *broker, enum space_use use,
                                               size_t bytes)
{
    if (LIKELY(space_is_ample(&broker->storage.space, &broker->log, bytes)))
        return SPACE_GRANTED;
    return space_request(&broker->storage, use, bytes);
}

/* For a pop that was admitted, and has found that it will log `bytes` of what is stored. Call
 * before its first change. If this is false, it has been refused or will be dispatched again. */
bool disk_room_for_stored(struct call *call, size_t bytes);
