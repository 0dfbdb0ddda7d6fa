/* The options KEEPREF, DELREF and ACKED: what removing an entry has to do with the groups that
 * still refer to it. */
#pragma once

#include "broker/commands/stream_arguments.h"

enum references {
    REFERENCES_UNSTATED, /* which is to keep them */
    KEEP_REFERENCES,     /* the entry goes, and stays pending */
    DELETE_REFERENCES,   /* it stops being pending too */
    ONLY_ACKNOWLEDGED,   /* it stays while a group has yet to read or acknowledge it */
};

/* Returns whether `word` is one of the options, and the first to be given. */
bool parse_references(struct slice word, enum references *references);

/* Deals with the groups, and returns whether the entry with that id may then be removed. */
bool settle_references(struct database *database, struct key *key, struct stream_id id,
                       enum references references);

/* For DELREF on the entries up to `last`: the check of core/cold.h, and then the change. */
bool call_load_pending_through(struct call *call, struct stream *stream, struct stream_id last);
void acknowledge_through(struct database *database, struct key *key, struct stream_id last);

struct entry_run {
    uint64_t index, count;
};

/* Adds to `runs` the oldest entries that no group refers to: `most` at most, all before index
 * `end`. Loads the blocks that it reads, as a check of core/cold.h does. */
bool call_find_acknowledged(struct call *call, struct stream *stream, uint64_t end, uint64_t most,
                            struct buffer *runs);
