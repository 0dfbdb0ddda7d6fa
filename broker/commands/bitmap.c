/* The commands that treat a string as bits. BITFIELD is in bitfield.c. */
#include "broker/commands/bitmap.h"

#include "broker/commands/commands.h"
#include "broker/core/growth.h"
#include "store/base/number.h"
#include "store/keyspace/string_recipes.h"

bool call_bit_offset(struct call *call, struct slice text, unsigned unit_bits, uint64_t *offset)
{
    int64_t units;
    return (number_parse(text, &units) && !__builtin_mul_overflow(units, unit_bits, offset) &&
            *offset / 8 < string_limit_bytes(call)) ||
           refuse(call, ERR_BIT_OFFSET);
}

void bitmap_store(struct database *database, struct key *key, struct bitmap_field field,
                  uint64_t value)
{
    struct bitmap_patch patch = bitmap_patch_for(string_of(key), field, value);
    string_write(database, key, patch.offset, (struct slice){patch.bytes, patch.size});
}

static void getbit(struct call *call)
{
    struct bitmap_field field = {.width = 1};
    struct key *key;
    if (call_bit_offset(call, call->argv[2], 1, &field.offset) &&
        call_find(call, 1, TYPE_STRING, &key))
        reply_integer(call, (int64_t)bitmap_read(string_of(key), field));
}

static void setbit(struct call *call)
{
    struct bitmap_field field = {.width = 1};
    int64_t bit;
    struct key *key;
    if (!call_bit_offset(call, call->argv[2], 1, &field.offset) ||
        !call_integer_in(call, 3, 0, 1, &bit, "ERR bit is not an integer or out of range") ||
        !call_find(call, 1, TYPE_STRING, &key) ||
        !call_may_grow_string(call, bitmap_size_for(field)))
        return;
    int64_t old = (int64_t)bitmap_read(string_of(key), field);
    if (bit != old || bitmap_size_for(field) > string_of(key).size) {
        key = string_or_new(call, key);
        bitmap_store(call->database, key, field, (uint64_t)bit);
        key_changed(call->database, key, EVENT_STRING, "setbit");
    }
    reply_integer(call, old);
}

/* BYTE or BIT, if the argument is there. */
static bool read_unit(struct call *call, size_t index, unsigned *in_bits)
{
    static const char *const units[] = {"byte", "bit"};
    *in_bits = false;
    return index >= call->argc || call_either(call, index, units, in_bits);
}

static struct span bits_within(struct index_range range, bool in_bits, struct slice bytes)
{
    if (in_bits)
        return string_range_within(range, bytes.size * 8);
    struct span span = string_range_within(range, bytes.size);
    return (struct span){span.first * 8, span.count * 8};
}

static void bitcount(struct call *call)
{
    if (call->argc == 3 || call->argc > 5) {
        reply_error(call, ERR_SYNTAX);
        return;
    }
    struct index_range range = {0, -1};
    unsigned in_bits;
    struct key *key;
    if ((call->argc > 2 && !call_index_range(call, 2, &range)) || !read_unit(call, 4, &in_bits) ||
        !call_find(call, 1, TYPE_STRING, &key))
        return;
    struct span bits = bits_within(range, in_bits, string_of(key));
    reply_integer(call, (int64_t)bitmap_count_ones(string_of(key), bits.first, bits.count));
}

static bool read_sought_bit(struct call *call, int64_t *bit)
{
    if (!call_integer(call, 2, bit, NULL))
        return false;
    if (*bit != 0 && *bit != 1)
        return refuse(call, "ERR The bit argument must be 1 or 0.");
    return call->argc <= 6 || refuse(call, ERR_SYNTAX);
}

