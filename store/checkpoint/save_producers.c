/* Saves the messages that a stream remembered at the start, less those that it forgets meanwhile:
 * the log forgets them too. */
#include "store/checkpoint/saver.h"
#include "store/keyspace/producer_changes.h"

/* The cursor is the serial last saved. Going from new to old leaves out what is added later.
 * A staged stream gains older ones too, so it stops at what was the oldest. */
static bool step_messages(struct saver *saver, struct remainder *remainder)
{
    struct producers *producers = ((struct stream *)remainder->key->value)->producers;
    size_t until = saver->out.end + SAVE_STEP_BYTES;
    for (const struct produced *message;
         (message = producers_last_before(producers, remainder->cursor)) &&
         message->serial >= remainder->last;) {
        if (saver->out.end >= until)
            return true;
        struct message_name name = produced_name(message);
        effect_write(&saver->out, &producer_remember_effect,
                     (uint64_t[]){message->serial, message->entry.ms, message->entry.sequence},
                     (struct slice[]){name.producer, name.id});
        remainder->cursor = message->serial;
    }
    return false;
}

void save_producers(struct saver *saver, unsigned database, struct key *key)
{
    struct producers *producers = ((struct stream *)key->value)->producers;
    if (!producers)
        return;
    struct producer_counts counts = producers->counts;
    effect_write(&saver->out, &producer_limits_effect,
                 (uint64_t[]){producers->limits.duration_seconds, producers->limits.max_ids}, NULL);
    effect_write(&saver->out, &producer_counts_effect,
                 (uint64_t[]){counts.next_serial, counts.added, counts.duplicates}, NULL);
    const struct produced *oldest = producers_first_from(producers, 0);
    if (oldest)
        saver_continue(
            saver, database, key,
            (struct remainder){step_messages, key, counts.next_serial, .last = oldest->serial});
}
