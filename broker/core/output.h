/* Sends clients what the commit gate has released, and keeps their backlogs within the limits. */
#pragma once

#include "broker/core/client.h"

/* A client with this much unsent runs no commands until it has read half of it. */
#define OUTPUT_PAUSE_BYTES (64 * MIB)

/* Lifts the holds that `broker->committed` satisfies. */
void output_release(struct broker *broker);

/* Sends to every client that has something new, then enforces maxmemory-clients. */
void output_flush(struct broker *broker);
