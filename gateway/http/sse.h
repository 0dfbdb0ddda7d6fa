/* Server-sent events: the JSON that a WebSocket gets, framed for EventSource. JSON has no raw line
 * breaks, so no payload or name can end an event or begin another. */
#pragma once

#include "broker/pubsub/pubsub.h"

#define SSE_EVENT_END "\n\n"
#define SSE_HEARTBEAT ":" SSE_EVENT_END

extern const struct framing sse_framing;

/* The response up to its first event. `event_id`, unless it is empty, is where a follower stands.
 */
void sse_write_opening(struct buffer *out, struct slice headers, struct slice event_id);

/* A whole response for a refusal that will pass, whose one line of JSON is `error`. An EventSource
 * comes back after this, but never after an error status. */
void sse_write_postponement(struct buffer *out, struct slice headers, struct slice error);
