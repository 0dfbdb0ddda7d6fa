/* How a part that holds files or derived state follows the settings of a running server. */
#pragma once

#include "broker/core/config.h"
#include "store/base/chain.h"

struct config_listener {
    struct link link; /* in the broker's `config_listeners` */

    /* Optional. Called by CONFIG SET with the new values in place. If any listener fails, the old
     * values are put back and all are called again. */
    bool (*apply)(struct config_listener *listener, struct error *error);

    /* Optional. Called once every listener has applied them, for what could not be undone. */
    void (*commit)(struct config_listener *listener);

    /* Optional. Called at SIGHUP, to open files again. After a failure the old ones stay in use. */
    bool (*reload)(struct config_listener *listener, struct error *error);
};

/* Changes a running server's settings, all or none, and has each of `listeners` apply them. `pairs`
 * holds `count` names, each followed by its value. The error is CONFIG SET's. The strings of other
 * settings stay where they are. */
bool config_set(struct config *config, struct chain *listeners, const struct slice *pairs,
                size_t count, struct error *error);
