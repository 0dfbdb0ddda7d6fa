/* Commands that add and remove a stream's entries. */
#include <stdlib.h>

#include "broker/commands/commands.h"
#include "broker/commands/stream_arguments.h"
#include "broker/commands/stream_cold.h"
#include "broker/commands/stream_replies.h"
#include "store/keyspace/stream_changes.h"

enum trim_strategy { TRIM_NONE, TRIM_MAXLEN, TRIM_MINID };

struct trim {
    enum trim_strategy strategy;
    bool approximate;
    bool limit_given;
    int64_t limit; /* 0 for none */
    int64_t max_length;
    struct stream_id min_id;
};

enum id_choice { ID_AUTOMATIC, ID_AUTOMATIC_SEQUENCE, ID_EXPLICIT };

struct addition {
    struct trim trim;
    bool may_create;
    enum id_choice choice;
    struct stream_id id;
    size_t first_field; /* argument */
};

/* Reads `MAXLEN|MINID [=|~] threshold`, and leaves `*at` on the threshold. */
static bool parse_threshold(struct call *call, size_t *at, struct trim *trim)
{
    if (trim->strategy != TRIM_NONE)
        return refuse(call, "ERR syntax error, MAXLEN and MINID options at the same time are not "
                            "compatible");
    trim->strategy = slice_is(call->argv[(*at)++], "maxlen") ? TRIM_MAXLEN : TRIM_MINID;
    if (*at + 1 < call->argc) {
        trim->approximate = slice_is(call->argv[*at], "~");
        *at += trim->approximate || slice_is(call->argv[*at], "=");
    }
    if (trim->strategy == TRIM_MINID)
        return call_id(call, *at, &trim->min_id);
    if (!call_integer(call, *at, &trim->max_length, NULL))
        return false;
    if (trim->max_length < 0)
        reply_error(call, "ERR The MAXLEN argument must be >= 0.");
    return trim->max_length >= 0;
}

static bool parse_limit(struct call *call, size_t index, struct trim *trim)
{
    trim->limit_given = true;
    if (!call_integer(call, index, &trim->limit, NULL))
        return false;
    if (trim->limit < 0)
        reply_error(call, "ERR The LIMIT argument must be >= 0.");
    return trim->limit >= 0;
}

/* Reads trimming options from `*at` on, and leaves it on the first argument that is none. */
static bool parse_trim_options(struct call *call, size_t *at, struct trim *trim)
{
    for (; *at + 1 < call->argc; ++*at) {
        struct slice word = call->argv[*at];
        if (slice_is(word, "maxlen") || slice_is(word, "minid")) {
            if (!parse_threshold(call, at, trim))
                return false;
        } else if (slice_is(word, "limit")) {
            if (!parse_limit(call, ++*at, trim))
                return false;
        } else {
            break;
        }
    }
    return true;
}

static bool check_trim(struct call *call, const struct trim *trim, bool needs_strategy)
{
    const char *error = NULL;
    if (trim->strategy == TRIM_NONE && trim->limit)
        error = "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy";
    else if (trim->strategy == TRIM_NONE && needs_strategy)
        error = "ERR syntax error, XTRIM must be called with a trimming strategy";
    else if (trim->limit_given && !trim->approximate)
        error = "ERR syntax error, LIMIT cannot be used without the special ~ option";
    if (error)
        reply_error(call, error);
    return !error;
}

static uint64_t default_limit(uint64_t node_max_entries)
{
    enum { NODES = 100, FOR_UNBOUNDED_NODES = 10000, MOST = 1000000 };
    if (node_max_entries == 0)
        return FOR_UNBOUNDED_NODES;
    return node_max_entries < MOST / NODES ? node_max_entries * NODES : MOST;
}

/* An entry that is about to be added. */
struct newcomer {
    struct stream_id id;
    size_t size;
};

