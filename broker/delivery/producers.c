#include "broker/delivery/alarms.h"
#include "store/keyspace/producer_changes.h"

enum { IDS_PER_STEP = 256 };

void producers_attend(struct broker *broker UNUSED, struct database *database, struct key *stream)
{
    if (((struct stream *)stream->value)->producers)
        producers_expire(database, stream, IDS_PER_STEP);
}
