#include "store/keyspace/value.h"

#include "store/types/stream.h"

const struct value_kind *const value_kinds[TYPE_LIMIT] = {
    [TYPE_LIST] = &list_kind,         [TYPE_STREAM] = &stream_kind, [TYPE_STRING] = &string_kind,
    [TYPE_HASH] = &hash_kind,         [TYPE_SET] = &set_kind,       [TYPE_ZSET] = &zset_kind,
    [TYPE_SCHEDULE] = &schedule_kind,
};

struct sequence *key_sequence(const struct key *key)
{
    if (key->type == TYPE_STREAM)
        return &((struct stream *)key->value)->entries;
    return key->type == TYPE_LIST ? key->value : NULL;
}
