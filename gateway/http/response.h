/* HTTP responses as text. `headers` is whole lines, each with its CRLF. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

#define JSON_TYPE "application/json"

/* Up to and including the blank line. A NULL `type` means that there is no body. */
void response_write_head(struct buffer *out, int status, struct slice headers, const char *type);

void response_write(struct buffer *out, int status, struct slice headers, const char *type,
                    struct slice body);

/* Appends a JSON value: see payload.h. */
void response_add_payload(struct buffer *body, struct slice bytes);

/* Appends {"error":{"code":...,"message":...}} and a newline. */
void response_add_error(struct buffer *body, struct slice code, struct slice message);

void response_add_number(struct buffer *out, int64_t number);
