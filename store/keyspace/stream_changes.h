/* The changes to a stream's entries. Each records its effect, and then makes the change.
 * A group with a policy keeps a copy of each pending entry that they remove. */
#pragma once

#include "store/keyspace/keyspace.h"
#include "store/types/stream.h"

/* Adds an empty stream under `name`, which must be unused. */
struct key *stream_create(struct database *database, struct slice name);

/* Gives the stream a new incarnation id. */
void stream_incarnate(struct database *database, struct key *key);
void streams_incarnate_all(struct keyspace *keyspace);

/* `id` must lie above the stream's last id. `fields` comes from fields_pack. */
void stream_append(struct database *database, struct key *key, struct stream_id id,
                   struct slice fields);

/* Removes the first `count` entries: at least one, and no more than there are. */
void stream_trim(struct database *database, struct key *key, uint64_t count);

/* Returns false, recording nothing, if there is no such entry. */
bool stream_delete(struct database *database, struct key *key, struct stream_id id);

/* `last_id` must not lie below any entry or `max_deleted_id`; nor `entries_added` below the length.
 */
void stream_set_ids(struct database *database, struct key *key, struct stream_id last_id,
                    struct stream_id max_deleted_id, uint64_t entries_added);
