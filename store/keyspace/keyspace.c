#include "store/keyspace/keyspace.h"

#include <stdlib.h>

#include "store/base/memory.h"
#include "store/keyspace/alarm.h"
#include "store/keyspace/expiry.h"
#include "store/keyspace/key_effects.h"
#include "store/keyspace/ledger.h"
#include "store/keyspace/reclaim.h"
#include "store/keyspace/schedule_changes.h"
#include "store/keyspace/slot_index.h"
#include "store/keyspace/usage.h"
#include "store/keyspace/value.h"

static unsigned index_at(unsigned place, unsigned database_count)
{
    if (place >= 2 * database_count)
        return STAGED_INDEX + (place - 2 * database_count) * SCHEDULES_INDEX;
    return place < database_count ? place : SCHEDULES_INDEX + place - database_count;
}

void keyspace_init(struct keyspace *keyspace, unsigned database_count, uint64_t seed)
{
    *keyspace = (struct keyspace){
        .database_count = database_count,
        .random = {seed},
        .soonest_expiry_ms = INT64_MAX,
        .soonest_alarm_ms = INT64_MAX,
    };
    backlog_init(&keyspace->backlog);
    chain_init(&keyspace->discarded);
    worker_init(&keyspace->disposer);
    keyspace->databases = memory_alloc(sizeof(struct database) * keyspace_saved_total(keyspace));
    for (unsigned i = 0; i < keyspace_saved_total(keyspace); i++)
        keyspace->databases[i] = (struct database){.keyspace = keyspace,
                                                   .index = index_at(i, database_count),
                                                   .expiring.type = &key_deadline_type,
                                                   .alarms.type = &key_deadline_type,
                                                   .by_slot.type = &key_deadline_type};
}

void keyspace_empty(struct keyspace *keyspace)
{
    for (unsigned i = 0; i < keyspace_saved_total(keyspace); i++)
        database_discard(&keyspace->databases[i]);
    while (keyspace_reclaim(keyspace) || backlog_reclaim(&keyspace->backlog))
        continue;
}

void keyspace_close(struct keyspace *keyspace)
{
    keyspace_empty(keyspace);
    worker_close(&keyspace->disposer);
    backlog_close(&keyspace->backlog);
    buffer_close(&keyspace->terms);
    free(keyspace->ledger);
    free(keyspace->databases);
}

struct database *keyspace_database(struct keyspace *keyspace, uint64_t index)
{
    if (index < keyspace->database_count)
        return &keyspace->databases[index];
    if (values_index_of(index) == STAGED_INDEX)
        return keyspace_staged(keyspace) + (index != STAGED_INDEX);
    index -= SCHEDULES_INDEX;
    return index < keyspace->database_count ? database_schedules(&keyspace->databases[index])
                                            : NULL;
}

struct key *database_peek(struct database *database, struct slice name)
{
    struct table_node *node = lookahead_find(&database->keyspace->lookahead, &database->keys, name);
    struct key *key = node ? key_of(node) : NULL;
    if (!key &&
        (LIKELY(!database->keyspace->ledger) || !(key = ledger_find_unadopted(database, name))))
        return NULL;
    if (UNLIKELY(key_is_expired(database->keyspace, key)) && !database_is_staged(database)) {
        if (!database->keyspace->keeps_expired)
            key_expire(database, key);
        return NULL;
    }
    return key;
}

struct key *database_find(struct database *database, struct slice name)
{
    struct key *key = database_peek(database, name);
    if (key)
        usage_touch(database->keyspace, key);
    return key;
}

/* This has an effect of its own, so replay leaves it to that. */
static void note_departure(struct database *database, const struct key *key)
{
    if (key->type == TYPE_LIST && database->keyspace->log &&
        UNLIKELY(database_schedules(database)->parcel_counts[PARCEL_TALLY] > 0))
        schedule_void_tallies(database, key_name(key));
}

void key_attach(struct database *database, struct key *key)
{
    table_add(&database->keys, &key->node);
    if (key->expires_ms)
        expiry_index(database, key);
    alarm_index(database, key);
    if (database->keyspace->ledger)
        slot_index_add(database, key);
    database_tell_observer(database, key, EFFECT_WAKES);
}

