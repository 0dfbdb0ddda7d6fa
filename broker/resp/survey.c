#include "broker/resp/survey.h"

#include <stdlib.h>

enum { REMEMBERED_MIN_BYTES = 512 };

struct place {
    const char *frames;
    size_t size, keeps_latest;
};

struct remembered {
    struct survey survey;
    struct blob *blob;      /* so that its address cannot come to mean other frames */
    struct table_node node; /* keyed by struct place */
};

static void add_remnant(struct survey *survey, struct remnant remnant)
{
    struct remnant *last = buffer_begin(&survey->remnants);
    size_t count = BUFFER_COUNT(&survey->remnants, struct remnant);
    if (count > 0 && !last[count - 1].topic.size && !remnant.topic.size && !remnant.gap.count)
        last[count - 1].bytes.size += remnant.bytes.size;
    else
        *BUFFER_PUSH(&survey->remnants, struct remnant) = remnant;
}

/* Returns the gap at the end. */
static struct gap read_frames(struct survey *survey, const struct frame_syntax *syntax,
                              struct slice frames, size_t size, bool keeps_latest)
{
    struct gap gap = {0};
    while (survey->size < size) {
        struct slice rest = slice_skip(frames, survey->size);
        struct frame_reading frame = syntax->read(rest);
        survey->size += frame.size;
        if (frame.may_drop && !keeps_latest) {
            gap_add(&gap, (struct gap){1, rest.data[0]});
            continue;
        }
        add_remnant(survey, (struct remnant){gap,
                                             {rest.data, frame.size},
                                             frame.topic,
                                             frame.topic.size ? table_hash(frame.topic) : 0});
        gap.count = 0;
    }
    return gap;
}

/* Empties the bytes of each message that has a successor. */
static void mark_replaced(struct remnant *remnants, size_t count, struct buffer *scratch)
{
    size_t mask = 1;
    while (mask < 2 * count)
        mask = 2 * mask + 1;
    size_t size = (mask + 1) * sizeof(void *);
    buffer_clear(scratch);
    struct remnant **slots = memset(buffer_extend(scratch, size), 0, size);
    for (struct remnant *at = remnants; at < remnants + count; at++) {
        if (!at->topic.size)
            continue;
        size_t slot = at->topic_hash & mask;
        while (slots[slot] && !slice_equal(slots[slot]->topic, at->topic))
            slot = (slot + 1) & mask;
        if (slots[slot])
            slots[slot]->bytes.size = 0;
        slots[slot] = at;
    }
}

/* The last message is never replaced, so this leaves no gap at the end. */
static void keep_latest(struct survey *survey, struct buffer *scratch)
{
    struct remnant *remnants = buffer_begin(&survey->remnants);
    size_t count = BUFFER_COUNT(&survey->remnants, struct remnant), kept = 0;
    mark_replaced(remnants, count, scratch);
    struct gap gap = {0};
    for (size_t i = 0; i < count; i++) {
        if (!remnants[i].bytes.size) {
            gap_add(&gap, (struct gap){1, remnants[i].bytes.data[0]});
            continue;
        }
        remnants[kept] = remnants[i];
        remnants[kept++].gap = gap;
        gap.count = 0;
    }
    survey->remnants.end = kept * sizeof *remnants;
}

const struct survey *surveys_get(struct surveys *surveys, const struct frame_syntax *syntax,
                                 struct range range, size_t size, bool keeps_latest)
{
    struct slice frames = range_bytes(range);
    struct survey *survey = &surveys->small;
    if (size >= REMEMBERED_MIN_BYTES) {
        struct place place = {frames.data, size, keeps_latest};
        struct slice key = {(const char *)&place, sizeof place};
        struct table_node *node = table_find(&surveys->by_place, key);
        if (node)
            return &CONTAINER_OF(node, struct remembered, node)->survey;
        struct remembered *remembered = TABLE_ENTRY_NEW(struct remembered, node, key);
        remembered->blob = blob_ref(range.blob);
        table_add(&surveys->by_place, &remembered->node);
        survey = &remembered->survey;
    }
    survey->size = 0;
    buffer_clear(&survey->remnants);
    struct gap gap = read_frames(survey, syntax, frames, size, keeps_latest);
    if (keeps_latest)
        keep_latest(survey, &surveys->slots);
    else if (gap.count)
        add_remnant(survey, (struct remnant){.gap = gap});
    return survey;
}

static void forget(struct table_node *node, UNUSED void *context)
{
    struct remembered *remembered = CONTAINER_OF(node, struct remembered, node);
    blob_unref(remembered->blob);
    buffer_close(&remembered->survey.remnants);
    free(remembered);
}

void surveys_forget(struct surveys *surveys)
{
    table_clear(&surveys->by_place, forget, NULL);
    buffer_close(&surveys->small.remnants);
    buffer_close(&surveys->slots);
}
