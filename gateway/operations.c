#include "gateway/operations.h"

#include "broker/core/dispatch.h"
#include "broker/core/output.h"

static const enum reply_shape shapes[REQUEST_KINDS] = {
    [REQUEST_FOLLOW] = SHAPE_WHOLE,
    [REQUEST_HISTORY] = SHAPE_ENTRIES,
    [REQUEST_HISTORY_BACKWARD] = SHAPE_ENTRIES_REVERSED,
    [REQUEST_PRESENCE] = SHAPE_WHOLE,
    [REQUEST_CONSUME] = SHAPE_WHOLE,
};

void operations_init(struct operations *operations, struct client *client)
{
    reply_encoder_init(&operations->reply, client);
}

static bool send_refusal(struct client *client, struct slice refusal)
{
    client->encoder->as->text(client->encoder, TEXT_ERROR, refusal);
    if (outbox_unsent(&client->outbox) > OUTPUT_PAUSE_BYTES)
        client->output_paused = true;
    return true;
}

bool operation_run(struct operations *operations, struct request *request)
{
    struct client *client = operations->reply.client;
    reply_encoder_expect(&operations->reply, request->id);
    if (request->refusal.size)
        return send_refusal(client, request->refusal);
    operations->reply.shape = shapes[request->kind];
    return dispatch(client, request->argv, request->argc);
}
