/* Arguments that several stream commands take. As in call.h, a function that returns false, or
 * NULL, has replied with an error. */
#pragma once

#include "broker/core/call.h"
#include "store/keyspace/group_changes.h"

#define ERR_INVALID_ID "ERR Invalid stream ID specified as stream command argument"

enum { QUOTED_NAME_MAX_BYTES = 1024 }; /* of a client's text in an error */

/* An id in digits. A missing sequence is 0. */
bool call_id(struct call *call, size_t index, struct stream_id *id);

/* The same, for `count` arguments from `first` on, or all of them. The array is scratch memory. */
struct stream_id *call_some_ids(struct call *call, size_t first, size_t count);
struct stream_id *call_ids(struct call *call, size_t first);

/* An id, or `-` or `+` for the lowest or the highest there is. */
bool call_id_or_extreme(struct call *call, size_t index, struct stream_id *id);

/* The same, as one end of an interval; `(` before an id leaves that id out. */
bool call_interval_start(struct call *call, size_t index, struct stream_id *id);
bool call_interval_end(struct call *call, size_t index, struct stream_id *id);

/* Checks all of the call's arguments as XADD's, without a look at the key. */
bool xadd_check_syntax(struct call *call);

/* The stream that an argument names, which must exist. */
struct key *call_require_stream(struct call *call, size_t index);

/* Refuses only a key of another type: `place->key` and `place->group` may be NULL. */
bool call_find_group(struct call *call, size_t key_index, struct slice name,
                     struct group_place *place);

/* For the arguments `key group` at the start of a command; both must exist. */
bool call_require_group(struct call *call, struct group_place *place);

/* For the same after a subcommand, where the key is known to exist. */
bool call_require_subcommand_group(struct call *call, const struct group_place *place);

/* Finds or creates a consumer, and notes that it has been seen. Never fails. */
struct consumer *call_consumer(struct call *call, const struct group_place *place,
                               struct slice name);

/* Check before call_consumer, in a command that runs at maxmemory: a new worker can still join, but
 * names cannot pile up. */
bool call_may_name_consumer(struct call *call, struct group *group, struct slice name);
