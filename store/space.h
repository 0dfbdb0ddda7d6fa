/* Keeps room on the disk for the log, a checkpoint and the draining of queues, and says which
 * writes there is room for. Only space that is held counts, since any other can vanish.
 *
 *     the ballast:   | the next checkpoint | the reserve for draining | slack |
 *
 * It is used up from the right. The less a write does to drain a queue, the sooner it is refused.
 */
#pragma once

#include "store/base/ballast.h"
#include "store/base/worker.h"
#include "store/log/log.h"

struct storage;

/* In the order in which they are refused. */
enum space_use {
    SPACE_FOR_PUSH,
    SPACE_FOR_SCRIPTED_WRITE, /* how BullMQ adds a job; its workers begin by taking or deleting */
    SPACE_FOR_POP,            /* before other writes, so that a job that is taken can be finished */
    SPACE_FOR_WRITE,
    SPACE_FOR_DELETE,
    SPACE_FOR_FLUSH,
};

enum space_state {
    SPACE_OK,
    SPACE_LOW,     /* pushes are refused */
    SPACE_FULL,    /* pops are too */
    SPACE_STALLED, /* the log is waiting for room */
};

enum space_verdict { SPACE_GRANTED, SPACE_COMING, SPACE_REFUSED };

struct space {
    struct ballast ballast;
    enum space_state state, announced;
    int64_t announced_holds_us; /* when the state was last that bad */
    uint64_t open_until;        /* any write may take the log up to this position */

    /* As of the last survey. */
    struct disk_space disk;
    uint64_t surveyed_position;
    uint64_t checkpoint_bytes; /* what the next one would take, or more */
    uint64_t drain_bytes, slack_bytes;

    size_t empty_memory; /* used by the process with no keys */
    uint64_t paced_position;
    int64_t paced_us, busy_at_us;

    /* As of the start of a checkpoint. */
    struct space_marks {
        uint64_t log_start; /* of the oldest file that it keeps */
        uint64_t spilled_bytes;
    } installed, next;
    uint64_t settled; /* the last attempt whose room has been taken back */

    struct job refill;
    bool is_refilling;
    uint64_t refill_bytes, refill_settles;
};

/* Whether `bytes` more of log are certain to be granted, whatever for. */
static inline bool space_is_ample(const struct space *space, const struct log *log, size_t bytes)
{
    return log->sealed + log->record.end + bytes <= space->open_until;
}

/* Judges a write that logs about `bytes`. SPACE_COMING means that a checkpoint is making room: ask
 * again when storage_collect reports progress. */
enum space_verdict space_request(struct storage *storage, enum space_use use, size_t bytes);

const char *space_state_name(enum space_state state);

/* For storage.c. */

void space_open(struct storage *storage);  /* before recovery */
void space_start(struct storage *storage); /* after it */

/* Call ten times a second, and after each checkpoint, once what it let go is queued for removal. */
void space_do_chores(struct storage *storage, int64_t now_us);

/* Call just before a checkpoint begins. */
void space_prepare_checkpoint(struct storage *storage);

/* Call when the log has become shorter. */
void space_note_cut(struct storage *storage);
