/* Random members of a collection: all of SRANDMEMBER, HRANDFIELD and ZRANDMEMBER. */
#pragma once

#include "broker/core/call.h"

/* Its bytes must last until the command ends. */
struct sample {
    struct slice name;
    union {
        struct slice value; /* of a hash */
        double score;       /* of a sorted set */
    };
};

struct sample_source {
    enum value_type type;
    const char *with_values; /* the option that asks for them, in lower case; NULL for a set */
    size_t (*count)(const struct key *key);
    struct sample (*draw)(const struct key *key, struct random *random);
    /* Writes every member, in the order in which the command gives a whole collection. */
    void (*list)(const struct key *key, struct sample *samples);
};

/* Runs a whole command: `key [count [option]]`. */
void sample_collection(struct call *call, const struct sample_source *source);

extern const struct sample_source hash_sample_source, set_sample_source;
