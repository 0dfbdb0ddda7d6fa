#include "store/types/timeline.h"

#include <assert.h>

/* Once the turns of one time are used up, its later entries go by id. */
enum { TURN_LAST = UINT16_MAX - 1, TURN_ASIDE = UINT16_MAX };

struct position {
    int64_t time_ms;
    uint64_t turn;
    struct stream_id id;
};

/* Its entries are those from `first` to `last` that have its time and turn. */
struct run {
    int64_t time_ms;
    struct stream_id first, last;
    uint32_t count;
    uint16_t turn;
    uint16_t added; /* since it began; bounds the former entries that a walk steps over */
};

static const struct btree_type run_items = {.item_size = sizeof(struct run)};

void timelines_init(struct pending_list *list)
{
    list->delivered = list->released = (struct btree){.type = &run_items};
    list->has_lost_aside = false;
}

static struct btree *timeline_of(struct pending_list *list, const struct pending *entry)
{
    return pending_is_released(entry) ? &list->released : &list->delivered;
}

/* Never 0: a seek ends just past the last run that begins at or before the position. */
static int run_order(const void *item, const void *key)
{
    const struct run *run = item;
    const struct position *position = key;
    if (run->time_ms != position->time_ms)
        return run->time_ms < position->time_ms ? -1 : 1;
    if (run->turn != position->turn)
        return run->turn < position->turn ? -1 : 1;
    return stream_id_before(position->id, run->first) ? 1 : -1;
}

static struct run *run_up_to(struct btree *timeline, struct position position,
                             struct btree_cursor *cursor)
{
    struct run *last = btree_last(timeline, cursor);
    if (!last || run_order(last, &position) < 0)
        return last;
    btree_seek(timeline, run_order, &position, cursor);
    return btree_previous(cursor);
}

static bool share_time(const struct pending *a, const struct pending *b)
{
    return a->delivered_ms == b->delivered_ms && pending_is_released(a) == pending_is_released(b);
}

/* `cursor` is on the run that it will follow, if there is one. */
static void insert_run(struct btree_cursor *cursor, const struct run *run)
{
    struct btree *timeline = cursor->tree;
    if (cursor->item ? btree_next(cursor) : btree_first(timeline, cursor))
        btree_insert(cursor, run);
    else
        btree_append(timeline, run, 1);
}

static void enter_last_turn(struct btree *timeline, struct pending *entry)
{
    struct btree_cursor cursor;
    struct position position = {entry->delivered_ms, TURN_LAST, entry->id};
    const struct run *run = run_up_to(timeline, position, &cursor);
    entry->turn = TURN_LAST;
    if (run && run->time_ms == position.time_ms && run->turn == TURN_LAST &&
        !stream_id_before(run->last, entry->id))
        ((struct run *)btree_edit(&cursor))->count++;
    else
        insert_run(&cursor, &(struct run){position.time_ms, entry->id, entry->id, 1, TURN_LAST, 1});
}

/* The entries share a time, and are at most PENDING_BATCH. */
static void enter(struct btree *timeline, struct pending *entries, size_t count,
                  struct stream_id before)
{
    struct run added = {entries->delivered_ms, entries->id, entries[count - 1].id, count, 0, count};
    struct btree_cursor cursor;
    struct run *run =
        run_up_to(timeline, (struct position){added.time_ms, TURN_LAST, STREAM_ID_MAX}, &cursor);
    bool shares_time = run && run->time_ms == added.time_ms;
    bool rises = shares_time && stream_id_before(run->last, added.first);
    if (UNLIKELY(shares_time && !rises && run->turn == TURN_LAST)) {
        for (size_t i = 0; i < count; i++)
            enter_last_turn(timeline, &entries[i]);
        return;
    }
    added.turn = shares_time ? run->turn + !rises : 0;
    for (size_t i = 0; i < count; i++)
        entries[i].turn = added.turn;
    if (!rises || stream_id_before(run->last, before) || run->added + count > PENDING_BATCH)
        return insert_run(&cursor, &added);
    run = btree_edit(&cursor);
    run->last = added.last;
    run->count += count;
    run->added += count;
}

