#include "store/types/hyperloglog.h"

#include <inttypes.h>

#include "broker/commands/commands.h"
#include "broker/commands/string.h"
#include "store/keyspace/string_recipes.h"

#define ERR_CORRUPT "INVALIDOBJ Corrupted HLL object detected"

static bool is_sketch_or_absent(struct call *call, const struct key *key)
{
    return !key || sketch_form_of(string_of(key)) != NOT_A_SKETCH ||
           refuse(call, "WRONGTYPE Key is not a valid HyperLogLog string value.");
}

static bool is_dense(const struct key *key)
{
    return sketch_form_of(string_of(key)) == SKETCH_DENSE;
}

static bool start_draft(struct call *call, const struct key *key, struct sketch_draft *draft)
{
    return draft_init(draft, key ? string_of(key) : sketch_empty(),
                      (size_t)call->broker->config->hll_sparse_max_bytes) ||
           refuse(call, ERR_CORRUPT);
}

static void mark_stale(struct call *call, struct key *key)
{
    char byte = string_of(key).data[SKETCH_STALE_AT];
    char marked = (char)(byte | SKETCH_STALE_BIT);
    if (marked != byte)
        string_write(call->database, key, SKETCH_STALE_AT, (struct slice){&marked, 1});
}

static void store_draft(struct call *call, struct key *key, const struct sketch_draft *draft)
{
    key = string_or_new(call, key);
    string_revise(call->database, key, draft_slice(draft));
    key_changed(call->database, key, EVENT_STRING, "pfadd");
}

static void add_in_place(struct call *call, struct key *key)
{
    bool changed = false;
    for (size_t i = 2; i < call->argc; i++) {
        const uint8_t *dense = (const uint8_t *)string_of(key).data + SKETCH_HEADER_BYTES;
        struct dense_patch patch;
        if (dense_patch_for(dense, sketch_observe(call->argv[i]), &patch)) {
            string_write(call->database, key, SKETCH_HEADER_BYTES + patch.offset,
                         (struct slice){(const char *)patch.bytes, patch.size});
            changed = true;
        }
    }
    if (changed) {
        mark_stale(call, key);
        key_changed(call->database, key, EVENT_STRING, "pfadd");
    }
    reply_integer(call, changed);
}

/* A sparse sketch may prove corrupt half-way through, so the work is done on a copy. */
static void add_by_draft(struct call *call, struct key *key)
{
    struct sketch_draft draft;
    if (!start_draft(call, key, &draft))
        return;
    bool changed = !key;
    for (size_t i = 2; i < call->argc; i++) {
        enum raise_result result = draft_raise(&draft, sketch_observe(call->argv[i]));
        if (result == RAISE_CORRUPT) {
            reply_error(call, ERR_CORRUPT);
            return;
        }
        changed |= result == RAISE_DONE;
    }
    if (changed)
        store_draft(call, key, &draft);
    reply_integer(call, changed);
}

static void pfadd(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_STRING, &key) || !is_sketch_or_absent(call, key))
        return;
    if (is_dense(key))
        add_in_place(call, key);
    else
        add_by_draft(call, key);
}

struct sketch_union {
    struct registers registers;
    bool has_dense;
    struct string_sources sources;
};

/* Of all the keys that the command names. */
static bool unite(struct call *call, struct sketch_union *all)
{
    all->sources.keys = arena_alloc(call->scratch, call->argc * sizeof(struct key *));
    for (size_t i = 1; i < call->argc; i++) {
        struct key *key;
        if (!string_find_source(call, i, &key) || !is_sketch_or_absent(call, key))
            return false;
        if (key && !sketch_merge_into(string_of(key), &all->registers))
            return refuse(call, ERR_CORRUPT);
        all->has_dense |= is_dense(key);
        all->sources.keys[all->sources.count++] = key;
    }
    return true;
}

static void count_union(struct call *call)
{
    struct sketch_union all = {0};
    if (unite(call, &all))
        reply_integer(call, sketch_count_registers(&all.registers));
}

/* The count is kept beside the value, not in its header: there it would have to be logged. */
static void count_one(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_STRING, &key) || !is_sketch_or_absent(call, key))
        return;
    int64_t count = 0;
    if (key && !string_note(key->value, &count)) {
        if (!sketch_count(string_of(key), &count)) {
            reply_error(call, ERR_CORRUPT);
            return;
        }
        string_remember(key, count);
    }
    reply_integer(call, count);
}

static void pfcount(struct call *call)
{
    if (call->argc == 2)
        count_one(call);
    else
        count_union(call);
}

