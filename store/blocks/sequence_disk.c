/* The parts of a sequence that deal with blocks on disk: reading ahead, and sealing idle ends. */
#include "store/blocks/sequence_place.h"

/* Loading begins when a reader is this near a cold block, and runs this far. */
enum { NEAR_BLOCKS = 16, AHEAD_BLOCKS = 64 };

#define ELEMENT_ALLOWANCE_BYTES ((size_t)32)

static struct sealed_block *step(struct btree_cursor *cursor, bool backward)
{
    return backward ? btree_previous(cursor) : btree_next(cursor);
}

static bool is_absent(const struct page *page)
{
    return !page->memory && !(page->flags & PAGE_LOADING) && !page->unreadable;
}

static void read_ahead(struct pages *pages, struct btree_cursor *cursor, bool backward)
{
    struct sealed_block *at = cursor->item;
    size_t passed = 0, bytes = 0;
    for (; at && !is_absent(at->page); at = step(cursor, backward))
        if (++passed == NEAR_BLOCKS || (bytes += at->size) > NEAR_BLOCKS * BLOCK_BYTES)
            return;
    /* All readers together leave most of the cache alone. */
    size_t share = pages->cache_limit_bytes / 4;
    size_t limit = MIN_OF(AHEAD_BLOCKS * BLOCK_BYTES, share - MIN_OF(share, pages->loading_bytes));
    for (bytes = 0; at && bytes < limit; at = step(cursor, backward)) {
        if (is_absent(at->page))
            page_prefetch(pages, at->page);
        bytes += MAX_OF(at->size, BLOCK_BYTES);
    }
}

/* Where many sequences are drained by turns, the cache would drop the blocks before their use. */
void sequence_read_ahead_from(struct sequence *sequence, enum sequence_end end)
{
    struct pages *pages = pages_of(sequence);
    uint32_t now_kib = (uint32_t)(pages->loaded_bytes / KIB) | 1; /* 0 is for never */
    uint32_t since_kib = now_kib - sequence->crossed_at_kib;
    bool is_quick =
        sequence->crossed_at_kib && since_kib * KIB <= pages->cache_limit_bytes / NEAR_BLOCKS;
    sequence->crossed_at_kib = now_kib;
    struct btree_cursor cursor;
    if (is_quick && backlog_has_cold_blocks(sequence->backlog) &&
        nearest_sealed(sequence, end, &cursor))
        read_ahead(pages, &cursor, end == SEQUENCE_TAIL);
}

/* Leaves `cursor` on the sealed block that holds the first of the range's sealed elements, and
 * returns how many of those there are. */
static uint64_t seek_sealed_part(struct sequence *sequence, uint64_t index, uint64_t count,
                                 struct btree_cursor *cursor)
{
    uint64_t from = MAX_OF(index, sealed_begin(sequence));
    uint64_t to = MIN_OF(index + count, sealed_end(sequence));
    if (from >= to)
        return 0;
    btree_seek_rank(&sequence->sealed, from - sealed_begin(sequence), cursor);
    return to - from;
}

static void survey_block(struct pages *pages, const struct sealed_block *sealed,
                         struct cold_blocks *cold)
{
    cold->last = sealed->page;
    cold->seen_bytes += sealed->size;
    if (sealed->page->memory) {
        page_memory(pages, sealed->page);
        return;
    }
    *BUFFER_PUSH(&cold->pages, struct page *) = sealed->page;
    cold->bytes += sealed->size + sealed->count * ELEMENT_ALLOWANCE_BYTES;
}

void sequence_survey(struct sequence *sequence, uint64_t index, uint64_t count,
                     struct cold_blocks *cold)
{
    struct btree_cursor cursor;
    uint64_t left = seek_sealed_part(sequence, index, count, &cursor);
    if (left > 1) /* count from the first block's first element */
        left += index - MIN_OF(index, sealed_begin(sequence)) - btree_rank(&cursor);
    for (; left > 0 && !cold_blocks_are_too_many(cold); btree_next(&cursor)) {
        const struct sealed_block *sealed = cursor.item;
        if (sealed->page != cold->last)
            survey_block(pages_of(sequence), sealed, cold);
        left -= MIN_OF(left, sealed->count);
    }
}

