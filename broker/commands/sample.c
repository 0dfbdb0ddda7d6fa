#include "broker/commands/sample.h"

#include <inttypes.h>

#include "store/types/dictionary.h"

/* Below one member in so many, drawing until enough differ beats listing them all. */
enum { LIST_FROM_ONE_IN = 4 };

struct request {
    struct call *call;
    const struct sample_source *source;
    const struct key *key;
    struct random *random;
    bool with_values;
};

static void reply_samples(const struct request *request, const struct sample *samples, size_t count)
{
    struct call *call = request->call;
    bool in_pairs = request->with_values && call_is_resp3(call);
    reply_array(call, request->with_values && !in_pairs ? count * 2 : count);
    for (size_t i = 0; i < count; i++) {
        if (in_pairs)
            reply_array(call, 2);
        reply_bulk(call, samples[i].name);
        if (request->with_values && request->source->type == TYPE_ZSET)
            reply_double(call, samples[i].score);
        else if (request->with_values)
            reply_bulk(call, samples[i].value);
    }
}

static struct sample *samples_new(const struct request *request, size_t count)
{
    return arena_alloc(request->call->scratch, count * sizeof(struct sample));
}

/* The stored data puts no bound on such a reply, so the limits on a string and on clients do. */
static uint64_t repeats_limit_bytes(const struct config *config)
{
    int64_t for_clients =
        config->maxmemory_clients_bytes ? config->maxmemory_clients_bytes : INT64_MAX;
    return (uint64_t)MIN_OF(config->proto_max_bulk_bytes, for_clients);
}

static void refuse_repeats(struct call *call)
{
    reply_errorf(call,
                 "ERR value is out of range, the reply would take more than proto-max-bulk-len or "
                 "maxmemory-clients allows (%" PRIu64 " bytes)",
                 repeats_limit_bytes(call->broker->config));
}

static void reply_with_repeats(const struct request *request, uint64_t count)
{
    uint64_t limit = repeats_limit_bytes(request->call->broker->config);
    if (count > limit / sizeof(struct sample))
        return refuse_repeats(request->call);
    bool has_values = request->with_values && request->source->type == TYPE_HASH;
    uint64_t bytes = count * sizeof(struct sample);
    struct sample *samples = samples_new(request, count);
    for (size_t i = 0; i < count; i++) {
        samples[i] = request->source->draw(request->key, request->random);
        bytes += samples[i].name.size + (has_values ? samples[i].value.size : 0);
        if (bytes > limit && i > 0)
            return refuse_repeats(request->call);
    }
    reply_samples(request, samples, count);
}

/* Keeps each member with the chance that leaves exactly `count` in the end. */
static void reply_selected(const struct request *request, size_t count, size_t size)
{
    struct sample *samples = samples_new(request, size);
    request->source->list(request->key, samples);
    for (size_t i = 0, kept = 0; kept < count; i++)
        if (random_below(request->random, size - i) < count - kept)
            samples[kept++] = samples[i];
    reply_samples(request, samples, count);
}

static void reply_drawn(const struct request *request, size_t count)
{
    struct sample *samples = samples_new(request, count);
    struct table seen = {0};
    while (seen.count < count) {
        struct sample sample = request->source->draw(request->key, request->random);
        if (table_find(&seen, sample.name))
            continue;
        samples[seen.count] = sample;
        struct table_node *node =
            arena_alloc(request->call->scratch, sizeof *node + sample.name.size);
        node->key_size = sample.name.size;
        slice_write((char *)(node + 1), sample.name);
        table_add(&seen, node);
    }
    table_clear(&seen, NULL, NULL);
    reply_samples(request, samples, count);
}

static bool parse_count(struct request *request, int64_t *count)
{
    struct call *call = request->call;
    const char *option = request->source->with_values;
    request->with_values = call->argc > 3;
    if ((option || !request->with_values) &&
        !call_integer_in(call, 2, -INT64_MAX, INT64_MAX, count, NULL))
        return false;
    if (!request->with_values)
        return true;
    if (!option || call->argc > 4 || !slice_is(call->argv[3], option))
        reply_error(call, ERR_SYNTAX);
    else if (*count < -INT64_MAX / 2 || *count > INT64_MAX / 2)
        reply_error(call, "ERR value is out of range");
    else
        return true;
    return false;
}

void sample_collection(struct call *call, const struct sample_source *source)
{
    struct request request = {call, source, .random = &call->database->keyspace->random};
    bool has_count = call->argc > 2;
    int64_t count = 0;
    struct key *key;
    if ((has_count && !parse_count(&request, &count)) || !call_find(call, 1, source->type, &key))
        return;
    if (!has_count)
        return key ? reply_bulk(call, source->draw(key, request.random).name) : reply_null(call);
    if (!key || count == 0)
        return reply_array(call, 0);

    request.key = key;
    size_t size = source->count(key);
    if (count < 0)
        reply_with_repeats(&request, -count);
    else if ((size_t)count > size / LIST_FROM_ONE_IN)
        reply_selected(&request, MIN_OF((size_t)count, size), size);
    else
        reply_drawn(&request, count);
}

static size_t count_entries(const struct key *key)
{
    return dictionary_count(key->value);
}

static struct sample draw_entry(const struct key *key, struct random *random)
{
    struct dictionary_entry entry = dictionary_random(key->value, random);
    return (struct sample){entry.name, .value = entry.value};
}

static void list_entry(const struct dictionary_entry *entry, void *context)
{
    struct sample **next = context;
    *(*next)++ = (struct sample){entry->name, .value = entry->value};
}

static void list_entries(const struct key *key, struct sample *samples)
{
    dictionary_each(key->value, list_entry, &samples);
}

const struct sample_source hash_sample_source = {TYPE_HASH, "withvalues", count_entries, draw_entry,
                                                 list_entries};
const struct sample_source set_sample_source = {TYPE_SET, NULL, count_entries, draw_entry,
                                                list_entries};
