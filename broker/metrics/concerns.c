#include "broker/metrics/concerns.h"

#include "broker/core/blocking.h"
#include "broker/core/eviction.h"
#include "broker/core/replication_hooks.h"
#include "broker/core/shedding.h"
#include "broker/core/slot_reports.h"
#include "broker/metrics/ranking.h"

enum { VALUE_BITS = 56, SLOW_PERCENT = 50, LOW_PERCENT = 90 };
enum { LATELY_MS = 30000, CONSUMERS_ASKED_MAX = 16384 };

#define VALUE_MAX ((UINT64_C(1) << VALUE_BITS) - 1)

void concerns_add(struct ranking *concerns, enum concern kind, const struct census_item *about,
                  uint64_t value)
{
    for (size_t i = 0; kind == CONCERN_DEAD_LETTERS && i < ranking_length(concerns); i++) {
        const struct census_item *known = ranking_item(concerns, i);
        if (known->kind == kind && known->database == about->database &&
            slice_equal(known->name, about->name))
            return;
    }
    struct census_item concern = *about;
    concern.kind = kind;
    concern.size = (uint64_t)kind << VALUE_BITS | MIN_OF(value, VALUE_MAX);
    ranking_add(concerns, CONCERNS_MAX, &concern);
}

uint64_t concern_value(const struct census_item *concern)
{
    return concern->size & VALUE_MAX;
}

static uint64_t percent(uint64_t part, uint64_t whole)
{
    return whole ? (uint64_t)((double)part * 100 / (double)whole) : 0;
}

static bool may_list_clients(const struct client *reader)
{
    struct slice argv[] = {SLICE("client"), SLICE("list")};
    const struct command_entry *entry =
        command_find_full(&reader->broker->commands, SLICE("client|list"));
    return entry && !permissions_judge(reader->permissions, entry, argv, COUNT_OF(argv)).kind;
}

static void add_slow_subscribers(struct ranking *concerns, struct broker *broker)
{
    const struct output_limit *limit = &broker->config->output_limits[CLASS_PUBSUB];
    int64_t nearest_bytes = limit->soft_bytes && limit->hard_bytes
                                ? MIN_OF(limit->soft_bytes, limit->hard_bytes)
                                : MAX_OF(limit->soft_bytes, limit->hard_bytes);
    struct btree_cursor cursor;
    for (struct client **at = btree_first(&broker->clients, &cursor); at;
         at = btree_next(&cursor)) {
        struct client *client = *at;
        size_t bytes =
            client->shedding ? shedding_backlog(client->shedding) : outbox_backlog(&client->outbox);
        uint64_t used = percent(bytes, (uint64_t)nearest_bytes);
        if (used < SLOW_PERCENT || !client_is_subscribed(client))
            continue;
        struct census_item about = {.name = slice_of(client->name ? client->name : ""),
                                    .group = SLICE(""),
                                    .client_id = client->id};
        about.name.size = MIN_OF(about.name.size, (size_t)CENSUS_NAME_MAX_BYTES);
        concerns_add(concerns, CONCERN_SLOW_SUBSCRIBER, &about, used);
    }
}

void concerns_add_server(struct ranking *concerns, const struct client *reader)
{
    struct broker *broker = reader->broker;
    const struct census_item server = {.name = SLICE(""), .group = SLICE("")};
    const struct space *space = &broker->storage.space;
    uint64_t disk =
        percent(space->disk.total_bytes - space->disk.free_bytes, space->disk.total_bytes);
    if (broker->storage.options.disk && (disk >= LOW_PERCENT || space->state != SPACE_OK))
        concerns_add(concerns, CONCERN_LOW_DISK, &server, space->disk.free_bytes);

    size_t used_bytes = memory_gauge_read(&broker->memory);
    size_t limit_bytes = (size_t)broker->config->maxmemory_bytes;
    used_bytes -= MIN_OF(used_bytes, broker_exempt_memory(broker));
    if (percent(used_bytes, limit_bytes) >= LOW_PERCENT)
        concerns_add(concerns, CONCERN_LOW_MEMORY, &server,
                     limit_bytes - MIN_OF(used_bytes, limit_bytes));
    if (broker->replication)
        broker->hooks.replication->add_concerns(concerns, broker);
    if (broker->cluster)
        broker->hooks.slot_reports->add_concerns(concerns, broker);
    if (may_list_clients(reader))
        add_slow_subscribers(concerns, broker);
}

bool group_is_deserted(struct broker *broker, const struct database *database, struct slice stream,
                       struct group *group, uint64_t *work)
{
    if (broker->standing.follows || roster_count(&group->pending.consumers) > CONSUMERS_ASKED_MAX)
        return false;
    struct btree_cursor cursor;
    for (const struct consumer *consumer = roster_first(&group->pending.consumers, &cursor);
         consumer; consumer = roster_next(&cursor), ++*work)
        if (consumer->seen_ms > broker->keyspace.now_ms - LATELY_MS ||
            (consumer->holder_id && client_find(broker, consumer->holder_id)))
            return false;
    return !blocking_group_has_waiter(broker->blocking, database, stream, group->member.name);
}
