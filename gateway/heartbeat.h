/* Tells a peer that is dead from one that is idle or slow. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeroes is a new connection's. */
struct heartbeat {
    int64_t next_us;
    int64_t pong_due_us;   /* 0 unless a ping is unanswered */
    size_t unpinged_bytes; /* written since the last ping */
    bool wants_ping;
    bool has_sign_of_life; /* since the last beat */
};

/* True once in each interval, and never if that is 0. */
bool heartbeat_is_due(struct heartbeat *heartbeat, int64_t now_us, int64_t interval_us);

/* Asks for a ping, unless one is unanswered. Returns false if its answer is overdue. */
bool heartbeat_beat(struct heartbeat *heartbeat, int64_t now_us, int64_t interval_us);

void heartbeat_ping_written(struct heartbeat *heartbeat, int64_t now_us, int64_t interval_us);

/* Whether the peer's machine has stopped acknowledging. One whose program only does not read still
 * answers the probes of its closed window. */
bool socket_peer_has_vanished(int descriptor, int64_t interval_us);

/* How long a socket has been readable without anything being read. All zeroes is not at all. */
struct neglect {
    uint64_t read_bytes;
    int checks;
};

/* Whether that has been so at each of the last few calls. */
bool socket_is_neglected(int descriptor, struct neglect *neglect);
