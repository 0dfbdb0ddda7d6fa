/* A strict reader of what a RESP client is sent. */
#pragma once

#include "store/base/buffer.h"

enum { REMEMBERED_STRINGS = 4 };

struct replies {
    bool allows_resp3;
    struct buffer strings[REMEMBERED_STRINGS]; /* the last bulk strings, the latest first */
};

/* Asserts that `bytes` are whole, well-formed values, and counts those that are not pushes. */
size_t replies_count(struct replies *replies, struct slice bytes);
void replies_close(struct replies *replies);
