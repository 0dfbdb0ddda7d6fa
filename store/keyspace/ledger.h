/* Which slots a shard holds, by its own log, and its keys by slot. etcd's map says who should serve
 * a slot; this says who has its data, so a map that is wrong can neither delete keys nor invent
 * them.
 *
 *     giving:  owned -> leaving -> gone -> none     or back to owned
 *     taking:  none -> arriving -> arrived -> owned     or back to none
 *
 * Only database 0 is used in a cluster. Keys on their way in are *staged*, in a database of their
 * own (with its schedules) that checkpoints save and that nothing else sees: no client, observer,
 * expiry, alarm, eviction or count. Once their slot is owned they are *adopted*: each when it is
 * first looked up, and the rest in the background. Every change here is logged. */
#pragma once

#include "store/base/slot.h"
#include "store/keyspace/effect.h"

/* Stored in the log: never renumber. */
enum slot_state {
    SLOT_NONE = 0,
    SLOT_OWNED = 1,
    SLOT_LEAVING = 2,
    SLOT_GONE = 3, /* its keys have yet to be deleted */
    SLOT_ARRIVING = 4,
    SLOT_ARRIVED = 5, /* all of it is staged, and etcd decides */
    SLOT_STATES,
};

struct ledger {
    uint8_t states[SLOT_COUNT];
    unsigned counts[SLOT_STATES]; /* of slots */
    bool is_used;                 /* a state has been set, ever */
    uint64_t changes;             /* rises with each, and with a replayed one */
    unsigned adopted_below;       /* no owned slot below this has staged keys */
};

/* In lower case. */
const char *slot_state_name(enum slot_state state);

/* Gives an empty keyspace its `ledger`, and has it index keys by slot from now on. A keyspace
 * without one pays nothing. Replaying a ledger's effect does this too, for a keyspace of any size.
 */
void ledger_enable(struct keyspace *keyspace);

void ledger_set(struct keyspace *keyspace, const struct slot_set *slots, enum slot_state state);

/* Applies and logs effects that extract.h has made on another shard. They are not trusted: one that
 * does not fit, or that touches anything but the staged keys of arriving or arrived slots, fails,
 * and exactly those before it stay applied and logged. */
bool ledger_stage(struct keyspace *keyspace, struct slice effects, struct error *error);

/* Drops all staged keys, without stalling. */
void ledger_discard_staged(struct keyspace *keyspace);

/* Whether some owned slot may still have staged keys. */
bool ledger_is_adopting(const struct keyspace *keyspace);

/* Adopts up to `limit` of them. */
void ledger_adopt(struct keyspace *keyspace, size_t limit);

/* For a look-up that has missed in `database`: the staged key of that name, if its slot is owned.
 * The first changes nothing. The second adopts the key, unless nothing may be written. */
struct key *ledger_peek_unadopted(struct database *database, struct slice name);
struct key *ledger_find_unadopted(struct database *database, struct slice name);

/* Drops the staged keys of owned slots, for a flush. */
void ledger_drop_unadopted(struct keyspace *keyspace);

/* Deletes up to `limit` of the keys and schedules of a slot that is gone, announcing nothing.
 * Returns how many; fewer than `limit` means that none is left. */
size_t ledger_purge(struct keyspace *keyspace, unsigned slot, size_t limit);

/* For a checkpoint: encodes the states, if any has been set. */
void ledger_write(const struct keyspace *keyspace, struct buffer *out);

extern const struct effect ledger_slots_effect;     /* 0, state; the bits of a slot_set */
extern const struct effect ledger_adopt_effect;     /* 0, slot */
extern const struct effect ledger_adopt_key_effect; /* 0, slot; name, of a key and its schedule */
extern const struct effect ledger_purge_effect;     /* database, slot; name */
extern const struct effect *const ledger_effects[];

/* Of a database of either sort, in logarithmic time. */
uint64_t slot_key_count(struct database *database, unsigned slot);

/* Pushes up to `limit` of them, as struct key *. Keys whose time is up are among them. */
void slot_list_keys(struct database *database, unsigned slot, size_t limit, struct buffer *keys);

/* Keys and schedules together, staged ones aside. */
static inline uint64_t slot_size(struct keyspace *keyspace, unsigned slot)
{
    return slot_key_count(&keyspace->databases[0], slot) +
           slot_key_count(database_schedules(&keyspace->databases[0]), slot);
}
