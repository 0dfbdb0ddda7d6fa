/* A publisher and subscribers that must each get every message, in order.
 *
 * The first delivery is parsed in full and becomes the model for a tape of expected bytes. Input
 * that equals the tape needs no parsing; anything else is parsed and checked an event at a time. */
#pragma once

#include "tests/bench/load/feed.h"
#include "tests/bench/wire/dialect.h"

struct subscriber {
    struct connection connection;
    struct audience *audience;
    uint64_t next;
    struct buffer tunnelled; /* taken out of frames, but not yet a whole event */
};

struct audience {
    struct feed feed;
    const struct dialect *dialect;
    struct tape expected;
    struct buffer
        *first_seen; /* in place of that, where ids vary: the window's frames, by number */
    uint64_t seen;
    struct event event;
    struct subscriber *subscribers; /* room for the row's clients */
    size_t count;
    struct subscriber bystander; /* holds the patterns that match nothing */
    size_t patterns;
};

/* Connects the publisher. */
void audience_open(struct audience *audience, struct trial *trial);

/* The same for a stream that WebSocket clients follow. */
void audience_open_stream(struct audience *audience, struct trial *trial);

/* These add subscribers, or patterns that match nothing, until there are `total`. */
void audience_grow(struct audience *audience, size_t total);
void audience_grow_patterns(struct audience *audience, size_t total);

void audience_stop_reading(struct audience *audience);
void audience_resume_reading(struct audience *audience);
