#include "broker/delivery/leases.h"

#include "broker/core/call.h"
#include "broker/core/router.h"
#include "store/keyspace/list_changes.h"

#define ERR_DEAD_LETTER_TYPE "WRONGTYPE the dead-letter key holds another kind of value than a list"
#define ERR_DEAD_LETTER_SLOT "CROSSSLOT this shard does not serve the dead-letter key's slot"

static void survey_index(const struct key *list, uint64_t index, struct cold_blocks *cold)
{
    if (index > 0 && index < list_of(list)->length)
        sequence_survey(list_of(list), index, 1, cold);
}

void lease_survey(struct database *database, struct key *key, const struct parcel *lease,
                  struct cold_blocks *cold)
{
    const struct key *list = database_peek(database, key_name(key));
    if (list && list->type == TYPE_LIST)
        survey_index(list, returned_job_index(key, list, lease), cold);
}

static void keep_as_failed(struct database *database, struct key *key, const struct parcel *lease,
                           const char *error)
{
    struct buffer body = {0};
    arguments_add(&body, lease->body);
    schedule_put(database, key,
                 &(struct parcel){PARCEL_FAILED, lease->serial, database->keyspace->now_ms,
                                  lease->verb, .body = buffer_slice(&body),
                                  .error = slice_of(error)});
    buffer_close(&body);
}

static struct broker *broker_of(struct database *database)
{
    return CONTAINER_OF(database->keyspace, struct broker, keyspace);
}

/* The lease is older than the cluster. */
static void keep_for_lack_of_slot(struct database *database, struct key *key,
                                  const struct parcel *lease)
{
    struct logger *logger = broker_of(database)->logger;
    logger_write(logger, LEVEL_WARNING,
                 "A dead letter of list '%.*s' is kept among its failed messages, since this shard "
                 "does not serve the slot of '%.*s'. See WEIR.DELAYED",
                 SLICE_FORMAT(logger_user_data(logger, key_name(key)), QUOTED_MAX_BYTES),
                 SLICE_FORMAT(logger_user_data(logger, lease->dead_letter), QUOTED_MAX_BYTES));
    keep_as_failed(database, key, lease, ERR_DEAD_LETTER_SLOT);
}

static void announce_push(struct database *database, struct key *list, enum sequence_end end)
{
    key_changed(database, list, EVENT_LIST, end == SEQUENCE_HEAD ? "lpush" : "rpush");
}

/* At the far end, so that the same WEIR.LEASE takes dead letters oldest first. */
static void dead_letter(struct database *database, struct key *key, struct key *list,
                        const struct parcel *lease)
{
    enum sequence_end end = lease->verb == VERB_LPUSH ? SEQUENCE_TAIL : SEQUENCE_HEAD;
    list_push(database, list, end, lease->body);
    list_of(list)->has_dead_letters = true;
    announce_push(database, list, end);
    schedule_drop(database, key, lease);
    broker_of(database)->stats.jobs_dead_lettered++;
}

static void put_back(struct database *database, struct key *key, struct key *list,
                     const struct parcel *lease, uint64_t deliveries)
{
    enum sequence_end end = (enum sequence_end)lease->verb;
    uint64_t index = returned_job_index(key, list, lease);
    struct cold_blocks cold = {.limit_bytes = SIZE_MAX / 4};
    survey_index(list, index, &cold);
    /* For a caller that could not wait, the order is not worth stalling the loop. */
    if (cold.bytes > 0 || index == (end == SEQUENCE_HEAD ? 0 : list_of(list)->length))
        list_push(database, list, end, lease->body);
    else
        list_insert(database, list, index, lease->body);
    buffer_close(&cold.pages);
    announce_push(database, list, end);
    returned_job_remember(database, key, list, lease, deliveries);
}

void lease_end(struct database *database, struct key *key, const struct parcel *lease,
               bool was_delivered)
{
    bool is_dead =
        was_delivered && lease->max_deliveries && lease->deliveries >= lease->max_deliveries;
    if (is_dead && !name_is_served(broker_of(database), lease->dead_letter))
        return keep_for_lack_of_slot(database, key, lease);
    struct slice name = is_dead ? lease->dead_letter : key_name(key);
    struct key *list = database_find(database, name);
    if (list && list->type != TYPE_LIST)
        return keep_as_failed(database, key, lease,
                              is_dead ? ERR_DEAD_LETTER_TYPE : ERR_WRONG_TYPE);
    if (!list)
        list = key_create(database, name, TYPE_LIST);
    if (is_dead)
        dead_letter(database, key, list, lease);
    else
        put_back(database, key, list, lease, lease->deliveries - !was_delivered);
}
