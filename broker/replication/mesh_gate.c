#include "broker/replication/mesh_gate.h"

#include "broker/pubsub/packing.h"

/* Nearly always the last, or a new one after it. */
static struct gate_batch *batch_for(struct gate *gate, uint64_t position)
{
    struct gate_batch *batches = buffer_begin(&gate->batches);
    size_t count = BUFFER_COUNT(&gate->batches, struct gate_batch), place = count;
    while (place > 0 && batches[place - 1].position > position)
        place--;
    if (place > 0 && batches[place - 1].position == position)
        return &batches[place - 1];
    struct gate_batch *batch = BUFFER_PUSH(&gate->batches, struct gate_batch) - (count - place);
    memmove(batch + 1, batch, (count - place) * sizeof *batch);
    *batch = (struct gate_batch){.position = position};
    return batch;
}

void gate_hold(struct gate *gate, const struct message *message, uint64_t position)
{
    struct gate_batch *batch = batch_for(gate, position);
    size_t before = buffer_size(&batch->messages);
    message_pack(&batch->messages, message);
    batch->count++;
    gate->count++;
    gate->bytes += buffer_size(&batch->messages) - before;
}

bool gate_release(struct gate *gate, uint64_t committed, struct buffer *messages)
{
    const struct gate_batch *first = buffer_begin(&gate->batches);
    if (!first || first->position > committed)
        return false;
    *messages = first->messages;
    gate->count -= first->count;
    gate->bytes -= buffer_size(messages);
    buffer_consume(&gate->batches, sizeof *first);
    return true;
}

void gate_close(struct gate *gate)
{
    for (struct buffer messages; gate_release(gate, UINT64_MAX, &messages);)
        buffer_close(&messages);
}
