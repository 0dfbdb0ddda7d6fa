/* The censuses that answer operators' questions. Those who ask the same share one, and its rest.
 *
 * One is also taken unasked while the backlog changes, in a thousandth of the time at most, so that
 * it is known which queues are growing before anybody looks. */
#pragma once

#include "broker/metrics/census.h"

enum { INQUIRY_USUAL_NAMES = 100, INQUIRY_MAX_NAMES = 1000 };

struct question {
    bool is_of_topics;           /* or else of keys */
    const struct slice *pattern; /* NULL for all; within GLOB_MAX_BYTES */
    size_t most_names;
};

struct inquiries *inquiries_new(struct broker *broker);
void inquiries_free(struct inquiries *inquiries);

/* For a handler, before its reply: a snapshot of what the client may read, which lasts until the
 * command ends and may hold more names than were asked for. NULL if the command has been postponed
 * or refused. */
const struct snapshot *inquire(struct call *call, struct question question);
