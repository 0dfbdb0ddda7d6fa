#include "broker/pubsub/notifications.h"

#include "broker/pubsub/pubsub.h"
#include "store/base/number.h"

static void publish(struct broker *broker, struct slice prefix, const struct database *database,
                    struct slice subject, struct slice payload)
{
    struct buffer channel = {0};
    char *out = buffer_reserve(&channel, prefix.size + NUMBER_MAX_DIGITS + 3 + subject.size);
    out = number_write(slice_write(out, prefix), database->index);
    buffer_commit(&channel, slice_write(slice_write(out, SLICE("__:")), subject));
    pubsub_announce(broker->pubsub, buffer_slice(&channel), payload);
    buffer_close(&channel);
}

void notification_publish(struct keyspace_observer *observer, const struct database *database,
                          struct slice name, const char *event)
{
    struct broker *broker = CONTAINER_OF(observer, struct broker, observer);
    if (!pubsub_may_be_heard(broker->pubsub))
        return;
    if (broker->config->notify_by_key)
        publish(broker, SLICE("__keyspace@"), database, name, slice_of(event));
    if (broker->config->notify_by_event)
        publish(broker, SLICE("__keyevent@"), database, slice_of(event), name);
}
