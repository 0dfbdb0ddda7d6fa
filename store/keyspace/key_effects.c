#include "store/keyspace/key_effects.h"

#include "store/keyspace/schedule_changes.h"

/* Schedules are not moved or swapped by themselves, and staged keys stay staged. */
static struct database *numbered(const struct database *any, uint64_t index)
{
    struct database *other = keyspace_database(any->keyspace, index);
    return other && !database_holds_schedules(any) && !database_holds_schedules(other) &&
                   database_is_staged(any) == database_is_staged(other)
               ? other
               : NULL;
}

/* | database | name | */
static bool replay_select(struct database *database, struct key *key UNUSED,
                          const struct operands *operands)
{
    database->keyspace->selected = database_peek(database, operands->strings[0]);
    return database->keyspace->selected != NULL;
}

/* | database | type | name | */
static bool replay_create(struct database *database, struct key *key UNUSED,
                          const struct operands *operands)
{
    uint64_t type = operands->numbers[1];
    if (type == 0 || type >= TYPE_LIMIT ||
        (type == TYPE_SCHEDULE) != database_holds_schedules(database) ||
        database_peek(database, operands->strings[0]))
        return false;
    key_create(database, operands->strings[0], (enum value_type)type);
    return true;
}

/* | database | */
static bool replay_flush(struct database *database, struct key *key UNUSED,
                         const struct operands *operands UNUSED)
{
    if (database_holds_schedules(database))
        return false;
    database_flush(database);
    return true;
}

static bool replay_delete(struct database *database, struct key *key,
                          const struct operands *operands UNUSED)
{
    if (key->type == TYPE_SCHEDULE && schedule_size(schedule_of(key)) > 0)
        return false;
    key_delete(database, key, 0, NULL);
    return true;
}

/* | new database | new name | */
static bool replay_move(struct database *database, struct key *key, const struct operands *operands)
{
    struct database *to = numbered(database, operands->numbers[0]);
    if (!to || database_peek(to, operands->strings[0]))
        return false;
    key_move(database, key, to, NULL, operands->strings[0]);
    return true;
}

/* | database | other database | */
static bool replay_swap(struct database *database, struct key *key UNUSED,
                        const struct operands *operands)
{
    struct database *other = numbered(database, operands->numbers[1]);
    if (other)
        database_swap(database, other);
    return other != NULL;
}

const struct effect select_effect = {1, 1, 1, EFFECT_ON_DATABASE, 0, "select", replay_select};
const struct effect create_effect = {2, 2, 1, EFFECT_ON_DATABASE, 0, "create", replay_create};
const struct effect flush_effect = {3, 1, 0, EFFECT_ON_DATABASE, 0, "flush", replay_flush};
const struct effect delete_effect = {4, 0, 0, 0, 0, "delete", replay_delete};
const struct effect move_effect = {6, 1, 1, 0, 0, "move", replay_move};
const struct effect swap_effect = {7, 2, 0, EFFECT_ON_DATABASE, 0, "swap", replay_swap};

const struct effect *const key_effects[] = {
    &select_effect, &create_effect, &flush_effect, &delete_effect,
    &expiry_effect, &move_effect,   &swap_effect,  NULL,
};
