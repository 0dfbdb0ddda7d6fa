/* The four ways to say when a key expires. Each function that reads an argument gives a Unix time
 * in milliseconds, and replies with an error when it returns false. */
#pragma once

#include "broker/core/call.h"

enum deadline_form {
    DEADLINE_IN_SECONDS, /* EX, EXPIRE */
    DEADLINE_IN_MS,      /* PX, PEXPIRE */
    DEADLINE_AT_SECONDS, /* EXAT, EXPIREAT */
    DEADLINE_AT_MS,      /* PXAT, PEXPIREAT */
};

/* Whether `word` is one of the options EX, PX, EXAT and PXAT. */
bool deadline_form_named(struct slice word, enum deadline_form *form);

/* As EXPIRE reads it: the argument, and so the deadline, may be zero or negative. */
bool call_deadline(struct call *call, size_t index, enum deadline_form form, int64_t *deadline_ms);

/* As SET reads it: the argument must be positive. */
bool call_positive_deadline(struct call *call, size_t index, enum deadline_form form,
                            int64_t *deadline_ms);

static inline bool deadline_has_come(const struct call *call, int64_t deadline_ms)
{
    return deadline_ms <= call->now_ms;
}

/* Gives `key` the deadline and announces "expire"; if it has come, deletes `key` with "del". */
void deadline_apply(struct call *call, struct key *key, int64_t deadline_ms);

/* Takes the deadline away and announces "persist". Returns false if there was none. */
bool deadline_remove(struct call *call, struct key *key);
