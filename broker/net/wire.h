/* A buffered conduit on an event base, for talking to another node.
 *
 * Its owner polls it. Events only wake the loop and call `notify`, and each comes once: there is no
 * more news of input until wire_read has returned false, nor of room until a flush has found the
 * socket full. So an owner that stops reading holds the sender back, at no cost. For one thread. */
#pragma once

#include "broker/net/dial.h"

struct wire_options {
    struct event_base *base;
    /* Optional. The dial has ended, or there is input, or room. It may free the wire. */
    void (*notify)(void *context);
    void *context;
};

/* See dial_start. What is written meanwhile waits. */
struct wire *wire_dial(const struct wire_options *options, struct dialer *dialer,
                       const struct node_address *address, const char *const *request);

/* Takes the conduit. */
struct wire *wire_adopt(const struct wire_options *options, struct conduit conduit);

/* Closes it, whatever is unsent. Accepts NULL. */
void wire_free(struct wire *wire);

bool wire_is_dialling(const struct wire *wire);

/* Why it is of no more use, or NULL. What arrived before that can still be read. */
const char *wire_failure(const struct wire *wire);

/* Fails it for a reason of the owner's, and drops its input and output. */
PRINTF_LIKE(2) void wire_break(struct wire *wire, const char *format, ...);

/* Adds to the input with one read. Returns false if nothing is to be had now, which mostly costs no
 * system call. `missing_bytes` is what the message at the front is known to lack, or 0. */
bool wire_read(struct wire *wire, size_t missing_bytes);

/* All that has been read and not consumed. It stays where it is until the next wire_read; what is
 * consumed, until then or until the base is polled. */
struct slice wire_input(const struct wire *wire);
void wire_consume(struct wire *wire, size_t size);

/* Appends bytes. A large piece is copied only as far as the socket does not take it at once. */
void wire_write(struct wire *wire, struct slice bytes);

/* Writes what the socket takes. Costs nothing if nothing is queued, or the socket is still full. */
void wire_flush(struct wire *wire);
size_t wire_unsent(const struct wire *wire);
