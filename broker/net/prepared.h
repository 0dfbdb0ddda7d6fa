/* Requests that another thread has parsed, from the start of some input. They only save time: the
 * input is all there too, so they can be dropped at any point. */
#pragma once

#include "broker/resp/request.h"

/* For each request, a slice of {where it ends, how many arguments it has}, and then those. All
 * zeroes is none. */
struct prepared {
    struct slice *next, *end;
};

/* As request_parse, which it calls once no request is prepared, or `limits` might refuse one. */
static inline enum request_status prepared_take(struct prepared *prepared, struct request *request,
                                                struct request_progress *progress,
                                                struct slice input, struct request_limits limits)
{
    struct slice *head = prepared->next;
    if (head != prepared->end) {
        if (LIKELY(limits.authenticated && input.size <= limits.bulk_bytes)) {
            request->argv = head + 1;
            request->argc = head->size;
            request->size = (size_t)(head->data - input.data);
            prepared->next = request->argv + request->argc;
            *progress = (struct request_progress){0};
            return REQUEST_COMPLETE;
        }
        prepared->next = prepared->end;
    }
    return request_parse(request, progress, input, limits);
}
