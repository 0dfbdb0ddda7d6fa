/* The list commands that take elements from an end, and their blocking forms. */
#include "broker/commands/arguments.h"
#include "broker/commands/commands.h"
#include "broker/commands/list.h"
#include "broker/core/blocking.h"
#include "broker/core/growth.h"
#include "broker/core/refund.h"
#include "store/keyspace/returned_jobs.h"

static const char *const end_words[] = {[SEQUENCE_HEAD] = "left", [SEQUENCE_TAIL] = "right"};

static bool put_back(struct database *database, struct slice name, struct slice element,
                     uint64_t end)
{
    struct key *key = database_find(database, name);
    if (key && key->type != TYPE_LIST)
        return false;
    list_push_all(database, key, name, (enum sequence_end)end, &element, 1);
    return true;
}

enum pop_kind { POP_AT_ONCE, POP_BLOCKING };

/* Replies with `count` elements, which the list must hold, and removes them. May delete `key`. */
static void hand_out(struct call *call, struct key *key, enum sequence_end end, uint64_t count,
                     enum pop_kind kind)
{
    struct sequence_cursor cursor;
    sequence_seek_end(list_of(key), end, &cursor);
    for (uint64_t i = 0; i < count; i++) {
        if (i > 0)
            sequence_step_from(&cursor, end);
        reply_bulk(call, cursor.element);
        list_note_taken(call->database, key, cursor.element, end, 1);
        if (kind == POP_BLOCKING)
            refund_note(call, put_back, key_name(key), cursor.element, end);
    }
    list_drop_and_announce(call, key, end, count);
}

static void hand_out_array(struct call *call, struct key *key, enum sequence_end end, uint64_t most,
                           enum pop_kind kind)
{
    uint64_t count = MIN_OF(most, list_of(key)->length);
    reply_array(call, count);
    if (count)
        hand_out(call, key, end, count, kind);
}

static void pop(struct call *call, enum sequence_end end)
{
    if (call->argc > 3) {
        reply_wrong_arity(call);
        return;
    }
    bool counted = call->argc == 3;
    int64_t count = 1;
    struct key *key;
    if ((counted && !call_integer_in(call, 2, 0, INT64_MAX, &count, ERR_NOT_POSITIVE)) ||
        !call_find(call, 1, TYPE_LIST, &key) ||
        (key && !list_load_end(call, key, end, (uint64_t)count)))
        return;
    if (key && counted)
        hand_out_array(call, key, end, (uint64_t)count, POP_AT_ONCE);
    else if (key)
        hand_out(call, key, end, 1, POP_AT_ONCE);
    else if (counted)
        reply_null_array(call);
    else
        reply_null(call);
}

static void lpop(struct call *call)
{
    pop(call, SEQUENCE_HEAD);
}

static void rpop(struct call *call)
{
    pop(call, SEQUENCE_TAIL);
}

static struct wait wait_for_lists(size_t first_key, size_t key_count)
{
    return (struct wait){
        .kind = WAIT_TO_TAKE, .type = TYPE_LIST, .first_key = first_key, .key_count = key_count};
}

/* Finds the first of the keys that holds a list, and begins a reply of its name and one more item.
 * Returns NULL if the call has been answered, blocked or postponed instead. */
static struct key *begin_pop_from_any(struct call *call, const struct wait *wait,
                                      enum sequence_end end, uint64_t most, enum pop_kind kind)
{
    for (size_t i = wait->first_key; i < wait->first_key + wait->key_count; i++) {
        struct key *key;
        if (!call_find(call, i, TYPE_LIST, &key) || (key && !list_load_end(call, key, end, most)))
            return NULL;
        if (key) {
            reply_array(call, 2);
            reply_bulk(call, call->argv[i]);
            return key;
        }
    }
    if (kind == POP_AT_ONCE || !call_block(call, wait))
        reply_null_array(call);
    return NULL;
}

static void blocking_pop(struct call *call, enum sequence_end end)
{
    struct wait wait = wait_for_lists(1, call->argc - 2);
    if (!call_timeout_seconds(call, call->argc - 1, &wait.timeout_ms))
        return;
    struct key *key = begin_pop_from_any(call, &wait, end, 1, POP_BLOCKING);
    if (key)
        hand_out(call, key, end, 1, POP_BLOCKING);
}

static void blpop(struct call *call)
{
    blocking_pop(call, SEQUENCE_HEAD);
}

static void brpop(struct call *call)
{
    blocking_pop(call, SEQUENCE_TAIL);
}

static void multi_pop(struct call *call, enum pop_kind kind)
{
    struct multi_pop request;
    if (!call_multi_pop(call, kind == POP_BLOCKING ? 2 : 1, end_words, &request))
        return;
    struct wait wait = wait_for_lists(request.first_key, request.key_count);
    if (kind == POP_BLOCKING && !call_timeout_seconds(call, 1, &wait.timeout_ms))
        return;
    struct key *key = begin_pop_from_any(call, &wait, request.choice, request.count, kind);
    if (key)
        hand_out_array(call, key, request.choice, request.count, kind);
}

