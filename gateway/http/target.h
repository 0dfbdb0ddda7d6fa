/* The text in a request's target and headers. Names are any bytes, so nothing is normalized. */
#pragma once

#include "store/base/arena.h"

#define BAD_PERCENT_ENCODING "a % in the URL must be followed by two hexadecimal digits"

/* Moves what precedes the first `mark` to `before`, and leaves what follows it in `text`. Without
 * a mark, moves everything and returns false. */
bool text_cut(struct slice *text, char mark, struct slice *before);

/* Without spaces and tabs at its ends. */
struct slice text_trim(struct slice text);

/* `plus` is what a plus sign stands for: itself in a path, a space in a query. */
bool percent_decode(struct slice *text, char plus, struct arena *arena);

/* A parameter that is absent has no data. */
struct query {
    struct slice stream, channel, pattern, after, incarnation, last, token, slow;
};

struct post_query {
    struct slice delay, at, delay_id;
};

/* These ignore other parameters, and return NULL or what is wrong. */
const char *query_parse(struct slice text, struct arena *arena, struct query *query);
const char *post_query_parse(struct slice text, struct arena *arena, struct post_query *query);
