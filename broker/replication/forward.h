/* Has the leader run the commands that a follower cannot.
 *
 * One link carries them for all of a node's clients. On the leader each of those has a deputy with
 * the same permissions, which runs its commands, and holds its consumers and undelivered jobs. */
#pragma once

#include "broker/core/client.h"
#include "broker/replication/forward_reply.h"

struct call;
struct loop;

#define ERR_NO_LEADER "MASTERDOWN This follower cannot reach a leader, so nothing was done."
#define ERR_LAGGING "MASTERDOWN This follower cannot catch up with a leader now."
#define ERR_OUTCOME_UNKNOWN \
    "UNKNOWN The link to the leader ended before its reply, so this may or may not have happened."

struct forwarder *forwarder_new(struct replication *replication, struct loop *loop);

/* Every caller must have been closed. */
void forwarder_free(struct forwarder *forwarder);

/* Where a command goes: NULL if it is to be dispatched here, be it only to be refused. */
struct forwarder *forward_destination(struct client *client, struct slice *argv, size_t argc);

/* A client whose commands may be forwarded. The rest is zero at first. */
struct caller {
    struct client *client;
    /* Puts a reply in the client's outbox. Called only while the client is open. */
    void (*answer)(struct caller *caller, const struct forward_reply *reply);
    /* Its deputy is gone, with its consumers, and no call that has been sent will be answered. */
    void (*lost)(struct caller *caller, bool may_have_run);

    struct commission *commission; /* while it has a deputy */
    uint64_t written;              /* a log position that this node may not have applied yet */
};

void caller_close(struct caller *caller);

/* Call when the client's permissions have changed. */
void caller_review_access(struct caller *caller);

/* Whether its output holds a job that the leader puts back unless that is known to be written. */
bool caller_owes_receipt(const struct caller *caller);

/* Call when more of its output is known to be written. */
void caller_send_receipts(struct caller *caller);

struct forward_call {
    uint64_t tag; /* comes back with the reply */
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
};

enum forward_status { FORWARD_DONE, FORWARD_WAITS, FORWARD_GIVES_UP };

/* Sends the call, if there is a leader. */
enum forward_status forward_send(struct forwarder *forwarder, struct caller *caller,
                                 const struct forward_call *call, struct patience *patience);

/* For a call that only tidies up after earlier ones: does nothing if the deputy is gone. */
void forward_tell(struct caller *caller, const struct forward_call *call);

/* Ends a call's wait, as if its time were up. */
void forward_interrupt(struct caller *caller, uint64_t tag);

/* For a handler: postpones its call until this node has all that the leader had committed when the
 * call came, or refuses it. Returns true once it has. */
bool forward_catch_up_call(struct call *call);

/* Waits until a command that is dispatched here would see what the caller has had forwarded. */
enum forward_status forward_await_writes(struct caller *caller, struct slice *argv, size_t argc,
                                         struct patience *patience);
