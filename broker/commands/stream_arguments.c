#include "broker/commands/stream_arguments.h"

#include "broker/core/growth.h"

bool call_id(struct call *call, size_t index, struct stream_id *id)
{
    return stream_id_parse(call->argv[index], 0, id) || refuse(call, ERR_INVALID_ID);
}

struct stream_id *call_some_ids(struct call *call, size_t first, size_t count)
{
    struct stream_id *ids = arena_alloc(call->scratch, count * sizeof *ids);
    if (stream_ids_parse(call->argv + first, count, ids) == count)
        return ids;
    reply_error(call, ERR_INVALID_ID);
    return NULL;
}

struct stream_id *call_ids(struct call *call, size_t first)
{
    return call_some_ids(call, first, call->argc - first);
}

static bool parse_extreme(struct slice text, struct stream_id *id)
{
    *id = slice_is(text, "+") ? STREAM_ID_MAX : STREAM_ID_ZERO;
    return slice_is(text, "+") || slice_is(text, "-");
}

bool call_id_or_extreme(struct call *call, size_t index, struct stream_id *id)
{
    return parse_extreme(call->argv[index], id) || call_id(call, index, id);
}

static bool interval_bound(struct call *call, size_t index, bool is_end, struct stream_id *id)
{
    struct slice text = call->argv[index];
    if (parse_extreme(text, id))
        return true;
    bool exclusive = text.size > 1 && text.data[0] == '(';
    if (!stream_id_parse(slice_skip(text, exclusive), is_end ? UINT64_MAX : 0, id))
        return refuse(call, ERR_INVALID_ID);
    if (!exclusive)
        return true;
    return is_end
               ? stream_id_decrement(id) || refuse(call, "ERR invalid end ID for the interval")
               : stream_id_increment(id) || refuse(call, "ERR invalid start ID for the interval");
}

bool call_interval_start(struct call *call, size_t index, struct stream_id *id)
{
    return interval_bound(call, index, false, id);
}

bool call_interval_end(struct call *call, size_t index, struct stream_id *id)
{
    return interval_bound(call, index, true, id);
}

struct key *call_require_stream(struct call *call, size_t index)
{
    struct key *key;
    if (!call_find(call, index, TYPE_STREAM, &key))
        return NULL;
    if (!key)
        reply_error(call, ERR_NO_SUCH_KEY);
    return key;
}

bool call_find_group(struct call *call, size_t key_index, struct slice name,
                     struct group_place *place)
{
    struct key *key;
    if (!call_find(call, key_index, TYPE_STREAM, &key))
        return false;
    struct group *group = key ? stream_find_group(key->value, name) : NULL;
    *place = (struct group_place){call->database, key, group};
    return true;
}

bool call_require_group(struct call *call, struct group_place *place)
{
    if (!call_find_group(call, 1, call->argv[2], place))
        return false;
    if (!place->group)
        reply_errorf(call, "NOGROUP No such key '%.*s' or consumer group '%.*s'",
                     SLICE_FORMAT(call->argv[1], QUOTED_NAME_MAX_BYTES),
                     SLICE_FORMAT(call->argv[2], QUOTED_NAME_MAX_BYTES));
    return place->group != NULL;
}

bool call_require_subcommand_group(struct call *call, const struct group_place *place)
{
    if (!place->group)
        reply_errorf(call, "NOGROUP No such consumer group '%.*s' for key name '%.*s'",
                     SLICE_FORMAT(call->argv[3], QUOTED_NAME_MAX_BYTES),
                     SLICE_FORMAT(call->argv[2], QUOTED_NAME_MAX_BYTES));
    return place->group != NULL;
}

bool call_may_name_consumer(struct call *call, struct group *group, struct slice name)
{
    enum { MANY_CONSUMERS = 10000 };
    return LIKELY(name.size <= SHORT_NAME_BYTES &&
                  roster_count(&group->pending.consumers) < MANY_CONSUMERS) ||
           group_find_consumer(group, name) || call_may_add_data(call);
}

struct consumer *call_consumer(struct call *call, const struct group_place *place,
                               struct slice name)
{
    struct consumer *consumer = group_find_consumer(place->group, name);
    if (!consumer) {
        consumer = group_create_consumer(place, name, call->now_ms);
        key_changed(call->database, place->key, EVENT_STREAM, "xgroup-createconsumer");
    }
    group_see_consumer(consumer, call->now_ms);
    return consumer;
}
