#include "store/keyspace/history.h"

#include <sodium.h>

static void write_term(const struct term *term, struct buffer *out)
{
    effect_write(out, &term_effect, (uint64_t[]){0, term->id, term->epoch, term->start}, NULL);
}

static void add_term(struct keyspace *keyspace, struct term term)
{
    if (BUFFER_COUNT(&keyspace->terms, struct term) == TERMS_MAX)
        buffer_consume(&keyspace->terms, sizeof term);
    *BUFFER_PUSH(&keyspace->terms, struct term) = term;
    keyspace->selected = NULL;
    if (keyspace->log)
        write_term(&term, &keyspace->log->record);
}

void history_begin_term(struct keyspace *keyspace, uint64_t epoch)
{
    log_submit(keyspace->log);
    struct term term = {.epoch = epoch, .start = keyspace->log->sealed};
    /* Not the keyspace's generator, whose numbers clients get to see. */
    randombytes_buf(&term.id, sizeof term.id);
    add_term(keyspace, term);
    log_submit(keyspace->log);
}

void history_write(const struct keyspace *keyspace, struct buffer *out)
{
    struct history history = history_of(&keyspace->terms, UINT64_MAX);
    for (size_t i = 0; history.terms && i < history.count; i++)
        write_term(&history.terms[i], out);
}

/* Drops the terms that the log does not reach. */
static struct history reached(struct history history)
{
    while (history.count > 0 && history.terms[history.count - 1].start >= history.end)
        history.count--;
    return history;
}

static struct history before_last_term(struct history history)
{
    return (struct history){history.terms, history.count - 1,
                            history.terms[history.count - 1].start};
}

bool history_common_end(struct history one, struct history other, uint64_t *position)
{
    for (one = reached(one), other = reached(other); one.count > 0 && other.count > 0;) {
        const struct term *last = &one.terms[one.count - 1];
        const struct term *other_last = &other.terms[other.count - 1];
        if (last->id == other_last->id && last->start == other_last->start) {
            *position = MIN_OF(one.end, other.end);
            return true;
        }
        if (last->start > other_last->start)
            one = before_last_term(one);
        else
            other = before_last_term(other);
    }
    return false;
}

uint64_t history_last_epoch(struct history history)
{
    history = reached(history);
    return history.count > 0 ? history.terms[history.count - 1].epoch : 0;
}

/* | 0 | id | epoch | start | */
static bool replay_term(struct database *database, struct key *key UNUSED,
                        const struct operands *operands)
{
    struct term term = {operands->numbers[1], operands->numbers[2], operands->numbers[3]};
    struct history history = history_of(&database->keyspace->terms, UINT64_MAX);
    if (history.terms && term.start <= history.terms[history.count - 1].start)
        return false;
    add_term(database->keyspace, term);
    return true;
}

const struct effect term_effect = {208, 4, 0, EFFECT_ON_DATABASE, 0, "term", replay_term};

const struct effect *const history_effects[] = {&term_effect, NULL};
