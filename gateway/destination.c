#include "gateway/destination.h"

#include "broker/cluster/cluster.h"
#include "broker/core/command_slot.h"

static struct destination find_shard(struct broker *broker, unsigned slot)
{
    enum slot_service service = cluster_service(broker->cluster, slot);
    if (service != SERVICE_ELSEWHERE)
        return (struct destination){.has_slot = true, .is_unsettled = service != SERVICE_HERE};
    const struct slot_map *map = cluster_map(broker->cluster);
    return (struct destination){forwarder_of_shard(broker, map->names[map->owners[slot]]),
                                .has_slot = true};
}

static bool is_of_this_shard(struct destination destination)
{
    return !destination.forwarder && !destination.is_unsettled;
}

/* For one that names no key: a flush, or a script. */
static bool may_write_any_slot(const struct command *command)
{
    return (command->flags & COMMAND_WRITE) || command->key_count_at;
}

struct destination destination_of_command(struct client *client, struct slice *argv, size_t argc)
{
    struct broker *broker = client->broker;
    struct destination destination = {0};
    if (!argc || (!broker->cluster && !broker->standing.follows))
        return destination;
    const struct command_entry *entry = forward_permitted_entry(client, argv, argc);
    if (!entry)
        return destination;
    int slot = broker->cluster ? command_slot(&entry->command, argv, argc) : NO_SLOT;
    if (slot != NO_SLOT && slot != MANY_SLOTS)
        destination = find_shard(broker, (unsigned)slot);
    else if (slot == NO_SLOT && broker->cluster && may_write_any_slot(&entry->command))
        destination.is_unsettled = cluster_is_switching(broker->cluster);
    if (is_of_this_shard(destination))
        destination.forwarder = forward_destination(broker, entry);
    return destination;
}

struct destination destination_of_slot(struct broker *broker, unsigned slot)
{
    struct destination destination = find_shard(broker, slot);
    if (is_of_this_shard(destination) && broker->standing.follows)
        destination.forwarder = replication_forwarder(broker->replication);
    return destination;
}

int64_t destinations_version(const struct broker *broker)
{
    const struct slot_map *map = broker->cluster ? cluster_map(broker->cluster) : NULL;
    return map ? map->revision : 0;
}
