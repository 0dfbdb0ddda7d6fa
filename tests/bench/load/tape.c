#include "tests/bench/load/tape.h"

#include <assert.h>

#include "store/base/memory.h"
#include "store/base/util.h"

bool tape_init(struct tape *tape, const struct payloads *payloads, size_t length,
               struct slice model)
{
    const char *payload = memmem(model.data, model.size, payload_text(payloads, 0), payloads->size);
    if (!payload)
        return false;
    *tape = (struct tape){.payloads = payloads,
                          .records = memory_alloc(length * model.size),
                          .length = length,
                          .record_size = model.size,
                          .payload_offset = payload - model.data};
    for (size_t i = 0; i < length; i++)
        slice_write(tape->records + i * model.size, model);
    return true;
}

struct slice tape_read(struct tape *tape, uint64_t first, size_t count)
{
    assert(first + tape->length >= tape->filled);
    size_t start = first % tape->length;
    count = MIN_OF(count, tape->length - start);
    for (size_t at = tape->filled % tape->length; tape->filled < first + count; tape->filled++) {
        payload_write(tape->payloads, tape->filled,
                      tape->records + at * tape->record_size + tape->payload_offset);
        at = at + 1 == tape->length ? 0 : at + 1;
    }
    return (struct slice){tape->records + start * tape->record_size, count * tape->record_size};
}
