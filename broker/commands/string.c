/* The string commands that read or replace a whole value. The others are in string_edit.c. */
#include "broker/commands/string.h"

#include "broker/commands/commands.h"
#include "broker/commands/deadline.h"
#include "broker/commands/many_keys.h"

static void reply_value(struct call *call, const struct key *key)
{
    if (key)
        reply_bulk(call, string_of(key));
    else
        reply_null(call);
}

static void get(struct call *call)
{
    struct key *key;
    if (call_find(call, 1, TYPE_STRING, &key))
        reply_value(call, key);
}

static void mget(struct call *call)
{
    reply_array(call, call->argc - 1);
    for (size_t i = 1; i < call->argc; i++) {
        call_look_ahead(call, i, 1);
        const struct key *key = call_lookup(call, call->argv[i]);
        reply_value(call, key && key->type == TYPE_STRING ? key : NULL);
    }
}

static void getdel(struct call *call)
{
    struct key *key;
    if (!string_find_source(call, 1, &key))
        return;
    reply_value(call, key);
    if (key)
        key_delete(call->database, key, EVENT_GENERIC, "del");
}

/* What SET or GETEX is to do about the deadline. */
struct lifetime {
    bool has_word;   /* KEEPTTL or PERSIST */
    size_t given_at; /* the argument after EX or its like; 0 for none */
    enum deadline_form form;
};

/* Moves `*index` on if the option has an argument. An option may be repeated, but not mixed. */
static bool read_lifetime(const struct call *call, size_t *index, const char *word,
                          struct lifetime *lifetime)
{
    if (slice_is(call->argv[*index], word)) {
        lifetime->has_word = true;
        return !lifetime->given_at;
    }
    enum deadline_form form;
    if (!deadline_form_named(call->argv[*index], &form) || *index + 1 == call->argc ||
        lifetime->has_word || (lifetime->given_at && lifetime->form != form))
        return false;
    lifetime->form = form;
    lifetime->given_at = ++*index;
    return true;
}

/* Gives 0 for no deadline. */
static bool read_deadline(struct call *call, const struct lifetime *lifetime, int64_t *deadline_ms)
{
    *deadline_ms = 0;
    return !lifetime->given_at ||
           call_positive_deadline(call, lifetime->given_at, lifetime->form, deadline_ms);
}

static void getex(struct call *call)
{
    struct lifetime lifetime = {0};
    for (size_t i = 2; i < call->argc; i++) {
        if (!read_lifetime(call, &i, "persist", &lifetime)) {
            reply_error(call, ERR_SYNTAX);
            return;
        }
    }
    struct key *key;
    int64_t deadline_ms;
    if (!string_find_source(call, 1, &key) ||
        (key && !read_deadline(call, &lifetime, &deadline_ms)))
        return;
    reply_value(call, key);
    if (key && deadline_ms)
        deadline_apply(call, key, deadline_ms);
    else if (key && lifetime.has_word)
        deadline_remove(call, key);
}

static void put(struct call *call, struct key *old, struct slice name, struct slice value,
                int64_t expires_ms)
{
    struct key *key = string_put(call->database, old, name, value, expires_ms);
    key_changed(call->database, key, EVENT_STRING, "set");
}

static void put_until(struct call *call, struct key *old, struct slice value, int64_t deadline_ms)
{
    if (!deadline_has_come(call, deadline_ms)) {
        put(call, old, call->argv[1], value, deadline_ms);
        database_announce(call->database, call->argv[1], EVENT_GENERIC, "expire");
    } else if (old) {
        key_delete(call->database, old, EVENT_GENERIC, "del");
    }
}

struct set_options {
    bool if_absent, if_present, get;
    struct lifetime lifetime;
};

static bool read_set_options(const struct call *call, struct set_options *options)
{
    for (size_t i = 3; i < call->argc; i++) {
        if (slice_is(call->argv[i], "nx"))
            options->if_absent = true;
        else if (slice_is(call->argv[i], "xx"))
            options->if_present = true;
        else if (slice_is(call->argv[i], "get"))
            options->get = true;
        else if (!read_lifetime(call, &i, "keepttl", &options->lifetime))
            return false;
    }
    return !(options->if_absent && options->if_present);
}

