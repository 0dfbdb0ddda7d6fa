/* Loads the checkpoint. Only reads. */
#pragma once

#include "store/base/progress.h"
#include "store/keyspace/keyspace.h"

struct checkpoint_summary {
    uint64_t position; /* where replay begins */
    uint64_t end;      /* and how far it must get before the keyspace is right */
    uint64_t bytes;    /* of the file; 0 if there is none */
    int64_t unix_seconds;
    uint64_t change_count; /* the keyspace's when it began; not stored */
};

/* `keyspace` must be empty. */
bool checkpoint_load(struct keyspace *keyspace, struct disk *disk,
                     struct checkpoint_summary *summary, struct progress *progress,
                     struct error *error);