/* `stream` is NULL if the newcomer will create it. */
static uint64_t count_to_trim(struct stream *stream, const struct trim *trim,
                              const struct newcomer *newcomer, uint64_t node_max_entries)
{
    uint64_t length = (stream ? stream_length(stream) : 0) + (newcomer != NULL);
    uint64_t count = length - MIN_OF(length, (uint64_t)trim->max_length);
    if (trim->strategy == TRIM_MINID)
        count = (stream ? stream_count_before(stream, trim->min_id) : 0) +
                (newcomer && stream_id_before(newcomer->id, trim->min_id));
    if (!trim->approximate || count == 0)
        return count;
    uint64_t limit = trim->limit_given ? (uint64_t)trim->limit : default_limit(node_max_entries);
    if (limit && count > limit)
        count = limit;
    /* Redis removes whole nodes, and applications have come to count on the slack. */
    uint64_t bytes = (stream ? stream->entries.bytes : 0) + (newcomer ? newcomer->size : 0);
    return count == length ? count
                           : count - count % stream_node_entries(length, bytes, node_max_entries);
}

/* Sets `*count`, and loads the entries on both sides of the cut, whose ids the stream records. */
static bool plan_trim(struct call *call, const struct key *key, const struct trim *trim,
                      const struct newcomer *newcomer, uint64_t *count)
{
    struct stream *stream = key ? key->value : NULL;
    if (stream && trim->strategy == TRIM_MINID && !call_load_ids(call, stream, &trim->min_id, 1))
        return false;
    *count = count_to_trim(stream, trim, newcomer,
                           (uint64_t)call->broker->config->stream_node_max_entries);
    return !stream || *count == 0 || call_load_range(call, &stream->entries, *count - 1, 2);
}

static void apply_trim(struct call *call, struct key *key, uint64_t count)
{
    if (count) {
        stream_trim(call->database, key, count);
        key_changed(call->database, key, EVENT_STREAM, "xtrim");
    }
}

static void xtrim(struct call *call)
{
    struct trim trim = {0};
    size_t at = 2;
    struct key *key;
    if (!parse_trim_options(call, &at, &trim))
        return;
    if (at < call->argc) {
        reply_error(call, ERR_SYNTAX);
        return;
    }
    uint64_t count;
    if (!check_trim(call, &trim, true) || !call_find(call, 1, TYPE_STREAM, &key) ||
        !plan_trim(call, key, &trim, NULL, &count))
        return;
    apply_trim(call, key, count);
    reply_integer(call, (int64_t)count);
}

static bool parse_new_id(struct call *call, struct slice text, struct addition *addition)
{
    if (slice_is(text, "*"))
        return true;
    addition->choice = ID_EXPLICIT;
    if (text.size > 2 && slice_is(slice_skip(text, text.size - 2), "-*") &&
        !memchr(text.data, '-', text.size - 2)) {
        addition->choice = ID_AUTOMATIC_SEQUENCE;
        text.size -= 2;
    }
    if (stream_id_parse(text, 0, &addition->id))
        return true;
    return refuse(call, ERR_INVALID_ID);
}

static bool parse_addition(struct call *call, struct addition *addition)
{
    size_t at = 2;
    for (;; at++) {
        if (!parse_trim_options(call, &at, &addition->trim))
            return false;
        if (at == call->argc || !slice_is(call->argv[at], "nomkstream"))
            break;
        addition->may_create = false;
    }
    if ((at < call->argc && !parse_new_id(call, call->argv[at], addition)) ||
        !check_trim(call, &addition->trim, false))
        return false;
    addition->first_field = at + 1;
    if (call->argc < addition->first_field + 2 || (call->argc - addition->first_field) % 2) {
        reply_wrong_arity(call);
        return false;
    }
    if (addition->choice == ID_EXPLICIT && stream_id_equal(addition->id, STREAM_ID_ZERO))
        return refuse(call, "ERR The ID specified in XADD must be greater than 0-0");
    return true;
}

