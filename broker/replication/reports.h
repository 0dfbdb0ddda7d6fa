/* Replication's part of INFO, of the metrics and of WEIR.ATTENTION. */
#pragma once

#include "broker/core/replication_hooks.h"

extern const struct replication_hooks replication_hooks;

void replication_add_info(struct buffer *out, const struct broker *broker);
void replication_write_metrics(struct buffer *out, const struct broker *broker);
