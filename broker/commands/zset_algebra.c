/* Unions, intersections and differences of sorted sets. A plain set counts as one with scores of 1.
 */
#include <math.h>
#include <stdlib.h>

#include "broker/commands/commands.h"
#include "broker/commands/zset.h"
#include "store/keyspace/set_changes.h"

enum operation { UNION, INTERSECTION, DIFFERENCE };
enum outcome { OUTCOME_REPLY, OUTCOME_STORE, OUTCOME_COUNT };
enum aggregate { SUM, MINIMUM, MAXIMUM, AGGREGATE_LIMIT };

struct input {
    const struct key *key; /* NULL if there is none */
    uint64_t size;
    double weight;
    size_t position;
};

struct algebra {
    struct call *call;
    enum operation operation;
    enum outcome outcome;
    struct input *inputs;
    size_t input_count;
    enum aggregate aggregate;
    bool with_scores;
    uint64_t limit;

    const struct input *current; /* the one being walked */
    struct table tallies;
    struct buffer result; /* of struct zset_entry, whose members lie in the inputs */
    uint64_t result_count;
};

/* A member met so far, and its place in the result. */
struct tally {
    size_t index;
    struct table_node node;
};

static bool find_inputs(struct algebra *job, size_t count_at)
{
    struct call *call = job->call;
    int64_t count;
    if (!call_integer(call, count_at, &count, NULL))
        return false;
    if (count < 1) {
        reply_errorf(call, "ERR at least 1 input key is needed for '%s' command",
                     call->entry->full_name);
        return false;
    }
    if ((uint64_t)count >= call->argc - count_at)
        return refuse(call, ERR_SYNTAX);
    job->input_count = (size_t)count;
    job->inputs = arena_alloc(call->scratch, job->input_count * sizeof *job->inputs);
    for (size_t i = 0; i < job->input_count; i++) {
        const struct key *key = call_read(call, call->argv[count_at + 1 + i]);
        job->inputs[i] = (struct input){key, .weight = 1, .position = i};
        if (!key)
            continue;
        if (key->type != TYPE_ZSET && key->type != TYPE_SET)
            return refuse(call, ERR_WRONG_TYPE);
        job->inputs[i].size =
            key->type == TYPE_ZSET ? zset_size(zset_of(key)) : dictionary_count(set_of(key));
    }
    return true;
}

static bool parse_aggregate(struct slice word, enum aggregate *aggregate)
{
    static const char *const names[] = {[SUM] = "sum", [MINIMUM] = "min", [MAXIMUM] = "max"};
    for (*aggregate = 0; *aggregate < AGGREGATE_LIMIT; ++*aggregate)
        if (slice_is(word, names[*aggregate]))
            return true;
    return false;
}

static bool parse_options(struct algebra *job, size_t index)
{
    struct call *call = job->call;
    bool combines_scores = job->operation != DIFFERENCE && job->outcome != OUTCOME_COUNT;
    while (index < call->argc) {
        struct slice word = call->argv[index++];
        size_t left = call->argc - index;
        if (combines_scores && left >= job->input_count && slice_is(word, "weights")) {
            for (size_t i = 0; i < job->input_count; i++)
                if (!call_double(call, index++, &job->inputs[i].weight,
                                 "ERR weight value is not a float"))
                    return false;
        } else if (combines_scores && left && slice_is(word, "aggregate") &&
                   parse_aggregate(call->argv[index], &job->aggregate)) {
            index++;
        } else if (job->outcome == OUTCOME_REPLY && slice_is(word, "withscores")) {
            job->with_scores = true;
        } else if (job->outcome == OUTCOME_COUNT && left && slice_is(word, "limit")) {
            int64_t limit;
            if (!call_integer_in(call, index++, 0, INT64_MAX, &limit,
                                 "ERR LIMIT can't be negative"))
                return false;
            job->limit = limit ? (uint64_t)limit : UINT64_MAX;
        } else {
            return refuse(call, ERR_SYNTAX);
        }
    }
    return true;
}

static bool input_find(const struct input *input, const struct zset_entry *entry, double *score)
{
    if (!input->key || input->key->type == TYPE_SET) {
        *score = 1;
        return set_has(input->key, entry->member);
    }
    struct zset_place place;
    zset_find_entry(zset_of(input->key), entry, &place);
    *score = place.score;
    return place.found;
}

typedef void member_visitor(struct algebra *job, struct zset_entry entry);

struct set_walk {
    struct algebra *job;
    member_visitor *visit;
};

static bool wants_more(const struct algebra *job)
{
    return job->result_count < job->limit;
}

static void visit_set_member(const struct dictionary_entry *entry, void *context)
{
    struct set_walk *walk = context;
    if (wants_more(walk->job))
        walk->visit(walk->job, (struct zset_entry){entry->name, .score = 1});
}

