/* A client, as CLIENT LIST and CLIENT INFO describe it. */
#pragma once

#include "broker/core/client.h"

enum { CLIENT_FLAGS_MAX_BYTES = 16 };

/* Its letters, ended by a NUL. */
void client_flags(const struct client *client, char flags[CLIENT_FLAGS_MAX_BYTES]);

/* What has been queued for it and not yet sent. */
uint64_t client_backlog_bytes(const struct client *client);

void client_append_line(struct buffer *out, const struct client *client);

static inline int64_t client_seconds_since(const struct client *client, int64_t steady_us)
{
    return (client->broker->steady_us - steady_us) / 1000000;
}
