#include "store/extract_sieve.h"

#include <stdlib.h>

#include "store/blocks/sequence.h"
#include "store/keyspace/key_effects.h"
#include "store/keyspace/lease_clock.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/restore_effects.h"
#include "store/keyspace/schedule_changes.h"

/* Of the blocks that are fetched in one read. */
enum { RUN_BLOCKS = 64, RUN_BYTES = 128 * 1024 };

/* The taker applies a batch in one step, and its time follows the effects more than their bytes. */
enum { EFFECT_COST_BYTES = 128 };

struct taken {
    const struct effect *effect;
    struct operands operands;
    struct slice bytes;
};

struct stored_block {
    struct sequence_key key;
    size_t size;
    struct extent extent;
};

void extract_sieve_init(struct extract_sieve *sieve, struct disk *disk,
                        const struct slot_set *slots, int64_t lease_offset_ms)
{
    *sieve =
        (struct extract_sieve){.slots = *slots, .lease_offset_ms = lease_offset_ms, .disk = disk};
    replay_init(&sieve->replay, NULL);
}

void extract_sieve_close(struct extract_sieve *sieve)
{
    buffer_close(&sieve->segments);
    segment_codec_close(&sieve->codec);
}

static bool take(const struct extract_sieve *sieve, struct slice *input, struct taken *taken,
                 struct error *error)
{
    const char *begin = input->data;
    if (!replay_take_effect(&sieve->replay, input, &taken->effect, &taken->operands, error))
        return false;
    taken->bytes = (struct slice){begin, (size_t)(input->data - begin)};
    return true;
}

static bool peek(const struct extract_sieve *sieve, struct taken *next)
{
    struct slice input = sieve->input;
    struct error ignored; /* it is reported when the effect's turn comes */
    return input.size > 0 && take(sieve, &input, next, &ignored);
}

static bool is_moving(const struct extract_sieve *sieve, uint64_t database, struct slice name)
{
    return values_index_of(database) == 0 && slot_set_has(&sieve->slots, slot_of(name));
}

static bool refuse(const struct taken *taken, struct error *error)
{
    return error_set(error, "effect '%s' cannot be carried to another shard", taken->effect->name);
}

static void write_changed(struct buffer *out, const struct taken *taken)
{
    effect_write(out, taken->effect, taken->operands.numbers, taken->operands.strings);
}

static void write_name(struct extract_sieve *sieve, struct buffer *out)
{
    if (!sieve->is_named)
        effect_write(out, &select_effect, (uint64_t[]){STAGED_INDEX + sieve->database},
                     &sieve->name);
    sieve->is_named = true;
}

/* Blocks. */

static struct stored_block stored_block_of(const struct taken *taken)
{
    const uint64_t *numbers = taken->operands.numbers;
    return (struct stored_block){
        {numbers[2], numbers[3]},
        numbers[4],
        {(uint32_t)numbers[5], (uint32_t)numbers[6], (uint32_t)numbers[7]}};
}

/* Adds the blocks that follow in the input and touch it in the file, and returns their span. */
static struct extent take_run(struct extract_sieve *sieve, struct stored_block *run, size_t *count)
{
    struct extent span = run[0].extent;
    size_t bytes = run[0].size;
    struct taken next;
    while (*count < RUN_BLOCKS && bytes < RUN_BYTES && peek(sieve, &next) &&
           next.effect == &stored_block_effect) {
        struct stored_block block = stored_block_of(&next);
        uint32_t low = MIN_OF(span.offset, block.extent.offset);
        uint32_t high = MAX_OF(span.offset + span.size, block.extent.offset + block.extent.size);
        if (block.extent.segment != span.segment || high - low != span.size + block.extent.size)
            break;
        span = (struct extent){span.segment, low, high - low};
        run[(*count)++] = block;
        bytes += block.size;
        sieve->input = slice_skip(sieve->input, next.bytes.size);
    }
    return span;
}

static int compare_segment(const void *number, const void *segment)
{
    uint32_t wanted = *(const uint32_t *)number, found = ((const struct segment *)segment)->number;
    return (wanted > found) - (wanted < found);
}

static bool write_stored_blocks(struct extract_sieve *sieve, const struct taken *first,
                                struct buffer *out, struct error *error)
{
    struct stored_block run[RUN_BLOCKS];
    size_t count = 1;
    run[0] = stored_block_of(first);
    struct extent span = take_run(sieve, run, &count);
    const struct segment *segment =
        bsearch(&span.segment, buffer_slice(&sieve->segments).data,
                BUFFER_COUNT(&sieve->segments, struct segment), sizeof *segment, compare_segment);
    if (!segment)
        return error_set(error, "%s is not known", segment_name(span.segment).text);
    segment_fetch(&sieve->codec, sieve->disk, span);
    for (const struct stored_block *block = run; block < run + count; block++) {
        char *bytes = segment_read(&sieve->codec, sieve->disk, segment->id, block->extent,
                                   block->size, error);
        if (!bytes)
            return false;
        effect_write(out, &block_effect,
                     (uint64_t[]){BLOCK_SEALED, block->key.high, block->key.low},
                     &(struct slice){bytes, block->size});
        free(bytes);
    }
    return true;
}

