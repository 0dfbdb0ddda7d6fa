/* Applies logged records to a keyspace. */
#pragma once

#include "store/keyspace/effect.h"

struct replay {
    struct keyspace *keyspace;
    struct progress *progress; /* for storage_replay; optional */
    const struct effect *by_code[UINT8_MAX + 1];
};

void replay_init(struct replay *replay, struct keyspace *keyspace);

/* Teaches it more effects than the log holds. `effects` ends with NULL. */
void replay_add(struct replay *replay, const struct effect *const *effects);

/* Takes the first effect off a body that is not empty, without applying it. */
bool replay_take_effect(const struct replay *replay, struct slice *body,
                        const struct effect **effect, struct operands *operands,
                        struct error *error);

/* Has the shape of log_options.replay; `context` is a struct replay. */
bool replay_record(void *context, struct slice body, struct error *error);
