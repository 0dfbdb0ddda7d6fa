/* Clients that wait for keys. A blocked command is run again, from the start, when one of its keys
 * may have something for it; if it blocks again it keeps its place and its deadline. */
#pragma once

#include "broker/core/call.h"

enum wait_kind {
    WAIT_TO_TAKE,    /* for an element that only one waiter gets: first come, first served */
    WAIT_TO_READ,    /* for something that every waiter may read */
    WAIT_WITH_GROUP, /* to take, among the waiters of one group; also woken if the key goes */
};

struct wait {
    enum wait_kind kind;
    enum value_type type;
    size_t first_key, key_count; /* arguments */
    struct slice group;
    struct slice lane;  /* optional: the group's name, and a suffix that divides its waiters */
    int64_t timeout_ms; /* 0 for none. At the deadline the reply is a null array */
};

/* Blocks the client instead of replying. Arguments are kept as they now stand in `call->argv`, so a
 * handler may first resolve ones such as XREAD's `$`. Returns false if this call cannot block; the
 * handler then replies. */
bool call_block(struct call *call, const struct wait *wait);

/* A wait for something other than keys. */
struct await {
    bool (*is_over)(const struct client *client); /* asked once in each turn */
    void (*answer)(struct call *call); /* replies then, or when time is up; it has no arguments */
    int64_t timeout_ms;                /* 0 for none */
};

/* Blocks the client, or answers at once if this call cannot block. */
void call_await(struct call *call, const struct await *await);

/* Answers the clients whose `await` is over. Call between commands. */
void blocking_poll(struct blocking *blocking);

struct blocking *blocking_new(struct broker *broker);
void blocking_free(struct blocking *blocking);

/* Notes that waiters on a key, or on any key of a database, may get an answer. */
void blocking_key_changed(struct blocking *blocking, const struct database *database,
                          const struct key *key);
void blocking_database_changed(struct blocking *blocking, const struct database *database);

/* If the client waits with `group` for that key alone, it will be the first to be tried. */
void blocking_put_first(struct client *client, const struct database *database,
                        const struct key *key, struct slice group);

/* Runs the waiters whose keys have changed. Call between commands. */
void blocking_serve(struct blocking *blocking);

enum unblock_reply { UNBLOCK_SILENTLY, UNBLOCK_AS_TIMEOUT, UNBLOCK_WITH_ERROR };

/* Ends the wait of a client that has a `waiter`. */
void blocking_cancel(struct client *client, enum unblock_reply reply);

/* Likewise, with that error, if its permissions no longer allow the command that it waits in. */
void blocking_cancel_if_forbidden(struct client *client, const char *error);

/* Ends each wait for a key of database 0 for which there is an error. Call between commands. */
typedef const char *key_refusal(void *context, struct slice name);
void blocking_refuse_keys(struct blocking *blocking, key_refusal *error_for, void *context);

/* Looks again at the keys that changed while their slots were not served. */
void blocking_retry_withheld(struct blocking *blocking);

struct wait_summary {
    size_t key_count;
    struct slice group; /* may be empty */
    int64_t began_us;
    bool has_deadline;
};

/* Both are for a client that has a `waiter`. */
struct wait_summary blocking_summary(const struct client *client);
struct slice blocking_awaited_key(const struct client *client, size_t index);

/* The keys that have waiters, by name. */
const struct table *blocking_awaited(const struct blocking *blocking,
                                     const struct database *database);

size_t blocking_list_waiters(struct blocking *blocking, const struct database *database,
                             struct slice name);
bool blocking_group_has_waiter(struct blocking *blocking, const struct database *database,
                               struct slice stream, struct slice group);

size_t blocking_client_count(const struct blocking *blocking);
size_t blocking_key_count(const struct blocking *blocking);

/* The keys that have a waiter of WAIT_WITH_GROUP. */
size_t blocking_group_key_count(const struct blocking *blocking);
