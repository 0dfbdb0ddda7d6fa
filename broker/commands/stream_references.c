#include "broker/commands/stream_references.h"

#include "broker/commands/stream_cold.h"

bool parse_references(struct slice word, enum references *references)
{
    if (*references != REFERENCES_UNSTATED)
        return false;
    if (slice_is(word, "keepref"))
        *references = KEEP_REFERENCES;
    else if (slice_is(word, "delref"))
        *references = DELETE_REFERENCES;
    else if (slice_is(word, "acked"))
        *references = ONLY_ACKNOWLEDGED;
    return *references != REFERENCES_UNSTATED;
}

bool settle_references(struct database *database, struct key *key, struct stream_id id,
                       enum references references)
{
    if (references != DELETE_REFERENCES && references != ONLY_ACKNOWLEDGED)
        return true;
    struct stream *stream = key->value;
    struct btree_cursor groups, cursor;
    for (struct group *group = roster_first(&stream->groups, &groups); group;
         group = roster_next(&groups)) {
        if (references == DELETE_REFERENCES)
            group_acknowledge(&(struct group_place){database, key, group}, &id, 1);
        else if (stream_id_before(group->last_id, id) || pending_find(&group->pending, id, &cursor))
            return false;
    }
    return true;
}

/* NULL if the group has nothing pending from `first` to `last`. */
static const struct pending *first_pending(struct pending_walk *walk, struct group *group,
                                           struct stream_id first, struct stream_id last)
{
    const struct pending *entry = pending_walk_start(walk, &group->pending, NULL, first);
    return entry && !stream_id_before(last, entry->id) ? entry : NULL;
}

/* For a pass over what may be more than fits in memory: earlier blocks may be gone afterwards. */
static bool load_in_passing(struct call *call, struct stream *stream, struct stream_id id)
{
    if (call->loaded_blocks)
        pages_shed(&stream->entries.backlog->pages);
    return call_load_ids(call, stream, &id, 1);
}

bool call_load_pending_through(struct call *call, struct stream *stream, struct stream_id last)
{
    struct btree_cursor groups;
    struct pending_walk walk;
    for (struct group *group = roster_first(&stream->groups, &groups);
         group && call_may_read_disk(call); group = roster_next(&groups))
        for (const struct pending *entry = first_pending(&walk, group, stream->first_id, last);
             entry && !stream_id_before(last, entry->id); entry = pending_walk_next(&walk))
            if (!load_in_passing(call, stream, entry->id))
                return false;
    return true;
}

/* As in Redis, an id whose entry was already gone stays pending. */
static void acknowledge_in_group(const struct group_place *place, struct stream_id last)
{
    struct stream *stream = place->key->value;
    struct stream_id from = stream->first_id, ids[PENDING_BATCH];
    for (bool more = true; more;) {
        struct pending_walk walk;
        struct sequence_cursor cursor = {0};
        size_t count = 0;
        const struct pending *entry = first_pending(&walk, place->group, from, last);
        for (; entry && !stream_id_before(last, entry->id) && count < PENDING_BATCH;
             entry = pending_walk_next(&walk))
            if (stream_find(stream, entry->id, &cursor))
                ids[count++] = from = entry->id;
        group_acknowledge(place, ids, count);
        more = count == PENDING_BATCH;
        if (more)
            pages_shed(&stream->entries.backlog->pages);
    }
}

void acknowledge_through(struct database *database, struct key *key, struct stream_id last)
{
    struct stream *stream = key->value;
    struct btree_cursor groups;
    for (struct group *group = roster_first(&stream->groups, &groups); group;
         group = roster_next(&groups))
        acknowledge_in_group(&(struct group_place){database, key, group}, last);
}

/* The search for acknowledged entries goes from one pending entry to the next, over all groups at
 * once, and takes what lies between them without reading it. */
struct search {
    struct call *call;
    struct stream *stream;
    struct stream_id reach; /* every group has read up to here */
    struct btree holds;     /* the next pending entry of each group that has one within reach */
    uint64_t index, end;    /* the entries that are still to be looked at */
    struct stream_id from;  /* no id before it is of interest any more */
    uint64_t wanted;
    struct buffer *runs;
};

struct hold {
    struct stream_id id;
    struct group *group;
};

static int hold_order(const void *item, const void *id)
{
    struct stream_id a = ((const struct hold *)item)->id, b = *(const struct stream_id *)id;
    return stream_id_before(b, a) - stream_id_before(a, b);
}

