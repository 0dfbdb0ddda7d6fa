#include "gateway/receipts.h"

struct receipt {
    uint64_t cost; /* of all pieces up to and with this one */
    size_t size;
};

void receipts_note_piece(struct receipts *receipts, struct client *client, struct piece *piece,
                         bool holds_jobs)
{
    piece->wants_receipt = holds_jobs || buffer_size(&client->refunds) > 0;
    receipts->handed_cost += piece_cost(*piece);
    if (!piece->wants_receipt)
        return;
    *BUFFER_PUSH(&receipts->awaited, struct receipt) =
        (struct receipt){receipts->handed_cost, piece->size};
    client->unconfirmed_bytes += piece->size;
}

void receipts_note_credit(struct receipts *receipts, struct client *client, size_t cost)
{
    receipts->credited_cost += cost;
    for (const struct receipt *first;
         (first = buffer_begin(&receipts->awaited)) && first->cost <= receipts->credited_cost;) {
        client->unconfirmed_bytes -= first->size;
        buffer_consume(&receipts->awaited, sizeof *first);
    }
}
