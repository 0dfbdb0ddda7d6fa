/* Saves schedules. A large one is read while it changes: see saver.h. */
#include "store/checkpoint/saver.h"
#include "store/keyspace/schedule_changes.h"

/* The cursor is the last serial saved. It goes down, so that newcomers cannot keep it going. */
static bool step_schedule(struct saver *saver, struct remainder *remainder)
{
    size_t until = saver->out.end + SAVE_STEP_BYTES;
    struct parcel parcel;
    while (schedule_find_below(schedule_of(remainder->key), remainder->cursor, &parcel)) {
        if (saver->out.end >= until)
            return true;
        struct operands operands;
        const struct effect *effect = parcel_effect(&parcel, &operands);
        effect_write(&saver->out, effect, operands.numbers, operands.strings);
        remainder->cursor = parcel.serial;
    }
    return false;
}

void save_schedule(struct saver *saver, unsigned database, struct key *key)
{
    uint64_t generation = schedule_of(key)->generation;
    if (generation)
        effect_write(&saver->out, &generation_effect, &generation, NULL);
    saver_continue(saver, database, key,
                   (struct remainder){step_schedule, .key = key, .cursor = UINT64_MAX});
}
