#include "broker/commands/arguments.h"

#include "broker/core/router.h"

static bool refuse_syntax(struct call *call)
{
    return refuse(call, ERR_SYNTAX);
}

bool call_either(struct call *call, size_t index, const char *const words[2], unsigned *choice)
{
    *choice = slice_is(call->argv[index], words[1]);
    return *choice || slice_is(call->argv[index], words[0]) || refuse_syntax(call);
}

struct database *call_database(struct call *call, size_t index)
{
    struct keyspace *keyspace = &call->broker->keyspace;
    int64_t number;
    if (!call_integer_in(call, index, INT32_MIN, INT32_MAX, &number, NULL))
        return NULL;
    bool is_in_cluster = call->broker->router;
    if (number >= 0 && number < (is_in_cluster ? 1 : keyspace->database_count))
        return &keyspace->databases[number];
    reply_error(call, is_in_cluster && slice_is(call->argv[0], "select")
                          ? ERR_NO_DATABASES
                          : "ERR DB index is out of range");
    return NULL;
}

bool call_index_range(struct call *call, size_t index, struct index_range *range)
{
    return call_integer(call, index, &range->start, NULL) &&
           call_integer(call, index + 1, &range->stop, NULL);
}

struct span index_range_within(struct index_range range, uint64_t length)
{
    int64_t end = (int64_t)length;
    int64_t start = range.start < 0 ? MAX_OF(range.start + end, 0) : range.start;
    int64_t stop = range.stop < 0 ? range.stop + end : MIN_OF(range.stop, end - 1);
    if (start > stop)
        return (struct span){0};
    return (struct span){(uint64_t)start, (uint64_t)(stop - start + 1)};
}

bool call_multi_pop(struct call *call, size_t index, const char *const words[2],
                    struct multi_pop *pop)
{
    int64_t key_count, count = 1;
    if (!call_integer_in(call, index, 1, INT64_MAX, &key_count,
                         "ERR numkeys should be greater than 0"))
        return false;
    *pop = (struct multi_pop){.first_key = index + 1, .key_count = (size_t)key_count};
    if (pop->key_count >= call->argc - pop->first_key)
        return refuse_syntax(call);

    size_t next = pop->first_key + pop->key_count;
    if (!call_either(call, next++, words, &pop->choice))
        return false;
    if (next + 1 < call->argc && slice_is(call->argv[next], "count")) {
        if (!call_integer_in(call, next + 1, 1, INT64_MAX, &count,
                             "ERR count should be greater than 0"))
            return false;
        next += 2;
    }
    pop->count = (uint64_t)count;
    return next == call->argc || refuse_syntax(call);
}
