/* What subscribers are told, as JSON. An event holds nothing about any one subscriber, so all of
 * them share its bytes. */
#pragma once

#include "broker/pubsub/pubsub.h"

/* What its "ev" holds. */
struct slice event_name(const struct message *message);

/* At least the size of the JSON, and not much more. */
size_t event_measure(const struct message *message);

/* Writes the JSON, which is one line, and returns its end. */
char *event_write(char *out, const struct message *message);

/* Tells what a frame of `size` bytes is from its JSON, or from the beginning of that. */
struct frame_reading event_read(struct slice json, size_t size);

#define EVENT_MISSED "missed"
char *event_write_gap(char *out, struct gap gap);

/* Events as WebSocket messages. */
extern const struct framing event_framing;
