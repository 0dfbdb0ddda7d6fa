#include "broker/core/holdings.h"

#include <stdlib.h>

#include "broker/core/blocking.h"
#include "broker/core/dispatch.h"
#include "broker/core/router.h"
#include "store/keyspace/policy_changes.h"

struct holding {
    struct link link; /* in its client's chain, and then in `ended` */
    struct database *database;
    struct slice stream, group; /* in the node's key */
    uint32_t consumer_number;
    struct table_node node; /* keyed by | struct key_head | stream | group | */
};

struct key_head {
    uint64_t client_id, database_index, stream_size;
};

struct holdings {
    struct broker *broker;
    struct table by_key;
    struct buffer key; /* the last that was looked for */
    struct chain ended;
    struct task release;
    uint64_t losses; /* of consumers that could not be found; the start counts as one */
};

static struct holding *holding_find(struct holdings *holdings, uint64_t client_id,
                                    const struct database *database, struct slice stream,
                                    struct slice group)
{
    buffer_clear(&holdings->key);
    *BUFFER_PUSH(&holdings->key, struct key_head) =
        (struct key_head){client_id, database->index, stream.size};
    buffer_append(&holdings->key, stream);
    buffer_append(&holdings->key, group);
    struct table_node *node = table_find(&holdings->by_key, buffer_slice(&holdings->key));
    return node ? CONTAINER_OF(node, struct holding, node) : NULL;
}

static struct holding *holding_at(struct holdings *holdings, uint64_t client_id,
                                  const struct group_place *place)
{
    return holding_find(holdings, client_id, place->database, key_name(place->key),
                        place->group->member.name);
}

static struct consumer *consumer_of(const struct holding *holding, struct group *group)
{
    return roster_find_number(&group->pending.consumers, holding->consumer_number);
}

static bool is_left_behind(struct holdings *holdings, const struct group_place *place,
                           const struct consumer *consumer)
{
    if (!consumer->is_transient)
        return false;
    const struct holding *holding = holding_at(holdings, consumer->holder_id, place);
    return !holding || holding->consumer_number != consumer->member.number;
}

static void dismiss(const struct group_place *place, struct consumer *consumer, bool is_blameless)
{
    group_fail_all(place, consumer, is_blameless, place->database->keyspace->now_ms);
    group_delete_consumer(place, consumer);
    key_changed(place->database, place->key, EVENT_STREAM, "xgroup-delconsumer");
}

static void release(struct holdings *holdings, const struct holding *holding)
{
    struct group_place place = {holding->database,
                                database_peek(holding->database, holding->stream), NULL};
    if (place.key && place.key->type == TYPE_STREAM)
        place.group = stream_find_group(place.key->value, holding->group);
    struct consumer *consumer = place.group ? consumer_of(holding, place.group) : NULL;
    if (consumer && is_left_behind(holdings, &place, consumer))
        dismiss(&place, consumer, holdings->broker->stopping);
    else
        holdings->losses++;
}

static void release_ended(struct task *task)
{
    struct holdings *holdings = CONTAINER_OF(task, struct holdings, release);
    struct broker *broker = holdings->broker;
    if (broker->current) /* a slow script is halfway through its changes */
        return chain_append(&broker->ready, &task->link);
    if (broker->pause.level)
        return chain_append(&broker->pause.tasks, &task->link);
    chain_each (link, &holdings->ended) {
        struct holding *holding = CONTAINER_OF(link, struct holding, link);
        enum slot_presence presence = name_presence(broker, holding->stream);
        if (presence == PRESENCE_SERVED)
            release(holdings, holding);
        else if (presence != PRESENCE_ABSENT) /* else the new owner's first sweep finds it */
            continue;
        link_remove(link);
        free(holding);
    }
    dispatch_wake_readers(broker);
}

void holdings_retry(struct holdings *holdings)
{
    if (!chain_is_empty(&holdings->ended))
        chain_append(&holdings->broker->ready, &holdings->release.link);
}

struct holdings *holdings_new(struct broker *broker)
{
    struct holdings *holdings = memory_alloc(sizeof *holdings);
    *holdings = (struct holdings){.broker = broker, .release.run = release_ended, .losses = 1};
    chain_init(&holdings->ended);
    return holdings;
}

void holdings_abandon(struct holdings *holdings)
{
    for (struct link *link; (link = chain_shift(&holdings->ended));)
        free(CONTAINER_OF(link, struct holding, link));
    link_remove(&holdings->release.link);
}

