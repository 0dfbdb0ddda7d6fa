/* BITFIELD: integers of any width, at any bit of a string. */
#include "broker/commands/bitmap.h"
#include "broker/commands/commands.h"
#include "broker/core/growth.h"
#include "store/base/number.h"

enum action { ACTION_GET, ACTION_SET, ACTION_INCRBY };
enum overflow { OVERFLOW_WRAP, OVERFLOW_SATURATE, OVERFLOW_FAIL };

struct step {
    enum action action;
    enum overflow overflow;
    struct bitmap_field field;
    bool is_signed;
    int64_t operand;
};

struct plan {
    struct step *steps;
    size_t count;
    size_t size_needed; /* by the steps that write; 0 if none does */
};

static bool read_overflow(struct call *call, size_t index, enum overflow *overflow)
{
    if (slice_is(call->argv[index], "wrap"))
        *overflow = OVERFLOW_WRAP;
    else if (slice_is(call->argv[index], "sat"))
        *overflow = OVERFLOW_SATURATE;
    else if (slice_is(call->argv[index], "fail"))
        *overflow = OVERFLOW_FAIL;
    else
        return refuse(call, "ERR Invalid OVERFLOW type specified");
    return true;
}

static bool read_action(struct call *call, size_t index, enum action *action)
{
    size_t following = call->argc - index - 1;
    if (slice_is(call->argv[index], "get") && following >= 2)
        *action = ACTION_GET;
    else if (slice_is(call->argv[index], "set") && following >= 3)
        *action = ACTION_SET;
    else if (slice_is(call->argv[index], "incrby") && following >= 3)
        *action = ACTION_INCRBY;
    else
        return refuse(call, ERR_SYNTAX);
    return true;
}

static bool starts_with(struct slice text, char letter)
{
    return text.size > 0 && text.data[0] == letter;
}

/* A type such as "i8" or "u4", and an offset in bits or, after "#", in fields of that type. */
static bool read_field(struct call *call, size_t index, struct step *step)
{
    struct slice type = call->argv[index], offset = call->argv[index + 1];
    int64_t width;
    step->is_signed = starts_with(type, 'i');
    if (!(step->is_signed || starts_with(type, 'u')) ||
        !number_parse(slice_skip(type, 1), &width) || width < 1 || width > 63 + step->is_signed)
        return refuse(call, "ERR Invalid bitfield type. Use something like i16 u8. Note that "
                            "u64 is not supported but i64 is.");
    step->field.width = (unsigned)width;
    bool in_fields = starts_with(offset, '#');
    return call_bit_offset(call, slice_skip(offset, in_fields), in_fields ? step->field.width : 1,
                           &step->field.offset);
}

static bool read_plan(struct call *call, struct plan *plan)
{
    *plan =
        (struct plan){.steps = arena_alloc(call->scratch, call->argc / 3 * sizeof(struct step))};
    struct step step = {.overflow = OVERFLOW_WRAP};
    for (size_t i = 2; i < call->argc;) {
        if (slice_is(call->argv[i], "overflow") && i + 1 < call->argc) {
            if (!read_overflow(call, i + 1, &step.overflow))
                return false;
            i += 2;
            continue;
        }
        if (!read_action(call, i, &step.action) || !read_field(call, i + 1, &step))
            return false;
        i += 3;
        if (step.action != ACTION_GET) {
            if (!call_integer(call, i++, &step.operand, NULL))
                return false;
            plan->size_needed = MAX_OF(plan->size_needed, bitmap_size_for(step.field));
        }
        plan->steps[plan->count++] = step;
    }
    if (plan->size_needed > string_limit_bytes(call))
        return refuse(call, ERR_BIT_OFFSET);
    return call_may_grow_string(call, plan->size_needed);
}

/* The low bits of `bits`, as the step's type reads them. */
static int64_t typed(const struct step *step, uint64_t bits)
{
    unsigned spare = 64 - step->field.width;
    return step->is_signed ? (int64_t)(bits << spare) >> spare : (int64_t)(bits << spare >> spare);
}

/* Returns false if the new value overflows and the step is to fail. */
static bool next_value(const struct step *step, int64_t old, int64_t *value)
{
    __int128_t most = ((__int128_t)1 << (step->field.width - step->is_signed)) - 1;
    __int128_t least = step->is_signed ? -most - 1 : 0;
    __int128_t exact = step->operand;
    if (step->action == ACTION_INCRBY)
        exact += old;
    else if (!step->is_signed)
        exact = (uint64_t)step->operand; /* so a negative value saturates upwards, as in Redis */

    bool fits = exact >= least && exact <= most;
    if (!fits && step->overflow == OVERFLOW_SATURATE)
        exact = exact < least ? least : most;
    *value = typed(step, (uint64_t)exact);
    return fits || step->overflow != OVERFLOW_FAIL;
}

static void run_plan(struct call *call, struct key *key, const struct plan *plan)
{
    /* The string grows even if the step that needs the room then fails. */
    bool grows = plan->size_needed > string_of(key).size, changed = false;
    if (grows) {
        key = string_or_new(call, key);
        string_write(call->database, key, plan->size_needed, SLICE(""));
    }
    reply_array(call, plan->count);
    for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
        int64_t old = typed(step, bitmap_read(string_of(key), step->field)), value;
        if (step->action == ACTION_GET) {
            reply_integer(call, old);
        } else if (next_value(step, old, &value)) {
            if (value != old)
                bitmap_store(call->database, key, step->field, (uint64_t)value);
            changed |= grows || value != old;
            reply_integer(call, step->action == ACTION_SET ? old : value);
        } else {
            reply_null(call);
        }
    }
    if (changed)
        key_changed(call->database, key, EVENT_STRING, "setbit");
}

static void bitfield(struct call *call)
{
    struct plan plan;
    struct key *key;
    if (!read_plan(call, &plan))
        return;
    if (plan.size_needed ? call_find(call, 1, TYPE_STRING, &key)
                         : string_find_source(call, 1, &key))
        run_plan(call, key, &plan);
}

static void bitfield_ro(struct call *call)
{
    struct plan plan;
    struct key *key;
    if (!read_plan(call, &plan))
        return;
    if (plan.size_needed)
        reply_error(call, "ERR BITFIELD_RO only supports the GET subcommand");
    else if (call_find(call, 1, TYPE_STRING, &key))
        run_plan(call, key, &plan);
}

const struct command bitfield_commands[] = {
    {"bitfield", bitfield, -2, COMMAND_WRITE | COMMAND_GROWS, CATEGORY_BITMAP, KEYS_BETWEEN(1, 1),
     .syntax = "key [GET type offset|SET type offset value|INCRBY type offset amount|"
               "OVERFLOW WRAP|SAT|FAIL ...]",
     .summary = "Reads, writes and adds to integers of any width inside a string."},
    {"bitfield_ro", bitfield_ro, -2, COMMAND_READONLY | COMMAND_FAST, CATEGORY_BITMAP,
     KEYS_BETWEEN(1, 1), .syntax = "key [GET type offset ...]",
     .summary = "Reads integers of any width inside a string."},
    {0},
};
