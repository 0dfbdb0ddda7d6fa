/* One producer that keeps the row's window of messages in flight. The window is refilled a batch
 * at a time, once the oldest batch has been acknowledged and has reached every receiver.
 * If the row has a rate, each message is a batch, which is sent and timed from when it is due. */
#pragma once

#include "tests/bench/load/tape.h"
#include "tests/bench/load/traffic.h"

enum { FEED_BATCHES = 4 }; /* in a window that divides evenly; any other is a single batch */

enum receipt { RECEIPT_INTEGER, RECEIPT_STRING, RECEIPT_NONE };

struct feed {
    struct traffic traffic;
    struct connection connection;
    struct tape commands;
    enum receipt receipt;
    bool awaits_replicas; /* a batch is acknowledged by the reply to a WAITAOF after it */
    size_t unconfirmed;   /* receipts since the last such reply */
    size_t window, batch_size, batch_count, copies;
    uint64_t sent, acknowledged, completed;
    struct batch {
        int64_t sent_at_ns;
        size_t deliveries_owed;
    } * batches;
    bool *claimed; /* for each message in the window */

    /* If set, may change each command before it is sent. */
    void (*address)(struct feed *feed, uint64_t number, char *command);
};

/* Connects. `command` is the words before the payload, in RESP or, with RECEIPT_NONE, for NATS.
 * Each message is to be delivered `copies` times. */
void feed_open(struct feed *feed, struct trial *trial, const char *command, enum receipt receipt,
               size_t copies);

/* The same for pub/sub, in the server's own words. */
void feed_open_publisher(struct feed *feed, struct trial *trial, const char *channel,
                         size_t copies);

/* Where `text`, which was among the words of `command`, lies in what `address` is given. */
size_t feed_offset_of(const struct feed *feed, const char *text);

/* What the server's main port speaks. */
const struct dialect *feed_dialect(const struct trial *trial);

/* Counts one delivery each of `count` messages, already checked, from `first` on. */
void feed_deliver(struct feed *feed, uint64_t first, size_t count);

/* For receivers that compete for messages: checks that `payload` is intact, went to nobody else
 * and is not older than this receiver's `next`, which it advances. Then counts the delivery. */
void feed_claim(struct feed *feed, struct slice payload, uint64_t *next);
