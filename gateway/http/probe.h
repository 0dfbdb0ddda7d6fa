/* The responses that the gateway thread gives by itself, since the broker may be unable to. */
#pragma once

#include "broker/core/pulse.h"
#include "gateway/http/exchange.h"

struct connection;

/* For EXCHANGE_READINESS. */
void probe_write_response(struct buffer *out, const struct pulse *pulse,
                          const struct exchange *exchange);

/* Answers and closes, if the connection's first request is for /readyz, or it is an orphan. Returns
 * false if the exchange is the broker's. */
bool probe_answer(struct connection *connection, const struct exchange *exchange);
