/* Moves pages between memory and segment files, in batches, on the workers' threads. A job copies
 * what it needs from its pages, and they stay alive until it is done. */
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/blocks/pages.h"

#define WRITE_MAX_BYTES (4 * MIB)
#define READ_MAX_BYTES (256 * KIB) /* stays in the processor's cache until it is unpacked */

struct transfer {
    struct page *page;
    struct segment *source; /* if the bytes are to be read */
    struct extent from, to;
    uint32_t size;
    char *memory;
};

struct page_job {
    struct job job;
    struct pages *pages;
    struct buffer transfers;

    struct segment *target; /* of a write */
    uint64_t offset;
    bool failed;
    struct error error;
};

static struct page_job *page_job_of(struct job *job)
{
    return CONTAINER_OF(job, struct page_job, job);
}

static struct page_job *page_job_new(struct pages *pages, void (*run)(struct job *),
                                     void (*done)(struct job *))
{
    struct page_job *job = memory_zeroed(sizeof *job);
    job->job = (struct job){.run = run, .done = done};
    job->pages = pages;
    return job;
}

static void add_transfer(struct page_job *job, struct page *page)
{
    struct transfer transfer = {.page = page, .from = page->extent, .size = page->size};
    if (page->extent.segment) {
        transfer.source = segments_find(&job->pages->segments, page->extent.segment);
        transfer.source->users++;
    } else {
        transfer.memory = page->memory + page->begin;
    }
    *BUFFER_PUSH(&job->transfers, struct transfer) = transfer;
}

static struct transfer *transfers_end(const struct page_job *job)
{
    return (struct transfer *)(job->transfers.data + job->transfers.end);
}

/* A block that cannot be read is passed over. Whoever needs it will try again, and be told why. */
static char *read_source(struct page_job *job, struct segment_codec *codec,
                         const struct transfer *transfer)
{
    struct error ignored;
    return segment_read(codec, job->pages->disk, transfer->source->id, transfer->from,
                        transfer->size, &ignored);
}

static void page_job_free(struct page_job *job, enum page_flag flag)
{
    for (struct transfer *at = buffer_begin(&job->transfers); at < transfers_end(job); at++) {
        if (at->source)
            at->source->users--;
        page_end_io(job->pages, at->page, flag);
    }
    buffer_close(&job->transfers);
    free(job);
}

/* Loading. */

/* Grows `span` by a block that touches it on either side. */
static bool extend(struct extent *span, struct extent block)
{
    bool follows = block.offset == span->offset + span->size;
    bool precedes = block.offset + block.size == span->offset;
    if (block.segment != span->segment || !(follows || precedes) ||
        (size_t)span->size + block.size > READ_MAX_BYTES)
        return false;
    span->offset = MIN_OF(span->offset, block.offset);
    span->size += block.size;
    return true;
}

/* The file stays open for the next load, since the kernel reads ahead for each descriptor, and only
 * once it has seen a run of reads. */
static void run_load(struct job *work)
{
    struct page_job *job = page_job_of(work);
    struct segment_codec *codec = &job->pages->reader_codec;
    for (struct transfer *at = buffer_begin(&job->transfers); at < transfers_end(job);) {
        struct extent span = at->from;
        const struct transfer *end = at + 1;
        while (end < transfers_end(job) && extend(&span, end->from))
            end++;
        if (end > at + 1)
            segment_fetch(codec, job->pages->disk, span);
        for (; at < end; at++)
            at->memory = read_source(job, codec, at);
    }
    segment_codec_forget(codec);
}

static void finish_load(struct job *work)
{
    struct page_job *job = page_job_of(work);
    for (struct transfer *at = buffer_begin(&job->transfers); at < transfers_end(job); at++) {
        at->page->load_failed = !at->memory;
        if (at->memory && !at->page->memory)
            page_cache(job->pages, at->page, at->memory);
        else
            free(at->memory);
    }
    job->pages->loads_done++;
    page_job_free(job, PAGE_LOADING);
}

