#include <stdlib.h>

#include "store/base/memory.h"
#include "store/keyspace/list_changes.h"
#include "store/keyspace/value.h"

static void *create(struct keyspace *keyspace)
{
    struct sequence *list = memory_alloc(sizeof *list);
    sequence_init(list, &keyspace->backlog);
    return list;
}

static void destroy(void *list)
{
    sequence_close(list);
    free(list);
}

static bool is_spent(const void *list)
{
    return ((const struct sequence *)list)->length == 0;
}

static void copy(struct database *database, struct key *key, void *source)
{
    list_append_all(database, key, source);
}

static size_t footprint(void *list, size_t samples UNUSED)
{
    return memory_size(list) + sequence_footprint(list);
}

static const char *encoding(const void *value)
{
    const struct sequence *list = value;
    return list->length <= BLOCK_MAX_COUNT && list->bytes <= 8 * KIB ? "listpack" : "quicklist";
}

const struct value_kind list_kind = {"list",    create,   destroy, is_spent, copy,
                                     footprint, encoding, NULL,    NULL};
