/* Each awaited key has lanes, and each lane a queue of waiters that compete for the same thing.
 * Once one of them finds nothing, the rest of its lane is not tried. */
#include "broker/core/blocking.h"

#include <stdlib.h>

#include "broker/core/dispatch.h"
#include "broker/core/router.h"
#include "store/base/memory.h"

struct awaited_key {
    struct database *database;
    struct link changed_link;
    struct chain lanes;
    struct lane *plain_lanes[TYPE_LIMIT];
    struct table group_lanes;
    struct table_node node;
};

struct lane {
    struct awaited_key *key;
    struct link link;
    struct chain places;
    size_t place_count;
    enum wait_kind kind;
    enum value_type type;
    size_t group_size; /* its name begins with that of the group */
    struct table_node node;
};

/* A waiter's place in one lane. */
struct place {
    struct link link;
    struct lane *lane;
    struct waiter *waiter;
};

/* One allocation: the places, then the argument slices, then their bytes. */
struct waiter {
    struct client *client;
    struct command_entry *entry;
    struct slice *argv;
    size_t argc;
    int64_t began_us;
    struct timer deadline;
    size_t charged_bytes;
    struct await await;
    const char *refusal; /* as its wait is refused */
    struct link polled_link;
    size_t place_count;
    struct place places[];
};

struct blocking {
    struct broker *broker;
    struct table *awaited;       /* one for each database */
    struct awaited_key *serving; /* keeps its empty lanes until it has been served */
    struct chain polled;         /* waiters that have an `await` of their own */
    struct chain withheld;       /* changed keys whose slots are not served at present */
    size_t client_count, key_count, group_key_count;
};

static struct awaited_key *awaited_key_of(struct table_node *node)
{
    return CONTAINER_OF(node, struct awaited_key, node);
}

static void mark_changed(struct table_node *node, void *context)
{
    struct blocking *blocking = context;
    chain_append(&blocking->broker->changed_keys, &awaited_key_of(node)->changed_link);
}

void blocking_key_changed(struct blocking *blocking, const struct database *database,
                          const struct key *key)
{
    struct table *awaited = &blocking->awaited[database->index];
    if (awaited->count == 0)
        return;
    struct table_node *node = table_find_hashed(awaited, key_name(key), key->node.hash);
    if (node)
        mark_changed(node, blocking);
}

void blocking_database_changed(struct blocking *blocking, const struct database *database)
{
    table_each(&blocking->awaited[database->index], mark_changed, blocking);
}

struct blocking *blocking_new(struct broker *broker)
{
    struct blocking *blocking = memory_zeroed(sizeof *blocking);
    blocking->broker = broker;
    chain_init(&blocking->polled);
    chain_init(&blocking->withheld);
    blocking->awaited = memory_zeroed(broker->keyspace.database_count * sizeof(struct table));
    return blocking;
}

void blocking_free(struct blocking *blocking)
{
    free(blocking->awaited);
    free(blocking);
}

static struct awaited_key *await_key(struct blocking *blocking, struct database *database,
                                     struct slice name)
{
    struct table *awaited = &blocking->awaited[database->index];
    struct table_node *node = table_find(awaited, name);
    if (node)
        return awaited_key_of(node);
    struct awaited_key *key = TABLE_ENTRY_NEW(struct awaited_key, node, name);
    key->database = database;
    chain_init(&key->lanes);
    table_add(awaited, &key->node);
    blocking->key_count++;
    return key;
}

static struct lane *open_lane(struct blocking *blocking, struct awaited_key *key,
                              const struct wait *wait)
{
    bool grouped = wait->kind == WAIT_WITH_GROUP;
    struct slice name = !grouped ? SLICE("") : wait->lane.size ? wait->lane : wait->group;
    struct table_node *node = grouped ? table_find(&key->group_lanes, name) : NULL;
    if (node)
        return CONTAINER_OF(node, struct lane, node);
    if (!grouped && key->plain_lanes[wait->type])
        return key->plain_lanes[wait->type];

    struct lane *lane = TABLE_ENTRY_NEW(struct lane, node, name);
    lane->group_size = grouped ? wait->group.size : 0;
    lane->key = key;
    lane->kind = wait->kind;
    lane->type = wait->type;
    chain_init(&lane->places);
    chain_append(&key->lanes, &lane->link);
    if (grouped) {
        blocking->group_key_count += key->group_lanes.count == 0;
        table_add(&key->group_lanes, &lane->node);
    } else {
        key->plain_lanes[wait->type] = lane;
    }
    return lane;
}

