/* `timeout`: closes the clients of one transport that have been idle for too long. It looks at each
 * about once a second, a few at a time, so that commands have no timer to move. */
#pragma once

#include "broker/core/client.h"

struct idle_sweep {
    struct broker *broker;
    const struct transport *transport;
    struct timer step;
    uint64_t last_id;
};

void idle_sweep_start(struct idle_sweep *sweep, struct broker *broker,
                      const struct transport *transport);
void idle_sweep_stop(struct idle_sweep *sweep);