uint64_t page_prefetch(struct pages *pages, struct page *page)
{
    if (!(page->flags & PAGE_LOADING)) {
        *BUFFER_PUSH(&pages->wanted, struct page *) = page;
        pages->loading_bytes += page->size;
    }
    page->flags |= PAGE_LOADING;
    return pages_last_load(pages);
}

static void run_rest(struct job *work)
{
    segment_codec_rest(&page_job_of(work)->pages->reader_codec);
}

static void finish_rest(struct job *work)
{
    free(page_job_of(work));
}

/* A file that is open keeps its space, even once it has been removed. */
static void close_if_dead(struct pages *pages)
{
    const struct segment *segment = segments_find(&pages->segments, pages->last_loaded_segment);
    if (segment && segment->live_bytes)
        return;
    pages->last_loaded_segment = 0;
    worker_submit(pages->reader, &page_job_new(pages, run_rest, finish_rest)->job);
}

void pages_start_loading(struct pages *pages)
{
    size_t count = BUFFER_COUNT(&pages->wanted, struct page *);
    if (count == 0) {
        if (pages->last_loaded_segment)
            close_if_dead(pages);
        return;
    }
    struct page_job *job = page_job_new(pages, run_load, finish_load);
    struct page **wanted = buffer_begin(&pages->wanted);
    for (size_t i = 0; i < count; i++)
        add_transfer(job, wanted[i]);
    pages->last_loaded_segment = wanted[count - 1]->extent.segment;
    buffer_close(&pages->wanted);
    pages->loads_begun++;
    worker_submit(pages->reader, &job->job);
}

/* Writing. */

/* Bytes that are written straight from their page, after the first `at` of the packed ones. */
struct loan {
    size_t at;
    struct slice bytes;
};

/* Returns the size of all that is to be written. */
static size_t pack(struct page_job *job, struct buffer *out, struct buffer *loans)
{
    struct segment_codec *codec = &job->pages->writer_codec;
    size_t lent = 0, most_bytes = SEGMENT_HEADER_BYTES;
    for (struct transfer *at = buffer_begin(&job->transfers); at < transfers_end(job); at++)
        most_bytes += STORED_HEADER_BYTES + at->size;
    buffer_reserve(out, most_bytes);
    if (job->offset == 0)
        segment_pack_header(out, job->target->id);
    for (struct transfer *at = buffer_begin(&job->transfers); at < transfers_end(job); at++) {
        char *bytes = at->source ? read_source(job, codec, at) : at->memory;
        if (!bytes)
            continue;
        size_t before = out->end + lent;
        uint32_t offset = (uint32_t)(job->offset + before);
        struct slice plain =
            segment_pack(codec, out, job->target->id, offset, (struct slice){bytes, at->size});
        if (at->source || plain.size < LARGE_BLOCK_BYTES) {
            buffer_append(out, plain);
        } else {
            *BUFFER_PUSH(loans, struct loan) = (struct loan){out->end, plain};
            lent += plain.size;
        }
        at->to = (struct extent){job->target->number, offset, (uint32_t)(out->end + lent - before)};
        if (at->source)
            free(bytes);
    }
    segment_codec_rest(codec);
    return out->end + lent;
}

static bool write_packed(struct page_job *job, struct disk_file *file, const struct buffer *out,
                         const struct buffer *loans)
{
    const struct loan *loan = buffer_begin(loans);
    size_t count = BUFFER_COUNT(loans, struct loan), done = 0;
    struct iovec *parts = memory_alloc((2 * count + 1) * sizeof *parts);
    for (size_t i = 0; i < count; done = loan[i++].at) {
        parts[2 * i] = (struct iovec){out->data + done, loan[i].at - done};
        parts[2 * i + 1] = (struct iovec){(char *)loan[i].bytes.data, loan[i].bytes.size};
    }
    parts[2 * count] = (struct iovec){out->data + done, out->end - done};
    bool written = job->pages->disk->write(file, job->offset, parts, 2 * count + 1, &job->error);
    free(parts);
    return written;
}

/* Each batch is synced at once. So a checkpoint may name any written page, and the log's syncs
 * never queue behind much. */
