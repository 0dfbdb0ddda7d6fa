#include "store/types/string_lcs.h"

#include "broker/commands/commands.h"
#include "broker/commands/fields.h"
#include "broker/commands/string.h"

#define LCS_MAX_STRING_BYTES MIB

struct lcs_options {
    bool length, indexes, match_lengths;
    int64_t least_match;
};

static bool read_options(struct call *call, struct lcs_options *options)
{
    for (size_t i = 3; i < call->argc; i++) {
        if (slice_is(call->argv[i], "len")) {
            options->length = true;
        } else if (slice_is(call->argv[i], "idx")) {
            options->indexes = true;
        } else if (slice_is(call->argv[i], "withmatchlen")) {
            options->match_lengths = true;
        } else if (slice_is(call->argv[i], "minmatchlen") && i + 1 < call->argc) {
            if (!call_integer(call, ++i, &options->least_match, NULL))
                return false;
        } else {
            return refuse(call, ERR_SYNTAX);
        }
    }
    return !(options->length && options->indexes) ||
           refuse(call, "ERR If you want both the length and indexes, please just use IDX.");
}

static bool is_affordable(struct call *call, struct slice a, struct slice b)
{
    /* Redis's limit, which is on a table of four bytes for each pair. */
    if ((a.size + 1) * (b.size + 1) * 4 > string_limit_bytes(call))
        return refuse(
            call, "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len");
    return MAX_OF(a.size, b.size) <= LCS_MAX_STRING_BYTES ||
           refuse(call, "ERR String too long for LCS: the limit is 1 MiB");
}

static void reply_ends(struct call *call, size_t first, size_t size)
{
    reply_array(call, 2);
    reply_integer(call, (int64_t)first);
    reply_integer(call, (int64_t)(first + size - 1));
}

static void reply_matches(struct call *call, struct lcs lcs, const struct lcs_options *options)
{
    size_t count = 0;
    for (size_t i = 0; i < lcs.match_count; i++)
        if ((int64_t)lcs.matches[i].size >= options->least_match)
            lcs.matches[count++] = lcs.matches[i];

    reply_map(call, 2);
    reply_string(call, "matches");
    reply_array(call, count);
    for (const struct lcs_match *match = lcs.matches; match < lcs.matches + count; match++) {
        reply_array(call, 2 + options->match_lengths);
        reply_ends(call, match->in_a, match->size);
        reply_ends(call, match->in_b, match->size);
        if (options->match_lengths)
            reply_integer(call, (int64_t)match->size);
    }
    reply_count_field(call, "len", lcs.size);
}

static void reply_subsequence(struct call *call, struct lcs lcs, struct slice a)
{
    char *text = arena_alloc(call->scratch, lcs.size), *end = text;
    for (size_t i = lcs.match_count; i-- > 0;)
        end = slice_write(end, (struct slice){a.data + lcs.matches[i].in_a, lcs.matches[i].size});
    reply_bulk(call, (struct slice){text, lcs.size});
}

static void compare(struct call *call)
{
    const struct key *first = call_lookup(call, call->argv[1]);
    const struct key *second = call_lookup(call, call->argv[2]);
    if ((first && first->type != TYPE_STRING) || (second && second->type != TYPE_STRING)) {
        reply_error(call, "ERR The specified keys must contain string values");
        return;
    }
    struct slice a = string_of(first), b = string_of(second);
    struct lcs_options options = {0};
    if (!read_options(call, &options) || !is_affordable(call, a, b))
        return;
    struct lcs lcs = lcs_find(a, b, call->scratch);
    if (options.indexes)
        reply_matches(call, lcs, &options);
    else if (options.length)
        reply_integer(call, (int64_t)lcs.size);
    else
        reply_subsequence(call, lcs, a);
}

const struct command string_lcs_commands[] = {
    {"lcs", compare, -3, COMMAND_READONLY, CATEGORY_STRING, KEYS_BETWEEN(1, 2),
     .syntax = "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]",
     .summary = "Finds the longest subsequence that two strings share."},
    {0},
};
