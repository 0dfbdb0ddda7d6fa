/* Effects that rebuild a list or a stream as it lay in memory, so that loading a checkpoint reads
 * no block from a segment. The log holds them only for staged keys (see ledger.h), and never one
 * that names a segment. */
#pragma once

#include "store/keyspace/effect.h"

/* Where a block goes: an enum sequence_end, or this. */
enum { BLOCK_SEALED = 2 };

extern const struct effect block_effect; /* place, key high, key low; bytes */
extern const struct effect
    stored_block_effect;                      /* count, framing, key high, key low, size, extent */
extern const struct effect stream_ids_effect; /* the first, last, highest deleted and trimmed ids */
extern const struct effect stream_counts_effect; /* entries added, incarnation */
extern const struct effect group_effect;         /* number, last id, entries read; name */
extern const struct effect consumer_effect;      /* group, number, seen, active; name */
/* group; for each entry the varints: id, delivery time, deliveries, consumer */
extern const struct effect pending_effect;
extern const struct effect body_effect; /* group, id; fields */

extern const struct effect *const restore_effects[];
