/* One thing that a schedule holds: a delayed message, a lease, or the tally of a returned job. */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

/* A schedule lists its parcels in this order. */
enum parcel_state {
    PARCEL_FAILED, /* a message that could not be delivered */
    PARCEL_DELAYED,
    PARCEL_LEASED,
    PARCEL_TALLY, /* how often a job that is back in its list has been delivered */
    PARCEL_STATES,
};

/* Stored in the log: never renumber. The first two equal the ends of a sequence. */
enum parcel_verb { VERB_LPUSH = 0, VERB_RPUSH = 1, VERB_XADD = 2, VERB_PUBLISH = 3, VERB_LIMIT };

/* The last millisecond of the year 9999. */
#define PARCEL_MAX_DUE INT64_C(253402300799999)

enum { TALLY_HASH_BYTES = 16, SERIAL_TEXT_MAX_BYTES = 32 };

/* Its slices are borrowed. Those of one that was read from a schedule last until that changes. */
struct parcel {
    enum parcel_state state;
    uint64_t serial; /* unique in the schedule; it orders equal due times */
    /* A message's is a Unix time, and a lease's is on the lease clock (lease_clock.h), in
     * milliseconds. A tally's is its row: see schedule_row. */
    int64_t due;
    enum parcel_verb verb; /* for a lease, the push that gives the job back */
    struct slice id;       /* the ID that a message was given, if any; a tally's hash of its job */
    struct slice body;  /* a lease's job; a message's arguments after the name: see arguments_add */
    struct slice error; /* why a message failed */

    uint64_t deliveries; /* of a lease, this one included, or of a tally */
    /* Of a lease. */
    uint64_t max_deliveries; /* 0 for no limit, and then `dead_letter` is unused */
    struct slice dead_letter;
    uint64_t first_serial; /* of the job's first lease, which is its place in the queue */
};

/* Whether it is small enough to be kept. */
bool parcel_fits(const struct parcel *parcel);

/* What clients call a message or a lease: its ID, or else its serial, written into `room`. */
struct slice parcel_id(const struct parcel *parcel, char room[SERIAL_TEXT_MAX_BYTES]);

/* Serials begin with the Unix millisecond in which they were issued. */
enum { SERIAL_COUNTER_BITS = 21 };

/* Reads the id of a parcel that has no ID. */
bool serial_parse(struct slice id, uint64_t *serial);

/* Adds an argument to a message's body: a varint length, and the bytes. */
void arguments_add(struct buffer *body, struct slice argument);

/* Whether a message's body is well formed, with as many arguments as its verb needs. */
bool arguments_are_valid(enum parcel_verb verb, struct slice body);

/* Pushes the whole command that a message stands for, as struct slice. */
void parcel_command(const struct parcel *message, struct slice name, struct buffer *words);

/* | header | id | error, or numbers and dead-letter key | body |, with no padding anywhere. */
struct __attribute__((packed)) packed_parcel {
    uint64_t serial;
    uint64_t due : 48;
    uint64_t slab_offset : 16; /* 0 if it is an allocation of its own */
    uint32_t size;             /* header included */
    uint8_t state : 2, verb : 2, is_gone : 1;
    char bytes[];
};

size_t parcel_packed_size(const struct parcel *parcel);

/* Fills in all but `slab_offset`. */
void parcel_pack(struct packed_parcel *packed, const struct parcel *parcel);
struct parcel parcel_unpack(const struct packed_parcel *packed);
struct slice packed_parcel_id(const struct packed_parcel *packed);
