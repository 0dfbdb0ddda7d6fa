#include "gateway/pursuit.h"

#include <stdlib.h>

#include "broker/core/redirection.h"
#include "broker/pubsub/audience.h"
#include "broker/pubsub/feeds.h"
#include "gateway/destination.h"
#include "store/base/hex.h"
#include "store/base/slot.h"

enum { RETRY_US = 50000 };

/* Nothing awaits the reply to this one. */
#define UNFOLLOW_TAG PURSUIT_FIRST_TAG

struct pursuit {
    struct stream_position position; /* as the client knows it */
    struct forwarder *forwarder;     /* NULL while it is adrift */
    uint64_t tag;                    /* of the call that is to resume it; 0 once events may come */
    struct link link;                /* in one of the set's chains */
    struct table_node node;          /* keyed by the stream's name */
};

struct pursuit_set {
    struct pursuits *pursuits;
    struct table by_name;
    struct chain adrift, resuming, running;
    uint64_t last_tag;
    struct timer retry;
};

static struct pursuit *pursuit_at(struct link *link)
{
    return CONTAINER_OF(link, struct pursuit, link);
}

static struct pursuit *find(const struct pursuits *pursuits, struct slice name)
{
    struct table_node *node = pursuits->set ? table_find(&pursuits->set->by_name, name) : NULL;
    return node ? CONTAINER_OF(node, struct pursuit, node) : NULL;
}

static void place(struct pursuit *pursuit, struct chain *chain, struct forwarder *forwarder,
                  uint64_t tag)
{
    pursuit->forwarder = forwarder;
    pursuit->tag = tag;
    link_remove(&pursuit->link);
    chain_append(chain, &pursuit->link);
}

static void forget(struct pursuits *pursuits, struct pursuit *pursuit)
{
    client_discharge(pursuits->caller->client, sizeof *pursuit + table_key(&pursuit->node).size);
    link_remove(&pursuit->link);
    table_remove(&pursuits->set->by_name, &pursuit->node);
    free(pursuit);
}

static void retry_in(struct pursuits *pursuits, int64_t delay_us)
{
    struct broker *broker = pursuits->caller->client->broker;
    if (!pursuits->set->retry.due_us)
        timer_start(&broker->timers, &pursuits->set->retry, broker->steady_us + delay_us);
}

static void set_adrift(struct pursuits *pursuits, struct pursuit *pursuit, int64_t delay_us)
{
    place(pursuit, &pursuits->set->adrift, NULL, 0);
    retry_in(pursuits, delay_us);
}

static void ask_to_resume(struct pursuits *pursuits, struct pursuit *pursuit,
                          struct forwarder *forwarder)
{
    char incarnation[HEX_ID_DIGITS];
    hex_id_write(incarnation, pursuit->position.incarnation);
    struct stream_id_writer writer = {0};
    struct slice argv[] = {
        SLICE("weir.follow"), table_key(&pursuit->node),
        SLICE("after"),       stream_id_write(&writer, pursuit->position.cursor),
        SLICE("incarnation"), {incarnation, sizeof incarnation},
    };
    struct forward_call call = {++pursuits->set->last_tag, .argv = argv, .argc = COUNT_OF(argv)};
    if (forward_try(forwarder, pursuits->caller, &call))
        place(pursuit, &pursuits->set->resuming, forwarder, call.tag);
}

/* Always at a leader, since a follower's copy of the stream may be behind the position. */
static void resume(struct pursuits *pursuits, struct pursuit *pursuit)
{
    struct client *client = pursuits->caller->client;
    struct slice name = table_key(&pursuit->node);
    struct destination destination = destination_of_slot(client->broker, slot_of(name));
    if (destination.forwarder) {
        ask_to_resume(pursuits, pursuit, destination.forwarder);
    } else if (!destination.is_unsettled) {
        feeds_follow(client, client->database, name, pursuit->position);
        forget(pursuits, pursuit);
    }
}

static void retry(struct timer *timer)
{
    struct pursuit_set *set = CONTAINER_OF(timer, struct pursuit_set, retry);
    struct pursuits *pursuits = set->pursuits;
    if (pursuits->caller->client->state != CLIENT_OPEN)
        return;
    if (!pursuits->awaits_reply)
        chain_each (link, &set->adrift)
            resume(pursuits, pursuit_at(link));
    if (!chain_is_empty(&set->adrift))
        retry_in(pursuits, RETRY_US);
}

static struct pursuit *add(struct pursuits *pursuits, struct slice name,
                           struct stream_position position)
{
    if (!pursuits->set) {
        struct pursuit_set *set = pursuits->set = memory_alloc(sizeof *set);
        *set = (struct pursuit_set){pursuits, .last_tag = UNFOLLOW_TAG, .retry.fire = retry};
        chain_init(&set->adrift);
        chain_init(&set->resuming);
        chain_init(&set->running);
    }
    struct pursuit *pursuit = TABLE_ENTRY_NEW(struct pursuit, node, name);
    pursuit->position = position;
    table_add(&pursuits->set->by_name, &pursuit->node);
    client_charge(pursuits->caller->client, sizeof *pursuit + name.size);
    return pursuit;
}

static void end(struct pursuits *pursuits, struct pursuit *pursuit)
{
    struct slice argv[] = {SLICE("weir.unfollow"), table_key(&pursuit->node)};
    forward_tell(pursuit->forwarder, pursuits->caller,
                 &(struct forward_call){UNFOLLOW_TAG, .argv = argv, .argc = COUNT_OF(argv)});
    forget(pursuits, pursuit);
}