/* Effects on a key. */

static bool sift_rename(struct extract_sieve *sieve, struct taken *taken, struct buffer *out,
                        struct error *error)
{
    struct slice name = taken->operands.strings[0];
    bool arrives = is_moving(sieve, taken->operands.numbers[0], name);
    if (!arrives && !sieve->is_kept)
        return true;
    if (!arrives || !sieve->is_kept || slot_of(name) != slot_of(sieve->name))
        return error_set(error, "a key was renamed from one slot to another");
    write_name(sieve, out);
    taken->operands.numbers[0] = STAGED_INDEX;
    write_changed(out, taken);
    return true;
}

static bool sift_on_key(struct extract_sieve *sieve, struct taken *taken, struct buffer *out,
                        struct error *error)
{
    const struct effect *effect = taken->effect;
    if (effect == &move_effect)
        return sift_rename(sieve, taken, out, error);
    if (!sieve->is_kept)
        return true;
    if (effect->flags & EFFECT_RECIPE)
        return refuse(taken, error);
    write_name(sieve, out);
    if (effect == &stored_block_effect)
        return write_stored_blocks(sieve, taken, out, error);
    if (effect == &schedule_lease_effect || effect == &schedule_renew_effect) {
        int64_t due = (int64_t)taken->operands.numbers[1] + sieve->lease_offset_ms;
        taken->operands.numbers[1] = (uint64_t)MIN_OF(MAX_OF(due, 0), PARCEL_MAX_DUE);
        write_changed(out, taken);
    } else {
        buffer_append(out, taken->bytes);
    }
    return true;
}

/* Effects on a database. */

static void sift_naming(struct extract_sieve *sieve, struct taken *taken, struct buffer *out)
{
    sieve->database = taken->operands.numbers[0];
    sieve->name = taken->operands.strings[0];
    sieve->is_kept = is_moving(sieve, sieve->database, sieve->name);
    sieve->is_named = sieve->is_kept && taken->effect == &create_effect;
    taken->operands.numbers[0] += STAGED_INDEX;
    if (sieve->is_named)
        write_changed(out, taken);
}

/* The taker must not issue a serial that a client here still holds. Later ones come in parcels. */
static void sift_reading(struct extract_sieve *sieve, const struct taken *taken, struct buffer *out)
{
    if (!sieve->has_sent_serial)
        effect_write(out, &lease_clock_effect,
                     (uint64_t[]){STAGED_INDEX, 0, taken->operands.numbers[2]}, NULL);
    sieve->has_sent_serial = true;
}

static bool sift_on_database(struct extract_sieve *sieve, struct taken *taken, struct buffer *out,
                             struct error *error)
{
    const struct effect *effect = taken->effect;
    const uint64_t *numbers = taken->operands.numbers;
    sieve->is_kept = false;
    if (effect == &select_effect || effect == &create_effect)
        sift_naming(sieve, taken, out);
    else if (effect == &flush_effect && numbers[0] == 0)
        effect_write(out, effect, (uint64_t[]){STAGED_INDEX}, NULL);
    else if (effect == &lease_clock_effect)
        sift_reading(sieve, taken, out);
    else if (effect == &swap_effect)
        return (numbers[0] != 0 && numbers[1] != 0) || refuse(taken, error);
    else if (effect == &ledger_adopt_effect || effect == &ledger_adopt_key_effect ||
             effect == &ledger_purge_effect)
        return (numbers[1] < SLOT_COUNT && !slot_set_has(&sieve->slots, (unsigned)numbers[1])) ||
               refuse(taken, error);
    return true;
}

bool extract_sieve_run(struct extract_sieve *sieve, struct buffer *out, size_t *budget_bytes,
                       struct error *error)
{
    sieve->is_named = false;
    while (sieve->input.size > 0 && *budget_bytes > 0) {
        size_t before = buffer_size(out);
        struct taken taken;
        if (!take(sieve, &sieve->input, &taken, error) ||
            !(taken.effect->flags & EFFECT_ON_DATABASE ? sift_on_database
                                                       : sift_on_key)(sieve, &taken, out, error))
            return false;
        if (buffer_size(out) > before)
            *budget_bytes -= MIN_OF(*budget_bytes, buffer_size(out) - before + EFFECT_COST_BYTES);
    }
    return true;
}
