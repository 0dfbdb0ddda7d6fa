/* Applies logged records to a keyspace. */
#pragma once

#include "store/keyspace/effect.h"

struct replay {
    struct keyspace *keyspace;
    struct progress *progress; /* for storage_replay; optional */
    bool is_checkpoint;        /* the records are a checkpoint's frames */
    const struct effect *by_code[UINT8_MAX + 1];
};

void replay_init(struct replay *replay, struct keyspace *keyspace);

/* Takes the first effect off a body that is not empty, without applying it. */
bool replay_take_effect(const struct replay *replay, struct slice *body,
                        const struct effect **effect, struct operands *operands,
                        struct error *error);

/* `*database` is the one that the record last named, which this keeps up to date. */
bool replay_apply_effect(const struct replay *replay, struct database **database,
                         const struct effect *effect, const struct operands *operands,
                         struct error *error);

/* Has the shape of log_options.replay; `context` is a struct replay. */
bool replay_record(void *context, struct slice body, struct error *error);
