/* Recovery that goes on past damage, and reports it. */
#pragma once

#include "store/check/stand_ins.h"
#include "store/inventory.h"
#include "store/storage.h"

/* Learned while only reading, and then followed by a repair. All zeroes to begin. */
struct salvage_plan {
    bool skips_checkpoint; /* it is damaged, and the log goes back to the beginning */
    bool cuts_log;
    uint64_t log_end; /* where it is cut, or else ends */
    uint64_t lost_blocks;
    bool is_hopeless;
};

/* The caller sets the first five fields. */
struct salvage {
    struct disk *disk;
    unsigned database_count;
    const struct inventory *inventory;
    struct findings *findings;
    struct salvage_plan plan;

    struct keyspace keyspace;
    struct log log;
    struct storage storage;
    struct logger logger;
    struct stand_ins stand_ins;
    struct replay replay;
    uint64_t position; /* that replay has reached */
    bool must_restart; /* the keyspace holds part of something that the plan now leaves out */
};

/* Fills the keyspace with all that can be saved. Unless `writable`, changes nothing on disk; with
 * it, opens a log, and the next checkpoint completes the repair. Until then the damage is as it
 * was. */
bool salvage_open(struct salvage *salvage, bool writable, struct error *error);
bool salvage_close(struct salvage *salvage, struct error *error);
