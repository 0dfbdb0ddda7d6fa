#include "store/blocks/backlog.h"

#include "store/blocks/sequence.h"

#define INDEX_BYTES_PER_BLOCK (sizeof(struct page) + sizeof(struct sealed_block))

/* However low the limit, writers may get this far ahead of the disk once spilling has begun. */
#define LEAST_LEAD_BYTES (8 * MIB)

enum { PAGES_FREED_PER_STEP = 512, COOLED_PER_STEP = 256 };

void backlog_init(struct backlog *backlog)
{
    *backlog = (struct backlog){.limit_bytes = SIZE_MAX / 4};
    pages_init(&backlog->pages);
    chain_init(&backlog->warm);
    chain_init(&backlog->cooling);
}

void backlog_close(struct backlog *backlog)
{
    while (backlog_reclaim(backlog))
        continue;
    pages_close(&backlog->pages);
}

size_t backlog_memory(const struct backlog *backlog)
{
    const struct pages *pages = &backlog->pages;
    return pages->count * INDEX_BYTES_PER_BLOCK + backlog->end_bytes + pages->unwritten_bytes +
           pages->cached_bytes;
}

static void free_pages(struct pages *pages, struct buffer *queue)
{
    size_t count = MIN_OF(BUFFER_COUNT(queue, struct page *), (size_t)PAGES_FREED_PER_STEP);
    struct page **first = buffer_begin(queue);
    for (size_t i = 0; i < count; i++)
        page_free(pages, first[i]);
    buffer_consume(queue, count * sizeof *first);
}

bool backlog_reclaim(struct backlog *backlog)
{
    struct pages *pages = &backlog->pages;
    if (buffer_size(&backlog->dropped_pages) > 0) {
        free_pages(pages, &backlog->dropped_pages);
    } else if (buffer_size(&backlog->dropped_trees) > 0) {
        struct btree *tree = buffer_begin(&backlog->dropped_trees);
        struct btree_cursor cursor;
        const struct sealed_block *blocks = btree_first(tree, &cursor);
        size_t count = btree_adjacent(&cursor);
        for (size_t i = 0; i < count; i++)
            page_free(pages, blocks[i].page);
        if (!btree_remove(&cursor, count))
            buffer_consume(&backlog->dropped_trees, sizeof *tree);
    } else if (!pages->retaining && buffer_size(&pages->retired) > 0) {
        free_pages(pages, &pages->retired);
    } else {
        return false;
    }
    return true;
}

/* What is left for blocks. The index cannot leave memory, and past some size it outgrows the limit.
 */
static size_t budget(const struct backlog *backlog)
{
    size_t index = backlog->pages.count * INDEX_BYTES_PER_BLOCK, limit = backlog->limit_bytes;
    return limit - MIN_OF(index, limit - limit / 4);
}

static size_t unspilled(const struct backlog *backlog)
{
    return backlog->end_bytes + backlog->pages.unwritten_bytes;
}

size_t backlog_surplus_bytes(const struct backlog *backlog)
{
    const struct pages *pages = &backlog->pages;
    if (!pages->disk || !pages_can_write(pages))
        return pages_surplus_bytes(pages);
    size_t bytes = unspilled(backlog) + pages->cached_bytes + pages->loading_bytes;
    return bytes - MIN_OF(bytes, budget(backlog));
}

static struct sequence *sequence_of(struct link *link)
{
    return CONTAINER_OF(link, struct sequence, link);
}

/* A sequence that has been changed since it was last passed gets a second chance. */
static void cool_ends(struct backlog *backlog, size_t target_bytes)
{
    struct pages *pages = &backlog->pages;
    size_t leaving = 0;
    for (int visited = 0;
         visited < COOLED_PER_STEP && backlog->end_bytes - leaving > target_bytes &&
         !chain_is_empty(&backlog->warm);
         visited++) {
        struct sequence *sequence = sequence_of(chain_shift(&backlog->warm));
        chain_append(sequence->changed ? &backlog->warm : &backlog->cooling, &sequence->link);
        if (!sequence->changed) {
            leaving += sequence->end_bytes;
            backlog->cooling_load =
                MAX_OF(backlog->cooling_load, sequence_prefetch_joins(sequence));
        }
        sequence->changed = false;
    }
    if (pages->loads_done >= backlog->cooling_load)
        while (!chain_is_empty(&backlog->cooling))
            sequence_seal_ends(sequence_of(chain_first(&backlog->cooling)));
}

static bool has_unflushed_page(const struct pages *pages)
{
    struct link *oldest = chain_first(&pages->unwritten);
    return oldest && CONTAINER_OF(oldest, struct page, link)->generation != pages->generation;
}

static void shed_cache(struct backlog *backlog)
{
    size_t room = budget(backlog);
    backlog->pages.cache_limit_bytes = room - MIN_OF(unspilled(backlog), room - room / 8);
    pages_shed(&backlog->pages);
}

void backlog_step(struct backlog *backlog)
{
    struct pages *pages = &backlog->pages;
    if (!pages->disk)
        return;
    size_t room = budget(backlog);
    /* While the last batch waits for its neighbours, no more join it. */
    cool_ends(backlog, chain_is_empty(&backlog->cooling) ? room / 2 : SIZE_MAX);

    if (backlog->flushing &&
        (!pages_can_write(pages) || (!pages->is_writing && !has_unflushed_page(pages))))
        backlog->flushing = false;
    bool crowded = unspilled(backlog) > room - room / 4;
    pages_start_writing(pages, backlog->flushing ? SIZE_MAX : crowded ? room / 8 + 1 : 0);
    pages_start_loading(pages);
    shed_cache(backlog);
}

bool backlog_is_behind(const struct backlog *backlog)
{
    const struct pages *pages = &backlog->pages;
    size_t room = budget(backlog);
    return UNLIKELY(unspilled(backlog) > MAX_OF(room, room - room / 4 + LEAST_LEAD_BYTES)) &&
           pages->disk && pages_can_write(pages);
}

bool backlog_has_work(const struct backlog *backlog)
{
    const struct pages *pages = &backlog->pages;
    bool can_cool = pages->disk && chain_is_empty(&backlog->cooling) &&
                    backlog->end_bytes > budget(backlog) / 2;
    return can_cool || buffer_size(&pages->wanted) > 0 ||
           buffer_size(&backlog->dropped_pages) > 0 || buffer_size(&backlog->dropped_trees) > 0 ||
           (!pages->retaining && buffer_size(&pages->retired) > 0);
}

void backlog_relieve(struct backlog *backlog)
{
    struct pages *pages = &backlog->pages;
    while (backlog_reclaim(backlog))
        continue;
    shed_cache(backlog); /* its limit falls as the index and the unspilled blocks grow */
    while (backlog_is_behind(backlog)) {
        backlog_step(backlog);
        worker_drain(pages->reader);
        worker_drain(pages->writer);
    }
}
