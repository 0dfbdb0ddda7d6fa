/* Commands that add a stream's entries, and trim them. */
#include "broker/commands/commands.h"
#include "broker/commands/stream_arguments.h"
#include "broker/commands/stream_cold.h"
#include "broker/commands/stream_producer.h"
#include "broker/commands/stream_replies.h"
#include "broker/commands/stream_trim.h"
#include "broker/core/permissions.h"
#include "store/keyspace/stream_changes.h"

enum id_choice { ID_AUTOMATIC, ID_AUTOMATIC_SEQUENCE, ID_EXPLICIT };

struct addition {
    struct trim trim;
    struct message_name name; /* its producer is empty if none was given */
    bool may_create;
    enum id_choice choice;
    struct stream_id id;
    size_t first_field; /* argument */
};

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
    struct trim_plan plan;
    if (!check_trim(call, &trim, true) || !call_find(call, 1, TYPE_STREAM, &key) ||
        !plan_trim(call, key, &trim, NULL, &plan))
        return;
    reply_integer(call, key ? (int64_t)apply_trim(call, key, &plan) : 0);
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
    if (!stream_id_parse(text, 0, &addition->id))
        return refuse(call, ERR_INVALID_ID);
    return addition->name.producer.size == 0 ||
           refuse(call, "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs");
}

/* A token that may only write adds entries, and cannot remove those of others. */
static bool check_may_trim(struct call *call, const struct trim *trim)
{
    const struct permissions *permissions = call->client->permissions;
    return LIKELY(!permissions_are_token(permissions)) || trim->strategy == TRIM_NONE ||
           permissions_allow(permissions, RIGHT_READ, call->argv[1]) ||
           refuse(call, "NOPERM no permission to both read and write this key, as trimming needs");
}

static bool parse_addition(struct call *call, struct addition *addition)
{
    size_t at = 2;
    for (size_t before = 0; before < at && at < call->argc && !slice_is(call->argv[at], "*");) {
        before = at;
        if (slice_is(call->argv[at], "nomkstream")) {
            addition->may_create = false;
            at++;
        }
        if (!parse_trim_options(call, &at, &addition->trim) ||
            !parse_message_name(call, &at, &addition->name))
            return false;
    }
    if ((at < call->argc && !parse_new_id(call, call->argv[at], addition)) ||
        !check_trim(call, &addition->trim, false) || !check_may_trim(call, &addition->trim))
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

bool xadd_check_syntax(struct call *call)
{
    return parse_addition(call, &(struct addition){0});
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
    bool is_idempotent = addition.name.producer.size > 0;
    if (is_idempotent) {
        complete_message_name(call, addition.first_field, &addition.name);
        if (key && reply_if_duplicate(call, key, addition.name))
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
    struct trim_plan plan = {0};
    if (addition.trim.strategy != TRIM_NONE &&
        !plan_trim(call, key, &addition.trim,
                   &(struct newcomer){addition.id, ENTRY_ID_BYTES + size}, &plan))
        return;
    char *fields = arena_alloc(call->scratch, size);
    fields_pack(fields, strings, string_count);

    if (!key)
        key = stream_create(call->database, call->argv[1]);
    stream_append(call->database, key, addition.id, (struct slice){fields, size});
    call->broker->stats.entries_added++;
    if (is_idempotent)
        call_remember_message(call, key, addition.name, addition.id);
    key_changed(call->database, key, EVENT_STREAM, "xadd");
    if (addition.trim.strategy != TRIM_NONE)
        apply_trim(call, key, &plan);
    reply_id(call, addition.id);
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
    if (key && !call_load_through(call, key->value, ids.last_id))
        return;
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
     .syntax = "key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [IDMPAUTO producer|IDMP producer "
               "idempotent-id] [MAXLEN|MINID [=|~] threshold [LIMIT count]] *|id field value "
               "[field value ...]",
     .summary = "Adds an entry to a stream, and trims the stream if asked to."},
    {"xtrim", xtrim, -4, COMMAND_WRITE | COMMAND_DELETES, CATEGORY_STREAM, .keys = {1, 1, 1},
     .syntax = "key MAXLEN|MINID [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]",
     .summary = "Removes a stream's oldest entries, down to a length or up to an id."},
    {"xlen", xlen, 2, COMMAND_READONLY | COMMAND_FAST, CATEGORY_STREAM, .keys = {1, 1, 1},
     .syntax = "key", .summary = "Counts a stream's entries."},
    {"xsetid", xsetid, -3, COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST, CATEGORY_STREAM,
     .keys = {1, 1, 1}, .syntax = "key last-id [ENTRIESADDED count] [MAXDELETEDID id]",
     .summary = "Sets the id that a stream's new entries must lie above."},
    {0},
};