static void pfmerge(struct call *call)
{
    struct sketch_union all = {0};
    struct sketch_draft draft;
    if (!unite(call, &all) || !start_draft(call, all.sources.keys[0], &draft))
        return;
    draft_fill(&draft, &all.registers, !all.has_dense);
    struct key *key = string_or_new(call, all.sources.keys[0]);
    if (all.has_dense)
        string_set_united(call->database, key, all.sources, draft_slice(&draft));
    else
        string_revise(call->database, key, draft_slice(&draft));
    key_changed(call->database, key, EVENT_STRING, "pfadd");
    reply_ok(call);
}

static void reply_registers(struct call *call, const struct registers *registers)
{
    reply_array(call, REGISTER_COUNT);
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        reply_integer(call, registers->ranks[i]);
}

static void convert_to_dense(struct call *call, struct key *key, const struct registers *registers)
{
    struct sketch_draft draft;
    if (!start_draft(call, key, &draft))
        return;
    reply_integer(call, !is_dense(key));
    draft_fill(&draft, registers, false);
    string_revise(call->database, key, draft_slice(&draft));
}

static void pfdebug(struct call *call)
{
    struct key *key;
    if (!call_find(call, 2, TYPE_STRING, &key) || !is_sketch_or_absent(call, key))
        return;
    struct slice action = call->argv[1];
    struct registers registers = {0};
    if (!key)
        reply_error(call, "ERR The specified key does not exist");
    else if (slice_is(action, "encoding"))
        reply_status(call, is_dense(key) ? "dense" : "sparse");
    else if (!sketch_merge_into(string_of(key), &registers))
        reply_error(call, ERR_CORRUPT);
    else if (slice_is(action, "getreg"))
        reply_registers(call, &registers);
    else if (slice_is(action, "todense"))
        convert_to_dense(call, key, &registers);
    else
        reply_errorf(call, "ERR Unknown PFDEBUG subcommand '%.*s'",
                     SLICE_FORMAT(action, QUOTED_MAX_BYTES));
}

/* Checks the code that this processor runs, on few enough elements to hold nobody up. */
static void pfselftest(struct call *call)
{
    struct sketch_draft draft;
    if (!start_draft(call, NULL, &draft))
        return;
    struct registers expected = {0};
    for (int64_t added = 1; added <= 4 * REGISTER_COUNT; added++) {
        struct observation seen = sketch_observe((struct slice){(char *)&added, sizeof added});
        expected.ranks[seen.index] = (uint8_t)MAX_OF(expected.ranks[seen.index], seen.rank);
        draft_raise(&draft, seen);
        if (added & (added - 1))
            continue;
        struct registers stored = {0};
        int64_t count;
        if (!sketch_merge_into(draft_slice(&draft), &stored) ||
            memcmp(&stored, &expected, sizeof stored) != 0 ||
            !sketch_count(draft_slice(&draft), &count) || imaxabs(count - added) > 1 + added / 25) {
            reply_errorf(call, "TESTFAILED wrong registers or count after %" PRId64 " elements",
                         added);
            return;
        }
    }
    reply_ok(call);
}

enum { ADDS = COMMAND_WRITE | COMMAND_GROWS };

const struct command hyperloglog_commands[] = {
    {"pfadd", pfadd, -2, ADDS | COMMAND_FAST, CATEGORY_HYPERLOGLOG, KEYS_BETWEEN(1, 1),
     .syntax = "key [element ...]",
     .summary = "Adds elements to a HyperLogLog, and says whether that changed it."},
    {"pfcount", pfcount, -2, COMMAND_READONLY, CATEGORY_HYPERLOGLOG, KEYS_BETWEEN(1, -1),
     .syntax = "key [key ...]",
     .summary = "Estimates how many distinct elements some HyperLogLogs hold between them."},
    {"pfmerge", pfmerge, -2, ADDS, CATEGORY_HYPERLOGLOG, KEYS_BETWEEN(1, -1),
     .syntax = "destination [source ...]", .summary = "Adds whole HyperLogLogs to another."},
    {"pfdebug", pfdebug, 3, ADDS | COMMAND_ADMIN, CATEGORY_HYPERLOGLOG, KEYS_BETWEEN(2, 2),
     .syntax = "ENCODING|GETREG|TODENSE key",
     .summary = "Shows a HyperLogLog's form or registers, or makes it dense."},
    {"pfselftest", pfselftest, 1, COMMAND_ADMIN, CATEGORY_HYPERLOGLOG, .syntax = "",
     .summary = "Checks that HyperLogLogs work on this machine."},
    {0},
};