static void lmpop(struct call *call)
{
    multi_pop(call, POP_AT_ONCE);
}

static void blmpop(struct call *call)
{
    multi_pop(call, POP_BLOCKING);
}

/* The element stays in a list whatever becomes of the client, so there is nothing to refund. */
static void move(struct call *call, enum sequence_end from, enum sequence_end to,
                 enum pop_kind kind)
{
    struct wait wait = wait_for_lists(1, 1);
    struct key *source, *destination;
    if ((kind == POP_BLOCKING && !call_timeout_seconds(call, call->argc - 1, &wait.timeout_ms)) ||
        !call_find(call, 1, TYPE_LIST, &source))
        return;
    if (!source) {
        if (kind == POP_AT_ONCE || !call_block(call, &wait))
            reply_null(call);
        return;
    }
    if (!call_find(call, 2, TYPE_LIST, &destination) ||
        (!destination && !call_may_add_name(call, call->argv[2])) ||
        !list_load_end(call, source, from, 1))
        return;

    struct sequence_cursor cursor;
    sequence_seek_end(list_of(source), from, &cursor);
    struct slice element =
        source == destination ? arena_copy(call->scratch, cursor.element) : cursor.element;
    reply_bulk(call, element);
    if (source != destination)
        list_note_taken(call->database, source, element, from, 1);
    list_push_all(call->database, destination, call->argv[2], to, &element, 1);
    call->broker->stats.jobs_pushed++;
    list_drop_and_announce(call, source, from, 1);
}

static void move_between_named_ends(struct call *call, enum pop_kind kind)
{
    unsigned from, to;
    if (call_either(call, 3, end_words, &from) && call_either(call, 4, end_words, &to))
        move(call, from, to, kind);
}

static void lmove(struct call *call)
{
    move_between_named_ends(call, POP_AT_ONCE);
}

static void blmove(struct call *call)
{
    move_between_named_ends(call, POP_BLOCKING);
}

static void rpoplpush(struct call *call)
{
    move(call, SEQUENCE_TAIL, SEQUENCE_HEAD, POP_AT_ONCE);
}

static void brpoplpush(struct call *call)
{
    move(call, SEQUENCE_TAIL, SEQUENCE_HEAD, POP_BLOCKING);
}

enum { WAITS = COMMAND_WRITE | COMMAND_BLOCKING };

/* Unlike in Redis, a move is allowed at maxmemory: it is how a careful worker drains a list. */
const struct command list_pop_commands[] = {
    {"lpop", lpop, -2, COMMAND_WRITE | COMMAND_FAST, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key [count]", .summary = "Takes elements from the head of a list."},
    {"rpop", rpop, -2, COMMAND_WRITE | COMMAND_FAST, CATEGORY_LIST, KEYS_BETWEEN(1, 1),
     .syntax = "key [count]", .summary = "Takes elements from the tail of a list."},
    {"lmpop", lmpop, -4, COMMAND_WRITE, CATEGORY_LIST,
     .syntax = "numkeys key [key ...] LEFT|RIGHT [COUNT count]",
     .summary = "Takes elements from the first of several lists that has any.", .key_count_at = 1},
    {"lmove", lmove, 5, COMMAND_WRITE, CATEGORY_LIST, KEYS_BETWEEN(1, 2),
     .syntax = "source destination LEFT|RIGHT LEFT|RIGHT",
     .summary = "Moves an element from an end of one list to an end of another, in one step."},
    {"rpoplpush", rpoplpush, 3, COMMAND_WRITE, CATEGORY_LIST, KEYS_BETWEEN(1, 2),
     .syntax = "source destination", .summary = "Does what LMOVE does with RIGHT LEFT."},
    {"blpop", blpop, -3, WAITS, CATEGORY_LIST, KEYS_BETWEEN(1, -2),
     .syntax = "key [key ...] timeout",
     .summary = "Takes the head of the first list that has one, waiting if none does."},
    {"brpop", brpop, -3, WAITS, CATEGORY_LIST, KEYS_BETWEEN(1, -2),
     .syntax = "key [key ...] timeout",
     .summary = "Takes the tail of the first list that has one, waiting if none does."},
    {"blmpop", blmpop, -5, WAITS, CATEGORY_LIST,
     .syntax = "timeout numkeys key [key ...] LEFT|RIGHT [COUNT count]",
     .summary = "Does what LMPOP does, waiting while all the lists are empty.", .key_count_at = 2},
    {"blmove", blmove, 6, WAITS, CATEGORY_LIST, KEYS_BETWEEN(1, 2),
     .syntax = "source destination LEFT|RIGHT LEFT|RIGHT timeout",
     .summary = "Does what LMOVE does, waiting while the source is empty."},
    {"brpoplpush", brpoplpush, 4, WAITS, CATEGORY_LIST, KEYS_BETWEEN(1, 2),
     .syntax = "source destination timeout", .summary = "Does what BLMOVE does with RIGHT LEFT."},
    {0},
};