static void set_with(struct call *call, struct slice value, const struct set_options *options)
{
    int64_t deadline_ms;
    if (!read_deadline(call, &options->lifetime, &deadline_ms))
        return;
    struct key *old;
    if (!options->get)
        old = call_lookup(call, call->argv[1]);
    else if (!string_find_source(call, 1, &old))
        return;

    bool applies = old ? !options->if_absent : !options->if_present;
    if (options->get)
        reply_value(call, old);
    if (applies && deadline_ms)
        put_until(call, old, value, deadline_ms);
    else if (applies)
        put(call, old, call->argv[1], value,
            old && options->lifetime.has_word ? old->expires_ms : 0);
    if (options->get)
        return;
    if (applies)
        reply_ok(call);
    else
        reply_null(call);
}

static void set(struct call *call)
{
    struct set_options options = {0};
    if (read_set_options(call, &options))
        set_with(call, call->argv[2], &options);
    else
        reply_error(call, ERR_SYNTAX);
}

static void setex(struct call *call)
{
    set_with(call, call->argv[3],
             &(struct set_options){.lifetime = {.given_at = 2, .form = DEADLINE_IN_SECONDS}});
}

static void psetex(struct call *call)
{
    set_with(call, call->argv[3],
             &(struct set_options){.lifetime = {.given_at = 2, .form = DEADLINE_IN_MS}});
}

static void getset(struct call *call)
{
    set_with(call, call->argv[2], &(struct set_options){.get = true});
}

static bool has_whole_pairs(struct call *call)
{
    if (call->argc % 2 == 0)
        reply_wrong_arity(call);
    return call->argc % 2 == 1;
}

static void put_pairs(struct call *call)
{
    for (size_t i = 1; i < call->argc; i += 2) {
        call_look_ahead(call, i, 2);
        put(call, call_lookup(call, call->argv[i]), call->argv[i], call->argv[i + 1], 0);
    }
}

static void mset(struct call *call)
{
    if (!has_whole_pairs(call))
        return;
    put_pairs(call);
    reply_ok(call);
}

static void msetnx(struct call *call)
{
    if (!has_whole_pairs(call))
        return;
    bool all_absent = true;
    for (size_t i = 1; all_absent && i < call->argc; i += 2)
        all_absent = !call_lookup(call, call->argv[i]);
    if (all_absent)
        put_pairs(call);
    reply_integer(call, all_absent);
}

static void setnx(struct call *call)
{
    bool absent = !call_lookup(call, call->argv[1]);
    if (absent)
        put(call, NULL, call->argv[1], call->argv[2], 0);
    reply_integer(call, absent);
}

enum { ADDS = COMMAND_WRITE | COMMAND_GROWS };

const struct command string_commands[] = {
    {"get", get, 2, COMMAND_READONLY | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key", .summary = "Reads a string."},
    {"mget", mget, -2, COMMAND_READONLY | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, -1),
     .syntax = "key [key ...]", .summary = "Reads several strings; any other key reads as null."},
    {"getdel", getdel, 2, COMMAND_WRITE | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key", .summary = "Reads a string and deletes it."},
    {"getex", getex, -2, COMMAND_WRITE | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key [EX seconds|PX ms|EXAT unix-seconds|PXAT unix-ms|PERSIST]",
     .summary = "Reads a string and changes when it expires."},
    {"set", set, -3, ADDS, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key value [NX|XX] [GET] [EX seconds|PX ms|EXAT unix-seconds|PXAT unix-ms|KEEPTTL]",
     .summary = "Stores a string, in place of a value of any type."},
    {"setnx", setnx, 3, ADDS | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key value", .summary = "Stores a string unless the key exists."},
    {"setex", setex, 4, ADDS, CATEGORY_STRING, KEYS_BETWEEN(1, 1), .syntax = "key seconds value",
     .summary = "Stores a string that lives for some seconds."},
    {"psetex", psetex, 4, ADDS, CATEGORY_STRING, KEYS_BETWEEN(1, 1), .syntax = "key ms value",
     .summary = "Stores a string that lives for some milliseconds."},
    {"getset", getset, 3, ADDS | COMMAND_FAST, CATEGORY_STRING, KEYS_BETWEEN(1, 1),
     .syntax = "key value", .summary = "Stores a string and returns the one before it."},
    {"mset", mset, -3, ADDS, CATEGORY_STRING, .keys = {1, -1, 2},
     .syntax = "key value [key value ...]", .summary = "Stores several strings at once."},
    {"msetnx", msetnx, -3, ADDS, CATEGORY_STRING, .keys = {1, -1, 2},
     .syntax = "key value [key value ...]",
     .summary = "Stores several strings, or none if any of the keys exists."},
    {0},
};
