#include "broker/net/spare_room.h"

static bool is_over_limit(const struct broker *broker)
{
    return broker_client_count(broker) > (size_t)broker->config->maxclients;
}

static void send_away(struct client *client)
{
    client->broker->stats.connections_rejected++;
    client_refuse(client, SLICE(ERR_MAX_CLIENTS));
    client_finish(client, CLOSE_NORMAL);
}

static struct intake *find_intake(struct broker *broker, uint64_t id)
{
    struct client *client = client_find(broker, id);
    return client && client->state == CLIENT_OPEN ? CONTAINER_OF(client, struct intake, client)
                                                  : NULL;
}

void spare_room_admit(struct spare_room *room, struct broker *broker)
{
    struct intake *newest = is_over_limit(broker) && broker->hooks.begin_replicating
                                ? find_intake(broker, broker->last_client_id)
                                : NULL;
    if (!newest)
        return;
    uint64_t *slot = &room->client_ids[room->next++ % SPARE_CLIENTS];
    struct intake *oldest = find_intake(broker, *slot);
    if (oldest && oldest->is_spare)
        send_away(&oldest->client);
    *slot = newest->client.id;
    newest->is_spare = true;
}

bool spare_room_allows(struct intake *intake, struct slice command)
{
    intake->is_spare = is_over_limit(intake->client.broker);
    if (!intake->is_spare || slice_is(command, "auth") || slice_is(command, "weir.peer"))
        return true;
    send_away(&intake->client);
    return false;
}
