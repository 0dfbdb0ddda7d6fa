/* Describes some slots as effects for another shard's ledger_stage: first what the installed
 * checkpoint holds of them, with blocks from segments written out, and then what the log does to
 * them. No file is removed meanwhile, and all the work is done by the storage's workers. */
#pragma once

#include "store/base/slot.h"
#include "store/storage.h"

struct extract {
    bool is_busy; /* until then, touch nothing below */
    bool failed;
    struct error error;

    bool has_read_checkpoint; /* and the log as far as that needs */
    uint64_t position;     /* then, the effects so far give the slots' state at this log position */
    struct buffer effects; /* what was last read: whole effects that begin by naming a key */
};

/* It is busy at first. The checkpoint must have been begun in cluster mode. `lease_offset_ms` is
 * added to each lease's end, which is on this shard's lease clock. */
struct extract *extract_begin(struct storage *storage, const struct slot_set *slots,
                              int64_t lease_offset_ms);

/* Makes it busy for a few milliseconds at most, reading up to about 256 KiB of effects, perhaps
 * none. It goes no further in the log than `until`, a record's position that is at most
 * log_committed. */
void extract_read(struct extract *extract, uint64_t until);

/* May be called while it is busy. Accepts NULL. */
void extract_end(struct extract *extract);
