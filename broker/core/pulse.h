/* Signs of life that the keyspace thread leaves for other threads, which can then tell that it is
 * stuck. Times are on the steady clock. */
#pragma once

#include <stdatomic.h>

#include "store/log/log.h"

struct pulse {
    _Atomic int64_t turned_us;
    _Atomic int64_t polled_us;      /* a long script does this much, though no turn ends */
    _Atomic int64_t stuck_since_us; /* 0 unless records wait and none has committed since */
    atomic_bool lacks_room;         /* on the disk, for those records */
    atomic_bool is_stopping;
    _Atomic(const char *) read_refusal; /* as in standing.h; a literal */
    uint64_t committed;                 /* at the last beat; the keyspace thread's own */
};

/* Call several times a second, in a turn. */
void pulse_beat(struct pulse *pulse, const struct log *log, int64_t now_us);

/* Why the broker should be sent no work, or NULL. */
const char *pulse_trouble(const struct pulse *pulse, int64_t now_us);

/* Whether a new connection can count on being accepted by the keyspace thread. */
bool pulse_is_accepting(const struct pulse *pulse, int64_t now_us);