/* Fills in whatever part of the id was left to the server. */
static bool resolve_id(struct call *call, struct stream_id last_id, struct addition *addition)
{
    struct stream_id next = last_id, *id = &addition->id;
    if (!stream_id_increment(&next))
        return refuse(call, "ERR The stream has exhausted the last possible ID, unable to add more "
                            "items");
    if (addition->choice == ID_AUTOMATIC)
        *id = (uint64_t)call->now_ms > last_id.ms ? (struct stream_id){(uint64_t)call->now_ms, 0}
                                                  : next;
    else if (addition->choice == ID_AUTOMATIC_SEQUENCE && id->ms == next.ms)
        *id = next;
    if (stream_id_before(last_id, *id))
        return true;
    return refuse(call,
                  "ERR The ID specified in XADD is equal or smaller than the target stream top "
                  "item");
}

static void xadd(struct call *call)
{
    struct addition addition = {.may_create = true};
    struct key *key;
    if (!parse_addition(call, &addition) || !call_find(call, 1, TYPE_STREAM, &key))
        return;
    if (!key && !addition.may_create) {
        reply_null(call);
        return;
    }
    if (!resolve_id(call, key ? ((struct stream *)key->value)->last_id : STREAM_ID_ZERO, &addition))
        return;
    const struct slice *strings = call->argv + addition.first_field;
    size_t string_count = call->argc - addition.first_field;
    size_t size = fields_packed_size(strings, string_count);
    if (size > ENTRY_FIELDS_MAX_BYTES) {
        reply_error(call, "ERR Elements are too large to be stored");
        return;
    }
    uint64_t trimmed = 0;
    if (addition.trim.strategy != TRIM_NONE &&
        !plan_trim(call, key, &addition.trim,
                   &(struct newcomer){addition.id, ENTRY_ID_BYTES + size}, &trimmed))
        return;
    char *fields = arena_alloc(call->scratch, size);
    fields_pack(fields, strings, string_count);

    if (!key)
        key = stream_create(call->database, call->argv[1]);
    stream_append(call->database, key, addition.id, (struct slice){fields, size});
    key_changed(call->database, key, EVENT_STREAM, "xadd");
    apply_trim(call, key, trimmed);
    reply_id(call, addition.id);
}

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

/* Keeps one of each id that the stream holds, and returns how many that is. Once its block has been
 * emptied, the search for any other would read the block before, which may not be loaded. */
static size_t keep_present(struct stream *stream, struct stream_id *ids, size_t count)
{
    qsort(ids, count, sizeof *ids, compare_ids);
    struct sequence_cursor cursor = {0};
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if ((kept == 0 || !stream_id_equal(ids[kept - 1], ids[i])) &&
            stream_find(stream, ids[i], &cursor))
            ids[kept++] = ids[i];
    return kept;
}

static void xdel(struct call *call)
{
    struct key *key;
    if (!call_find(call, 1, TYPE_STREAM, &key))
        return;
    if (!key) {
        reply_integer(call, 0);
        return;
    }
    struct stream_id *ids = call_ids(call, 2);
    size_t count = call->argc - 2;
    if (!ids || !load_for_deletion(call, key->value, ids, count))
        return;
    if (count > 1 && call_may_read_disk(call))
        count = keep_present(key->value, ids, count);
    int64_t deleted = 0;
    for (size_t i = 0; i < count; i++)
        deleted += stream_delete(call->database, key, ids[i]);
    if (deleted)
        key_changed(call->database, key, EVENT_STREAM, "xdel");
    reply_integer(call, deleted);
}

static void xlen(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_STREAM, &key))
        reply_integer(call, key ? (int64_t)stream_length(key->value) : 0);
}

struct new_ids {
    struct stream_id last_id;
    struct stream_id max_deleted_id; /* zero to leave it */
    int64_t entries_added;           /* negative to leave it */
};

