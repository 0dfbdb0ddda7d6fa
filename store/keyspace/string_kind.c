#include <stdlib.h>

#include "store/base/memory.h"
#include "store/base/number.h"
#include "store/keyspace/string_changes.h"
#include "store/keyspace/value.h"

static void *create(struct keyspace *keyspace UNUSED)
{
    return NULL;
}

static void copy(struct database *database, struct key *key, void *source)
{
    string_set(database, key, string_bytes(source));
}

static size_t footprint(void *string, size_t samples UNUSED)
{
    return memory_size(string);
}

static const char *encoding(const void *value)
{
    enum { EMBSTR_MAX_BYTES = 44 };
    struct slice bytes = string_bytes(value);
    int64_t number;
    if (number_parse(bytes, &number))
        return "int";
    return bytes.size <= EMBSTR_MAX_BYTES ? "embstr" : "raw";
}

const struct value_kind string_kind = {"string",  create,   free, NULL, copy,
                                       footprint, encoding, NULL, NULL};
