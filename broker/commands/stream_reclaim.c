#include "broker/commands/stream_reclaim.h"

#include <stdlib.h>

#include "broker/delivery/policies.h"
#include "store/types/timeline.h"

/* What one call does at most, beyond what its COUNT asks for. */
enum { RETRIES_WITHOUT_COUNT = 1000, DISCARDS_MAX = 2000 };
#define SURVEY_BYTES (4 * MIB)

enum fate { GOES_OUT, IS_LOST, IS_GIVEN_UP };

struct candidate {
    struct pending entry;
    enum fate fate;
    struct slice fields; /* without data if the group holds them */
};

struct search {
    struct call *call;
    const struct reclaim *reclaim;
    struct cold_blocks *cold; /* NULL unless this is only a survey */
    struct sequence_cursor in_stream;
    struct buffer candidates;
    uint64_t limit, found, discards;
    bool is_cut_short;
};

/* The latest due time of a released entry that may go out now. Without a policy there is no
 * backoff, and CLAIM does as Redis does, fatal entries included. */
static int64_t released_until_ms(const struct call *call, const struct reclaim *reclaim)
{
    if (reclaim->place->group->policy)
        return call->now_ms;
    if (!reclaim_is_claim(reclaim))
        return DUE_SPENT;
    return reclaim->min_idle_ms <= call->now_ms ? DUE_NEVER : -1;
}

static bool is_given_up(const struct search *search, const struct pending *entry)
{
    const struct group *group = search->reclaim->place->group;
    bool is_fatal = pending_is_released(entry) && entry->deliveries == UINT32_MAX;
    return policy_gives_up_on(search->call->broker, group, entry) ||
           (is_fatal && (group->policy || !reclaim_is_claim(search->reclaim)));
}

static bool is_cold(const struct search *search, struct stream_id id)
{
    if (LIKELY(!call_may_read_disk(search->call)))
        return false;
    struct cold_blocks own = call_survey(search->call), *cold = search->cold ? search->cold : &own;
    stream_survey_id(search->reclaim->place->key->value, id, cold);
    buffer_close(&own.pages);
    return cold->bytes > 0;
}

/* False if that takes a block that is not there. A survey takes such an entry to exist. */
static bool judge(struct search *search, struct candidate *candidate)
{
    const struct group_place *place = search->reclaim->place;
    struct stream_id id = candidate->entry.id;
    if (is_given_up(search, &candidate->entry))
        candidate->fate = IS_GIVEN_UP;
    else if (bodies_has(&place->group->pending.bodies, id))
        return true;
    else if (is_cold(search, id))
        return search->cold && search->cold->seen_bytes <= SURVEY_BYTES;
    else if (stream_find(place->key->value, id, &search->in_stream))
        candidate->fields = entry_fields(search->in_stream.element);
    else
        candidate->fate = IS_LOST;
    return true;
}

static void search_timeline(struct search *search, struct btree *timeline, int64_t until_ms)
{
    struct timeline_walk walk;
    for (const struct pending *entry = timeline_walk_start(
             &walk, &search->reclaim->place->group->pending, timeline, 0, until_ms);
         entry && !search->is_cut_short; entry = timeline_walk_next(&walk)) {
        struct candidate candidate = {.entry = *entry};
        search->is_cut_short = search->found == search->limit || search->discards == DISCARDS_MAX ||
                               !judge(search, &candidate);
        if (search->is_cut_short)
            return;
        ++*(candidate.fate == GOES_OUT ? &search->found : &search->discards);
        if (!search->cold)
            *BUFFER_PUSH(&search->candidates, struct candidate) = candidate;
    }
}

static struct search find_due(struct call *call, const struct reclaim *reclaim,
                              struct cold_blocks *cold)
{
    struct search search = {call, reclaim, cold, .limit = reclaim->limit};
    struct pending_list *list = &reclaim->place->group->pending;
    if (search.limit == UINT64_MAX && !reclaim_is_claim(reclaim))
        search.limit = RETRIES_WITHOUT_COUNT;
    search_timeline(&search, &list->released, released_until_ms(call, reclaim));
    if (reclaim_is_claim(reclaim))
        search_timeline(&search, &list->delivered, call->now_ms - reclaim->min_idle_ms);
    return search;
}

