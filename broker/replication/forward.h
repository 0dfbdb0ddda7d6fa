/* Has a leader run the commands that this node cannot: its own leader, or another shard's.
 *
 * One link to each carries them for all of a node's clients. On the leader each of those has a
 * deputy with the same permissions, which runs its commands, and holds its consumers, follows and
 * undelivered jobs. */
#pragma once

#include "broker/core/client.h"
#include "broker/replication/forward_reply.h"

struct call;
struct loop;

#define ERR_NO_LEADER "MASTERDOWN This node cannot reach a leader, so nothing was done."
#define ERR_NO_OWNER "MASTERDOWN No shard serves this key's slot now, so nothing was done."
#define ERR_LAGGING "MASTERDOWN This follower cannot catch up with a leader now."
#define ERR_OUTCOME_UNKNOWN \
    "UNKNOWN The link to the leader ended before its reply, so this may or may not have happened."

struct forwarder *forwarder_new(struct replication *replication, struct loop *loop);

/* Every caller must have been closed. */
void forwarder_free(struct forwarder *forwarder);

/* The one that leads to another shard's leader. It lasts as long as the node's own. */
struct forwarder *forwarder_of_shard(struct broker *broker, const char *shard);

/* NULL unless the client may run the command. Such a one is dispatched here, to be refused. */
const struct command_entry *forward_permitted_entry(struct client *client, struct slice *argv,
                                                    size_t argc);

/* Where a command of this shard goes: NULL if it is to be dispatched here. */
struct forwarder *forward_destination(struct broker *broker, const struct command_entry *entry);

/* A client whose commands may be forwarded. The rest is zero at first. */
struct caller {
    struct client *client;
    /* Puts a reply in the client's outbox. Called only while the client is open. */
    void (*answer)(struct caller *caller, struct forwarder *from,
                   const struct forward_reply *reply);
    /* Its deputy there is gone, with its consumers and follows, and will answer no call. */
    void (*lost)(struct caller *caller, struct forwarder *from, bool may_have_run);

    struct commission *commissions; /* a list: one for each of its deputies */
    uint64_t written;               /* a log position that this node may not have applied yet */
};

void caller_close(struct caller *caller);

/* Call when the client's permissions have changed. */
void caller_review_access(struct caller *caller);

/* Whether a leader wants to know when its output is written: that holds a job or an event. */
bool caller_owes_receipt(const struct caller *caller);

/* Call when more of its output is known to be written. */
void caller_send_receipts(struct caller *caller);

struct forward_call {
    /* Comes back with the reply. When a call without one is redirected, so are all without one that
     * have been sent after it, and they get no reply. */
    uint64_t tag;
    /* If so, later calls pass it, and its tag must be unique. Other calls are answered in order. */
    bool may_wait;
    unsigned database;
    const struct slice *argv;
    size_t argc;
};

/* What holds a command back, for a few seconds at most. */
struct patience {
    struct client *client; /* does not run while it waits; then its input task is queued */
    int64_t since_us;      /* 0 unless it is waiting, or has given up */
    const struct forwarder *awaited;
    int64_t redirected_us; /* when it first was; 0 if it has not been */
    bool must_rest;        /* before it is sent again */
};

/* Call when a command has been redirected, and when one has not. */
void patience_note_redirection(struct patience *patience);
static inline void patience_note_success(struct patience *patience)
{
    patience->redirected_us = 0;
    patience->must_rest = false;
}

enum forward_status { FORWARD_DONE, FORWARD_WAITS, FORWARD_GIVES_UP };

/* Sends the call, if there is a leader. */
enum forward_status forward_send(struct forwarder *forwarder, struct caller *caller,
                                 const struct forward_call *call, struct patience *patience);

/* The same for a caller that will try again by itself. Returns whether it was sent. */
bool forward_try(struct forwarder *forwarder, struct caller *caller,
                 const struct forward_call *call);

/* Waits for a change in who serves which slots. */
enum forward_status forward_await_owner(struct patience *patience);

/* For a call that only tidies up after earlier ones: does nothing if the deputy is gone. */
void forward_tell(struct forwarder *forwarder, struct caller *caller,
                  const struct forward_call *call);

/* Ends a call's wait, as if its time were up. */
void forward_interrupt(struct forwarder *forwarder, struct caller *caller, uint64_t tag);

/* For a handler: postpones its call until this node has all that the leader had committed when the
 * call came, or refuses it. Returns true once it has. */
bool forward_catch_up_call(struct call *call);

/* Waits until a command that is dispatched here would see what the caller has had forwarded. */
enum forward_status forward_await_writes(struct caller *caller, struct slice *argv, size_t argc,
                                         struct patience *patience);
