#include "broker/commands/stream_redrive.h"

#include <inttypes.h>
#include <stdlib.h>

#include "broker/commands/stream_cold.h"
#include "broker/core/admission.h"
#include "broker/core/disk_room.h"
#include "broker/core/eviction.h"
#include "broker/core/router.h"
#include "store/keyspace/policy_changes.h"
#include "store/keyspace/stream_changes.h"
#include "store/types/dead_letter.h"

enum { STEP_ENTRIES = 256, RECORD_ALLOWANCE_BYTES = 256 };
#define STEP_BYTES (128 * KIB)

static const char forbidden[] = "comes from a stream that this client may not write to";

/* It begins where the last one reached its COUNT, so that what stays behind is not read again by
 * each, and comes round to that at the end. Entries added meanwhile are left for the next. */
struct redrive {
    uint64_t handed; /* first, for admission.c to answer with if it refuses a later step */
    struct stream_id next, last; /* what is left of this lap */
    struct stream_id began;      /* zero in the last lap */
    uint64_t wanted, left_behind, forbidden;
    struct stream_id first_left_id;
    const char *first_left_reason;
    const char *refusal; /* that ended it early */
    bool is_done;
};

static bool has_room(struct call *call, struct redrive *redrive, size_t bytes)
{
    struct broker *broker = call->broker;
    bytes += call_logged_bytes(call) + RECORD_ALLOWANCE_BYTES;
    if (broker_is_out_of_memory(broker))
        redrive->refusal = ERR_OUT_OF_MEMORY;
    else if (!space_is_ample(&broker->storage.space, &broker->log, bytes) &&
             space_request(&broker->storage, SPACE_FOR_WRITE, bytes) != SPACE_GRANTED)
        redrive->refusal = ERR_DISK_FULL;
    redrive->is_done = redrive->refusal != NULL;
    return !redrive->is_done;
}

/* Fills in `place`, or says why the entry cannot go there. Anyone who may add to the dead-letter
 * stream can make up an origin, so nothing is told of a stream that the client may not write. */
static const char *find_origin(struct call *call, const struct dead_letter_origin *origin,
                               struct group_place *place)
{
    if (!permissions_allow(call->client->permissions, RIGHT_WRITE, origin->stream))
        return forbidden;
    if (slice_equal(origin->stream, call->argv[1]))
        return "names the dead-letter stream as its origin";
    if (call->broker->router && slot_of(origin->stream) != slot_of(call->argv[1]))
        return "comes from a stream in another hash slot";
    struct key *key = database_peek(call->database, origin->stream);
    struct group *group =
        key && key->type == TYPE_STREAM ? stream_find_group(key->value, origin->group) : NULL;
    if (!group)
        return "comes from a group that is gone";
    if (!group->policy)
        return "comes from a group that has no policy";
    struct btree_cursor cursor;
    if (pending_find(&group->pending, origin->id, &cursor))
        return "has an id that is pending in its group";
    if (stream_id_before(group->last_id, origin->id))
        return "has an id that its group has yet to reach";
    *place = (struct group_place){call->database, key, group};
    return NULL;
}

/* Returns whether the entry has left the dead-letter stream. */
static bool hand_back(struct call *call, struct redrive *redrive, struct key *key,
                      struct slice entry, struct arena *scratch)
{
    struct dead_letter_origin origin;
    struct group_place place;
    struct slice fields = dead_letter_unpack(entry_fields(entry), &origin, scratch);
    const char *reason = fields.data ? find_origin(call, &origin, &place) : "is no dead letter";
    if (reason) {
        redrive->forbidden += reason == forbidden;
        if (redrive->left_behind++ == 0) {
            redrive->first_left_id = entry_id(entry);
            redrive->first_left_reason = reason;
        }
        return false;
    }
    if (!has_room(call, redrive, entry.size))
        return false;
    group_queue_retry(&place, origin.id, 0, call->now_ms);
    group_hold(&place, origin.id, fields);
    stream_delete(call->database, key, entry_id(entry));
    redrive->is_done = ++redrive->handed == redrive->wanted;
    return true;
}

