/* Checks tokens on a thread of its own, since one signature can cost as much as a thousand
 * commands. Meanwhile the client's command is postponed. */
#pragma once

#include "broker/auth/token.h"
#include "broker/core/call.h"

/* Loads the configured keys. `waker` has the broker take a turn. */
struct verifier *verifier_start(struct broker *broker, struct waker *waker, struct error *error);

/* No clients may be left. */
void verifier_free(struct verifier *verifier);

enum verdict { VERDICT_POSTPONED, VERDICT_VALID, VERDICT_INVALID };

/* Sets `token` or `error`, or has the call made again when there is a verdict. */
enum verdict verifier_check(struct call *call, struct slice text, struct token *token,
                            struct error *error);

/* Call once the client's `login_timer` is set to a token's expiry. Should the token's key leave
 * `jwt-key-file`, the timer fires at once. */
void verifier_watch_key(struct client *client, uint64_t signer);

/* Drops the client's check and its watch, if it has them. */
void verifier_forget(struct client *client);

/* For broker_hooks: lets the clients whose verdicts are in carry on. */
void verifier_collect(struct broker *broker);