static void add_next_hold(struct search *search, struct group *group)
{
    struct pending_walk walk;
    struct btree_cursor cursor;
    const struct pending *entry = first_pending(&walk, group, search->from, search->reach);
    if (!entry)
        return;
    btree_seek(&search->holds, hold_order, &entry->id, &cursor);
    btree_insert(&cursor, &(struct hold){entry->id, group});
}

static void take_up_to(struct search *search, uint64_t index)
{
    uint64_t count = MIN_OF(MIN_OF(index, search->end) - search->index, search->wanted);
    if (count)
        *BUFFER_PUSH(search->runs, struct entry_run) = (struct entry_run){search->index, count};
    search->wanted -= count;
    search->index += count;
}

/* The entry at `index` is the group's pending entry of that `rank`. */
struct anchor {
    struct group *group;
    uint64_t index, rank;
};

/* If the entry `distance` further on is as many further on in the pending list, all between them
 * are pending too, and the search moves past them. */
static bool try_leap(struct search *search, struct anchor anchor, uint64_t distance, bool *leapt)
{
    struct btree_cursor place;
    struct sequence_cursor cursor = {0};
    const struct pending *entry =
        btree_seek_rank(&anchor.group->pending.entries, anchor.rank + distance, &place);
    if (!load_in_passing(search->call, search->stream, entry->id))
        return false;
    *leapt =
        stream_find(search->stream, entry->id, &cursor) && cursor.index == anchor.index + distance;
    if (*leapt) {
        search->index = cursor.index + 1;
        search->from = entry->id;
    }
    return true;
}

/* Otherwise every XADD would walk all that a stuck consumer holds. The counts prove nothing where
 * a pending entry may have been deleted. */
static bool leap_over_run(struct search *search, struct hold hold)
{
    enum { SHORTEST_LEAP = 32 };
    struct btree_cursor cursor;
    pending_find(&hold.group->pending, hold.id, &cursor);
    struct anchor anchor = {hold.group, search->index - 1, btree_rank(&cursor)};
    uint64_t farthest = pending_count(&hold.group->pending) - 1 - anchor.rank;
    if (farthest < SHORTEST_LEAP || stream_id_before(hold.id, search->stream->max_deleted_id))
        return true;
    bool is_one_run, leapt = true;
    if (!try_leap(search, anchor, farthest, &is_one_run))
        return false;
    for (uint64_t distance = SHORTEST_LEAP; !is_one_run && leapt && distance < farthest;
         distance *= 2)
        if (!try_leap(search, anchor, distance, &leapt))
            return false;
    return true;
}

static bool pass_hold(struct search *search, struct hold hold)
{
    if (!load_in_passing(search->call, search->stream, hold.id))
        return false;
    struct sequence_cursor cursor = {0};
    search->from = hold.id;
    if (stream_find(search->stream, hold.id, &cursor)) {
        take_up_to(search, cursor.index);
        search->index = cursor.index + 1;
        if (search->wanted && search->index < search->end && !leap_over_run(search, hold))
            return false;
    }
    if (!stream_id_increment(&search->from))
        search->reach = STREAM_ID_ZERO; /* so that no group has a next */
    return true;
}

static bool run_search(struct search *search)
{
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&search->stream->groups, &cursor); group;
         group = roster_next(&cursor))
        add_next_hold(search, group);
    while (search->wanted && search->index < search->end) {
        const struct hold *first = btree_first(&search->holds, &cursor);
        if (!first) {
            take_up_to(search, search->end);
            break;
        }
        struct hold hold = *first;
        btree_remove(&cursor, 1);
        if (stream_id_before(search->reach, hold.id))
            continue;
        if (!stream_id_before(hold.id, search->from) && !pass_hold(search, hold))
            return false;
        add_next_hold(search, hold.group);
    }
    return true;
}

bool call_find_acknowledged(struct call *call, struct stream *stream, uint64_t end, uint64_t most,
                            struct buffer *runs)
{
    static const struct btree_type hold_type = {sizeof(struct hold), NULL};
    struct search search = {
        call,           stream,      STREAM_ID_MAX, {.type = &hold_type}, .from = stream->first_id,
        .wanted = most, .runs = runs};
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor)) {
        if (stream_id_before(group->last_id, stream->first_id))
            return true;
        if (stream_id_before(group->last_id, search.reach))
            search.reach = group->last_id;
    }
    if (!call_load_through(call, stream, search.reach))
        return false;
    search.end = MIN_OF(end, stream_count_through(stream, search.reach));
    bool is_loaded = run_search(&search);
    btree_clear(&search.holds, NULL);
    return is_loaded;
}
