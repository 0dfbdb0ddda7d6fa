#include "broker/commands/deadline.h"

#include "store/keyspace/expiry.h"

static const struct {
    const char *option;
    int64_t unit_ms;
    bool from_now;
} forms[] = {
    [DEADLINE_IN_SECONDS] = {"ex", 1000, true},
    [DEADLINE_IN_MS] = {"px", 1, true},
    [DEADLINE_AT_SECONDS] = {"exat", 1000, false},
    [DEADLINE_AT_MS] = {"pxat", 1, false},
};

bool deadline_form_named(struct slice word, enum deadline_form *form)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (slice_is(word, forms[i].option)) {
            *form = (enum deadline_form)i;
            return true;
        }
    }
    return false;
}

static bool read_deadline(struct call *call, size_t index, enum deadline_form form, int64_t least,
                          int64_t *deadline_ms)
{
    int64_t units, ms;
    if (!call_integer(call, index, &units, NULL))
        return false;
    if (units >= least && !__builtin_mul_overflow(units, forms[form].unit_ms, &ms) &&
        !__builtin_add_overflow(ms, forms[form].from_now ? call->now_ms : 0, deadline_ms))
        return true;
    reply_errorf(call, "ERR invalid expire time in '%s' command", call->entry->full_name);
    return false;
}

bool call_deadline(struct call *call, size_t index, enum deadline_form form, int64_t *deadline_ms)
{
    return read_deadline(call, index, form, INT64_MIN, deadline_ms);
}

bool call_positive_deadline(struct call *call, size_t index, enum deadline_form form,
                            int64_t *deadline_ms)
{
    return read_deadline(call, index, form, 1, deadline_ms);
}

void deadline_apply(struct call *call, struct key *key, int64_t deadline_ms)
{
    if (deadline_has_come(call, deadline_ms)) {
        key_delete(call->database, key, EVENT_GENERIC, "del");
        return;
    }
    key_set_expiry(call->database, key, deadline_ms);
    key_changed(call->database, key, EVENT_GENERIC, "expire");
}

bool deadline_remove(struct call *call, struct key *key)
{
    if (!key->expires_ms)
        return false;
    key_set_expiry(call->database, key, 0);
    key_changed(call->database, key, EVENT_GENERIC, "persist");
    return true;
}
