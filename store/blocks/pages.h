/* A page is the bytes of a sealed block. They never change, and may be in memory, in a segment
 * file, or both:
 *
 *     unwritten --write--> cached <--shed, load--> cold
 *
 * Memory is taken from a page only by pages_shed, so bytes that a command has read stay put. */
#pragma once

#include "store/base/ballast.h"
#include "store/base/logger.h"
#include "store/base/worker.h"
#include "store/blocks/segments.h"

enum page_flag {
    PAGE_LOADING = 1 << 0,
    PAGE_WRITING = 1 << 1, /* or being copied to another segment */
    PAGE_FREED = 1 << 2,   /* it goes once neither of those is under way */
};

struct page {
    struct link link; /* in `unwritten` or `cached`, if in memory and not being written */
    char *memory;     /* NULL when cold */
    uint32_t size;
    struct extent extent; /* segment 0 until it is written */
    uint32_t generation;  /* of the last checkpoint begun before it was made */
    uint16_t begin;       /* of its bytes in `memory` */
    uint8_t flags;
    bool unreadable : 1;   /* a command has been refused for it, and it has not been read since */
    bool load_failed : 1;  /* a prefetch has, and it has not been read since */
    bool was_idle_end : 1; /* sealed with no change to its key, which a checkpoint may yet save */
};

struct pages {
    struct disk *disk; /* NULL to keep all in memory */
    struct ballast *ballast;
    struct logger *logger;
    struct worker *reader, *writer;
    struct segments segments;

    struct chain unwritten; /* oldest first */
    struct chain cached;    /* first to go first */
    size_t count;
    size_t unwritten_bytes, cached_bytes;
    size_t cache_limit_bytes;
    uint64_t loaded_bytes, written_bytes; /* ever */

    uint32_t generation;
    bool retaining;        /* older pages outlive their blocks, for a checkpoint to name */
    struct buffer retired; /* of struct page *: those */

    struct buffer wanted; /* of struct page *: to load next */
    uint64_t loads_begun, loads_done;
    size_t loading_bytes;
    uint32_t last_loaded_segment; /* whose file the reader keeps open; 0 for none */
    struct buffer moving;         /* of struct page *: to copy out of sparse segments */
    bool is_writing;
    bool write_failed; /* the last one; cleared by whoever decides to try again */
    bool is_cramped;   /* the disk has no room to move pages */
    bool is_paused;    /* nor even to write new ones */
    struct segment_codec own_codec, reader_codec, writer_codec;
};

static inline bool pages_can_write(const struct pages *pages)
{
    return !pages->write_failed && !pages->is_paused;
}

void pages_init(struct pages *pages);

/* Every page must have been freed, and the workers drained. */
void pages_close(struct pages *pages);

/* Takes `memory`, in which the page's bytes start at `begin`. */
struct page *page_new(struct pages *pages, char *memory, size_t begin, size_t size);

/* A cold page that a checkpoint names. */
struct page *page_restore(struct pages *pages, struct extent extent, size_t size);

void page_free(struct pages *pages, struct page *page);

/* Brings a cold page into memory, waiting for the disk. */
bool page_load(struct pages *pages, struct page *page, struct error *error);

/* Gives a cold page its bytes. */
void page_cache(struct pages *pages, struct page *page, char *memory);

/* Counts a use of a page that is in memory. The bytes start at `page->begin` of the result. */
char *page_memory(struct pages *pages, struct page *page);

/* Frees a page that is in memory, and returns its memory or a copy for the caller to own. */
char *page_take(struct pages *pages, struct page *page, size_t *begin);

/* What the cache holds, or is about to, beyond its limit. */
static inline size_t pages_surplus_bytes(const struct pages *pages)
{
    size_t bytes = pages->cached_bytes + pages->loading_bytes;
    return bytes - MIN_OF(bytes, pages->cache_limit_bytes);
}

/* Drops cached pages down to the limit, but never the one last read. */
void pages_shed(struct pages *pages);

/* Forgets the pages that wait to be moved, since they keep their segments meanwhile. */
void pages_cancel_relocation(struct pages *pages);

/* While a checkpoint is being taken, pages that existed when it began stay readable. */
void pages_begin_retaining(struct pages *pages);
void pages_end_retaining(struct pages *pages);

/* In page_io.c: the work done off the keyspace thread. */

/* What `loads_done` will have reached once all that has been asked for is loaded. */
static inline uint64_t pages_last_load(const struct pages *pages)
{
    return pages->loads_begun + (buffer_size(&pages->wanted) > 0);
}

/* Asks for a cold page to be loaded, and returns that. */
uint64_t page_prefetch(struct pages *pages, struct page *page);
void pages_start_loading(struct pages *pages);

/* Asks for a written page to be copied to the open segment, if there is room. */
void page_relocate(struct pages *pages, struct page *page);

/* Unless a write is under way, starts one of about `bytes` of the oldest unwritten pages, and of
 * those to relocate. */
void pages_start_writing(struct pages *pages, size_t bytes);

/* For page_io.c. */
void page_end_io(struct pages *pages, struct page *page, enum page_flag flag);
