/* Splits a line into words as Redis does for inline commands and for redis.conf: at white space,
 * with "double quotes" that take \n, \xff and the like, and 'single quotes' that take only \'. */
#pragma once

#include "store/base/buffer.h"

/* Unquotes in place, and pushes each word onto `words` as a struct slice into `line`.
 * Returns false if a quote is left open or runs into the next word. */
bool words_split(char *line, size_t size, struct buffer *words);
