#include "tests/bench/load/entry.h"

#include "tests/bench/wire/resp.h"

bool entry_take(struct slice *in, struct entry *entry)
{
    struct slice rest = *in;
    if (!take_literal(&rest, SLICE("*2\r\n")) || !resp_take_bulk(&rest, &entry->id) ||
        !take_literal(&rest, SLICE("*2\r\n$4\r\ndata\r\n")) ||
        !resp_take_bulk(&rest, &entry->payload))
        return false;
    *in = rest;
    return true;
}
