#include "broker/commands/stream_cold.h"

bool call_load_ids(struct call *call, struct stream *stream, const struct stream_id *ids,
                   size_t count)
{
    if (LIKELY(!call_may_read_disk(call)))
        return true;
    struct cold_blocks cold = call_survey(call);
    for (size_t i = 0; i < count; i++)
        stream_survey_id(stream, ids[i], &cold);
    return call_load(call, &cold);
}

bool call_load_through(struct call *call, struct stream *stream, struct stream_id id)
{
    return !stream_id_increment(&id) || call_load_ids(call, stream, &id, 1);
}

bool call_load_between(struct call *call, struct stream *stream, struct stream_id first,
                       struct stream_id last, uint64_t limit, bool backward)
{
    if (LIKELY(!call_may_read_disk(call)) || stream_id_before(last, first))
        return true;
    struct cold_blocks edges = call_survey(call);
    stream_survey_id(stream, first, &edges);
    stream_survey_after(stream, last, &edges);
    if (!call_load(call, &edges))
        return false;
    uint64_t begin = stream_count_before(stream, first), end = stream_count_through(stream, last);
    uint64_t count = MIN_OF(end - begin, limit);
    uint64_t index = backward ? end - count : begin;
    if (count < end - begin)
        call_read_ahead(call, &stream->entries, index, count, backward);
    return call_load_range(call, &stream->entries, index, count);
}
