/* The commands that show where messages are. docs/monitoring.md describes their replies. */
#pragma once

#include "broker/core/call.h"

void command_history(struct call *call);
void command_queues(struct call *call);
void command_channels(struct call *call);
void command_attention(struct call *call);
