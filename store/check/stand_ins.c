#include "store/check/stand_ins.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/base/memory.h"
#include "store/check/check.h"
#include "store/check/quote.h"
#include "store/check/sequences.h"
#include "store/keyspace/stream_changes.h"
#include "store/keyspace/value.h"

/* A list's stand-ins have the shape of stream entries too. */
enum { STAND_IN_BYTES = ENTRY_ID_BYTES + STAND_IN_FIELDS_BYTES };

/* No block lies there, so a page that points there is unreadable for certain. */
enum { NOWHERE = 0 };

bool is_stand_in(const struct stand_ins *stand_ins, struct slice element)
{
    return element.size == STAND_IN_BYTES &&
           memcmp(entry_fields(element).data, stand_ins->fields, STAND_IN_FIELDS_BYTES) == 0;
}

/* A stream's get the lowest ids that its entries can have had. A list's just differ. */
static char *make_block(void *context, const struct sealed_block *block, const struct error *error)
{
    struct stand_ins *stand_ins = context;
    if (block->page->extent.offset != NOWHERE) {
        fprintf(stderr, "weir: a block that could be read before no longer can: %s\n",
                error->message);
        _exit(CHECK_IMPOSSIBLE);
    }
    struct stream_id id = {block->key.high, block->key.low};
    if (stream_id_equal(id, STREAM_ID_ZERO))
        id.ms = ++stand_ins->serial;
    char *memory = memory_alloc(block->size);
    for (size_t i = 0; i < block->count; i++, stream_id_increment(&id))
        entry_write(frame_write(memory + i * frame_size(STAND_IN_BYTES), STAND_IN_BYTES), id,
                    (struct slice){stand_ins->fields, STAND_IN_FIELDS_BYTES});
    return memory;
}

void stand_ins_init(struct stand_ins *stand_ins, struct keyspace *keyspace)
{
    *stand_ins = (struct stand_ins){.keyspace = keyspace};
    char tag[16];
    randombytes_buf(tag, sizeof tag);
    fields_pack(stand_ins->fields, (struct slice[]){SLICE(""), {tag, sizeof tag}}, 2);
    keyspace->backlog.unreadable = make_block;
    keyspace->backlog.context = stand_ins;
}

static void free_damaged(struct table_node *node, void *context UNUSED)
{
    free(CONTAINER_OF(node, struct damaged_sequence, node));
}

void stand_ins_close(struct stand_ins *stand_ins)
{
    table_clear(&stand_ins->damaged, free_damaged, NULL);
}

/* A value keeps its address when its key is renamed or moved. */
static struct slice address_of(const struct key *key)
{
    return (struct slice){(const char *)&key->value, sizeof key->value};
}

struct damaged_sequence *stand_ins_find(struct stand_ins *stand_ins, const struct key *key)
{
    struct table_node *node = table_find(&stand_ins->damaged, address_of(key));
    return node ? CONTAINER_OF(node, struct damaged_sequence, node) : NULL;
}

/* The elements are only made when something reads them. */
static void replace_block(struct stand_ins *stand_ins, struct key *key, struct sealed_block *block,
                          uint64_t rank)
{
    struct sequence *sequence = key_sequence(key);
    sequence->bytes += block->count * (uint64_t)STAND_IN_BYTES - (block->size - block->framing);
    block->page->size = block->size = (uint32_t)(block->count * frame_size(STAND_IN_BYTES));
    block->framing = (uint16_t)(block->size - block->count * STAND_IN_BYTES);
    block->page->extent.offset = NOWHERE;
    stand_ins->placed++;
    if (key->type == TYPE_STREAM && rank + sequence->ends[SEQUENCE_HEAD].block.count == 0) {
        struct stream_id first = ((struct stream *)key->value)->first_id;
        block->key = (struct sequence_key){first.ms, first.sequence};
    }
    if (!stand_ins_find(stand_ins, key))
        table_add(&stand_ins->damaged,
                  &TABLE_ENTRY_NEW(struct damaged_sequence, node, address_of(key))->node);
}

static bool is_readable(struct pages *pages, const struct page *page, struct findings *findings)
{
    struct error error;
    uint64_t id = segments_find(&pages->segments, page->extent.segment)->id;
    char *bytes =
        segment_read(&pages->own_codec, pages->disk, id, page->extent, page->size, &error);
    progress_add(findings->progress, page->extent.size);
    if (bytes) {
        free(bytes);
        return true;
    }
    struct segment_name name = segment_name(page->extent.segment);
    if (!error_is_damage(&error) || !findings_is_flawed(findings, name.text))
        findings_add(findings, name.text, &error);
    return false;
}

