/* Saves lists and streams, exactly as they are. */
#include "store/blocks/sequence_blocks.h"
#include "store/checkpoint/saver.h"
#include "store/keyspace/policy_changes.h"
#include "store/keyspace/restore_effects.h"
#include "store/keyspace/retention_changes.h"
#include "store/keyspace/value.h"
#include "store/types/stream.h"

static void write_block(struct buffer *out, unsigned place, struct sequence_key key,
                        struct slice bytes)
{
    effect_write(out, &block_effect, (uint64_t[]){place, key.high, key.low}, &bytes);
}

static void write_sealed(struct saver *saver, const struct sealed_block *sealed)
{
    struct pages *pages = &saver->keyspace->backlog.pages;
    struct page *page = sealed->page;
    struct extent extent = page->extent;
    if (!extent.segment)
        return write_block(&saver->out, BLOCK_SEALED, sealed->key,
                           (struct slice){page->memory + page->begin, page->size});
    uint64_t numbers[] = {sealed->count, sealed->framing, sealed->key.high, sealed->key.low,
                          sealed->size,  extent.segment,  extent.offset,    extent.size};
    effect_write(&saver->out, &stored_block_effect, numbers, NULL);
    struct segment *segment = segments_find(&pages->segments, extent.segment);
    segment->in_next_checkpoint = true;
    /* Nothing else ever walks all the pages, so this is where stragglers are found. */
    if (segment_is_sparse(&pages->segments, segment))
        page_relocate(pages, page);
}

/* The cursor is the place in the snapshot's first leaf. */
static bool step_sealed(struct saver *saver, struct remainder *remainder)
{
    size_t until = saver->out.end + SAVE_STEP_BYTES, count;
    for (const struct sealed_block *blocks;
         (blocks = btree_snapshot_peek(&remainder->snapshot, &count));) {
        for (; remainder->cursor < count; remainder->cursor++) {
            if (saver->out.end >= until)
                return true;
            write_sealed(saver, &blocks[remainder->cursor]);
        }
        btree_snapshot_advance(&remainder->snapshot);
        remainder->cursor = 0;
    }
    return false;
}

static void write_end(struct buffer *out, const struct sequence *sequence, enum sequence_end end)
{
    const struct keyed_block *item = &sequence->ends[end];
    if (item->block.count)
        write_block(out, end, item->key, block_frames(&item->block));
}

/* The blocks are written in order, which is how a shard that takes the slot needs them. */
void save_list(struct saver *saver, unsigned database, struct key *key)
{
    struct sequence *sequence = key_sequence(key);
    write_end(&saver->out, sequence, SEQUENCE_HEAD);
    if (sequence->sealed.weight == 0)
        return write_end(&saver->out, sequence, SEQUENCE_TAIL);
    struct remainder remainder = {step_sealed, .snapshot = btree_snapshot(&sequence->sealed)};
    write_end(&remainder.trailer, sequence, SEQUENCE_TAIL);
    saver_continue(saver, database, key, remainder);
}

/* The cursor is the group's number. */
static bool step_pending(struct saver *saver, struct remainder *remainder)
{
    size_t until = saver->out.end + SAVE_STEP_BYTES, count;
    for (const struct pending *entries;
         (entries = btree_snapshot_peek(&remainder->snapshot, &count));) {
        if (saver->out.end >= until)
            return true;
        char packed[PENDING_BATCH * 5 * VARINT_MAX_BYTES], *out = packed;
        for (const struct pending *entry = entries; entry < entries + count; entry++) {
            out = varint_write(varint_write(out, entry->id.ms), entry->id.sequence);
            out = varint_write(out, (uint64_t)entry->delivered_ms);
            out = varint_write(varint_write(out, entry->deliveries), entry->consumer_number);
        }
        effect_write(&saver->out, &pending_effect, &remainder->cursor,
                     &(struct slice){packed, (size_t)(out - packed)});
        btree_snapshot_advance(&remainder->snapshot);
    }
    return false;
}

/* The cursor is the group's number, and below that the place in the snapshot's first leaf. */
static bool step_bodies(struct saver *saver, struct remainder *remainder)
{
    size_t until = saver->out.end + SAVE_STEP_BYTES;
    uint64_t number = remainder->cursor >> 32;
    uint32_t slot = (uint32_t)remainder->cursor;
    struct arena scratch = {0};
    struct stream_id id;
    struct slice fields;
    while (saver->out.end < until &&
           bodies_take_saved(&remainder->snapshot, &slot, &scratch, &id, &fields))
        effect_write(&saver->out, &body_effect, (uint64_t[]){number, id.ms, id.sequence}, &fields);
    arena_close(&scratch);
    remainder->cursor = number << 32 | slot;
    return saver->out.end >= until;
}

static void save_group(struct saver *saver, unsigned database, struct key *key, struct group *group)
{
    uint64_t number = group->member.number;
    effect_write(
        &saver->out, &group_effect,
        (uint64_t[]){number, group->last_id.ms, group->last_id.sequence, group->entries_read},
        &group->member.name);
    struct btree_cursor cursor;
    for (struct consumer *consumer = roster_first(&group->pending.consumers, &cursor); consumer;
         consumer = roster_next(&cursor)) {
        effect_write(&saver->out, &consumer_effect,
                     (uint64_t[]){number, consumer->member.number, (uint64_t)consumer->seen_ms,
                                  (uint64_t)consumer->active_ms},
                     &consumer->member.name);
        if (consumer->is_transient)
            effect_write(&saver->out, &group_transient_effect,
                         (uint64_t[]){number, consumer->member.number}, NULL);
    }
    saver_continue(saver, database, key,
                   (struct remainder){step_pending, .cursor = number,
                                      .snapshot = btree_snapshot(&group->pending.entries)});
    saver_continue(saver, database, key,
                   (struct remainder){step_bodies, .cursor = number << 32,
                                      .snapshot = btree_snapshot(&group->pending.bodies.pieces)});
    if (group->policy)
        policy_write(&saver->out, group);
}

void save_stream(struct saver *saver, unsigned database, struct key *key)
{
    struct stream *stream = key->value;
    uint64_t ids[] = {stream->first_id.ms,       stream->first_id.sequence,
                      stream->last_id.ms,        stream->last_id.sequence,
                      stream->max_deleted_id.ms, stream->max_deleted_id.sequence,
                      stream->max_trimmed_id.ms, stream->max_trimmed_id.sequence};
    effect_write(&saver->out, &stream_ids_effect, ids, NULL);
    effect_write(&saver->out, &stream_counts_effect,
                 (uint64_t[]){stream->entries_added, stream->incarnation}, NULL);
    if (retention_is_set(stream->retention))
        effect_write(&saver->out, &retain_effect,
                     (uint64_t[]){stream->retention.max_age_ms, stream->retention.max_bytes}, NULL);
    save_list(saver, database, key);
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor))
        save_group(saver, database, key, group);
    save_producers(saver, database, key);
}
