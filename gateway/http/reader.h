/* Turns the bytes of an HTTP connection into exchanges. It knows nothing of sockets. */
#pragma once

#include "gateway/http/routes.h"

enum { HEAD_MAX_BYTES = 16 * 1024 }; /* browsers send every cookie of the host */

enum reader_state {
    READER_IDLE, /* between requests */
    READER_IN_HEAD,
    READER_IN_BODY,
    READER_ENDED, /* the last exchange has been given */
};

/* The exchange is borrowed. */
typedef void exchange_handler(void *context, const struct exchange *exchange);

struct reader *reader_new(const struct access *access, exchange_handler *handle, void *context);
void reader_free(struct reader *reader);

/* Takes the next bytes, cut anywhere. Those after the last request are ignored. */
void reader_take(struct reader *reader, struct slice bytes);

enum reader_state reader_state(const struct reader *reader);

/* The memory that an unfinished request holds. */
size_t reader_held_bytes(const struct reader *reader);
