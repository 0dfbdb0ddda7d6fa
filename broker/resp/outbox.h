/* One client's unsent output, in execution order: a queue of byte ranges in blobs.
 *
 *     sent ......... released ......... total
 *          may be sent        held until the log commits
 *
 * Replies are copied into blobs of the outbox's own. A published message is a range in a blob
 * that all its subscribers share, and a message that lies right after the last one only moves the
 * end of that range. All zeroes but `meter` is an empty outbox, which holds no memory. */
#pragma once

#include <stdint.h>

#include "store/base/blob.h"
#include "store/base/buffer.h"

struct range {
    struct blob *blob;
    uint32_t offset, size;
    bool shared; /* if so, it holds whole frames */
};

struct outbox {
    /* The last range, kept apart so that extending it is one store. */
    char *tail_end;
    char *tail_limit; /* how far replies may fill it; NULL if it is shared */
    char *tail_begin;
    struct blob *tail_blob;
    uint64_t tail_offset; /* how much was queued, ever, before it */

    struct buffer ranges; /* of struct range: those before the tail */
    struct buffer holds;  /* of struct hold */
    uint64_t held_for;    /* the log position that the last hold waits for */
    uint64_t sent;
    size_t first_sent;  /* of the first range */
    size_t range_bytes; /* memory pinned by `ranges` */
    atomic_size_t *meter;

    /* One command can ask for any amount. Once this much is pinned, unless it is 0, further replies
     * are dropped, and the outbox is fit only to be closed. */
    size_t ceiling_bytes;
    bool overflowed;
    uint64_t fence : 56; /* its offset plus one, or 0. Narrow, so that no client grows for it */
};

/* Drops what is unsent. */
void outbox_close(struct outbox *outbox);

/* Bytes ever queued: an offset that outbox_hold and `sent` are measured in. */
static inline uint64_t outbox_total(const struct outbox *outbox)
{
    return outbox->tail_offset + ((uintptr_t)outbox->tail_end - (uintptr_t)outbox->tail_begin);
}

static inline uint64_t outbox_unsent(const struct outbox *outbox)
{
    return outbox_total(outbox) - outbox->sent;
}

void outbox_grow(struct outbox *outbox, size_t size);

/* Returns room for `size` contiguous bytes. Follow with outbox_commit. */
static inline char *outbox_reserve(struct outbox *outbox, size_t size)
{
    if (UNLIKELY((uintptr_t)outbox->tail_end + size > (uintptr_t)outbox->tail_limit))
        outbox_grow(outbox, size);
    return outbox->tail_end;
}

static inline void outbox_commit(struct outbox *outbox, char *end)
{
    outbox->tail_end = end;
}

void outbox_start_shared(struct outbox *outbox, struct blob *blob, char *frame);

/* Queues a frame that lies in `blob`, taking a reference if it needs one. */
static inline void outbox_share(struct outbox *outbox, struct blob *blob, char *frame, size_t size)
{
    if (UNLIKELY(outbox->tail_end != frame))
        outbox_start_shared(outbox, blob, frame);
    outbox->tail_end = frame + size;
}

void outbox_add_hold(struct outbox *outbox, uint64_t offset, uint64_t position);

/* Keeps back everything from `offset` on until log `position` is committed. */
static inline void outbox_hold(struct outbox *outbox, uint64_t offset, uint64_t position)
{
    if (position > outbox->held_for)
        outbox_add_hold(outbox, offset, position);
}

static inline bool outbox_is_held(const struct outbox *outbox)
{
    return buffer_size(&outbox->holds) > 0;
}

/* Lifts the holds that `committed` satisfies. Returns whether there were any. */
bool outbox_release(struct outbox *outbox, uint64_t committed);

/* Keeps back everything from `offset` on, whatever the log does. There is one fence at most. */
void outbox_set_fence(struct outbox *outbox, uint64_t offset);
void outbox_lift_fence(struct outbox *outbox);

uint64_t outbox_sendable(const struct outbox *outbox);

/* Fills `ranges` with the next sendable bytes, without taking references; returns how many. */
size_t outbox_peek(const struct outbox *outbox, struct range *ranges, size_t capacity);

/* Forgets `size` bytes that have been sent. */
void outbox_consume(struct outbox *outbox, size_t size);

/* The same for bytes that never will be. It also gives back the room that their ranges took. */
void outbox_discard(struct outbox *outbox, size_t size);

/* The memory that this outbox keeps alive. */
size_t outbox_pinned(const struct outbox *outbox);

/* The same without what is held: waiting for the disk is not the client's fault. */
size_t outbox_backlog(const struct outbox *outbox);

/* Drops everything from `offset` on, none of which has been sent. */
void outbox_truncate(struct outbox *outbox, uint64_t offset);

/* Drops all but what it takes to finish the frame that is being sent. */
void outbox_cut(struct outbox *outbox);
