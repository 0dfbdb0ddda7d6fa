/* Splits a line into words as Redis does for inline commands and for redis.conf: at white space,
 * with "double quotes" that take \n, \xff and the like, and 'single quotes' that take only \'. */
#pragma once

#include "store/base/buffer.h"

/* Unquotes in place, and pushes each word onto `words` as a struct slice into `line`.
 * Returns false if a quote is left open or runs into the next word. */
bool words_split(char *line, size_t size, struct buffer *words);

/* Takes the first word off `text`, where quotes mean nothing. It is empty if there is none. */
struct slice words_take(struct slice *text);

/* Whether `word` is one of those in `list`. */
bool words_include(const char *list, struct slice word);

/* Whether `text` is free of white space and NULs. */
bool words_is_one(struct slice text);

/* Appends `word` so that words_split reads it back, in quotes only if it needs them. */
void words_append_quoted(struct buffer *out, struct slice word);
