/* The channels that carry weir's own notices. */
#pragma once

#include "broker/core/config.h"

/* A RESP client is told of a gap by a message on this channel, to which nobody may publish. Client
 * libraries take any other kind of frame for the reply to a command. */
#define MISSED_CHANNEL "__weir__:missed"

/* Sentinel clients connect, with their password, to whatever address is published here. So with
 * etcd, nobody may. */
#define SWITCH_CHANNEL "+switch-master"

/* The error for a client that publishes there, or NULL. */
static inline const char *reserved_channel_refusal(const struct config *config,
                                                   struct slice channel)
{
    if (UNLIKELY(slice_equal(channel, SLICE(MISSED_CHANNEL))))
        return "ERR the channel " MISSED_CHANNEL " is reserved for weir's own notices";
    if (UNLIKELY(slice_equal(channel, SLICE(SWITCH_CHANNEL))) && config_has_etcd(config))
        return "ERR the channel " SWITCH_CHANNEL " is reserved for weir's own notices";
    return NULL;
}