static void close_lane_if_empty(struct blocking *blocking, struct lane *lane)
{
    if (!chain_is_empty(&lane->places))
        return;
    if (lane->kind == WAIT_WITH_GROUP) {
        table_remove(&lane->key->group_lanes, &lane->node);
        blocking->group_key_count -= lane->key->group_lanes.count == 0;
    } else {
        lane->key->plain_lanes[lane->type] = NULL;
    }
    link_remove(&lane->link);
    free(lane);
}

static void forget_key_if_idle(struct blocking *blocking, struct awaited_key *key)
{
    if (!chain_is_empty(&key->lanes))
        return;
    link_remove(&key->changed_link);
    table_remove(&blocking->awaited[key->database->index], &key->node);
    blocking->key_count--;
    free(key);
}

static void waiter_free(struct waiter *waiter)
{
    struct client *client = waiter->client;
    struct blocking *blocking = client->broker->blocking;
    for (size_t i = 0; i < waiter->place_count; i++) {
        struct lane *lane = waiter->places[i].lane;
        struct awaited_key *key = lane->key;
        link_remove(&waiter->places[i].link);
        lane->place_count--;
        if (key != blocking->serving) {
            close_lane_if_empty(blocking, lane);
            forget_key_if_idle(blocking, key);
        }
    }
    link_remove(&waiter->polled_link);
    timer_stop(&client->broker->timers, &waiter->deadline);
    blocking->client_count--;
    client->waiter = NULL;
    client_discharge(client, waiter->charged_bytes);
    client_queue_input(client);
    free(waiter);
}

static void reply_unblocked(struct call *call)
{
    reply_error(call, "UNBLOCKED client unblocked via CLIENT UNBLOCK");
}

void blocking_cancel(struct client *client, enum unblock_reply reply)
{
    struct waiter *waiter = client->waiter;
    if (reply != UNBLOCK_SILENTLY)
        dispatch_answer(client, waiter->entry,
                        reply == UNBLOCK_AS_TIMEOUT ? waiter->await.answer : reply_unblocked);
    waiter_free(waiter);
}

static void reply_refusal(struct call *call)
{
    reply_error(call, call->client->waiter->refusal);
}

static void waiter_refuse(struct waiter *waiter, const char *error)
{
    waiter->refusal = error;
    dispatch_answer(waiter->client, waiter->entry, reply_refusal);
    waiter_free(waiter);
}

void blocking_cancel_if_forbidden(struct client *client, const char *error)
{
    struct waiter *waiter = client->waiter;
    if (permissions_judge(client->permissions, waiter->entry, waiter->argv, waiter->argc).kind)
        waiter_refuse(waiter, error);
}

struct refusals {
    key_refusal *error_for;
    void *context;
    struct chain keys;
};

static void note_if_refused(struct table_node *node, void *context)
{
    struct refusals *refusals = context;
    if (!refusals->error_for(refusals->context, table_key(node)))
        return;
    link_remove(&awaited_key_of(node)->changed_link);
    chain_append(&refusals->keys, &awaited_key_of(node)->changed_link);
}

void blocking_refuse_keys(struct blocking *blocking, key_refusal *error_for, void *context)
{
    struct refusals refusals = {error_for, .context = context};
    chain_init(&refusals.keys);
    table_each(&blocking->awaited[0], note_if_refused, &refusals);
    /* A key leaves the chain with its last waiter. */
    for (struct link *link; (link = chain_first(&refusals.keys));) {
        struct awaited_key *key = CONTAINER_OF(link, struct awaited_key, changed_link);
        struct lane *lane = CONTAINER_OF(chain_first(&key->lanes), struct lane, link);
        waiter_refuse(CONTAINER_OF(chain_first(&lane->places), struct place, link)->waiter,
                      error_for(context, table_key(&key->node)));
    }
}

