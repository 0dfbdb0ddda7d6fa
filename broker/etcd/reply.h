/* What etcd's JSON gateway answers, and how it writes values. */
#pragma once

#include <jansson.h>

#include "store/base/buffer.h"
#include "store/base/error.h"

/* gRPC's codes. */
enum etcd_code {
    ETCD_NO_CODE = 0, /* etcd itself has not answered */
    ETCD_INVALID = 3,
    ETCD_NOT_FOUND = 5,
    ETCD_DENIED = 7,
    ETCD_EXHAUSTED = 8,
    ETCD_WRONG_STATE = 9,
    ETCD_UNAUTHENTICATED = 16,
};

struct etcd_reply {
    json_t *body; /* NULL after a failure. Borrowed until the callback returns */
    enum etcd_code code;
    struct error error;
    bool has_siblings; /* the request was sent more than once, and another may yet take effect */
};

typedef void etcd_done(void *context, const struct etcd_reply *reply);

/* The caller releases the body. */
struct etcd_reply etcd_reply_parse(int http_status, struct slice text);

/* Whether etcd has dealt with the request, so that another member would say the same. */
bool etcd_reply_is_final(const struct etcd_reply *reply);

/* A 64-bit field, which is written as a string, and left out if it is 0. */
int64_t etcd_integer(const json_t *object, const char *name);
json_t *etcd_from_integer(int64_t value);

/* A field in base64. The caller closes the result. */
struct buffer etcd_bytes(const json_t *object, const char *name);
json_t *etcd_from_bytes(struct slice bytes);

/* Takes the value. The caller closes the result. */
struct buffer etcd_encode(json_t *value);

/* Copies what fits of text from outside, with '?' for all but printable ASCII. */
void etcd_copy_printable(char *out, size_t capacity, struct slice text);