void key_detach(struct database *database, struct key *key)
{
    /* A group's blocked readers are told that their stream has gone. */
    if (key->type == TYPE_STREAM)
        database_tell_observer(database, key, EFFECT_WAKES);
    if (key->expires_ms)
        expiry_unindex(database, key);
    alarm_unindex(database, key);
    if (database->keyspace->ledger)
        slot_index_remove(database, key);
    table_remove(&database->keys, &key->node);
    database->keyspace->selected = NULL;
}

struct key *key_overwrite(struct database *database, struct key *old, struct slice name,
                          enum value_type type)
{
    struct keyspace *keyspace = database->keyspace;
    struct key *key = TABLE_ENTRY_NEW(struct key, node, name);
    key->type = type;
    key->generation = keyspace->generation;
    key->value = key_kind(key)->create(keyspace);
    key->usage = old ? old->usage : usage_initial(keyspace);
    if (old)
        key_delete(database, old, 0, NULL);
    if (keyspace->log)
        effect_write(&keyspace->log->record, &create_effect, (uint64_t[]){database->index, type},
                     &name);
    key_attach(database, key);
    keyspace->selected = key;
    if (!old && type != TYPE_SCHEDULE)
        database_announce(database, name, EVENT_NEW, "new");
    return key;
}

struct key *key_create(struct database *database, struct slice name, enum value_type type)
{
    return key_overwrite(database, NULL, name, type);
}

struct key *key_move(struct database *database, struct key *key, struct database *to,
                     struct key *old, struct slice name)
{
    if (old)
        key_delete(to, old, 0, NULL);
    note_departure(database, key);
    effect_record(database, key, &move_effect, (uint64_t[]){to->index}, &name);
    key_detach(database, key);
    struct key *moved = TABLE_ENTRY_NEW(struct key, node, name);
    memcpy(moved, key, offsetof(struct key, node));
    if (key->is_being_saved)
        to->keyspace->saver->key_moved(to->keyspace->saver, key, moved);
    free(key);
    key_attach(to, moved);
    database_announce(to, key_name(moved), EVENT_NEW, "new");
    return moved;
}

void key_delete(struct database *database, struct key *key, enum event_class event_class,
                const char *event)
{
    note_departure(database, key);
    effect_record(database, key, &delete_effect, NULL, NULL);
    key_detach(database, key);
    if (event)
        database_announce(database, key_name(key), event_class, event);
    key_free(database->keyspace, key);
}

void key_changed(struct database *database, struct key *key, enum event_class event_class,
                 const char *event)
{
    database_announce(database, key_name(key), event_class, event);
    if (key_kind(key)->is_spent && key_kind(key)->is_spent(key->value))
        key_delete(database, key, EVENT_GENERIC, "del");
}

void database_flush(struct database *database)
{
    struct keyspace *keyspace = database->keyspace;
    struct database *schedules = database_schedules(database);
    if (keyspace->ledger && database->index == 0)
        ledger_drop_unadopted(keyspace);
    if (database->keys.count == 0 && schedules->keys.count == 0)
        return;
    if (keyspace->observer && !database_is_staged(database))
        keyspace->observer->replacing(keyspace->observer, database, NULL);
    if (keyspace->log)
        effect_write(&keyspace->log->record, &flush_effect, (uint64_t[]){database->index}, NULL);
    keyspace->selected = NULL;
    database_discard(database);
    database_discard(schedules);
}

static void exchange_keys(struct database *database, struct database *other)
{
    struct database before = *database;
    *database = *other;
    *other = before;
    other->index = database->index;
    database->index = before.index;
}

void database_swap(struct database *database, struct database *other)
{
    struct keyspace *keyspace = database->keyspace;
    if (database == other)
        return;
    if (keyspace->observer) {
        keyspace->observer->replacing(keyspace->observer, database, other);
        keyspace->observer->replacing(keyspace->observer, other, database);
    }
    if (keyspace->log)
        effect_write(&keyspace->log->record, &swap_effect,
                     (uint64_t[]){database->index, other->index}, NULL);
    keyspace->selected = NULL;
    exchange_keys(database, other);
    exchange_keys(database_schedules(database), database_schedules(other));
}
