/* Thins out the oldest part of an outbox. What stays of it waits here, and is sent first.
 *
 *     front            kept                             outbox
 *     being sent  <--  [reply] gap [message] gap  <--   not yet sifted
 *
 * Each byte is sifted once, and the outbox counts it as sent, so the offsets of its holds stay
 * true. Two gaps merge when the message between them is replaced. */
#pragma once

#include "broker/resp/survey.h"
#include "store/base/chain.h"

/* What all sieves share. Chain `litter` before use. */
struct sieves {
    atomic_size_t *meter;
    struct surveys surveys;
    size_t kept_bytes, keeping_count; /* of all, and how many keep anything */
    struct chain litter;              /* what closed sieves kept */
};

struct sieve {
    struct sieves *all;
    const struct frame_syntax *syntax;
    bool is_ahead; /* of the outbox, from which nothing may be sent meanwhile */
    bool is_cut;   /* it stays ahead for good */
    struct outbox front;
    uint64_t front_end; /* the offset in the outbox at which what is in `front` ended */
    struct chain kept;
    struct table latest; /* the messages among them, by topic */
    struct gap gap;      /* after them */
    size_t kept_bytes;   /* the memory that they pin */
    size_t own_bytes;    /* the part of that which is not in blobs */
};

void sieve_init(struct sieve *sieve, struct sieves *all, const struct frame_syntax *syntax);

/* Drops what is unsent. sieve_sent still holds. */
void sieve_close(struct sieve *sieve);

/* Sifts up to one range of the outbox's sendable bytes, of which there must be some; of messages,
 * about `size` bytes at most. Returns how many messages that dropped. */
uint64_t sieve_sift(struct sieve *sieve, struct outbox *outbox, size_t size, bool keeps_latest);

/* Drops one of the messages that were kept as the latest, of which there must be some. */
void sieve_drop_kept(struct sieve *sieve);

/* Moves about `size` bytes to the empty front or, if nothing is left, stops being ahead. With
 * `is_tracked`, only the end of those bytes may be a reply, which makes sieve_sent exact. */
void sieve_refill(struct sieve *sieve, const struct outbox *outbox, size_t size, bool is_tracked);

/* outbox_cut, for an outbox that the sieve is ahead of. */
void sieve_cut(struct sieve *sieve, struct outbox *outbox);

/* Frees a little of the litter. Returns false if there was none. */
bool sieves_tidy(struct sieves *all);

static inline bool sieve_is_empty(const struct sieve *sieve)
{
    return outbox_unsent(&sieve->front) == 0 && chain_is_empty(&sieve->kept) && !sieve->gap.count;
}

static inline size_t sieve_pinned(const struct sieve *sieve)
{
    return sieve->kept_bytes + outbox_pinned(&sieve->front);
}

/* The offset in the outbox up to which everything has really been sent, or dropped. */
static inline uint64_t sieve_sent(const struct sieve *sieve, const struct outbox *outbox)
{
    if (!sieve->is_ahead)
        return outbox->sent;
    return sieve->front_end - MIN_OF(sieve->front_end, outbox_unsent(&sieve->front));
}
