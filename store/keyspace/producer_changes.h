#pragma once

#include "store/keyspace/keyspace.h"
#include "store/types/stream.h"

void producers_copy(struct database *database, struct key *key, struct stream *source);
