#include "store/keyspace/schedule_changes.h"

#include "store/keyspace/alarm.h"
#include "store/keyspace/lease_clock.h"

static const struct effect message_effect, tally_effect, drop_effect, fail_effect;

struct key *schedule_key(struct database *database, struct slice name)
{
    return database_peek(database_schedules(database), name);
}

struct key *schedule_open(struct database *database, struct slice name)
{
    struct key *key = schedule_key(database, name);
    return key ? key : key_create(database_schedules(database), name, TYPE_SCHEDULE);
}

void schedule_changed(struct database *database, struct key *key)
{
    if (schedule_size(schedule_of(key)) == 0)
        key_delete(database_schedules(database), key, 0, NULL);
}

/* A serial that a crash took out of the log lies in a past millisecond. In case the clock has been
 * set back as well, each run also counts from a random offset. */
uint64_t keyspace_issue_serial(struct keyspace *keyspace)
{
    if (UNLIKELY(!keyspace->serial_offset)) {
        keyspace->serial_offset =
            1 + random_below(&keyspace->random, 1 << SERIAL_COUNTER_BITS >> 1);
        keyspace->last_serial += keyspace->serial_offset;
    }
    uint64_t by_clock =
        ((uint64_t)keyspace->now_ms << SERIAL_COUNTER_BITS) + keyspace->serial_offset;
    return keyspace->last_serial = MAX_OF(keyspace->last_serial + 1, by_clock);
}

const struct effect *parcel_effect(const struct parcel *parcel, struct operands *operands)
{
    *operands =
        (struct operands){{parcel->serial, (uint64_t)parcel->due, parcel->verb, parcel->deliveries,
                           parcel->max_deliveries, parcel->first_serial},
                          {parcel->id, parcel->body, parcel->error}};
    if (parcel->state == PARCEL_LEASED) {
        operands->strings[0] = parcel->dead_letter;
        return &schedule_lease_effect;
    }
    return parcel->state == PARCEL_TALLY ? &tally_effect : &message_effect;
}

static void set_alarm(struct database *schedules, struct key *key, enum parcel_state state,
                      int64_t due)
{
    if (state == PARCEL_DELAYED)
        key_alarm_by(schedules, key, due);
    else if (state == PARCEL_LEASED)
        key_alarm_by(schedules, key, lease_clock_to_unix(schedules->keyspace, due));
}

static void store(struct database *schedules, struct key *key, const struct parcel *parcel)
{
    struct parcel old;
    if (schedule_find(schedule_of(key), parcel->serial, &old)) {
        schedules->parcel_counts[old.state]--;
        schedule_replace(schedule_of(key), parcel);
    } else {
        schedule_insert(schedule_of(key), parcel);
    }
    schedules->parcel_counts[parcel->state]++;
    schedules->keyspace->last_serial = MAX_OF(schedules->keyspace->last_serial, parcel->serial);
    set_alarm(schedules, key, parcel->state, parcel->due);
}

void schedule_put(struct database *database, struct key *key, const struct parcel *parcel)
{
    struct database *schedules = database_schedules(database);
    struct operands operands;
    const struct effect *effect = parcel_effect(parcel, &operands);
    effect_record(schedules, key, effect, operands.numbers, operands.strings);
    store(schedules, key, parcel);
}

void schedule_drop(struct database *database, struct key *key, const struct parcel *parcel)
{
    struct database *schedules = database_schedules(database);
    effect_record(schedules, key, &drop_effect, &parcel->serial, NULL);
    schedules->parcel_counts[parcel->state]--;
    schedule_remove(schedule_of(key), parcel->serial);
}

void schedule_fail(struct database *database, struct key *key, const struct parcel *message,
                   struct slice error)
{
    struct database *schedules = database_schedules(database);
    effect_record(schedules, key, &fail_effect, &message->serial, &error);
    struct parcel failed = *message;
    failed.state = PARCEL_FAILED;
    failed.error = error;
    store(schedules, key, &failed);
}

void schedule_renew(struct database *database, struct key *key, const struct parcel *lease,
                    int64_t due)
{
    struct database *schedules = database_schedules(database);
    effect_record(schedules, key, &schedule_renew_effect,
                  (uint64_t[]){lease->serial, (uint64_t)due}, NULL);
    schedule_set_due(schedule_of(key), lease->serial, due);
    set_alarm(schedules, key, PARCEL_LEASED, due);
}

static void set_generation(struct database *schedules, struct key *key, uint64_t generation)
{
    effect_record(schedules, key, &generation_effect, &generation, NULL);
    schedule_of(key)->generation = generation;
    key_alarm_by(schedules, key, schedules->keyspace->now_ms);
}

void schedule_void_tallies(struct database *database, struct slice name)
{
    struct key *key = schedule_key(database, name);
    if (key && schedule_of(key)->counts[PARCEL_TALLY] > 0)
        set_generation(database_schedules(database), key,
                       (uint64_t)schedule_of(key)->generation + 1);
}

uint64_t keyspace_parcel_count(const struct keyspace *keyspace, enum parcel_state state)
{
    uint64_t count = 0;
    for (unsigned i = 0; i < keyspace->database_count; i++)
        count += database_schedules(&keyspace->databases[i])->parcel_counts[state];
    return count;
}

