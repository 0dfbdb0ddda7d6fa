/* Tells the broker how much of a client's output the gateway thread has really written, for as long
 * as that output holds popped jobs: see refund.h. It is read off the credit for pieces. */
#pragma once

#include "gateway/letters.h"

/* All zeroes is a new connection's. */
struct receipts {
    uint64_t handed_cost, credited_cost;
    struct buffer awaited; /* of struct receipt */
};

/* Call for each piece, just before it is consumed from the outbox; may mark it. `holds_jobs`
 * is for those that have no refund on this node. */
void receipts_note_piece(struct receipts *receipts, struct client *client, struct piece *piece,
                         bool holds_jobs);

void receipts_note_credit(struct receipts *receipts, struct client *client, size_t cost);

static inline void receipts_close(struct receipts *receipts)
{
    buffer_close(&receipts->awaited);
}
