#include "tests/bench/load/payload.h"

#include <endian.h>

#include "store/base/memory.h"
#include "store/base/random.h"
#include "tests/bench/wire/resp.h"

enum { FILLINGS = 1021 }; /* prime, so that no buffer size in a server lines up with it */

void payloads_init(struct payloads *payloads, size_t size)
{
    *payloads = (struct payloads){size, memory_alloc(size + FILLINGS), memory_zeroed(size + 1)};
    struct random random = {0};
    for (size_t i = 0; i < size + FILLINGS; i++)
        payloads->letters[i] = (char)('A' + random_below(&random, 26));
}

/* Eight letters from 'a' to 'p', one for each four bits, lowest first. */
static void spell(uint32_t number, char *out)
{
    uint64_t bits = number;
    bits = (bits | bits << 16) & 0x0000ffff0000ffff;
    bits = (bits | bits << 8) & 0x00ff00ff00ff00ff;
    bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0f;
    bits = htole64(bits + 0x6161616161616161);
    memcpy(out, &bits, sizeof bits);
}

static size_t number_bytes(const struct payloads *payloads)
{
    return payloads->size < PAYLOAD_MIN_BYTES ? PAYLOAD_MIN_BYTES / 2 : PAYLOAD_MIN_BYTES;
}

void payload_write(const struct payloads *payloads, uint64_t number, char *out)
{
    spell(number, out);
    size_t used = number_bytes(payloads);
    if (used == PAYLOAD_MIN_BYTES)
        spell(number >> 32, out + 8);
    memcpy(out + used, payloads->letters + number % FILLINGS, payloads->size - used);
}

const char *payload_text(const struct payloads *payloads, uint64_t number)
{
    payload_write(payloads, number, payloads->scratch);
    return payloads->scratch;
}

uint64_t payload_check(const struct payloads *payloads, struct slice payload, uint64_t sent)
{
    if (payload.size != payloads->size)
        fail_unexpected("a payload of the size sent", payload);
    uint64_t number = 0;
    for (size_t i = number_bytes(payloads); i-- > 0;)
        number = number << 4 | ((payload.data[i] - 'a') & 0xf);
    if (number >= sent || memcmp(payload.data, payload_text(payloads, number), payload.size) != 0)
        fail_unexpected("an intact payload", payload);
    return number;
}