static void walk_input(struct algebra *job, const struct input *input, member_visitor *visit)
{
    job->current = input;
    if (!input->key)
        return;
    if (input->key->type == TYPE_SET) {
        /* A scan can stop early, and repeats nothing while the set stands still. */
        struct set_walk walk = {job, visit};
        uint64_t cursor = 0;
        do
            cursor = dictionary_scan(set_of(input->key), cursor, visit_set_member, &walk);
        while (cursor && wants_more(job));
        return;
    }
    struct zset_cursor cursor;
    for (bool more = zset_seek(zset_of(input->key), 0, &cursor); more && wants_more(job);
         more = zset_next(&cursor))
        visit(job, cursor.entry);
}

static void keep(struct algebra *job, struct zset_entry entry)
{
    job->result_count++;
    if (job->outcome != OUTCOME_COUNT)
        *BUFFER_PUSH(&job->result, struct zset_entry) = entry;
}

/* Redis's answer to 0 x inf and inf - inf. */
static double zero_for_nan(double score)
{
    return isnan(score) ? 0 : score;
}

static double combine(enum aggregate aggregate, double so_far, double score)
{
    if (aggregate == SUM)
        return zero_for_nan(so_far + score);
    return (aggregate == MINIMUM ? score < so_far : score > so_far) ? score : so_far;
}

/* The tally of the entry's member, or NULL after beginning one. */
static struct tally *find_or_begin_tally(struct algebra *job, struct zset_entry *entry)
{
    struct slice member = entry->member;
    uint32_t hash = entry->hash = zset_entry_hash(entry);
    struct table_node *node = table_find_hashed(&job->tallies, member, hash);
    if (node)
        return CONTAINER_OF(node, struct tally, node);
    struct tally *tally = arena_alloc(job->call->scratch, sizeof *tally + member.size);
    *tally = (struct tally){job->result_count, {.hash = hash, .key_size = member.size}};
    slice_write((char *)(tally + 1), member);
    table_add_hashed(&job->tallies, &tally->node);
    return NULL;
}

static void add_to_union(struct algebra *job, struct zset_entry entry)
{
    entry.score = zero_for_nan(entry.score * job->current->weight);
    const struct tally *tally = find_or_begin_tally(job, &entry);
    if (!tally)
        return keep(job, entry);
    struct zset_entry *kept = (struct zset_entry *)buffer_begin(&job->result) + tally->index;
    kept->score = combine(job->aggregate, kept->score, entry.score);
}

static void keep_if_in_all(struct algebra *job, struct zset_entry entry)
{
    entry.score = zero_for_nan(entry.score * job->current->weight);
    for (size_t i = 1; i < job->input_count; i++) {
        double score;
        if (!input_find(&job->inputs[i], &entry, &score))
            return;
        entry.score = combine(job->aggregate, entry.score, score * job->inputs[i].weight);
    }
    keep(job, entry);
}

static void exclude(struct algebra *job, struct zset_entry entry)
{
    find_or_begin_tally(job, &entry);
}

static void keep_if_in_no_other(struct algebra *job, struct zset_entry entry)
{
    if (job->tallies.count &&
        table_find_hashed(&job->tallies, entry.member, zset_entry_hash(&entry)))
        return;
    double score;
    for (size_t i = 1; i < job->input_count; i++)
        if (input_find(&job->inputs[i], &entry, &score))
            return;
    keep(job, entry);
}

/* Inputs smaller than the first are gathered in one table, and only the others are searched. So
 * each costs the lesser of its size and the first's. */
static void subtract(struct algebra *job)
{
    size_t searched = 1;
    for (size_t i = 1; i < job->input_count; i++) {
        if (job->inputs[i].size < job->inputs[0].size / 2)
            walk_input(job, &job->inputs[i], exclude);
        else
            job->inputs[searched++] = job->inputs[i];
    }
    job->input_count = searched;
    walk_input(job, &job->inputs[0], keep_if_in_no_other);
}

