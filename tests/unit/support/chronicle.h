/* What a running keyspace held at the end of each of its log records. */
#pragma once

#include "store/keyspace/keyspace.h"

struct chronicle {
    struct buffer moments;
    bool is_looking; /* true only in the process that takes a digest */
};

/* Begins with the empty keyspace. */
void chronicle_init(struct chronicle *chronicle, unsigned databases);
void chronicle_close(struct chronicle *chronicle);

/* Call when the open record is empty. The digest is taken in a forked process, so that no block
 * comes into memory for it and the disk notices nothing. */
void chronicle_note(struct chronicle *chronicle, struct keyspace *keyspace, struct disk *disk);

/* Fails unless `keyspace`, just recovered, is as it was at the position where its log ends. */
void chronicle_verify(const struct chronicle *chronicle, struct keyspace *keyspace,
                      uint64_t position);

/* Forgets what came after `position`. */
void chronicle_rewind(struct chronicle *chronicle, uint64_t position);
