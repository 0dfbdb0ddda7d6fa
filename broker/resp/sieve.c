#include "broker/resp/sieve.h"

#include <stdlib.h>

#include "store/base/memory.h"

/* Less than this is copied, since it would keep a whole chunk of dropped messages alive. */
#define REFERENCED_MIN_BYTES (64 * KIB)
#define LARGE_BYTES (8 * KIB)

enum { ROOM_STEP_BYTES = 32, LITTER_PER_STEP = 256 };

struct kept {
    struct link link;
    struct gap gap; /* before it */
    uint64_t end;   /* its offset in the outbox; only that of a reply matters */
    struct blob *blob;
    struct slice bytes;     /* in the blob or, without one, after the topic */
    size_t room;            /* after the topic */
    struct table_node node; /* keyed by topic, and in `latest`, if it may be replaced */
};

static struct kept *kept_of(struct link *link)
{
    return link ? CONTAINER_OF(link, struct kept, link) : NULL;
}

static size_t own_bytes(const struct kept *kept)
{
    return sizeof *kept + kept->node.key_size + kept->room;
}

static size_t pinned_bytes(const struct kept *kept)
{
    return own_bytes(kept) + (kept->blob ? kept->bytes.size : 0);
}

static void set_bytes(struct sieve *sieve, size_t pinned, size_t own)
{
    struct sieves *all = sieve->all;
    all->keeping_count += (size_t)(pinned > 0) - (sieve->kept_bytes > 0);
    all->kept_bytes += pinned - sieve->kept_bytes;
    atomic_fetch_add_explicit(all->meter, own - sieve->own_bytes, memory_order_relaxed);
    sieve->kept_bytes = pinned;
    sieve->own_bytes = own;
}

static void count_in(struct sieve *sieve, const struct kept *kept)
{
    set_bytes(sieve, sieve->kept_bytes + pinned_bytes(kept), sieve->own_bytes + own_bytes(kept));
}

static void kept_free(struct kept *kept)
{
    if (kept->blob)
        blob_unref(kept->blob);
    free(kept);
}

static void release(struct sieve *sieve, struct kept *kept)
{
    if (kept->node.key_size)
        table_remove(&sieve->latest, &kept->node);
    set_bytes(sieve, sieve->kept_bytes - pinned_bytes(kept), sieve->own_bytes - own_bytes(kept));
    kept_free(kept);
}

static void turn_into_gap(struct sieve *sieve, struct kept *kept)
{
    struct kept *next = kept_of(chain_next(&sieve->kept, &kept->link));
    gap_add(next ? &next->gap : &sieve->gap,
            (struct gap){kept->gap.count + 1, kept->bytes.data[0]});
    link_remove(&kept->link);
}

static struct kept *kept_new(struct sieve *sieve, const struct remnant *remnant, struct blob *blob)
{
    size_t size = remnant->bytes.size;
    bool refers = size >= REFERENCED_MIN_BYTES || (size > LARGE_BYTES && size > blob->capacity / 2);
    size_t room = refers ? 0 : size + ROOM_STEP_BYTES - size % ROOM_STEP_BYTES;
    struct kept *kept = memory_alloc(sizeof *kept + remnant->topic.size + room);
    *kept = (struct kept){
        .blob = refers ? blob_ref(blob) : NULL,
        .bytes = remnant->bytes,
        .room = room,
        .node = {.hash = remnant->topic_hash, .key_size = (uint32_t)remnant->topic.size},
    };
    if (remnant->topic.size) {
        slice_write((char *)(kept + 1), remnant->topic);
        table_add_hashed(&sieve->latest, &kept->node);
    }
    count_in(sieve, kept);
    return kept;
}

/* Returns whether it replaced an earlier message. */
static bool keep(struct sieve *sieve, const struct remnant *remnant, struct blob *blob,
                 uint64_t end)
{
    struct table_node *earlier =
        remnant->topic.size ? table_find_hashed(&sieve->latest, remnant->topic, remnant->topic_hash)
                            : NULL;
    struct kept *kept = earlier ? CONTAINER_OF(earlier, struct kept, node) : NULL;
    size_t size = remnant->bytes.size;
    if (kept)
        turn_into_gap(sieve, kept);
    if (kept && (size > kept->room || size < kept->room / 2)) {
        release(sieve, kept);
        kept = NULL;
    }
    if (!kept)
        kept = kept_new(sieve, remnant, blob);

    kept->bytes = remnant->bytes;
    if (!kept->blob)
        kept->bytes.data = memcpy((char *)(kept + 1) + kept->node.key_size, kept->bytes.data, size);
    kept->end = end;
    kept->gap = sieve->gap;
    sieve->gap.count = 0;
    chain_append(&sieve->kept, &kept->link);
    return earlier != NULL;
}

/* How much of the first range belongs to a frame that is partly sent. */
static size_t rest_of_frame(const struct sieve *sieve, struct range range, size_t sent)
{
    struct slice frames = {range_bytes(range).data - sent, sent + range.size};
    size_t end = 0;
    while (end < sent)
        end += sieve->syntax->read(slice_skip(frames, end)).size;
    return end - sent;
}

