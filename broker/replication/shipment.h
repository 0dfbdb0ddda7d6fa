/* Sends one follower the log from some position on: a copy of the files if need be, then records
 * read from the disk, and at last each record as it is sealed. */
#pragma once

#include "broker/replication/protocol.h"
#include "store/log_cursor.h"

enum shipment_phase { SHIPMENT_UNASKED, SHIPMENT_COPYING, SHIPMENT_READING, SHIPMENT_LIVE };

/* All zeroes but the first two fields to begin. */
struct shipment {
    struct storage *storage;
    struct peer_link *link;

    enum shipment_phase phase;
    uint64_t sent; /* the position of the next record */
    struct backup *backup;
    bool has_listed_files;
    uint64_t copy_end;         /* the position that the last copy reached */
    struct log_cursor *cursor; /* NULL while it is reading, if the follower takes nothing */
    uint64_t acknowledged;     /* at the last step */
    int64_t got_on_us;

    /* The disk is always a little behind. So once the cursor is near, new records are kept here,
     * in its format, until it has reached them. */
    bool is_closing_in;
    uint64_t recent_from;
    struct buffer recent;
};

void shipment_begin_log(struct shipment *shipment, uint64_t position);
void shipment_begin_copy(struct shipment *shipment);
void shipment_close(struct shipment *shipment);

/* Call with every record as it is sealed. */
void shipment_add_record(struct shipment *shipment, uint64_t position, struct slice body);

/* Queues what has been read, and reads more if the link has room. Call between commands. */
bool shipment_step(struct shipment *shipment, uint64_t acknowledged, int64_t now_us,
                   struct error *error);
