#include "store/keyspace/policy_changes.h"

#include "store/base/memory.h"
#include "store/keyspace/alarm.h"
#include "store/types/agenda.h"

/* The first number of every effect here is the group's. */
static const struct effect policy_effect, remove_effect, retry_effect, hold_effect,
    dead_lettered_effect;

enum { POLICY_NUMBERS = 5 };

static struct btree *agenda_of(const struct group_place *place)
{
    return &((struct stream *)place->key->value)->agenda;
}

void policy_attend_by(const struct group_place *place, int64_t due_ms)
{
    if (due_ms >= place->group->policy->attend_ms)
        return;
    agenda_move(agenda_of(place), place->group, due_ms);
    key_alarm_by(place->database, place->key, due_ms);
}

static void policy_numbers(const struct group *group, const struct policy_terms *terms,
                           uint64_t *numbers)
{
    numbers[0] = group->member.number;
    numbers[1] = (uint64_t)terms->timeout_ms;
    numbers[2] = (uint64_t)terms->backoff_base_ms;
    numbers[3] = (uint64_t)terms->backoff_max_ms;
    numbers[4] = terms->max_deliveries;
}

void group_set_policy(const struct group_place *place, const struct policy_terms *terms)
{
    struct group *group = place->group;
    uint64_t numbers[POLICY_NUMBERS];
    policy_numbers(group, terms, numbers);
    effect_record(place->database, place->key, &policy_effect, numbers, &terms->dead_letter_key);

    struct policy *policy = memory_zeroed(sizeof *policy + terms->dead_letter_key.size);
    policy->terms = *terms;
    policy->terms.dead_letter_key.data = policy->dead_letter_key;
    slice_write(policy->dead_letter_key, terms->dead_letter_key);
    policy->dead_lettered = group->policy ? group->policy->dead_lettered : 0;
    stream_drop_policy(place->key->value, group);
    group->policy = policy;
    agenda_add(agenda_of(place), group, INT64_MAX);
    policy_attend_by(place, place->database->keyspace->now_ms);
}

/* | group | timeout | backoff base | backoff most | most deliveries | dead-letter key | */
static bool replay_policy(struct database *database, struct key *key,
                          const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    const uint64_t *numbers = operands->numbers;
    if (!place.group || numbers[1] > POLICY_MAX_MS || numbers[2] > numbers[3] ||
        numbers[3] > POLICY_MAX_MS || numbers[4] >= UINT32_MAX)
        return false;
    group_set_policy(&place, &(struct policy_terms){(int64_t)numbers[1], (int64_t)numbers[2],
                                                    (int64_t)numbers[3], (uint32_t)numbers[4],
                                                    operands->strings[0]});
    return true;
}

void group_remove_policy(const struct group_place *place)
{
    effect_record(place->database, place->key, &remove_effect,
                  (uint64_t[]){place->group->member.number}, NULL);
    stream_drop_policy(place->key->value, place->group);
}

static bool replay_remove(struct database *database, struct key *key,
                          const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    if (!place.group || !place.group->policy)
        return false;
    group_remove_policy(&place);
    return true;
}

void group_set_dead_lettered(const struct group_place *place, uint64_t total)
{
    effect_record(place->database, place->key, &dead_lettered_effect,
                  (uint64_t[]){place->group->member.number, total}, NULL);
    place->group->policy->dead_lettered = total;
}

/* | group | total | */
static bool replay_dead_lettered(struct database *database, struct key *key,
                                 const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    if (!place.group || !place.group->policy || operands->numbers[1] > INT64_MAX)
        return false;
    group_set_dead_lettered(&place, operands->numbers[1]);
    return true;
}

void group_queue_retry(const struct group_place *place, struct stream_id id, uint32_t deliveries,
                       int64_t due_ms)
{
    struct group *group = place->group;
    uint64_t numbers[] = {group->member.number, id.ms, id.sequence, deliveries, (uint64_t)due_ms};
    effect_record(place->database, place->key, &retry_effect, numbers, NULL);
    pending_assign(&group->pending, &group->pending.nobody, id, due_ms, deliveries);
    if (group->policy && due_ms >= DUE_SPENT)
        policy_attend_by(place, place->database->keyspace->now_ms);
}

