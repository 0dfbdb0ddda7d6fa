#include "store/keyspace/stream_cut.h"

#include "store/types/stream.h"

void stream_cut(struct database *database, struct key *key, uint64_t index, uint64_t count)
{
    struct stream *stream = key->value;
    effect_record(database, key, &stream_cut_effect, (uint64_t[]){index, count}, NULL);
    sequence_remove(&stream->entries, index, count);
}

static bool replay_cut(struct database *database, struct key *key, const struct operands *operands)
{
    uint64_t index = operands->numbers[0], count = operands->numbers[1];
    uint64_t length = stream_length(key->value);
    if (index == 0 || index >= length || count == 0 || count > length - index)
        return false;
    stream_cut(database, key, index, count);
    return true;
}

const struct effect stream_cut_effect = {42, 2, 0, 0, TYPE_STREAM, "stream-cut", replay_cut};