bool sequence_has_in_memory(struct sequence *sequence, uint64_t index)
{
    struct btree_cursor cursor;
    return index < sequence->length && (!seek_sealed_part(sequence, index, 1, &cursor) ||
                                        ((struct sealed_block *)cursor.item)->page->memory);
}

bool sequence_is_cold_from(struct sequence *sequence, uint64_t index)
{
    struct btree_cursor cursor;
    if (!seek_sealed_part(sequence, index, sequence->length, &cursor))
        return false;
    for (const struct sealed_block *at = cursor.item; at; at = btree_next(&cursor))
        if (!at->page->memory)
            return true;
    return false;
}

uint64_t sequence_count_within(struct sequence *sequence, uint64_t index, size_t bytes)
{
    struct btree_cursor cursor;
    if (seek_sealed_part(sequence, index, sequence->length, &cursor))
        for (size_t passed = ((struct sealed_block *)cursor.item)->size; btree_next(&cursor);
             passed += ((struct sealed_block *)cursor.item)->size)
            if (passed > bytes)
                return sealed_begin(sequence) + btree_rank(&cursor) - index;
    return sequence->length - index;
}

void sequence_read_ahead(struct sequence *sequence, uint64_t index, bool backward)
{
    struct btree_cursor cursor;
    if (backlog_has_cold_blocks(sequence->backlog) && seek_sealed_part(sequence, index, 1, &cursor))
        read_ahead(pages_of(sequence), &cursor, backward);
}

/* The sealed block next to an end, if that end's block fits into it. */
static struct sealed_block *joinable(struct sequence *sequence, enum sequence_end end,
                                     struct btree_cursor *cursor)
{
    const struct block *block = &sequence->ends[end].block;
    struct sealed_block *nearest = block->count ? nearest_sealed(sequence, end, cursor) : NULL;
    return nearest && nearest->size + block_used(block) <= BLOCK_BYTES &&
                   nearest->count + block->count <= BLOCK_MAX_COUNT
               ? nearest
               : NULL;
}

uint64_t sequence_prefetch_joins(struct sequence *sequence)
{
    uint64_t load = 0;
    for (enum sequence_end end = SEQUENCE_HEAD; end <= SEQUENCE_TAIL; end++) {
        struct btree_cursor cursor;
        const struct sealed_block *nearest = joinable(sequence, end, &cursor);
        if (nearest && !nearest->page->memory)
            load = page_prefetch(pages_of(sequence), nearest->page);
    }
    return load;
}

/* Without joining, many slow streams would fill the index with tiny blocks. */
static void seal_end(struct sequence *sequence, enum sequence_end end)
{
    struct btree_cursor cursor;
    const struct sealed_block *nearest = joinable(sequence, end, &cursor);
    struct keyed_block own = sequence->ends[end];
    sequence->ends[end].block = (struct block){0};
    sequence->taken_over[end] = false;
    if (own.block.count == 0)
        return block_close(&own.block);
    if (nearest && nearest->page->memory) {
        struct keyed_block other = unseal(sequence, nearest);
        struct keyed_block *first = end == SEQUENCE_HEAD ? &own : &other;
        block_join(&first->block, end == SEQUENCE_HEAD ? &other.block : &own.block);
        struct sealed_block joined = seal(sequence, *first);
        btree_replace(&cursor, &joined);
    } else {
        seal_at(sequence, end == SEQUENCE_HEAD ? 0 : sealed_end(sequence), own);
    }
    nearest_sealed(sequence, end, &cursor)->page->was_idle_end = true;
}

void sequence_seal_ends(struct sequence *sequence)
{
    seal_end(sequence, SEQUENCE_HEAD);
    seal_end(sequence, SEQUENCE_TAIL);
    sequence_settle_ends(sequence);
}