void timeline_enter(struct pending_list *list, struct pending *entries, size_t count,
                    struct stream_id before)
{
    assert(count <= PENDING_BATCH);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && share_time(&entries[first], &entries[end]);)
            end++;
        enter(timeline_of(list, &entries[first]), &entries[first], end - first, before);
        before = entries[end - 1].id;
    }
}

/* Takes out those of the entries, from the first on, that are in one run. Returns how many. */
static size_t leave(struct btree *timeline, const struct pending *entries, size_t most)
{
    if (UNLIKELY(entries->turn == TURN_ASIDE))
        return 1;
    struct btree_cursor cursor;
    const struct run *run = run_up_to(
        timeline, (struct position){entries->delivered_ms, entries->turn, entries->id}, &cursor);
    assert(run && run->time_ms == entries->delivered_ms && run->turn == entries->turn);
    size_t count = 1;
    while (count < most && share_time(entries, &entries[count]) &&
           entries[count].turn == run->turn && !stream_id_before(run->last, entries[count].id))
        count++;
    if (count == run->count)
        btree_remove(&cursor, 1);
    else
        ((struct run *)btree_edit(&cursor))->count -= count;
    return count;
}

void timeline_leave(struct pending_list *list, const struct pending *entries, size_t count)
{
    for (size_t i = 0; i < count;)
        i += leave(timeline_of(list, &entries[i]), &entries[i], count - i);
}

void timeline_set_aside(struct pending_list *list, struct stream_id id)
{
    struct btree_cursor cursor;
    timeline_leave(list, pending_find(list, id, &cursor), 1);
    ((struct pending *)btree_edit(&cursor))->turn = TURN_ASIDE;
}

void timeline_set_lost_aside(struct pending_list *list, struct stream_id id)
{
    timeline_set_aside(list, id);
    if (!list->has_lost_aside || stream_id_before(id, list->lost_from))
        list->lost_from = id;
    list->has_lost_aside = true;
}

size_t timeline_put_lost_back(struct pending_list *list, size_t most)
{
    size_t seen = 0;
    for (; list->has_lost_aside && seen < most; seen++) {
        struct btree_cursor cursor;
        const struct pending *found = pending_seek(list, list->lost_from, &cursor);
        if (found)
            list->lost_from = found->id;
        if (found && found->turn == TURN_ASIDE)
            pending_assign(list, pending_consumer(list, found), found->id, found->delivered_ms,
                           found->deliveries);
        list->has_lost_aside = found && stream_id_increment(&list->lost_from);
    }
    return seen;
}

int64_t timeline_first_ms(struct btree *timeline)
{
    struct btree_cursor cursor;
    const struct run *run = btree_first(timeline, &cursor);
    return run ? run->time_ms : INT64_MAX;
}

/* Moves on from the entry at the cursor, unless it is one of the run's. */
static const struct pending *reach_member(struct timeline_walk *walk)
{
    const struct run *run = walk->run.item;
    const struct pending *entry = walk->entry.item;
    while (entry->delivered_ms != run->time_ms || entry->turn != run->turn ||
           timeline_of(walk->list, entry) != walk->run.tree)
        entry = btree_next(&walk->entry);
    return entry;
}

static const struct pending *begin_run(struct timeline_walk *walk, const struct run *run)
{
    if (!run || run->time_ms > walk->until_ms)
        return NULL;
    walk->left = run->count;
    pending_seek(walk->list, run->first, &walk->entry);
    return reach_member(walk);
}

const struct pending *timeline_walk_start(struct timeline_walk *walk, struct pending_list *list,
                                          struct btree *timeline, int64_t from_ms, int64_t until_ms)
{
    walk->list = list;
    walk->until_ms = until_ms;
    struct position before = {from_ms - 1, TURN_LAST, STREAM_ID_MAX};
    return begin_run(walk, btree_seek(timeline, run_order, &before, &walk->run));
}

const struct pending *timeline_walk_next(struct timeline_walk *walk)
{
    if (--walk->left == 0)
        return begin_run(walk, btree_next(&walk->run));
    btree_next(&walk->entry);
    return reach_member(walk);
}
