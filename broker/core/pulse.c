#include "broker/core/pulse.h"

enum { PATIENCE_US = 5000000 };

void pulse_beat(struct pulse *pulse, const struct log *log, int64_t now_us)
{
    uint64_t committed = log_committed(log);
    if (committed >= log->sealed)
        pulse->stuck_since_us = 0;
    else if (committed != pulse->committed || !pulse->stuck_since_us)
        pulse->stuck_since_us = now_us;
    pulse->committed = committed;
    pulse->lacks_room = log->writer && log_is_stalled(log);
    pulse->turned_us = pulse->polled_us = now_us;
}

const char *pulse_trouble(const struct pulse *pulse, int64_t now_us)
{
    int64_t turned_us = pulse->turned_us, stuck_since_us = pulse->stuck_since_us;
    const char *read_refusal = pulse->read_refusal;
    if (pulse->is_stopping)
        return "the server is shutting down";
    if (now_us - turned_us >= PATIENCE_US)
        return "the keyspace thread has been busy or stuck for 5 seconds";
    if (read_refusal)
        return read_refusal;
    /* Nothing is known of the commits since the last beat. */
    if (!stuck_since_us || turned_us - stuck_since_us < PATIENCE_US)
        return NULL;
    return pulse->lacks_room ? "commits have been stuck for 5 seconds: the disk is full"
                             : "commits have been stuck for 5 seconds: the disk does not answer";
}

bool pulse_is_accepting(const struct pulse *pulse, int64_t now_us)
{
    return !pulse->is_stopping && now_us - pulse->polled_us < PATIENCE_US;
}
