/* How the commands and metrics, which come before replication, learn of it. These may be called
 * only if the broker has a `replication`. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

struct broker;
struct call;
struct ranking;
struct replication;

struct replication_hooks {
    void (*add_info)(struct buffer *out, const struct broker *broker);
    void (*write_metrics)(struct buffer *out, const struct broker *broker);
    void (*add_concerns)(struct ranking *concerns, const struct broker *broker);
    size_t (*count_followers)(const struct replication *replication, uint64_t position,
                              bool synced);
    bool (*catch_up)(struct call *call); /* see forward_catch_up_call */
};
