/* Applies logged records to a keyspace. */
#pragma once

#include "store/keyspace/effect.h"

struct replay {
    struct keyspace *keyspace;
    const struct effect *by_code[UINT8_MAX + 1];
};

void replay_init(struct replay *replay, struct keyspace *keyspace);

/* Has the shape of log_options.replay; `context` is a struct replay. */
bool replay_record(void *context, struct slice body, struct error *error);
