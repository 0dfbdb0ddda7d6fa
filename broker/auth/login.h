/* How a client gains and loses access: its deadline, a token's lifetime, a change to its user, and
 * the end of whatever new permissions no longer cover. */
#pragma once

#include "broker/auth/token.h"
#include "broker/core/access.h"

/* Call after client_init for a connection to the gateway. If there is a password or a token key, it
 * has to authenticate, and is closed unless it does so in time. */
void login_guard(struct client *client);

/* Call once a RESP connection is accepted. If it has to authenticate, it is closed unless it does
 * so in time. */
void login_expect(struct client *client);

/* RESET. It buys no time for a client that has yet to authenticate. */
void login_reset(struct client *client);

/* Returns false, leaving the client as it was, unless that is an enabled user's password. */
bool login_with_password(const struct call *call, struct slice user_name, struct slice password);

/* Call when a TLS handshake has verified a certificate that names a user. If there is no such
 * enabled user, that is logged, and the client stays as it was. */
void login_with_certificate(struct client *client, struct slice user_name);

/* Takes over the token's permissions, until it expires. They reach no further than its user's. */
void login_with_token(struct client *client, struct token token);

/* Call after replying to a failed attempt as `user_name`, which goes into ACL LOG. A gateway's
 * client gets only a few in a row. */
void login_failed(const struct call *call, struct slice user_name);

/* Call when users have been replaced or removed, before the old ones are freed. */
void login_review(struct client *client);

/* For a client that acts for another: gives it the same access as `owner` has now, and ends what
 * that does not cover. Call it again from the owner's `access_changed`. */
void login_inherit(struct client *client, const struct client *owner);

/* For broker_hooks.client_reset. */
void login_end(struct client *client);