void blocking_retry_withheld(struct blocking *blocking)
{
    chain_splice(&blocking->broker->changed_keys, &blocking->withheld);
}

static void time_out(struct timer *timer)
{
    blocking_cancel(CONTAINER_OF(timer, struct waiter, deadline)->client, UNBLOCK_AS_TIMEOUT);
}

static struct waiter *waiter_new(const struct call *call, size_t place_count)
{
    size_t size = sizeof(struct waiter) + place_count * sizeof(struct place);
    for (size_t i = 0; i < call->argc; i++)
        size += sizeof(struct slice) + call->argv[i].size;
    struct waiter *waiter = memory_alloc(size);
    *waiter = (struct waiter){
        .client = call->client,
        .entry = call->entry,
        .argv = (struct slice *)(waiter->places + place_count),
        .argc = call->argc,
        .began_us = call->broker->steady_us,
        .deadline = {.fire = time_out},
        .charged_bytes = size,
        .await.answer = reply_null_array,
    };
    char *bytes = (char *)(waiter->argv + call->argc);
    for (size_t i = 0; i < call->argc; i++) {
        waiter->argv[i] = (struct slice){bytes, call->argv[i].size};
        bytes = slice_write(bytes, call->argv[i]);
    }
    return waiter;
}

static void take_place(struct waiter *waiter, struct lane *lane)
{
    bool key_repeated =
        !chain_is_empty(&lane->places) &&
        CONTAINER_OF(lane->places.ends.previous, struct place, link)->waiter == waiter;
    if (key_repeated)
        return;
    struct place *place = &waiter->places[waiter->place_count++];
    *place = (struct place){.lane = lane, .waiter = waiter};
    chain_append(&lane->places, &place->link);
    lane->place_count++;
}

static void begin_waiting(struct waiter *waiter, int64_t timeout_ms)
{
    struct broker *broker = waiter->client->broker;
    client_charge(waiter->client, waiter->charged_bytes);
    if (timeout_ms > 0 && timeout_ms < (INT64_MAX - broker->steady_us) / 1000)
        timer_start(&broker->timers, &waiter->deadline, broker->steady_us + timeout_ms * 1000);
    waiter->client->waiter = waiter;
    broker->blocking->client_count++;
}

bool call_block(struct call *call, const struct wait *wait)
{
    call->blocked = call->may_block;
    if (!call->may_block || call->client->waiter)
        return call->blocked;

    struct broker *broker = call->broker;
    struct waiter *waiter = waiter_new(call, wait->key_count);
    for (size_t i = 0; i < wait->key_count; i++) {
        struct awaited_key *key =
            await_key(broker->blocking, call->database, call->argv[wait->first_key + i]);
        take_place(waiter, open_lane(broker->blocking, key, wait));
        /* As if it were the key's only waiter. */
        waiter->charged_bytes +=
            sizeof *key + table_key(&key->node).size + sizeof(struct lane) + wait->group.size;
    }
    begin_waiting(waiter, wait->timeout_ms);
    return true;
}

void call_await(struct call *call, const struct await *await)
{
    call->blocked = call->may_block;
    if (!call->may_block)
        return await->answer(call);
    struct waiter *waiter = waiter_new(call, 0);
    waiter->await = *await;
    chain_append(&call->broker->blocking->polled, &waiter->polled_link);
    begin_waiting(waiter, await->timeout_ms);
}

void blocking_poll(struct blocking *blocking)
{
    chain_each (link, &blocking->polled) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, polled_link);
        if (waiter->await.is_over(waiter->client))
            blocking_cancel(waiter->client, UNBLOCK_AS_TIMEOUT);
    }
}