uint64_t sieve_sift(struct sieve *sieve, struct outbox *outbox, size_t size, bool keeps_latest)
{
    struct range range;
    outbox_peek(outbox, &range, 1);
    struct slice bytes = range_bytes(range);
    size_t fixed = range.shared ? 0 : range.size;
    if (!sieve->is_ahead) {
        sieve->is_ahead = true;
        sieve->front_end = outbox->sent;
        if (range.shared)
            fixed = rest_of_frame(sieve, range, outbox->first_sent);
    }
    if (fixed) {
        keep(sieve, &(struct remnant){.bytes = {bytes.data, fixed}}, range.blob,
             outbox->sent + fixed);
        outbox_discard(outbox, fixed);
        return 0;
    }

    const struct survey *survey = surveys_get(&sieve->all->surveys, sieve->syntax, range,
                                              MIN_OF(size, bytes.size), keeps_latest);
    const struct remnant *remnants = buffer_begin(&survey->remnants);
    uint64_t dropped = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&survey->remnants, struct remnant); i++) {
        struct slice stays = remnants[i].bytes;
        dropped += remnants[i].gap.count;
        gap_add(&sieve->gap, remnants[i].gap);
        if (stays.size)
            dropped += keep(sieve, &remnants[i], range.blob,
                            outbox->sent + (size_t)(stays.data - bytes.data) + stays.size);
    }
    outbox_discard(outbox, survey->size);
    return dropped;
}

void sieve_drop_kept(struct sieve *sieve)
{
    struct table_node *node = table_random(&sieve->latest, &(struct random){sieve->latest.count});
    struct kept *kept = CONTAINER_OF(node, struct kept, node);
    turn_into_gap(sieve, kept);
    release(sieve, kept);
}

static void send_gap(struct sieve *sieve, struct gap gap)
{
    struct outbox *front = &sieve->front;
    if (gap.count)
        outbox_commit(front,
                      sieve->syntax->write_gap(gap, outbox_reserve(front, GAP_NOTICE_MAX_BYTES)));
}

static void send_kept(struct sieve *sieve, struct kept *kept)
{
    struct outbox *front = &sieve->front;
    send_gap(sieve, kept->gap);
    if (kept->blob)
        outbox_share(front, kept->blob, (char *)kept->bytes.data, kept->bytes.size);
    else
        outbox_commit(front, slice_write(outbox_reserve(front, kept->bytes.size), kept->bytes));
    sieve->front_end = kept->end;
    release(sieve, kept);
}

void sieve_refill(struct sieve *sieve, const struct outbox *outbox, size_t size, bool is_tracked)
{
    if (sieve_is_empty(sieve)) {
        sieve->is_ahead = sieve->is_cut;
        return;
    }
    /* A gap at the end may yet grow, so it is told only when all before it has gone. */
    if (chain_is_empty(&sieve->kept)) {
        send_gap(sieve, sieve->gap);
        sieve->gap.count = 0;
        sieve->front_end = outbox->sent;
        return;
    }
    for (struct kept *kept; (kept = kept_of(chain_shift(&sieve->kept)));) {
        bool may_be_reply = !kept->node.key_size;
        send_kept(sieve, kept);
        if (outbox_unsent(&sieve->front) >= size || (is_tracked && may_be_reply))
            return;
    }
}

bool sieves_tidy(struct sieves *all)
{
    int count = 0;
    for (struct link *link; count < LITTER_PER_STEP && (link = chain_shift(&all->litter)); count++)
        kept_free(kept_of(link));
    return count > 0;
}

static void discard_kept(struct sieve *sieve)
{
    table_clear(&sieve->latest, NULL, NULL);
    chain_splice(&sieve->all->litter, &sieve->kept);
    set_bytes(sieve, 0, 0);
    sieve->gap.count = 0;
    sieves_tidy(sieve->all);
}

void sieve_cut(struct sieve *sieve, struct outbox *outbox)
{
    /* A reply may be kept in parts, so the next sure boundary is a message or a gap. */
    struct chain spared;
    chain_init(&spared);
    for (struct kept *kept;
         (kept = kept_of(chain_first(&sieve->kept))) && !kept->gap.count && !kept->node.key_size;)
        chain_append(&spared, chain_shift(&sieve->kept));
    sieve->is_cut = !chain_is_empty(&sieve->kept) || sieve->gap.count;
    discard_kept(sieve);
    chain_splice(&sieve->kept, &spared);
    chain_each (link, &sieve->kept)
        count_in(sieve, kept_of(link));
    if (sieve->is_cut)
        outbox_truncate(outbox, outbox->sent);
    else
        outbox_cut(outbox);
}

void sieve_init(struct sieve *sieve, struct sieves *all, const struct frame_syntax *syntax)
{
    *sieve = (struct sieve){.all = all, .syntax = syntax, .front.meter = all->meter};
    chain_init(&sieve->kept);
}

void sieve_close(struct sieve *sieve)
{
    sieve->front_end = sieve_sent(sieve, &sieve->front);
    outbox_close(&sieve->front);
    discard_kept(sieve);
}