static void end_lap(struct redrive *redrive)
{
    redrive->last = redrive->began;
    redrive->next = redrive->began = STREAM_ID_ZERO;
    redrive->is_done = !stream_id_decrement(&redrive->last);
}

/* False if the command has been postponed or refused. */
static bool step(struct call *call, struct redrive *redrive, struct key *key)
{
    struct stream *stream = key->value;
    if (!call_load_ids(call, stream, &redrive->next, 1))
        return false;
    uint64_t index = stream_count_before(stream, redrive->next), handed = redrive->handed;
    uint64_t count = index < stream_length(stream)
                         ? sequence_count_within(&stream->entries, index, STEP_BYTES)
                         : 0;
    count = MIN_OF(count, STEP_ENTRIES);
    if (!call_load_range(call, &stream->entries, index, count + 1))
        return false;
    struct arena scratch = {0};
    for (; !redrive->is_done; count--, arena_reset(&scratch)) {
        struct sequence_cursor cursor;
        if (!sequence_seek(&stream->entries, index, &cursor) ||
            stream_id_before(redrive->last, entry_id(cursor.element))) {
            end_lap(redrive);
            break;
        }
        redrive->next = entry_id(cursor.element);
        if (count == 0)
            break;
        index += !hand_back(call, redrive, key, cursor.element, &scratch);
    }
    arena_close(&scratch);
    stream->redrive_from = redrive->next;
    if (redrive->handed > handed)
        key_changed(call->database, key, EVENT_STREAM, "xdel");
    return true;
}

static void reply_outcome(struct call *call, const struct redrive *redrive)
{
    if (redrive->handed == 0 && redrive->refusal)
        reply_error(call, redrive->refusal);
    else if (redrive->handed == 0 && redrive->forbidden &&
             redrive->forbidden == redrive->left_behind)
        reply_error(call,
                    "NOPERM no permission to write to the streams that these entries come from");
    else if (redrive->handed == 0 && redrive->left_behind)
        reply_errorf(call,
                     "ERR no entry can be handed back, of %" PRIu64 ": %" PRIu64 "-%" PRIu64 " %s",
                     redrive->left_behind, redrive->first_left_id.ms,
                     redrive->first_left_id.sequence, redrive->first_left_reason);
    else
        reply_integer(call, (int64_t)redrive->handed);
}

/* Goes on from `*redrive`, and replies unless the command is postponed. */
static void carry_on(struct call *call, struct redrive *redrive, struct key *key)
{
    while (key && !redrive->is_done) {
        uint64_t handed = redrive->handed;
        if (!step(call, redrive, key))
            return;
        if (!redrive->is_done && call->may_block)
            return call_yield(call, redrive->handed > handed);
        if (call->loaded_blocks)
            pages_shed(&call->broker->keyspace.backlog.pages);
    }
    reply_outcome(call, redrive);
}

void command_redrive(struct call *call)
{
    int64_t wanted = INT64_MAX;
    struct key *key;
    if (call->argc > 2 && (call->argc != 4 || !slice_is(call->argv[2], "count")))
        return reply_error(call, ERR_SYNTAX);
    if (call->argc == 4 &&
        !call_integer_in(call, 3, 1, INT64_MAX, &wanted, "ERR COUNT must be > 0"))
        return;
    struct client *client = call->client;
    struct redrive redrive = {.wanted = (uint64_t)wanted};
    if (call->may_block && client->load_waits > 0) {
        redrive = *(struct redrive *)client->progress;
        key = database_peek(call->database, call->argv[1]);
        key = key && key->type == TYPE_STREAM ? key : NULL; /* either way, its stream is gone */
    } else if (!call_find(call, 1, TYPE_STREAM, &key)) {
        return;
    } else if (key) {
        const struct stream *stream = key->value;
        redrive.next = redrive.began = call->argc == 4 ? stream->redrive_from : STREAM_ID_ZERO;
        redrive.last = stream->last_id;
    }
    carry_on(call, &redrive, key);
    free(client->progress);
    client->progress =
        call->postponed ? memcpy(memory_alloc(sizeof redrive), &redrive, sizeof redrive) : NULL;
}
