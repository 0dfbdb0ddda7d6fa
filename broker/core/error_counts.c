#include "broker/core/error_counts.h"

#include <ctype.h>

void error_counts_add(struct error_counts *counts, struct slice message)
{
    counts->total++;
    struct slice code = {message.data, 0};
    while (code.size < message.size &&
           (isalnum((uint8_t)code.data[code.size]) || code.data[code.size] == '_'))
        code.size++;
    if (code.size == 0 || code.size > ERROR_CODE_MAX_BYTES)
        return;
    size_t i = 0;
    while (i < counts->code_count && !slice_equal(slice_of(counts->by_code[i].code), code))
        i++;
    if (i == ERROR_CODES_MAX)
        return;
    if (i == counts->code_count)
        slice_write(counts->by_code[counts->code_count++].code, code);
    counts->by_code[i].count++;
}
