/* Redis 8.2's ways to remove stream entries, which say what becomes of pending ones. */
#include "broker/commands/stream_arguments.h"
#include "cli/import_commands.h"
#include "store/keyspace/stream_changes.h"

enum references {
    KEEP_REFERENCES,   /* as weir does */
    DELETE_REFERENCES, /* the entry stops being pending anywhere */
    ONLY_ACKNOWLEDGED, /* an entry that a group has yet to read or acknowledge stays */
};

struct removal {
    struct database *database;
    struct key *key;
    enum references references;
};

static bool parse_references(struct slice word, enum references *references)
{
    static const char *const names[] = {"keepref", "delref", "acked"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (slice_is(word, names[i])) {
            *references = (enum references)i;
            return true;
        }
    }
    return false;
}

/* Deals with the groups, and returns whether the entry may go. */
static bool release(const struct removal *removal, struct stream_id id)
{
    struct stream *stream = removal->key->value;
    struct btree_cursor cursor, place;
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor)) {
        if (removal->references == DELETE_REFERENCES)
            group_acknowledge(&(struct group_place){removal->database, removal->key, group}, &id,
                              1);
        else if (removal->references == ONLY_ACKNOWLEDGED &&
                 (stream_id_before(group->last_id, id) ||
                  pending_find(&group->pending, id, &place)))
            return false;
    }
    return true;
}

/* The highest id that trimming could remove. */
static struct stream_id reach(const struct removal *removal)
{
    struct stream *stream = removal->key->value;
    struct stream_id id = STREAM_ID_MAX;
    struct btree_cursor cursor;
    for (struct group *group = roster_first(&stream->groups, &cursor); group;
         group = roster_next(&cursor))
        if (removal->references == ONLY_ACKNOWLEDGED && stream_id_before(group->last_id, id))
            id = group->last_id;
    return id;
}

/* Removes what it may, oldest first, while the stream is too long and the entry too old. */
static void trim(const struct removal *removal, uint64_t max_length, const struct stream_id *min_id)
{
    struct stream *stream = removal->key->value;
    struct stream_id max_deleted_id = stream->max_deleted_id, last = reach(removal);
    struct sequence_cursor cursor;
    for (uint64_t kept = 0;
         stream_length(stream) > max_length && sequence_seek(&stream->entries, kept, &cursor);) {
        struct stream_id id = entry_id(cursor.element);
        if (stream_id_before(last, id) || (min_id && !stream_id_before(id, *min_id)))
            break;
        if (!release(removal, id))
            kept++;
        else if (kept == 0)
            stream_trim(removal->database, removal->key, 1);
        else
            stream_delete(removal->database, removal->key, id);
        backlog_relieve(&removal->database->keyspace->backlog);
    }
    stream_set_ids(removal->database, removal->key, stream->last_id, max_deleted_id,
                   stream->entries_added);
}

struct trimming {
    enum references references;
    size_t at, count; /* the arguments MAXLEN|MINID [=|~] threshold */
};

/* Takes out the options that weir's commands do not know. */
static bool parse_trimming(struct call *call, struct trimming *trimming)
{
    for (size_t at = 2; at < call->argc;) {
        struct slice word = call->argv[at];
        if (slice_is(word, "idmp") || slice_is(word, "idmpauto"))
            return refuse(call, "weir does not support idempotent producers");
        if (parse_references(word, &trimming->references)) {
            call_remove_arguments(call, at, 1);
        } else if ((slice_is(word, "maxlen") || slice_is(word, "minid")) && at + 1 < call->argc) {
            bool has_sign = slice_is(call->argv[at + 1], "=") || slice_is(call->argv[at + 1], "~");
            trimming->at = at;
            trimming->count = 2 + (has_sign && at + 2 < call->argc);
            /* Redis logs where a rough trim ended, and that makes its LIMIT moot. */
            if (trimming->count == 3)
                call->argv[at + 1] = SLICE("=");
            at += trimming->count;
        } else if (slice_is(word, "limit") && at + 1 < call->argc) {
            call_remove_arguments(call, at, 2);
        } else if (slice_is(word, "nomkstream")) {
            at++;
        } else {
            break;
        }
    }
    return true;
}

void replay_stream_trimming(struct call *call)
{
    struct trimming trimming = {0};
    if (!parse_trimming(call, &trimming))
        return;
    if (trimming.references == KEEP_REFERENCES || trimming.count == 0)
        return replay_plainly(call, call->argv, call->argc);

    size_t threshold_at = trimming.at + trimming.count - 1;
    bool by_id = slice_is(call->argv[trimming.at], "minid");
    struct stream_id min_id;
    int64_t max_length = 0;
    if (by_id ? !call_id(call, threshold_at, &min_id)
              : !call_integer_in(call, threshold_at, 0, INT64_MAX, &max_length, NULL))
        return;
    call_remove_arguments(call, trimming.at, trimming.count);
    if (slice_is(call->argv[0], "xadd"))
        replay_plainly(call, call->argv, call->argc);
    struct removal removal = {call->database, database_peek(call->database, call->argv[1]),
                              trimming.references};
    if (removal.key && removal.key->type != TYPE_STREAM)
        reply_error(call, ERR_WRONG_TYPE);
    else if (removal.key)
        trim(&removal, (uint64_t)max_length, by_id ? &min_id : NULL);
}

/* XDELEX key [references] IDS count id ..., and XACKDEL with a group after the key. */
void replay_stream_deletion(struct call *call)
{
    bool acknowledges = slice_is(call->argv[0], "xackdel");
    struct removal removal = {call->database, database_peek(call->database, call->argv[1]),
                              KEEP_REFERENCES};
    if (!removal.key || removal.key->type != TYPE_STREAM)
        return reply_error(call, "ERR no such stream");
    struct group_place place = {call->database, removal.key,
                                stream_find_group(removal.key->value, call->argv[2])};
    if (acknowledges && !place.group)
        return reply_error(call, "ERR no such group");

    size_t first = 0;
    int64_t count = 0;
    for (size_t at = 2 + acknowledges; at < call->argc; at++) {
        if (parse_references(call->argv[at], &removal.references))
            continue;
        if (!slice_is(call->argv[at], "ids") || at + 2 >= call->argc)
            return reply_error(call, ERR_SYNTAX);
        first = at + 2;
        if (!call_integer_in(call, at + 1, 1, (int64_t)(call->argc - first), &count, NULL))
            return;
        at += 1 + (size_t)count;
    }
    for (size_t at = first; at < first + (size_t)count; at++) {
        struct stream_id id;
        if (!call_id(call, at, &id))
            return;
        if ((!acknowledges || group_acknowledge(&place, &id, 1)) && release(&removal, id))
            stream_delete(call->database, removal.key, id);
    }
}
