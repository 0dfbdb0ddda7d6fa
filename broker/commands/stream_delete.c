/* Commands that remove a stream's entries by id. */
#include <stdlib.h>

#include "broker/commands/commands.h"
#include "broker/commands/stream_cold.h"
#include "broker/commands/stream_references.h"
#include "store/keyspace/stream_changes.h"

/* If the first entry goes, the stream looks up the id of whichever becomes the first. */
static bool load_for_deletion(struct call *call, struct stream *stream, const struct stream_id *ids,
                              size_t count)
{
    if (LIKELY(!call_may_read_disk(call)))
        return true;
    struct cold_blocks cold = call_survey(call);
    bool takes_first = false;
    for (size_t i = 0; i < count; i++) {
        stream_survey_id(stream, ids[i], &cold);
        takes_first |= stream_id_equal(ids[i], stream->first_id);
    }
    if (takes_first)
        sequence_survey(&stream->entries, 0, count + 1, &cold);
    return call_load(call, &cold);
}

static int compare_ids(const void *left, const void *right)
{
    const struct stream_id *a = left, *b = right;
    return stream_id_before(*b, *a) - stream_id_before(*a, *b);
}

/* Once its block has been emptied, the search for an id would read the block before, which may not
 * be loaded. So where blocks are on disk, all the searching is done before the first deletion. */
struct deletion {
    struct database *database;
    struct key *key;
    struct stream_id *present; /* sorted, each once; NULL if searching later does no harm */
    bool *is_gone;
    size_t present_count;
    int64_t deleted;
};

static void find_present(struct call *call, struct deletion *deletion, const struct stream_id *ids,
                         size_t count)
{
    struct stream_id *sorted = arena_alloc(call->scratch, count * sizeof *ids);
    qsort(memcpy(sorted, ids, count * sizeof *ids), count, sizeof *ids, compare_ids);
    struct sequence_cursor cursor = {0};
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if ((kept == 0 || !stream_id_equal(sorted[kept - 1], sorted[i])) &&
            stream_find(deletion->key->value, sorted[i], &cursor))
            sorted[kept++] = sorted[i];
    deletion->present = sorted;
    deletion->present_count = kept;
    deletion->is_gone = memset(arena_alloc(call->scratch, count), false, count);
}

static bool begin_deletion(struct call *call, struct deletion *deletion, struct key *key,
                           const struct stream_id *ids, size_t count)
{
    *deletion = (struct deletion){call->database, .key = key};
    if (!load_for_deletion(call, key->value, ids, count))
        return false;
    if (count > 1 && call_may_read_disk(call))
        find_present(call, deletion, ids, count);
    return true;
}

static bool delete_entry(struct deletion *deletion, struct stream_id id)
{
    if (deletion->present) {
        const struct stream_id *found =
            bsearch(&id, deletion->present, deletion->present_count, sizeof id, compare_ids);
        if (!found || deletion->is_gone[found - deletion->present])
            return false;
        deletion->is_gone[found - deletion->present] = true;
    }
    bool was_present = stream_delete(deletion->database, deletion->key, id);
    deletion->deleted += was_present;
    return was_present;
}

static void end_deletion(const struct deletion *deletion)
{
    if (deletion->deleted)
        key_changed(deletion->database, deletion->key, EVENT_STREAM, "xdel");
}

static void xdel(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_STREAM, &key))
        return;
    if (!key)
        return reply_integer(call, 0);
    const struct stream_id *ids = call_ids(call, 2);
    size_t count = call->argc - 2;
    struct deletion deletion;
    if (!ids || !begin_deletion(call, &deletion, key, ids, count))
        return;
    for (size_t i = 0; i < count; i++)
        delete_entry(&deletion, ids[i]);
    end_deletion(&deletion);
    reply_integer(call, deletion.deleted);
}

struct removal {
    enum references references;
    size_t first_id, count; /* arguments */
};

