/* A client's request, turned from JSON into the command that carries it out. The gateway thread
 * packs it and the broker thread unpacks it. */
#pragma once

#include "store/base/buffer.h"

enum { REQUEST_MAX_BYTES = 1024 * 1024, REQUEST_MAX_WORDS = 3 };

struct request {
    struct slice id;      /* as JSON; null if there is none */
    struct slice refusal; /* if not empty, the error to answer with in place of a command */
    struct slice argv[REQUEST_MAX_WORDS];
    size_t argc;
};

/* Appends one request to `packed`, whatever `json` holds. */
void request_pack(struct buffer *packed, struct slice json);

/* Appends a request that only earns an error. */
void request_pack_refusal(struct buffer *packed, const char *reason);

/* Reads the first request in `packed`, borrowing its bytes, and returns its packed size. */
size_t request_unpack(struct slice packed, struct request *request);
