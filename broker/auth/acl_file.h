/* The ACL file: a `user` line for each user. As in Redis, quotes in it mean nothing. */
#pragma once

#include "store/base/error.h"
#include "store/base/slice.h"

/* `words` are those after "user". */
typedef bool acl_line_visitor(void *context, const struct slice *words, size_t count,
                              struct error *error);

/* Stops at the first failure, whose line the error names. */
bool acl_file_read(const char *path, acl_line_visitor *visit, void *context, struct error *error);

/* All at once, durably, and for this account's eyes only. */
bool acl_file_write(const char *path, struct slice text, struct error *error);