static bool replay_put(struct database *database, struct key *key, const struct operands *operands,
                       struct parcel parcel)
{
    const uint64_t *numbers = operands->numbers;
    uint64_t last_verb = parcel.state <= PARCEL_DELAYED ? VERB_LIMIT - 1 : VERB_RPUSH;
    if (numbers[0] > INT64_MAX || numbers[1] > PARCEL_MAX_DUE || numbers[2] > last_verb ||
        !parcel_fits(&parcel))
        return false;
    parcel.serial = numbers[0];
    parcel.due = (int64_t)numbers[1];
    parcel.verb = (enum parcel_verb)numbers[2];
    if (parcel.state <= PARCEL_DELAYED && !arguments_are_valid(parcel.verb, parcel.body))
        return false;
    schedule_put(database, key, &parcel);
    return true;
}

/* | serial | due | verb | ID, or nothing | arguments | error, or nothing | */
static bool replay_message(struct database *database, struct key *key,
                           const struct operands *operands)
{
    const struct slice *strings = operands->strings;
    return replay_put(database, key, operands,
                      (struct parcel){strings[2].size ? PARCEL_FAILED : PARCEL_DELAYED,
                                      .id = strings[0], .body = strings[1], .error = strings[2]});
}

/* | serial | due | end | deliveries | most deliveries | first serial | dead-letter key | job | */
static bool replay_lease(struct database *database, struct key *key,
                         const struct operands *operands)
{
    const uint64_t *numbers = operands->numbers;
    return numbers[3] > 0 && (numbers[3] | numbers[4]) <= INT64_MAX && numbers[5] <= numbers[0] &&
           replay_put(database, key, operands,
                      (struct parcel){PARCEL_LEASED, .body = operands->strings[1],
                                      .deliveries = numbers[3], .max_deliveries = numbers[4],
                                      .dead_letter = operands->strings[0],
                                      .first_serial = numbers[5]});
}

/* | serial | row | end | deliveries | hash | */
static bool replay_tally(struct database *database, struct key *key,
                         const struct operands *operands)
{
    return operands->strings[0].size == TALLY_HASH_BYTES && operands->numbers[3] < INT64_MAX &&
           replay_put(database, key, operands,
                      (struct parcel){PARCEL_TALLY, .id = operands->strings[0],
                                      .deliveries = operands->numbers[3]});
}

/* | serial | */
static bool replay_drop(struct database *database, struct key *key, const struct operands *operands)
{
    struct parcel parcel;
    if (schedule_find(schedule_of(key), operands->numbers[0], &parcel))
        schedule_drop(database, key, &parcel);
    return true;
}

/* | serial | error | */
static bool replay_fail(struct database *database, struct key *key, const struct operands *operands)
{
    struct slice error = operands->strings[0];
    struct parcel parcel;
    if (error.size == 0 || !parcel_fits(&(struct parcel){PARCEL_FAILED, .error = error}))
        return false;
    if (schedule_find(schedule_of(key), operands->numbers[0], &parcel) &&
        parcel.state == PARCEL_DELAYED)
        schedule_fail(database, key, &parcel, error);
    return true;
}

/* | serial | due | */
static bool replay_renew(struct database *database, struct key *key,
                         const struct operands *operands)
{
    struct parcel parcel;
    if (operands->numbers[1] > PARCEL_MAX_DUE)
        return false;
    if (schedule_find(schedule_of(key), operands->numbers[0], &parcel) &&
        parcel.state == PARCEL_LEASED)
        schedule_renew(database, key, &parcel, (int64_t)operands->numbers[1]);
    return true;
}

/* | generation | */
static bool replay_generation(struct database *database, struct key *key,
                              const struct operands *operands)
{
    if (operands->numbers[0] >= PARCEL_MAX_DUE / 2)
        return false;
    set_generation(database, key, operands->numbers[0]);
    return true;
}

static const struct effect message_effect = {
    176, 3, 3, 0, TYPE_SCHEDULE, "schedule-message", replay_message};
const struct effect schedule_lease_effect = {177,         6, 2, 0, TYPE_SCHEDULE, "schedule-lease",
                                             replay_lease};
static const struct effect tally_effect = {178,         4, 1, 0, TYPE_SCHEDULE, "schedule-tally",
                                           replay_tally};
static const struct effect drop_effect = {179,        1, 0, 0, TYPE_SCHEDULE, "schedule-drop",
                                          replay_drop};
static const struct effect fail_effect = {180,        1, 1, 0, TYPE_SCHEDULE, "schedule-fail",
                                          replay_fail};
const struct effect schedule_renew_effect = {181,         2, 0, 0, TYPE_SCHEDULE, "schedule-renew",
                                             replay_renew};
const struct effect generation_effect = {
    182, 1, 0, 0, TYPE_SCHEDULE, "schedule-generation", replay_generation};

const struct effect *const schedule_effects[] = {
    &message_effect,        &schedule_lease_effect, &tally_effect,       &drop_effect, &fail_effect,
    &schedule_renew_effect, &generation_effect,     &lease_clock_effect, NULL,
};
