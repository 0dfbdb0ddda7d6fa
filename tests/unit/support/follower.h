/* A storage without threads that is given another's records, and a tape to take them from. */
#pragma once

#include "store/keyspace/replay.h"
#include "store/storage.h"

/* Every record that a log submits, from position 0. */
struct tape {
    struct log_tap tap;
    struct buffer bytes; /* each record lies at its position, with its size in place of a header */
};

void tape_attach(struct tape *tape, struct log *log);
void tape_close(struct tape *tape);

/* A term, and `count` records of varying size that keep a list short. */
struct tape tape_of_pushes(size_t count, size_t element_bytes);

static inline uint64_t tape_end(const struct tape *tape)
{
    return buffer_size(&tape->bytes);
}

struct slice tape_body(const struct tape *tape, uint64_t position);

/* The position of the first record at or after `position`. */
uint64_t tape_align(const struct tape *tape, uint64_t position);

/* Of a keyspace that has replayed the records before `position`. */
uint64_t tape_digest(const struct tape *tape, uint64_t position);

/* The caller sets `options`, but for the logger and the clock. */
struct follower {
    struct storage_options options;
    struct logger logger;
    int64_t now_us;
    struct keyspace keyspace;
    struct log log;
    struct storage storage;
    struct replay replay;
};

void follower_open(struct follower *follower);
void follower_close(struct follower *follower);

/* Drops whatever is unsynced, and leaves it closed. */
void follower_lose_power(struct follower *follower);

/* Both go on to the first record at or after `until`. */
void follower_receive(struct follower *follower, const struct tape *tape, uint64_t until);
void follower_apply(struct follower *follower, const struct tape *tape, uint64_t until);

/* Lets a tenth of a second pass, and runs the jobs that are due. */
void follower_turn(struct follower *follower);

/* Receives, agrees on and applies the records before `until`, a few in each turn. */
void follower_catch_up(struct follower *follower, const struct tape *tape, uint64_t until);

/* Fails unless it holds just what the tape does up to the end of its own log. */
void follower_verify(struct follower *follower, const struct tape *tape);