void stand_ins_place(struct stand_ins *stand_ins, struct findings *findings)
{
    struct pages *pages = &stand_ins->keyspace->backlog.pages;
    progress_begin(findings->progress, "Reading each key's blocks", pages->segments.live_bytes);
    struct buffer keys = sequence_keys(stand_ins->keyspace);
    for (const struct placed_key *at; (at = placed_key_take(&keys));) {
        struct btree_cursor cursor;
        for (struct sealed_block *block = btree_first(&key_sequence(at->key)->sealed, &cursor);
             block; block = btree_next(&cursor))
            if (block->page->extent.segment && !is_readable(pages, block->page, findings))
                replace_block(stand_ins, at->key, block, btree_rank(&cursor));
    }
    segment_codec_rest(&pages->own_codec);
}

/* Stand-ins that lie side by side. */
struct gap {
    uint64_t index, count;
    struct stream_id before, first, last, after; /* for a stream; zero where there is no entry */
};

/* Finds the first at `gap->index` or later. */
static bool find_gap(const struct stand_ins *stand_ins, const struct key *key, struct gap *gap)
{
    struct sequence_cursor cursor;
    gap->count = 0;
    gap->after = STREAM_ID_ZERO;
    for (bool more = sequence_seek(key_sequence(key), gap->index, &cursor); more;
         more = sequence_scan_from(&cursor, SEQUENCE_HEAD)) {
        struct stream_id id = key->type == TYPE_STREAM ? entry_id(cursor.element) : STREAM_ID_ZERO;
        if (is_stand_in(stand_ins, cursor.element)) {
            gap->first = gap->count++ ? gap->first : id;
            gap->last = id;
        } else if (gap->count > 0) {
            gap->after = id;
            break;
        } else {
            gap->before = id;
            gap->index++;
        }
    }
    return gap->count > 0;
}

static void forget_pending(struct group *group, const struct gap *gap)
{
    bool is_last = stream_id_equal(gap->after, STREAM_ID_ZERO);
    struct pending_walk walk;
    struct pending *entry = pending_walk_start(&walk, &group->pending, NULL, gap->first);
    struct btree_cursor first = walk.cursor;
    uint64_t count = 0;
    for (; entry && (is_last || stream_id_before(entry->id, gap->after)); count++)
        entry = pending_walk_next(&walk);
    if (count > 0)
        pending_remove(&group->pending, &first, count);
}

/* Leaves the stream as if the entries had been acknowledged and deleted. */
static void mend_stream(struct stream *stream, const struct gap *gap)
{
    if (gap->index == 0)
        stream->first_id = gap->after;
    if (stream_id_before(stream->max_deleted_id, gap->last))
        stream->max_deleted_id = gap->last;
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor))
        forget_pending(group, gap);
}

static void describe_id(struct buffer *out, const char *relation, struct stream_id id)
{
    if (!stream_id_equal(id, STREAM_ID_ZERO))
        buffer_printf(out, ", %s %" PRIu64 "-%" PRIu64, relation, id.ms, id.sequence);
}

static void remove_from(struct stand_ins *stand_ins, const struct placed_key *at, bool is_inexact,
                        struct findings *findings)
{
    struct key *key = at->key;
    bool is_stream = key->type == TYPE_STREAM;
    struct buffer name = {0}, place = {0};
    buffer_printf(&name, "db ");
    quote_database(&name, at->database->index);
    buffer_printf(&name, " %s ", key_kind(key)->name);
    quote(&name, key_name(key), KEY_QUOTED_BYTES);

    uint64_t removed = 0;
    for (struct gap gap = {0}; find_gap(stand_ins, key, &gap); removed += gap.count) {
        sequence_remove(key_sequence(key), gap.index, gap.count);
        buffer_clear(&place);
        buffer_printf(&place, "from index %" PRIu64, gap.index + removed);
        describe_id(&place, "after", gap.before);
        describe_id(&place, "before", gap.after);
        findings_say(findings, "lost: %.*s: %" PRIu64 " %s, %s", (int)name.end, name.data,
                     gap.count, is_stream ? "entries" : "elements", place.data);
        if (is_stream)
            mend_stream(key->value, &gap);
    }
    if (is_inexact)
        findings_say(findings, "inexact: %.*s: %s", (int)name.end, name.data,
                     is_stream ? "the log names entries that are lost, so groups may get some of "
                                 "their neighbours again"
                               : "an LREM passed over lost elements, so removed ones may be back "
                                 "and later changes misplaced");
    if (is_stream && (removed || is_inexact))
        stream_incarnate(at->database, key);
    key_changed(at->database, key, 0, NULL);
    buffer_close(&name);
    buffer_close(&place);
}

void stand_ins_remove(struct stand_ins *stand_ins, struct findings *findings)
{
    struct buffer keys = sequence_keys(stand_ins->keyspace);
    for (const struct placed_key *at; (at = placed_key_take(&keys));) {
        const struct damaged_sequence *damaged = stand_ins_find(stand_ins, at->key);
        if (damaged)
            remove_from(stand_ins, at, damaged->is_inexact, findings);
    }
}
