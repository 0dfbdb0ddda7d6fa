/* The one stream that the workloads use, whose entries have a single field. */
#pragma once

#include "store/base/slice.h"

#define STREAM "events"
#define STREAM_ADD "XADD " STREAM " * data"

struct entry {
    struct slice id, payload;
};

/* Takes one entry of an XRANGE or XREADGROUP reply, or returns false and takes nothing. */
bool entry_take(struct slice *in, struct entry *entry);