void reclaim_survey(struct call *call, const struct reclaim *reclaim, struct cold_blocks *cold)
{
    cold->seen_bytes = 0;
    find_due(call, reclaim, cold);
}

/* Redis's CLAIM leaves an entry pending when the stream has lost it. */
static void discard(struct call *call, const struct reclaim *reclaim,
                    const struct candidate *candidate)
{
    const struct group_place *place = reclaim->place;
    const struct pending *entry = &candidate->entry;
    if (candidate->fate == IS_GIVEN_UP && place->group->policy)
        group_fail(place, entry->id, entry->deliveries, call->now_ms);
    else if (candidate->fate == IS_GIVEN_UP)
        group_queue_retry(place, entry->id, entry->deliveries, DUE_NEVER);
    else if (reclaim_is_claim(reclaim) && !place->group->policy)
        timeline_set_lost_aside(&place->group->pending, entry->id);
    else
        group_acknowledge(place, &entry->id, 1);
}

static void hand_over(struct call *call, struct reclaim *reclaim, struct consumer *consumer,
                      const struct candidate *candidate)
{
    const struct group_place *place = reclaim->place;
    const struct pending *entry = &candidate->entry;
    struct slice fields = candidate->fields;
    if (!fields.data)
        fields = bodies_read(&place->group->pending.bodies, entry->id, call->scratch);
    reclaim->entries[reclaim->count++] = (struct reclaimed_entry){
        {entry->id, fields}, call->now_ms - pending_delivered_ms(entry), pending_deliveries(entry)};
    call->broker->stats.entries_retried += place->group->policy && pending_is_released(entry);
    if (reclaim->settles)
        group_acknowledge(place, &entry->id, 1);
    else
        group_claim(place, consumer, entry->id, call->now_ms, pending_next_deliveries(entry),
                    call->now_ms);
}

static int id_order(const void *a, const void *b)
{
    return stream_id_compare(((const struct candidate *)a)->entry.id,
                             ((const struct candidate *)b)->entry.id);
}

void reclaim_entries(struct call *call, struct reclaim *reclaim, struct consumer *consumer)
{
    if (LIKELY(!reclaim->place->group->pending.released.root && !reclaim_is_claim(reclaim)))
        return;
    struct search search = find_due(call, reclaim, NULL);
    reclaim->is_cut_short = search.is_cut_short;
    reclaim->entries = arena_alloc(call->scratch, search.found * sizeof *reclaim->entries);
    struct candidate *candidates = buffer_begin(&search.candidates);
    size_t count = BUFFER_COUNT(&search.candidates, struct candidate);
    if (count > 1 && !reclaim_is_claim(reclaim)) /* an ordinary reader expects rising ids */
        qsort(candidates, count, sizeof *candidates, id_order);
    for (size_t i = 0; i < count; i++) {
        if (candidates[i].fate == GOES_OUT)
            hand_over(call, reclaim, consumer, &candidates[i]);
        else
            discard(call, reclaim, &candidates[i]);
    }
    buffer_close(&search.candidates);
}

struct slice reclaim_lane(struct call *call, struct slice group, int64_t min_idle_ms)
{
    size_t size = group.size + sizeof min_idle_ms;
    char *lane = arena_alloc(call->scratch, size);
    memcpy(slice_write(lane, group), &min_idle_ms, sizeof min_idle_ms);
    return (struct slice){lane, size};
}

void reclaim_wake_when_due(struct call *call, const struct reclaim *reclaim)
{
    const struct group_place *place = reclaim->place;
    struct pending_list *list = &place->group->pending;
    int64_t due_ms = timeline_first_ms(&list->released);
    if (due_ms <= released_until_ms(call, reclaim))
        due_ms = call->now_ms;
    else if (!place->group->policy)
        due_ms = INT64_MAX;
    int64_t delivered_ms = timeline_first_ms(&list->delivered);
    if (reclaim_is_claim(reclaim) && delivered_ms < due_ms - reclaim->min_idle_ms)
        due_ms = delivered_ms + reclaim->min_idle_ms;
    if (due_ms < DUE_SPENT)
        readers_wake_by(place->database, place->key, due_ms);
}
