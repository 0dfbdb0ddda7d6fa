#include "broker/commands/client_filter.h"

#include <stdlib.h>

#include "broker/commands/client_line.h"
#include "broker/core/access.h"
#include "store/base/number.h"
#include "store/base/sort.h"

enum client_type { ANY_CLIENT, NORMAL_CLIENT, PUBSUB_CLIENT, REPLICATION_LINK };

/* A client must match all that is set. */
struct filter {
    uint64_t *ids; /* in order */
    size_t id_count;
    enum client_type type;
    const struct slice *remote, *local, *user, *name, *flags;
    int64_t min_age_seconds, min_idle_seconds;
    bool skips_caller;

    /* For listing. */
    bool is_listing;
    const struct slice *text;
    int64_t after_id, count;
    bool by_backlog;
};

static bool read_type(struct call *call, struct slice name, enum client_type *type)
{
    if (slice_is(name, "normal"))
        *type = NORMAL_CLIENT;
    else if (slice_is(name, "pubsub"))
        *type = PUBSUB_CLIENT;
    else if (slice_is(name, "master") || slice_is(name, "replica") || slice_is(name, "slave"))
        *type = REPLICATION_LINK;
    else
        reply_errorf(call, "ERR Unknown client type '%.*s'", SLICE_FORMAT(name, QUOTED_MAX_BYTES));
    return !call->failed;
}

/* Leaves `*index` at the last of them. */
static bool read_ids(struct call *call, size_t *index, struct filter *filter)
{
    if (!filter->ids)
        filter->ids = arena_alloc(call->scratch, call->argc * sizeof *filter->ids);
    size_t first = *index, at = first;
    for (int64_t id; at < call->argc && number_parse(call->argv[at], &id); at++) {
        if (id < 1 && !filter->is_listing)
            break;
        filter->ids[filter->id_count++] = (uint64_t)id;
    }
    *index = at - 1;
    return at > first ||
           refuse(call, filter->is_listing ? "ERR Invalid client ID"
                                           : "ERR client-id should be greater than 0");
}

static bool read_listing_option(struct call *call, size_t index, struct filter *filter)
{
    struct slice option = call->argv[index - 1];
    if (slice_is(option, "match")) {
        filter->text = &call->argv[index];
        return true;
    }
    if (slice_is(option, "after"))
        return call_integer_in(call, index, 0, INT64_MAX, &filter->after_id,
                               "ERR Invalid client ID");
    if (!slice_is(option, "count") && !slice_is(option, "top"))
        return refuse(call, ERR_SYNTAX);
    filter->by_backlog |= slice_is(option, "top");
    return call_integer_in(call, index, 1, INT64_MAX, &filter->count, ERR_NOT_POSITIVE);
}

/* `index` is that of the option's value. */
static bool read_option(struct call *call, size_t index, struct filter *filter)
{
    struct slice option = call->argv[index - 1];
    const struct slice *value = &call->argv[index];
    if (slice_is(option, "type"))
        return read_type(call, *value, &filter->type);
    if (slice_is(option, "maxage"))
        return call_integer(call, index, &filter->min_age_seconds,
                            "ERR maxage is not an integer or out of range") &&
               (filter->min_age_seconds > 0 || refuse(call, "ERR maxage should be greater than 0"));
    if (slice_is(option, "idle"))
        return call_integer_in(call, index, 1, INT64_MAX, &filter->min_idle_seconds,
                               "ERR idle should be greater than 0");
    if (slice_is(option, "addr"))
        filter->remote = value;
    else if (slice_is(option, "laddr"))
        filter->local = value;
    else if (slice_is(option, "name"))
        filter->name = value;
    else if (slice_is(option, "flags") && value->size > 0 && value->size < CLIENT_FLAGS_MAX_BYTES)
        filter->flags = value;
    else if (slice_is(option, "user"))
        filter->user = value;
    else if (slice_is(option, "skipme") && (slice_is(*value, "yes") || slice_is(*value, "no")))
        filter->skips_caller = slice_is(*value, "yes");
    else
        return filter->is_listing ? read_listing_option(call, index, filter)
                                  : refuse(call, ERR_SYNTAX);
    return true;
}