void pursuits_end(struct pursuits *pursuits, struct slice name)
{
    struct pursuit *pursuit = find(pursuits, name);
    if (pursuit)
        end(pursuits, pursuit);
}

void pursuits_begin(struct pursuits *pursuits, struct slice name, struct forwarder *from,
                    const struct forward_reply *reply)
{
    enum { INCARNATION_AT = 1, CURSOR_AT = 3, STRINGS };
    struct client *client = pursuits->caller->client;
    struct slice strings[STRINGS];
    struct stream_position position;
    forward_reply_strings(reply, strings, STRINGS);
    if (reply->error || reply->is_error ||
        !stream_id_parse(strings[CURSOR_AT], 0, &position.cursor))
        return;
    hex_id_parse(strings[INCARNATION_AT], &position.incarnation);
    feeds_unfollow(client, client->database, name);
    struct pursuit *pursuit = find(pursuits, name);
    if (pursuit && pursuit->forwarder == from)
        forget(pursuits, pursuit);
    else if (pursuit)
        end(pursuits, pursuit);
    pursuit = add(pursuits, name, position);
    place(pursuit, &pursuits->set->running, from, 0);
}

void pursuits_inherit(struct pursuits *pursuits, struct slice name, struct stream_position position)
{
    set_adrift(pursuits, add(pursuits, name, position), 1);
}

static void deliver(struct pursuits *pursuits, struct pursuit *pursuit, struct stream_event event)
{
    event.names_incarnation = event.position.incarnation != pursuit->position.incarnation;
    pursuit->position = event.position;
    client_deliver(pursuits->caller->client,
                   &(struct message){.channel = table_key(&pursuit->node), .event = &event}, 0);
}

static void take_event(struct pursuits *pursuits, const struct forwarder *from,
                       const struct forward_reply *reply)
{
    enum { NAME, HEAD, TAIL, PARTS };
    struct slice parts[PARTS];
    forward_reply_strings(reply, parts, PARTS);
    struct pursuit *pursuit = find(pursuits, parts[NAME]);
    if (!pursuit || pursuit->forwarder != from || pursuit->tag)
        return;
    struct stream_event event;
    if (!stream_event_unpack(parts[HEAD], parts[TAIL], &event))
        return set_adrift(pursuits, pursuit, RETRY_US);
    if (event.kind == STREAM_ENDED && error_redirects(slice_of(event.reason)))
        return set_adrift(pursuits, pursuit, 1);
    deliver(pursuits, pursuit, event);
    if (event.kind == STREAM_ENDED)
        forget(pursuits, pursuit);
}

/* A refusal is no reason to end: the shard will recover, or the name hold a stream again. */
void pursuits_answer(struct pursuits *pursuits, struct forwarder *from,
                     const struct forward_reply *reply)
{
    if (!pursuits->set || (reply->tag == UNFOLLOW_TAG && !reply->is_event))
        return;
    if (reply->is_event)
        return take_event(pursuits, from, reply);
    chain_each (link, &pursuits->set->resuming) {
        struct pursuit *pursuit = pursuit_at(link);
        if (pursuit->tag != reply->tag)
            continue;
        if (reply->is_redirection || reply->is_error)
            return set_adrift(pursuits, pursuit, RETRY_US);
        return place(pursuit, &pursuits->set->running, from, 0);
    }
}

void pursuits_lose_leader(struct pursuits *pursuits, const struct forwarder *from)
{
    if (!pursuits->set)
        return;
    struct chain *chains[] = {&pursuits->set->resuming, &pursuits->set->running};
    for (size_t i = 0; i < COUNT_OF(chains); i++)
        chain_each (link, chains[i])
            if (pursuit_at(link)->forwarder == from)
                set_adrift(pursuits, pursuit_at(link), 1);
}

static void end_if_forbidden(struct pursuits *pursuits, struct pursuit *pursuit, const char *reason)
{
    struct slice argv[] = {SLICE("weir.follow"), table_key(&pursuit->node)};
    if (forward_permitted_entry(pursuits->caller->client, argv, COUNT_OF(argv)))
        return;
    deliver(pursuits, pursuit,
            (struct stream_event){STREAM_ENDED, pursuit->position, .reason = reason});
    end(pursuits, pursuit);
}

void pursuits_review_access(struct pursuits *pursuits, const char *reason)
{
    struct pursuit_set *set = pursuits->set;
    if (!set)
        return;
    struct chain *chains[] = {&set->adrift, &set->resuming, &set->running};
    for (size_t i = 0; i < COUNT_OF(chains); i++)
        chain_each (link, chains[i])
            end_if_forbidden(pursuits, pursuit_at(link), reason);
}

size_t pursuits_count(const struct pursuits *pursuits)
{
    return pursuits->set ? pursuits->set->by_name.count : 0;
}

void pursuits_close(struct pursuits *pursuits)
{
    struct pursuit_set *set = pursuits->set;
    if (!set)
        return;
    chain_splice(&set->adrift, &set->resuming);
    chain_splice(&set->adrift, &set->running);
    chain_each (link, &set->adrift)
        forget(pursuits, pursuit_at(link));
    timer_stop(&pursuits->caller->client->broker->timers, &set->retry);
    free(set);
}