static int order_inputs(const void *left, const void *right)
{
    const struct input *a = left, *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

static void compute(struct algebra *job)
{
    if (job->operation == DIFFERENCE)
        return subtract(job);
    /* Smallest first is quickest for an intersection, and rounds a sum as Redis does. */
    qsort(job->inputs, job->input_count, sizeof *job->inputs, order_inputs);
    if (job->operation == INTERSECTION)
        return walk_input(job, &job->inputs[0], keep_if_in_all);
    for (size_t i = 0; i < job->input_count; i++)
        walk_input(job, &job->inputs[i], add_to_union);
}

/* A merge sort, which has little to do where the inputs' own order has survived. qsort is
 * slower. `spare` has room for half the entries. */
static void sort_entries(struct zset_entry *entries, size_t count, struct zset_entry *spare)
{
    size_t half = count / 2;
    if (half == 0)
        return;
    sort_entries(entries, half, spare);
    sort_entries(entries + half, count - half, spare);
    if (zset_entry_compare(entries[half - 1], entries[half]) < 0)
        return;
    memcpy(spare, entries, half * sizeof *spare);
    for (size_t left = 0, right = half; left < half;) {
        struct zset_entry *out = &entries[left + right - half];
        bool takes_right = right < count && zset_entry_compare(entries[right], spare[left]) < 0;
        *out = takes_right ? entries[right++] : spare[left++];
    }
}

static void deliver(struct algebra *job)
{
    struct call *call = job->call;
    if (job->outcome == OUTCOME_COUNT)
        return reply_integer(call, (int64_t)job->result_count);
    struct zset_entry *entries = buffer_begin(&job->result);
    size_t count = entries ? job->result_count : 0;
    sort_entries(entries, count, arena_alloc(call->scratch, count / 2 * sizeof *entries));
    if (job->outcome == OUTCOME_STORE)
        return zset_store_result(call, zset_from_sorted(entries, count), call->entry->command.name);
    enum entry_form form = entry_form_for(call, job->with_scores);
    reply_zset_array(call, count, form);
    for (size_t i = 0; i < count; i++)
        reply_zset_entry(call, entries[i], form);
}

static void run(struct call *call, enum operation operation, enum outcome outcome)
{
    struct algebra job = {call, operation, outcome, .limit = UINT64_MAX};
    size_t count_at = outcome == OUTCOME_STORE ? 2 : 1;
    if (!find_inputs(&job, count_at) || !parse_options(&job, count_at + 1 + job.input_count))
        return;
    compute(&job);
    table_clear(&job.tallies, NULL, NULL);
    deliver(&job);
    buffer_close(&job.result);
}

static void zunion(struct call *call)
{
    run(call, UNION, OUTCOME_REPLY);
}

static void zunionstore(struct call *call)
{
    run(call, UNION, OUTCOME_STORE);
}

static void zinter(struct call *call)
{
    run(call, INTERSECTION, OUTCOME_REPLY);
}

static void zinterstore(struct call *call)
{
    run(call, INTERSECTION, OUTCOME_STORE);
}

static void zintercard(struct call *call)
{
    run(call, INTERSECTION, OUTCOME_COUNT);
}

static void zdiff(struct call *call)
{
    run(call, DIFFERENCE, OUTCOME_REPLY);
}

static void zdiffstore(struct call *call)
{
    run(call, DIFFERENCE, OUTCOME_STORE);
}

#define INPUTS "numkeys key [key ...]"
#define SCORING " [WEIGHTS weight [weight ...]] [AGGREGATE SUM|MIN|MAX]"

enum { STORES = COMMAND_WRITE | COMMAND_GROWS | COMMAND_COPIES };

const struct command zset_algebra_commands[] = {
    {"zunion", zunion, -3, COMMAND_READONLY, CATEGORY_SORTED_SET,
     .syntax = INPUTS SCORING " [WITHSCORES]",
     .summary = "Gives the members that are in any of several sorted sets.", .key_count_at = 1},
    {"zinter", zinter, -3, COMMAND_READONLY, CATEGORY_SORTED_SET,
     .syntax = INPUTS SCORING " [WITHSCORES]",
     .summary = "Gives the members that are in all of several sorted sets.", .key_count_at = 1},
    {"zdiff", zdiff, -3, COMMAND_READONLY, CATEGORY_SORTED_SET, .syntax = INPUTS " [WITHSCORES]",
     .summary = "Gives the members of a sorted set that are in none of the others.",
     .key_count_at = 1},
    {"zintercard", zintercard, -3, COMMAND_READONLY, CATEGORY_SORTED_SET,
     .syntax = INPUTS " [LIMIT limit]", .summary = "Counts what ZINTER would give.",
     .key_count_at = 1},
    {"zunionstore", zunionstore, -4, STORES, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "destination " INPUTS SCORING, .summary = "Stores what ZUNION would give.",
     .key_count_at = 2},
    {"zinterstore", zinterstore, -4, STORES, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "destination " INPUTS SCORING, .summary = "Stores what ZINTER would give.",
     .key_count_at = 2},
    {"zdiffstore", zdiffstore, -4, STORES, CATEGORY_SORTED_SET, KEYS_BETWEEN(1, 1),
     .syntax = "destination " INPUTS, .summary = "Stores what ZDIFF would give.",
     .key_count_at = 2},
    {0},
};
