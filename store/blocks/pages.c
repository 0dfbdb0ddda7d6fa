#include "store/blocks/pages.h"

#include <assert.h>
#include <stdlib.h>

#include "store/base/memory.h"

static_assert(sizeof(struct page) == 48, "there is one for every 14 KiB of backlog");

void pages_init(struct pages *pages)
{
    *pages = (struct pages){.cache_limit_bytes = SIZE_MAX};
    segments_init(&pages->segments);
    chain_init(&pages->unwritten);
    chain_init(&pages->cached);
}

static void abandon_io(struct pages *pages, struct buffer *queue, enum page_flag flag)
{
    struct page **queued = buffer_begin(queue);
    for (size_t i = 0; i < BUFFER_COUNT(queue, struct page *); i++)
        page_end_io(pages, queued[i], flag);
    buffer_close(queue);
}

void pages_cancel_relocation(struct pages *pages)
{
    abandon_io(pages, &pages->moving, PAGE_WRITING);
}

void pages_close(struct pages *pages)
{
    abandon_io(pages, &pages->wanted, PAGE_LOADING);
    pages_cancel_relocation(pages);
    assert(pages->count == 0);
    segments_close(&pages->segments);
    segment_codec_close(&pages->own_codec);
    segment_codec_close(&pages->reader_codec);
    segment_codec_close(&pages->writer_codec);
}

static struct page *allocate(struct pages *pages, size_t size)
{
    struct page *page = memory_alloc(sizeof *page);
    *page = (struct page){.size = (uint32_t)size, .generation = pages->generation};
    pages->count++;
    return page;
}

struct page *page_new(struct pages *pages, char *memory, size_t begin, size_t size)
{
    if (begin > UINT16_MAX) {
        memmove(memory, memory + begin, size);
        begin = 0;
    }
    struct page *page = allocate(pages, size);
    page->memory = memory;
    page->begin = (uint16_t)begin;
    chain_append(&pages->unwritten, &page->link);
    pages->unwritten_bytes += size;
    return page;
}

struct page *page_restore(struct pages *pages, struct extent extent, size_t size)
{
    struct page *page = allocate(pages, size);
    page->extent = extent;
    segments_restore(&pages->segments, extent.segment);
    segments_add_live(&pages->segments, extent);
    return page;
}

/* Returns the memory, which the page no longer has. */
static char *let_go_of_memory(struct pages *pages, struct page *page)
{
    char *memory = page->memory;
    if (memory)
        *(page->extent.segment ? &pages->cached_bytes : &pages->unwritten_bytes) -= page->size;
    link_remove(&page->link);
    page->memory = NULL;
    page->begin = 0;
    return memory;
}

static bool is_retained(const struct pages *pages, const struct page *page)
{
    return pages->retaining && (page->generation != pages->generation || page->was_idle_end);
}

void page_free(struct pages *pages, struct page *page)
{
    if (is_retained(pages, page)) {
        *BUFFER_PUSH(&pages->retired, struct page *) = page;
        return;
    }
    page->flags |= PAGE_FREED;
    if (page->flags != PAGE_FREED)
        return;
    free(let_go_of_memory(pages, page));
    if (page->extent.segment)
        segments_remove_live(&pages->segments, page->extent);
    pages->count--;
    free(page);
}

void page_end_io(struct pages *pages, struct page *page, enum page_flag flag)
{
    if (flag == PAGE_LOADING)
        pages->loading_bytes -= page->size;
    page->flags &= ~flag;
    if (page->flags == PAGE_FREED) {
        page->generation = pages->generation; /* no checkpoint under way has seen it */
        page->was_idle_end = false;
        page_free(pages, page);
    }
}

void page_cache(struct pages *pages, struct page *page, char *memory)
{
    page->memory = memory;
    page->unreadable = page->load_failed = false;
    chain_append(&pages->cached, &page->link);
    pages->cached_bytes += page->size;
    pages->loaded_bytes += page->size;
}

bool page_load(struct pages *pages, struct page *page, struct error *error)
{
    uint64_t id = segments_find(&pages->segments, page->extent.segment)->id;
    char *memory =
        segment_read(&pages->own_codec, pages->disk, id, page->extent, page->size, error);
    segment_codec_rest(&pages->own_codec);
    if (memory)
        page_cache(pages, page, memory);
    return memory != NULL;
}

char *page_memory(struct pages *pages, struct page *page)
{
    if (page->extent.segment) {
        link_remove(&page->link);
        chain_append(&pages->cached, &page->link);
    }
    return page->memory;
}

char *page_take(struct pages *pages, struct page *page, size_t *begin)
{
    char *memory = page->memory;
    *begin = page->begin;
    bool still_needed = (page->flags & PAGE_WRITING) || is_retained(pages, page);
    if (still_needed && !page->extent.segment) {
        memory = memcpy(memory_alloc(page->size), memory + page->begin, page->size);
        *begin = 0;
    } else {
        let_go_of_memory(pages, page);
    }
    page_free(pages, page);
    return memory;
}

void pages_shed(struct pages *pages)
{
    while (pages->cached_bytes > pages->cache_limit_bytes) {
        struct link *first = chain_first(&pages->cached);
        if (!chain_next(&pages->cached, first))
            return;
        free(let_go_of_memory(pages, CONTAINER_OF(first, struct page, link)));
    }
}

void pages_begin_retaining(struct pages *pages)
{
    pages->generation++;
    pages->retaining = true;
}

void pages_end_retaining(struct pages *pages)
{
    pages->retaining = false;
}