/* Reads `[KEEPREF|DELREF|ACKED] IDS count id ...`, in either order. */
static bool parse_removal(struct call *call, size_t at, struct removal *removal)
{
    *removal = (struct removal){0};
    for (; at < call->argc; at++) {
        if (parse_references(call->argv[at], &removal->references))
            continue;
        if (!slice_is(call->argv[at], "ids") || at + 1 == call->argc)
            return refuse(call, ERR_SYNTAX);
        int64_t count;
        if (!call_integer_in(call, at + 1, 1, INT64_MAX, &count,
                             "ERR Number of IDs must be a positive integer"))
            return false;
        removal->first_id = at + 2;
        removal->count = (size_t)count;
        if (removal->count > call->argc - removal->first_id)
            return refuse(call, "ERR The `numids` parameter must match the number of arguments");
        at += 1 + removal->count;
    }
    return true;
}

enum outcome { NOT_FOUND = -1, DELETED = 1, STILL_REFERENCED = 2 };

/* With a group, it is the pending entry that has to be found, and not the stream's. */
static enum outcome remove_entry(struct deletion *deletion, const struct group_place *place,
                                 struct stream_id id, enum references references)
{
    if (place->group && !group_acknowledge(place, &id, 1))
        return NOT_FOUND;
    if (!settle_references(place->database, place->key, id, references))
        return STILL_REFERENCED;
    return delete_entry(deletion, id) || place->group ? DELETED : NOT_FOUND;
}

/* `place->key` is NULL if nothing can be found, and `place->group` if none acknowledges. */
static void remove_entries(struct call *call, const struct group_place *place, size_t options_at)
{
    struct removal removal;
    if (!parse_removal(call, options_at, &removal))
        return;
    if (!place->key) {
        reply_array(call, removal.count);
        for (size_t i = 0; i < removal.count; i++)
            reply_integer(call, NOT_FOUND);
        return;
    }
    const struct stream_id *ids = call_some_ids(call, removal.first_id, removal.count);
    struct deletion deletion;
    if (!ids || !begin_deletion(call, &deletion, place->key, ids, removal.count))
        return;
    int8_t *outcomes = arena_alloc(call->scratch, removal.count);
    for (size_t i = 0; i < removal.count; i++) {
        outcomes[i] = (int8_t)remove_entry(&deletion, place, ids[i], removal.references);
        call->broker->stats.entries_acknowledged += place->group && outcomes[i] != NOT_FOUND;
    }
    end_deletion(&deletion);
    reply_array(call, removal.count);
    for (size_t i = 0; i < removal.count; i++)
        reply_integer(call, outcomes[i]);
}

static void xdelex(struct call *call)
{
    struct group_place place = {.database = call->database};
    if (call_find(call, 1, TYPE_STREAM, &place.key))
        remove_entries(call, &place, 2);
}

static void xackdel(struct call *call)
{
    struct group_place place;
    if (!call_find_group(call, 1, call->argv[2], &place))
        return;
    if (!place.group)
        place.key = NULL;
    remove_entries(call, &place, 3);
}

const struct command stream_delete_commands[] = {
    {"xdel", xdel, -3, COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES, CATEGORY_STREAM,
     .keys = {1, 1, 1}, .syntax = "key id [id ...]",
     .summary = "Removes entries from a stream by id."},
    {"xdelex", xdelex, -5, COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES, CATEGORY_STREAM,
     .keys = {1, 1, 1}, .syntax = "key [KEEPREF|DELREF|ACKED] IDS count id [id ...]",
     .summary = "Removes entries by id, minding the groups that refer to them."},
    {"xackdel", xackdel, -6, COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES, CATEGORY_STREAM,
     .keys = {1, 1, 1}, .syntax = "key group [KEEPREF|DELREF|ACKED] IDS count id [id ...]",
     .summary = "Marks a group's pending entries as done, and removes them from the stream."},
    {0},
};