static bool worth_trying(const struct lane *lane)
{
    if (lane->kind == WAIT_WITH_GROUP)
        return true;
    const struct table_node *name = &lane->key->node;
    struct table_node *node =
        table_find_hashed(&lane->key->database->keys, table_key(name), name->hash);
    return node && key_of(node)->type == lane->type;
}

static void serve_lane(struct lane *lane)
{
    chain_each (link, &lane->places) {
        if (!worth_trying(lane))
            return;
        struct waiter *waiter = CONTAINER_OF(link, struct place, link)->waiter;
        if (dispatch_resume(waiter->client, waiter->entry, waiter->argv, waiter->argc))
            waiter_free(waiter);
        else if (lane->kind != WAIT_TO_READ)
            return;
    }
}

void blocking_serve(struct blocking *blocking)
{
    if (UNLIKELY(blocking->broker->pause.level) && !pause_lets_waiters_run(blocking->broker))
        return;
    for (struct link *changed; (changed = chain_shift(&blocking->broker->changed_keys));) {
        struct awaited_key *key = CONTAINER_OF(changed, struct awaited_key, changed_link);
        if (!name_is_served(blocking->broker, table_key(&key->node))) {
            chain_append(&blocking->withheld, changed);
            continue;
        }
        blocking->serving = key;
        chain_each (link, &key->lanes) {
            struct lane *lane = CONTAINER_OF(link, struct lane, link);
            serve_lane(lane);
            close_lane_if_empty(blocking, lane);
        }
        blocking->serving = NULL;
        forget_key_if_idle(blocking, key);
    }
}

void blocking_put_first(struct client *client, const struct database *database,
                        const struct key *key, struct slice group)
{
    if (!client->waiter || client->waiter->place_count != 1)
        return;
    struct place *place = client->waiter->places;
    struct lane *lane = place->lane;
    if (lane->kind == WAIT_WITH_GROUP && lane->key->database == database &&
        slice_equal(table_key(&lane->key->node), key_name(key)) &&
        slice_equal(blocking_summary(client).group, group)) {
        link_remove(&place->link);
        chain_prepend(&lane->places, &place->link);
    }
}

struct slice blocking_awaited_key(const struct client *client, size_t index)
{
    return table_key(&client->waiter->places[index].lane->key->node);
}

struct wait_summary blocking_summary(const struct client *client)
{
    const struct waiter *waiter = client->waiter;
    const struct lane *lane = waiter->place_count ? waiter->places[0].lane : NULL;
    struct slice group =
        lane ? (struct slice){table_key(&lane->node).data, lane->group_size} : SLICE("");
    return (struct wait_summary){waiter->place_count, group, waiter->began_us,
                                 waiter->deadline.due_us != 0};
}

const struct table *blocking_awaited(const struct blocking *blocking,
                                     const struct database *database)
{
    return &blocking->awaited[database->index];
}

size_t blocking_list_waiters(struct blocking *blocking, const struct database *database,
                             struct slice name)
{
    struct table_node *node = table_find(&blocking->awaited[database->index], name);
    const struct lane *lane = node ? awaited_key_of(node)->plain_lanes[TYPE_LIST] : NULL;
    return lane ? lane->place_count : 0;
}

bool blocking_group_has_waiter(struct blocking *blocking, const struct database *database,
                               struct slice stream, struct slice group)
{
    struct table_node *node = table_find(&blocking->awaited[database->index], stream);
    if (!node)
        return false;
    chain_each (link, &awaited_key_of(node)->lanes) {
        const struct lane *lane = CONTAINER_OF(link, struct lane, link);
        if (lane->kind == WAIT_WITH_GROUP &&
            slice_equal((struct slice){table_key(&lane->node).data, lane->group_size}, group))
            return true;
    }
    return false;
}

size_t blocking_client_count(const struct blocking *blocking)
{
    return blocking->client_count;
}

size_t blocking_key_count(const struct blocking *blocking)
{
    return blocking->key_count;
}

size_t blocking_group_key_count(const struct blocking *blocking)
{
    return blocking->group_key_count;
}
