/* Lists and streams filled with incompressible messages. Each message follows from its key and its
 * number, so any of them can be checked at any time. All of this works outside the epoll loop. */
#pragma once

#include "tests/bench/harness/trial.h"
#include "tests/bench/wire/connection.h"

/* Messages go in and come out this many at a time. */
enum { STOCK_RUN = 100 };

struct stock {
    struct trial *trial;
    struct connection connection;
    size_t stream_count, key_count; /* the keys after the streams are lists */
    size_t payload_bytes;
    uint64_t first, end; /* the numbers of the messages that every key holds */
    size_t replies_owed;
    char *payload;
};

void stock_open(struct stock *stock, struct trial *trial, size_t streams, size_t lists);

/* Connects, and returns once the server has loaded its data. */
void stock_connect(struct stock *stock);

/* Valid until the next call on the stock. */
struct slice stock_payload(struct stock *stock, size_t key, uint64_t number);

/* Waits until no more than `left` replies are owed. An error fails the trial. */
void stock_await(struct stock *stock, size_t left);

/* Queues a run for the end of each key. If `trim`, streams keep their length. */
void stock_push(struct stock *stock, bool trim);

/* Pushes until the payloads come to `bytes`. */
void stock_fill(struct stock *stock, double bytes);

/* Queues a read of the run that starts at `number`, and checks the reply to one. */
void stock_ask(struct stock *stock, size_t key, uint64_t number);
void stock_check(struct stock *stock, size_t key, uint64_t number);

/* Checks some lengths, and runs from all over the stock. */
void stock_check_sample(struct stock *stock);

/* Takes the oldest run from each key, checking it. If `trim`, streams then lose it too. */
void stock_drain(struct stock *stock, bool trim);