static bool read_filter(struct call *call, struct filter *filter)
{
    for (size_t i = 3; i <= call->argc; i += 2) {
        if (i == call->argc)
            return refuse(call, ERR_SYNTAX);
        bool is_id = slice_is(call->argv[i - 1], "id");
        if (!(is_id ? read_ids(call, &i, filter) : read_option(call, i, filter)))
            return false;
    }
    if (filter->ids)
        qsort(filter->ids, filter->id_count, sizeof *filter->ids, compare_uint64);
    if (filter->user && !access_find_user(call->broker, *filter->user))
        reply_errorf(call, "ERR No such user '%.*s'",
                     SLICE_FORMAT(*filter->user, QUOTED_MAX_BYTES));
    return !call->failed;
}

static bool is_unset_or(const struct slice *wanted, const char *text)
{
    return !wanted || slice_equal(*wanted, slice_of(text ? text : ""));
}

static bool has_flags(const struct client *client, struct slice letters)
{
    char flags[CLIENT_FLAGS_MAX_BYTES];
    client_flags(client, flags);
    for (size_t i = 0; i < letters.size; i++)
        if (!letters.data[i] || !strchr(flags, letters.data[i]))
            return false;
    return true;
}

static bool matches(const struct call *call, const struct client *client,
                    const struct filter *filter)
{
    enum client_type type = client_is_subscribed(client) ? PUBSUB_CLIENT : NORMAL_CLIENT;
    return (!filter->ids || bsearch(&client->id, filter->ids, filter->id_count, sizeof client->id,
                                    compare_uint64)) &&
           (filter->type == ANY_CLIENT || filter->type == type) &&
           !(filter->skips_caller && client == call->client) &&
           client->id > (uint64_t)filter->after_id &&
           client_seconds_since(client, client->created_us) >= filter->min_age_seconds &&
           client_seconds_since(client, client->active_us) >= filter->min_idle_seconds &&
           is_unset_or(filter->remote, client->endpoints->remote) &&
           is_unset_or(filter->local, client->endpoints->local) &&
           is_unset_or(filter->user, client_user_name(client)) &&
           is_unset_or(filter->name, client->name) &&
           (!filter->flags || has_flags(client, *filter->flags));
}

struct choice {
    struct client *client;
    uint64_t backlog_bytes;
};

static int furthest_behind_first(const void *left, const void *right)
{
    const struct choice *a = left, *b = right;
    int order = compare_uint64(&b->backlog_bytes, &a->backlog_bytes);
    return order ? order : compare_uint64(&a->client->id, &b->client->id);
}

/* In the call's scratch memory. */
static struct choice *choose(struct call *call, const struct filter *filter, size_t *count)
{
    struct broker *broker = call->broker;
    struct choice *chosen =
        arena_alloc(call->scratch, broker_client_count(broker) * sizeof *chosen);
    struct btree_cursor cursor;
    *count = 0;
    for (struct client **at = btree_first(&broker->clients, &cursor); at; at = btree_next(&cursor))
        if (matches(call, *at, filter))
            chosen[(*count)++] =
                (struct choice){*at, filter->by_backlog ? client_backlog_bytes(*at) : 0};
    if (filter->by_backlog)
        qsort(chosen, *count, sizeof *chosen, furthest_behind_first);
    return chosen;
}

void command_client_list(struct call *call)
{
    struct filter filter = {.is_listing = true, .count = INT64_MAX};
    if (!read_filter(call, &filter))
        return;
    size_t count;
    const struct choice *chosen = choose(call, &filter, &count);
    struct buffer lines = {0};
    for (size_t i = 0; i < count && filter.count > 0; i++) {
        size_t begin = lines.end;
        client_append_line(&lines, chosen[i].client);
        if (!filter.text ||
            memmem(lines.data + begin, lines.end - begin, filter.text->data, filter.text->size))
            filter.count--;
        else
            lines.end = begin;
    }
    reply_verbatim(call, buffer_slice(&lines));
    buffer_close(&lines);
}

void command_client_kill(struct call *call)
{
    bool address_only = call->argc == 3;
    struct filter filter = {.remote = address_only ? &call->argv[2] : NULL,
                            .skips_caller = !address_only};
    if (!address_only && !read_filter(call, &filter))
        return;
    size_t count;
    const struct choice *chosen = choose(call, &filter, &count);
    if (!address_only)
        reply_integer(call, (int64_t)count);
    else if (count)
        reply_ok(call);
    else
        reply_error(call, "ERR No such client");
    for (size_t i = 0; i < count; i++) {
        if (chosen[i].client == call->client)
            client_finish(call->client, CLOSE_KILLED);
        else
            client_close(chosen[i].client, CLOSE_KILLED);
    }
}