void holdings_note_loss(struct holdings *holdings)
{
    holdings->losses++;
}

void holdings_free(struct holdings *holdings)
{
    release_ended(&holdings->release);
    holdings_abandon(holdings);
    buffer_close(&holdings->key);
    free(holdings);
}

static size_t holding_bytes(const struct holding *holding)
{
    return sizeof *holding + table_key(&holding->node).size;
}

static void end(struct client *client, struct holding *holding)
{
    struct holdings *holdings = client->broker->holdings;
    table_remove(&holdings->by_key, &holding->node);
    client_discharge(client, holding_bytes(holding));
    link_remove(&holding->link);
    chain_append(&holdings->ended, &holding->link);
    chain_append(&client->broker->ready, &holdings->release.link);
}

bool holding_end(struct client *client, const struct database *database, struct slice stream,
                 struct slice group)
{
    struct holding *holding =
        holding_find(client->broker->holdings, client->id, database, stream, group);
    if (holding)
        end(client, holding);
    return holding != NULL;
}

void holdings_end_all(struct client *client)
{
    for (struct link *link; (link = chain_first(&client->holdings));)
        end(client, CONTAINER_OF(link, struct holding, link));
}

void holdings_end_unless(struct client *client,
                         bool (*keeps)(const struct client *client, struct slice stream))
{
    chain_each (link, &client->holdings) {
        struct holding *holding = CONTAINER_OF(link, struct holding, link);
        if (!keeps(client, holding->stream))
            end(client, holding);
    }
}

struct consumer *holding_consumer(const struct client *client, const struct group_place *place)
{
    const struct holding *holding = holding_at(client->broker->holdings, client->id, place);
    struct consumer *consumer = holding ? consumer_of(holding, place->group) : NULL;
    return consumer && consumer->holder_id == client->id ? consumer : NULL;
}

/* Waiters are tried only until one finds nothing, so the holder must not be behind another. */
void holding_revoke(struct broker *broker, const struct group_place *place,
                    const struct consumer *consumer)
{
    if (!consumer->holder_id)
        return;
    struct client *holder = client_find(broker, consumer->holder_id);
    if (holder) {
        struct slice group = place->group->member.name;
        blocking_put_first(holder, place->database, place->key, group);
        chain_each (link, &holder->children)
            blocking_put_first(CONTAINER_OF(link, struct client, child_link), place->database,
                               place->key, group);
    }
    blocking_key_changed(broker->blocking, place->database, place->key);
}

void holding_begin(struct client *client, const struct group_place *place,
                   struct consumer *consumer)
{
    struct holdings *holdings = client->broker->holdings;
    if (holding_consumer(client, place) == consumer)
        return;
    struct slice stream = key_name(place->key);
    holding_end(client, place->database, stream, place->group->member.name);

    struct holding *holding = TABLE_ENTRY_NEW(struct holding, node, buffer_slice(&holdings->key));
    struct slice names = slice_skip(table_key(&holding->node), sizeof(struct key_head));
    holding->database = place->database;
    holding->stream = (struct slice){names.data, stream.size};
    holding->group = slice_skip(names, stream.size);
    holding->consumer_number = consumer->member.number;
    table_add(&holdings->by_key, &holding->node);
    chain_append(&client->holdings, &holding->link);
    client_charge(client, holding_bytes(holding));

    holding_revoke(client->broker, place, consumer);
    group_fail_all(place, consumer, consumer->holder_id == 0, client->broker->keyspace.now_ms);
    if (!consumer->is_transient)
        group_make_transient(place, consumer);
    consumer->holder_id = client->id;
}

void holdings_sweep(struct holdings *holdings, const struct group_place *place)
{
    if (place->group->swept_for == holdings->losses)
        return;
    place->group->swept_for = holdings->losses;
    struct buffer found = {0};
    struct btree_cursor cursor;
    for (struct consumer *consumer = roster_first(&place->group->pending.consumers, &cursor);
         consumer; consumer = roster_next(&cursor))
        if (is_left_behind(holdings, place, consumer))
            *BUFFER_PUSH(&found, struct consumer *) = consumer;
    struct consumer **consumers = buffer_begin(&found);
    for (size_t i = 0; i < BUFFER_COUNT(&found, struct consumer *); i++)
        dismiss(place, consumers[i], true);
    buffer_close(&found);
}
