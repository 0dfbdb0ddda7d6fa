/* Effects: what a command did, with every id and time resolved, so that replay decides nothing.
 *
 * A record's body is a run of effects, each   | code | numbers... | strings... |
 * with numbers as varints and strings as a varint length and bytes. An effect on a value applies
 * to the key that the record last selected or created. */
#pragma once

#include "store/keyspace/keyspace.h"

enum { EFFECT_MAX_NUMBERS = 8, EFFECT_MAX_STRINGS = 3 };

struct operands {
    uint64_t numbers[EFFECT_MAX_NUMBERS];
    struct slice strings[EFFECT_MAX_STRINGS];
};

enum effect_flag {
    EFFECT_WAKES = 1 << 0,    /* may give a waiting client its answer; creating a key always may */
    EFFECT_METADATA = 1 << 1, /* consumer-group bookkeeping, which leaves the value itself alone */
    EFFECT_ON_DATABASE = 1 << 2, /* its first number is a database, and it needs no key */
    EFFECT_RESTORES = 1 << 3,    /* see restore_effects.h */
    EFFECT_RECIPE = 1 << 4,      /* it reads other keys */
};

struct effect {
    /* Stored in the log: never renumber. 1-15 are for keys, 16-31 lists, 32-63 streams, 64-79
     * strings, 80-95 hashes, 96-111 sets, 112-127 sorted sets, 128-159 checkpoints, 160-175
     * policies, 176-207 delays and leases, 208-223 replication and slots. */
    uint8_t code;
    uint8_t number_count, string_count;
    uint8_t flags;
    enum value_type type; /* of the key it applies to; 0 for any */
    const char *name;

    /* Makes the change again, by calling the function that recorded it. The operands come from a
     * file: if they do not fit the key, this returns false and changes nothing. */
    bool (*replay)(struct database *database, struct key *key, const struct operands *operands);
};

/* Call just before changing `key`. `numbers` and `strings` hold as many as `effect` says. */
void effect_record(struct database *database, struct key *key, const struct effect *effect,
                   const uint64_t *numbers, const struct slice *strings);

/* Encodes an effect, and does nothing else. */
void effect_write(struct buffer *record, const struct effect *effect, const uint64_t *numbers,
                  const struct slice *strings);

/* Each family's effects, ended by NULL. */
extern const struct effect *const key_effects[];
extern const struct effect *const list_effects[];
extern const struct effect *const stream_effects[];
extern const struct effect *const group_effects[];
extern const struct effect *const string_effects[];
extern const struct effect *const hash_effects[];
extern const struct effect *const set_effects[];
extern const struct effect *const zset_effects[];
extern const struct effect *const policy_effects[];
extern const struct effect *const producer_effects[];
extern const struct effect *const retention_effects[];
extern const struct effect *const schedule_effects[];
