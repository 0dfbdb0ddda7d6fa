/* Parses requests, in place: RESP arrays of bulk strings, and inline commands. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

enum { INLINE_MAX_BYTES = 64 * 1024 };

/* How far a connection's unfinished request has been checked, so that one that arrives in many
 * pieces still takes linear time. All zeroes between requests. */
struct request_progress {
    size_t checked;
    size_t missing_arguments;
};

struct request_limits {
    size_t bulk_bytes;
    bool authenticated; /* if not, only small requests are taken */
};

/* The parser's output. One serves every connection of a thread; all zeroes to begin. */
struct request {
    struct slice *argv; /* into the input, or into `line` */
    size_t argc;        /* 0 for a blank request */
    size_t size;        /* of the input it took */
    char error[80];

    struct buffer arguments;
    struct buffer line;
};

enum request_status {
    REQUEST_COMPLETE,
    REQUEST_INCOMPLETE, /* call again with the same bytes and more */
    REQUEST_BROKEN,     /* see `error` */
    REQUEST_HTTP,       /* a web page may be trying to smuggle commands in */
};

/* `input` is not empty. */
enum request_status request_parse(struct request *request, struct request_progress *progress,
                                  struct slice input, struct request_limits limits);

/* After REQUEST_INCOMPLETE: what the request will take at least, by the lengths that it states. */
size_t request_least_size(const struct request_progress *progress, struct slice input);

/* Gives back the memory that a request with very many arguments took. */
void request_trim(struct request *request);
void request_close(struct request *request);
