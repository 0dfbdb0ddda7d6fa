#include "store/keyspace/effect.h"

const struct effect *const producer_effects[] = {NULL};
#include "store/keyspace/producer_changes.h"
void producers_copy(struct database *database UNUSED, struct key *key UNUSED,
                    struct stream *source UNUSED)
{
}
