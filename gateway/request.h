/* A client's request, turned from JSON into the command that carries it out. The gateway thread
 * packs it and the keyspace thread unpacks it. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

enum { REQUEST_USUAL_WORDS = 8 };

/* What running it takes besides a dispatch. */
enum request_kind {
    REQUEST_PLAIN,
    REQUEST_SUBSCRIBE,
    REQUEST_FOLLOW,
    REQUEST_UNFOLLOW,
    REQUEST_HISTORY,
    REQUEST_HISTORY_BACKWARD,
    REQUEST_PRESENCE,
    REQUEST_POP,
    REQUEST_WAITING_POP,
    REQUEST_LEASE,
    REQUEST_WAITING_LEASE,
    REQUEST_CONSUME, /* this and the next two begin: command, stream, group */
    REQUEST_END_CONSUME,
    REQUEST_SETTLE_JOBS,
    REQUEST_COMMAND,
    REQUEST_KINDS,
};

struct request {
    struct slice id;      /* as JSON; null if there is none */
    struct slice refusal; /* if not empty, the error to answer with in place of a command */
    enum request_kind kind;
    uint64_t credit;   /* of a consumer */
    uint64_t database; /* of a command */
    struct slice slow; /* of a subscriber: the name of a mode, or empty */
    struct slice *argv;
    size_t argc;
    struct slice usual_words[REQUEST_USUAL_WORDS];
};

/* Appends one request to `packed`, whatever `json` holds. */
void request_pack(struct buffer *packed, struct slice json);

/* Appends a request that only earns an error. */
void request_pack_refusal(struct buffer *packed, const char *reason);

/* Reads the first request in `packed`, borrowing its bytes, and returns its packed size.
 * Follow with request_free_words. */
size_t request_unpack(struct slice packed, struct request *request);
void request_free_words(struct request *request);
