/* What every workload shares: the count of what the server still owes, and the timed run. */
#pragma once

#include "tests/bench/harness/trial.h"
#include "tests/bench/load/histogram.h"
#include "tests/bench/load/payload.h"
#include "tests/bench/wire/connection.h"

struct traffic {
    struct trial *trial;
    struct loop loop;
    struct payloads payloads;

    /* Sends as many new messages as the workload may have in flight. */
    void (*refill)(struct traffic *traffic);

    /* At a fixed rate: when the next message is to be sent, and whether only the clock holds it. */
    double next_due_ns;
    bool awaits_clock;

    uint64_t deliveries_owed, replies_owed;
    struct histogram latency_ns; /* of every delivery, so its total counts them */
};

void traffic_init(struct traffic *traffic, struct trial *trial,
                  void (*refill)(struct traffic *traffic));

/* Counts `count` deliveries, in the bytes being handled, of messages sent at `sent_at_ns`. */
void traffic_deliver(struct traffic *traffic, int64_t sent_at_ns, size_t count);
void traffic_count_replies(struct traffic *traffic, size_t count);

void traffic_await_replies(struct traffic *traffic);

/* Waits for all that is owed, then listens a little longer for anything sent twice. */
void traffic_finish(struct traffic *traffic);

/* Warms up, then measures from one moment with nothing in flight to another, so that the CPU
 * time and the message count cover exactly the same work. At a fixed rate the figure is the 99th
 * percentile of latency. */
struct sample traffic_measure(struct traffic *traffic);