static void bitpos(struct call *call)
{
    bool has_stop = call->argc > 4;
    int64_t bit;
    struct index_range range = {0, -1};
    unsigned in_bits;
    struct key *key;
    if (!read_sought_bit(call, &bit) ||
        (call->argc > 3 && !call_integer(call, 3, &range.start, NULL)) ||
        !read_unit(call, 5, &in_bits) || (has_stop && !call_integer(call, 4, &range.stop, NULL)) ||
        !call_find(call, 1, TYPE_STRING, &key))
        return;

    /* BITPOS alone clamps both ends to the string before it compares them. */
    struct slice bytes = string_of(key);
    range.stop = MAX_OF(range.stop, -(int64_t)bytes.size * (in_bits ? 8 : 1));
    range.start = MAX_OF(range.start, -(int64_t)bytes.size * (in_bits ? 8 : 1));
    struct span bits = bits_within(range, in_bits, bytes);
    uint64_t position;
    if (bitmap_find(bytes, bits.first, bits.count, bit, &position))
        reply_integer(call, (int64_t)position);
    else if (bit == 0 && (!key || (bits.count && !has_stop)))
        reply_integer(call, (int64_t)bytes.size * 8); /* the first of the zeroes past the end */
    else
        reply_integer(call, -1);
}

static bool read_operation(struct call *call, enum bitmap_operation *operation)
{
    static const char *const names[] = {
        [BITMAP_AND] = "and", [BITMAP_OR] = "or", [BITMAP_XOR] = "xor", [BITMAP_NOT] = "not"};
    for (*operation = 0; *operation < COUNT_OF(names); ++*operation)
        if (slice_is(call->argv[1], names[*operation]))
            return *operation != BITMAP_NOT || call->argc == 4 ||
                   refuse(call, "ERR BITOP NOT must be called with a single source key.");
    return refuse(call, ERR_SYNTAX);
}

static void bitop(struct call *call)
{
    enum bitmap_operation operation;
    if (!read_operation(call, &operation))
        return;
    struct string_sources sources = {.count = call->argc - 3};
    sources.keys = arena_alloc(call->scratch, sources.count * sizeof(struct key *));
    for (size_t i = 0; i < sources.count; i++)
        if (!string_find_source(call, 3 + i, &sources.keys[i]))
            return;

    size_t size = sources_longest_bytes(sources);
    struct key *key = call_lookup(call, call->argv[2]);
    if (size) {
        key = string_put_combined(call->database, key, call->argv[2], operation, sources);
        key_changed(call->database, key, EVENT_STRING, "set");
    } else if (key) {
        key_delete(call->database, key, EVENT_GENERIC, "del");
    }
    reply_integer(call, (int64_t)size);
}

enum { ADDS = COMMAND_WRITE | COMMAND_GROWS };

const struct command bitmap_commands[] = {
    {"getbit", getbit, 3, COMMAND_READONLY | COMMAND_FAST, CATEGORY_BITMAP, KEYS_BETWEEN(1, 1),
     .syntax = "key offset", .summary = "Reads one bit of a string; those past its end are 0."},
    {"setbit", setbit, 4, ADDS, CATEGORY_BITMAP, KEYS_BETWEEN(1, 1), .syntax = "key offset 0|1",
     .summary = "Writes one bit of a string, and returns what it was."},
    {"bitcount", bitcount, -2, COMMAND_READONLY, CATEGORY_BITMAP, KEYS_BETWEEN(1, 1),
     .syntax = "key [start end [BYTE|BIT]]", .summary = "Counts the bits that are 1."},
    {"bitpos", bitpos, -3, COMMAND_READONLY, CATEGORY_BITMAP, KEYS_BETWEEN(1, 1),
     .syntax = "key 0|1 [start [end [BYTE|BIT]]]", .summary = "Finds the first 0 or the first 1."},
    {"bitop", bitop, -4, ADDS | COMMAND_COPIES, CATEGORY_BITMAP, KEYS_BETWEEN(2, -1),
     .syntax = "AND|OR|XOR|NOT destination key [key ...]",
     .summary = "Combines strings bit by bit, and stores the result."},
    {0},
};
