/* Every message carries its number and a filling that depends on it, all in letters, so that a
 * receiver can tell which one it got and whether each byte is right. */
#pragma once

#include <stdint.h>

#include "store/base/slice.h"

/* Half of this will do for a row that sends fewer than 2^32 messages. */
enum { PAYLOAD_MIN_BYTES = 16 };

struct payloads {
    size_t size;
    char *letters;
    char *scratch;
};

void payloads_init(struct payloads *payloads, size_t size);
void payload_write(const struct payloads *payloads, uint64_t number, char *out);

/* The payload as a C string, valid until the next call of this or payload_check. */
const char *payload_text(const struct payloads *payloads, uint64_t number);

/* Returns the message's number. Fails unless it is intact and among the first `sent`. */
uint64_t payload_check(const struct payloads *payloads, struct slice payload, uint64_t sent);
