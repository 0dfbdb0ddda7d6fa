/* An HTTP request, reduced to what the keyspace thread has to do for it. Even a response that needs
 * no command goes that way, so that responses leave in the order of their requests. probe.h has the
 * exceptions. */
#pragma once

#include "broker/core/shedding.h"
#include "store/base/buffer.h"

enum exchange_kind {
    EXCHANGE_TEXT,      /* send `text` */
    EXCHANGE_POST,      /* run `command`, and answer with its reply */
    EXCHANGE_EVENTS,    /* run `command`, which subscribes, and send events from then on */
    EXCHANGE_METRICS,   /* run `command`, and answer with the text that it replies */
    EXCHANGE_READINESS, /* answer with what the broker's pulse says */
};

enum { EXCHANGE_MAX_WORDS = 10 };

struct exchange_command {
    struct slice argv[EXCHANGE_MAX_WORDS];
    size_t argc;
};

struct exchange {
    enum exchange_kind kind;
    bool is_last;                  /* of its connection */
    bool is_head;                  /* the response is to have no body */
    const char *error_code;        /* a literal, if `text` is a refusal */
    enum slow_mode slow;           /* of a subscriber */
    struct slice text;             /* a whole response, or header lines for the one to come */
    struct exchange_command login; /* empty without credentials */
    struct exchange_command command;
};

void exchange_pack(struct buffer *packed, const struct exchange *exchange);

/* Reads the first exchange in `packed`, borrowing its bytes, and returns its packed size. */
size_t exchange_unpack(struct slice packed, struct exchange *exchange);