static bool parse_new_ids(struct call *call, struct new_ids *ids)
{
    if (!call_id(call, 2, &ids->last_id))
        return false;
    const char *error = NULL;
    for (size_t i = 3; i < call->argc && !error; i += 2) {
        bool has_value = i + 1 < call->argc;
        if (has_value && slice_is(call->argv[i], "entriesadded")) {
            if (!call_integer(call, i + 1, &ids->entries_added, NULL))
                return false;
            if (ids->entries_added < 0)
                error = "ERR entries_added must be positive";
        } else if (has_value && slice_is(call->argv[i], "maxdeletedid")) {
            if (!call_id(call, i + 1, &ids->max_deleted_id))
                return false;
            if (stream_id_before(ids->last_id, ids->max_deleted_id))
                error = "ERR The ID specified in XSETID is smaller than the provided "
                        "max_deleted_entry_id";
        } else {
            error = ERR_SYNTAX;
        }
    }
    if (error)
        reply_error(call, error);
    return !error;
}

/* NULL if the stream can take them. */
static const char *objection_to(const struct new_ids *ids, struct stream *stream)
{
    if (stream_id_before(ids->last_id, stream->max_deleted_id))
        return "ERR The ID specified in XSETID is smaller than current max_deleted_entry_id";
    if (stream_count_through(stream, ids->last_id) < stream_length(stream))
        return "ERR The ID specified in XSETID is smaller than the target stream top item";
    if (ids->entries_added >= 0 && (uint64_t)ids->entries_added < stream_length(stream))
        return "ERR The entries_added specified in XSETID is smaller than the target stream length";
    return NULL;
}

static void xsetid(struct call *call)
{
    struct new_ids ids = {.entries_added = -1};
    struct key *key;
    if (!parse_new_ids(call, &ids) || !call_find(call, 1, TYPE_STREAM, &key))
        return;
    if (key && call_may_read_disk(call)) {
        struct cold_blocks cold = call_survey(call);
        stream_survey_after(key->value, ids.last_id, &cold);
        if (!call_load(call, &cold))
            return;
    }
    const char *error = key ? objection_to(&ids, key->value) : ERR_NO_SUCH_KEY;
    if (error) {
        reply_error(call, error);
        return;
    }
    const struct stream *stream = key->value;
    if (stream_id_equal(ids.max_deleted_id, STREAM_ID_ZERO))
        ids.max_deleted_id = stream->max_deleted_id;
    /* Ids that followers have passed may be used again. */
    if (stream_id_before(ids.last_id, stream->last_id))
        stream_incarnate(call->database, key);
    stream_set_ids(call->database, key, ids.last_id, ids.max_deleted_id,
                   ids.entries_added < 0 ? stream->entries_added : (uint64_t)ids.entries_added);
    key_changed(call->database, key, EVENT_STREAM, "xsetid");
    reply_ok(call);
}

const struct command stream_commands[] = {
    {"xadd", xadd, -5,
     COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST | COMMAND_BULK | COMMAND_ONLY_ADDS,
     CATEGORY_STREAM, .keys = {1, 1, 1},
     .syntax = "key [NOMKSTREAM] [MAXLEN|MINID [=|~] threshold [LIMIT count]] *|id field value "
               "[field value ...]",
     .summary = "Adds an entry to a stream, and trims the stream if asked to."},
    {"xtrim", xtrim, -4, COMMAND_WRITE | COMMAND_DELETES, CATEGORY_STREAM, .keys = {1, 1, 1},
     .syntax = "key MAXLEN|MINID [=|~] threshold [LIMIT count]",
     .summary = "Removes a stream's oldest entries, down to a length or up to an id."},
    {"xdel", xdel, -3, COMMAND_WRITE | COMMAND_FAST | COMMAND_DELETES, CATEGORY_STREAM,
     .keys = {1, 1, 1}, .syntax = "key id [id ...]",
     .summary = "Removes entries from a stream by id."},
    {"xlen", xlen, 2, COMMAND_READONLY | COMMAND_FAST, CATEGORY_STREAM, .keys = {1, 1, 1},
     .syntax = "key", .summary = "Counts a stream's entries."},
    {"xsetid", xsetid, -3, COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST, CATEGORY_STREAM,
     .keys = {1, 1, 1}, .syntax = "key last-id [ENTRIESADDED count] [MAXDELETEDID id]",
     .summary = "Sets the id that a stream's new entries must lie above."},
    {0},
};