/* | group | id | id | deliveries | due | */
static bool replay_retry(struct database *database, struct key *key,
                         const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    const uint64_t *numbers = operands->numbers;
    if (!place.group || numbers[3] > UINT32_MAX || numbers[4] > DUE_NEVER)
        return false;
    group_queue_retry(&place, (struct stream_id){numbers[1], numbers[2]}, (uint32_t)numbers[3],
                      (int64_t)numbers[4]);
    return true;
}

void group_fail(const struct group_place *place, struct stream_id id, uint32_t deliveries,
                int64_t now_ms)
{
    const struct policy *policy = place->group->policy;
    if (policy)
        group_queue_retry(place, id, deliveries, policy_due_ms(policy, deliveries, now_ms));
    else
        group_release(place, id, deliveries);
}

void group_fail_some(const struct group_place *place, struct consumer *consumer, uint64_t count,
                     bool is_blameless, int64_t now_ms)
{
    struct group *group = place->group;
    struct pending_walk walk;
    for (const struct pending *entry;
         count > 0 &&
         (entry = pending_walk_start(&walk, &group->pending, consumer, STREAM_ID_ZERO));
         count--) {
        bool is_spared = is_blameless && policy_is_spent(group->policy, entry->deliveries);
        group_fail(place, entry->id,
                   is_spared ? group->policy->terms.max_deliveries - 1 : entry->deliveries, now_ms);
    }
}

void group_hold(const struct group_place *place, struct stream_id id, struct slice fields)
{
    effect_record(place->database, place->key, &hold_effect,
                  (uint64_t[]){place->group->member.number, id.ms, id.sequence}, &fields);
    bodies_put(&place->group->pending.bodies, id, fields);
}

/* | group | id | id | fields | */
static bool replay_hold(struct database *database, struct key *key, const struct operands *operands)
{
    struct group_place place = group_place_of(database, key, operands);
    struct stream_id id = {operands->numbers[1], operands->numbers[2]};
    struct btree_cursor cursor;
    if (!place.group || !pending_find(&place.group->pending, id, &cursor) ||
        !fields_are_valid(operands->strings[0]))
        return false;
    group_hold(&place, id, operands->strings[0]);
    return true;
}

void policy_copy(const struct group_place *place, struct group *source)
{
    struct bodies *bodies = &source->pending.bodies;
    struct arena scratch = {0};
    struct stream_id id = STREAM_ID_ZERO;
    for (bool more = true; more && bodies_next_id(bodies, &id); more = stream_id_increment(&id)) {
        group_hold(place, id, bodies_read(bodies, id, &scratch));
        arena_reset(&scratch);
    }
    arena_close(&scratch);
    if (source->policy) {
        group_set_policy(place, &source->policy->terms);
        group_set_dead_lettered(place, source->policy->dead_lettered);
    }
}

void policy_write(struct buffer *out, const struct group *group)
{
    const struct policy *policy = group->policy;
    uint64_t numbers[POLICY_NUMBERS];
    policy_numbers(group, &policy->terms, numbers);
    effect_write(out, &policy_effect, numbers, &policy->terms.dead_letter_key);
    effect_write(out, &dead_lettered_effect,
                 (uint64_t[]){group->member.number, policy->dead_lettered}, NULL);
}

/* Code, numbers, strings, flags. */
static const struct effect policy_effect = {
    60,           POLICY_NUMBERS, 1, EFFECT_METADATA | EFFECT_WAKES, TYPE_STREAM, "group-policy",
    replay_policy};
static const struct effect remove_effect = {
    61, 1, 0, EFFECT_METADATA | EFFECT_WAKES, TYPE_STREAM, "group-policy-off", replay_remove};
static const struct effect retry_effect = {
    62, 5, 0, EFFECT_METADATA | EFFECT_WAKES, TYPE_STREAM, "group-retry", replay_retry};
static const struct effect hold_effect = {63,           3,          1, EFFECT_METADATA, TYPE_STREAM,
                                          "group-hold", replay_hold};
static const struct effect dead_lettered_effect = {
    160, 2, 0, EFFECT_METADATA, TYPE_STREAM, "group-dead-lettered", replay_dead_lettered};

const struct effect *const policy_effects[] = {
    &policy_effect, &remove_effect, &retry_effect, &hold_effect, &dead_lettered_effect, NULL,
};
