/* Who a client is, and whether it may make a call. auth/acl.h is how users come and go. */
#pragma once

#include "broker/core/call.h"
#include "broker/core/denials.h"
#include "broker/core/user.h"

#define DEFAULT_USER "default"
#define TOKEN_USER "(token)" /* in ACL LOG, for one with no subject */

struct acl {
    struct table users;
    struct user *default_user;
    struct permissions *nothing; /* for a client that is nobody */
    struct denials denials;
};

const struct denial_counts *access_denials(const struct broker *broker);

void access_reset_denials(struct broker *broker);

/* NULL if there is none. */
struct user *access_find_user(const struct broker *broker, struct slice name);

/* DEFAULT_USER for a client that has not logged in as another. */
const char *client_user_name(const struct client *client);

/* With a token key, the gateway is never open: not even to a user that needs no password. */
bool client_may_skip_password(const struct client *client);

/* The user that the client acts as without logging in, or NULL. */
struct user *client_implicit_user(const struct client *client);

/* What a client gets as `user`, which may be NULL. Returns a reference. */
struct permissions *access_permissions_of(const struct broker *broker, const struct user *user);

/* Makes a new client, or one that is reset, its implicit user. */
void client_log_out(struct client *client);

/* Whether the client is logged in and may make this call, whose arity is right. Logs no denial. */
bool client_may_run(const struct client *client, const struct command_entry *entry,
                    const struct slice *argv, size_t argc);

enum call_route { ROUTE_DIRECT, ROUTE_TRANSACTION, ROUTE_SCRIPT };

/* The one check of a resolved call, which a client without `permissions` can skip. Counts and logs
 * a denial, and appends its error to `refusal`, with a NUL after it. */
bool call_is_permitted(const struct call *call, enum call_route route, struct buffer *refusal);

/* The same, for a handler: replies with the error. */
bool call_check_permitted(struct call *call, enum call_route route);
