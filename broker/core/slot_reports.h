/* How INFO, the metrics and WEIR.ATTENTION, which come before the cluster, learn of its slots. */
#pragma once

#include "store/base/buffer.h"

struct broker;
struct ranking;

struct slot_reports {
    void (*add_info)(struct buffer *out, const struct broker *broker);
    void (*write_metrics)(struct buffer *out, const struct broker *broker);
    void (*add_concerns)(struct ranking *concerns, const struct broker *broker);
};
