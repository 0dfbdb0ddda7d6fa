/* Who subscribes to a channel, and news of that for the subscribers that watch. */
#include <stdlib.h>

#include "broker/pubsub/topics.h"
#include "store/base/memory.h"

/* A departure that waits to be told. The user's name, with its NUL, and the channel follow. */
struct notice {
    struct link link;
    struct presence_event event;
    struct slice channel;
    char bytes[];
};

const char *presence_user(const struct client *client)
{
    const char *subject = permissions_subject(client->permissions);
    return subject ? subject : client->name;
}

static void tell(struct pubsub *pubsub, struct topic *topic, const struct presence_event *event)
{
    struct message message = {.channel = table_key(&topic->node), .presence = event};
    audience_deliver(pubsub, topic->watchers, &message, 0);
}

void presence_tell_postponed(struct task *task)
{
    struct pubsub *pubsub = CONTAINER_OF(task, struct pubsub, tell_postponed);
    if (pubsub->broker->current) /* a slow script's reply is still open */
        return chain_append(&pubsub->broker->ready, &task->link);
    for (struct link *link; (link = chain_shift(&pubsub->postponed));) {
        struct notice *notice = CONTAINER_OF(link, struct notice, link);
        struct topic *topic = topic_find(pubsub, TOPIC_CHANNEL, notice->channel);
        if (topic && topic->watchers)
            tell(pubsub, topic, &notice->event);
        free(notice);
    }
}

static void postpone(struct pubsub *pubsub, struct slice channel, struct presence_event event)
{
    struct slice user = {event.user ? event.user : "", event.user ? strlen(event.user) + 1 : 0};
    struct notice *notice = memory_alloc(sizeof *notice + user.size + channel.size);
    event.user = event.user ? notice->bytes : NULL;
    *notice = (struct notice){.event = event, .channel = {notice->bytes + user.size, channel.size}};
    slice_write(slice_write(notice->bytes, user), channel);
    chain_append(&pubsub->postponed, &notice->link);
    chain_append(&pubsub->broker->ready, &pubsub->tell_postponed.link);
}

void presence_announce(struct topic *topic, const struct client *client, bool has_joined)
{
    struct broker *broker = client->broker;
    struct presence_event event = {has_joined, client->id, presence_user(client)};
    /* Whoever closes another client may be watching, and is in the middle of a reply. */
    if (broker->current && broker->current != client)
        postpone(broker->pubsub, table_key(&topic->node), event);
    else
        tell(broker->pubsub, topic, &event);
}

void presence_each(struct pubsub *pubsub, struct slice channel,
                   void (*visit)(const struct client *client, void *context), void *context)
{
    const struct topic *topic = topic_find(pubsub, TOPIC_CHANNEL, channel);
    for (int format = 0; topic && format < FORMAT_COUNT; format++) {
        const struct buffer *buffer = &topic->audience.sections[format].attendees;
        const struct attendee *attendees = buffer_begin(buffer);
        for (size_t i = 0; i < BUFFER_COUNT(buffer, struct attendee); i++)
            visit(attendees[i].client, context);
    }
}
