/* XADD's options `IDMP producer id` and `IDMPAUTO producer`, which make a retry harmless. */
#pragma once

#include "broker/commands/stream_arguments.h"

/* If one of them is at `*at`, reads it and moves past it. `name` starts out zeroed, and IDMPAUTO
 * leaves its id empty. */
bool parse_message_name(struct call *call, size_t *at, struct message_name *name);

/* Fills in an empty id from the entry's names and values: the arguments from `first_field` on. */
void complete_message_name(struct call *call, size_t first_field, struct message_name *name);

/* If the stream remembers the message, counts a duplicate and replies with its entry's id. */
bool reply_if_duplicate(struct call *call, struct key *key, struct message_name name);

void call_remember_message(struct call *call, struct key *key, struct message_name name,
                           struct stream_id entry);

/* The stream's own, or else the settings. */
struct idempotence call_idempotence(const struct call *call, const struct stream *stream);
