/* What a running keyspace held at the end of each of its log records. */
#pragma once

#include "store/keyspace/keyspace.h"

struct history {
    struct buffer moments;
    bool is_looking; /* true only in the process that takes a digest */
};

/* Begins with the empty keyspace. */
void history_init(struct history *history, unsigned databases);
void history_close(struct history *history);

/* Call when the open record is empty. The digest is taken in a forked process, so that no block
 * comes into memory for it and the disk notices nothing. */
void history_note(struct history *history, struct keyspace *keyspace, struct disk *disk);

/* Fails unless `keyspace`, just recovered, is as it was at the position where its log ends. */
void history_verify(const struct history *history, struct keyspace *keyspace, uint64_t position);

/* Forgets what came after `position`. */
void history_rewind(struct history *history, uint64_t position);
