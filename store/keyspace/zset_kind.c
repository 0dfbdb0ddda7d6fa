#include "store/keyspace/value.h"
#include "store/keyspace/zset_changes.h"

static void *create(struct keyspace *keyspace UNUSED)
{
    return zset_new();
}

static void destroy(void *zset)
{
    zset_free(zset);
}

static bool is_spent(const void *zset)
{
    return zset_size(zset) == 0;
}

static void copy(struct database *database, struct key *key, void *source)
{
    zset_adopt(database, key, zset_copy(source, 0, zset_size(source)));
}

static size_t footprint(void *zset, size_t samples)
{
    return zset_footprint(zset, samples);
}

static const char *encoding(const void *zset)
{
    return zset_is_packed(zset) ? "listpack" : "skiplist";
}

static bool let_go(void *zset)
{
    return zset_size(zset) > MANY_ALLOCATIONS;
}

const struct value_kind zset_kind = {"zset",    create,   destroy, is_spent, copy,
                                     footprint, encoding, let_go,  NULL};