static void run_write(struct job *work)
{
    struct page_job *job = page_job_of(work);
    struct disk *disk = job->pages->disk;
    struct error *error = &job->error;
    struct buffer out = {0}, loans = {0};
    size_t size = pack(job, &out, &loans);

    bool is_new = job->offset == 0;
    struct ballast *ballast = job->pages->ballast;
    struct segment_name name = segment_name(job->target->number);
    struct disk_file *file = is_new ? ballast_create(ballast, disk, name.text, error)
                                    : disk->open(disk, name.text, DISK_WRITE, error);
    job->failed = !file || !ballast_reserve(ballast, disk, file, job->offset + size, error) ||
                  !write_packed(job, file, &out, &loans) || !disk->sync(file, error) ||
                  (is_new && !disk->sync_folder(disk, error));
    if (file && job->failed)
        disk->truncate(file, job->offset, &(struct error){0});
    /* Large blocks come back at the disk's full rate, so caching them costs more than it saves. */
    if (!job->failed && size / BUFFER_COUNT(&job->transfers, struct transfer) >= LARGE_BLOCK_BYTES)
        disk->forget(file, job->offset, job->offset + size);
    if (file)
        disk->close(file);
    job->offset += size;
    buffer_close(&loans);
    buffer_close(&out);
}

static void note_written(struct pages *pages, const struct transfer *transfer)
{
    struct page *page = transfer->page;
    if (transfer->source) {
        segments_remove_live(&pages->segments, page->extent);
    } else {
        pages->unwritten_bytes -= page->size;
        pages->cached_bytes += page->size;
        chain_prepend(&pages->cached, &page->link); /* it must not push out what is read ahead */
    }
    page->extent = transfer->to;
    segments_add_live(&pages->segments, page->extent);
    pages->written_bytes += page->size;
}

static void finish_write(struct job *work)
{
    struct page_job *job = page_job_of(work);
    struct pages *pages = job->pages;
    if (job->failed) {
        logger_write(pages->logger, LEVEL_WARNING, "Keeping the backlog in memory for now: %s",
                     job->error.message);
        pages->segments.open = NULL; /* a file whose sync has failed is not synced again */
    } else {
        segment_set_length(&pages->segments, job->target, job->offset);
    }
    for (struct transfer *at = transfers_end(job); at-- > (struct transfer *)job->transfers.data;) {
        if (!job->failed && at->to.segment)
            note_written(pages, at);
        else if (!at->source)
            chain_prepend(&pages->unwritten, &at->page->link);
        else if (!at->to.segment)
            at->source->is_stuck = true;
    }
    job->target->users--;
    pages->is_writing = false;
    pages->write_failed = job->failed;
    page_job_free(job, PAGE_WRITING);
}

void page_relocate(struct pages *pages, struct page *page)
{
    if (pages->is_cramped)
        return;
    if (!(page->flags & PAGE_WRITING))
        *BUFFER_PUSH(&pages->moving, struct page *) = page;
    page->flags |= PAGE_WRITING;
}

void pages_start_writing(struct pages *pages, size_t bytes)
{
    if (chain_is_empty(&pages->unwritten))
        bytes = 0;
    if (pages->is_writing || !pages_can_write(pages) || (!bytes && !buffer_size(&pages->moving)))
        return;
    struct page_job *job = page_job_new(pages, run_write, finish_write);
    size_t limit = MIN_OF(WRITE_MAX_BYTES, pages->segments.file_bytes), taken = 0;
    for (struct link *link;
         taken < MIN_OF(bytes, limit) && (link = chain_shift(&pages->unwritten));) {
        struct page *page = CONTAINER_OF(link, struct page, link);
        page->flags |= PAGE_WRITING;
        add_transfer(job, page);
        taken += page->size;
    }
    while (taken < limit && buffer_size(&pages->moving) > 0) {
        struct page *page = *(struct page **)buffer_begin(&pages->moving);
        buffer_consume(&pages->moving, sizeof page);
        add_transfer(job, page);
        taken += page->size;
    }
    job->target = segments_open(&pages->segments);
    job->target->users++;
    job->offset = job->target->length;
    pages->is_writing = true;
    worker_submit(pages->writer, &job->job);
}
