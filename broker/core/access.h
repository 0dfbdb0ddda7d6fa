/* Who a client is, and whether it may make a call. auth/acl.h is how users come and go. */
#pragma once

#include "broker/core/client.h"

#define DEFAULT_USER "default"

/* Since start-up, for INFO: acl_access_denied_auth, _cmd, _key, _channel and _tls_cert. */
struct denial_counts {
    uint64_t auth, command, key, channel, certificate;
};

const struct denial_counts *access_denials(const struct broker *broker);

/* DEFAULT_USER for a client that has not logged in as another. */
const char *client_user_name(const struct client *client);

/* Gives a new client, or one that is reset, the default user: logged in if that needs no password.
 */
void client_log_out(struct client *client);

/* Whether the client is logged in and may make this call, whose arity is right. Logs no denial. */
bool client_may_run(const struct client *client, const struct command_entry *entry,
                    const struct slice *argv, size_t argc);
