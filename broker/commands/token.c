/* WEIR.AUTH. A token opens only the gateway. On the RESP port it narrows a connection that is
 * already let in, so that a token in a browser is never a way past the password there. */
#include "broker/auth/login.h"
#include "broker/auth/verifier.h"
#include "broker/commands/commands.h"

static bool same_subject(const struct permissions *old, const struct permissions *new)
{
    const char *before = permissions_subject(old), *after = permissions_subject(new);
    return before && after ? strcmp(before, after) == 0 : before == after;
}

/* The client keeps the access that it had. */
static void refuse_token(struct call *call, const char *cause)
{
    reply_errorf(call, "WRONGPASS %s", cause);
    login_failed(call, SLICE(TOKEN_USER));
}

static void run_token_auth(struct call *call)
{
    struct client *client = call->client;
    bool has_token = permissions_are_token(client->permissions);
    if (!client->is_guarded && !has_token && client_must_authenticate(client))
        return reply_error(call, "NOAUTH a token does not replace the password on this port");
    if (!call->broker->verifier)
        return refuse_token(call,
                            "this server takes no tokens: it has no jwt-secret or jwt-key-file");
    struct token token;
    struct error error;
    enum verdict verdict = verifier_check(call, call->argv[1], &token, &error);
    if (verdict == VERDICT_POSTPONED)
        return;
    if (verdict == VERDICT_INVALID)
        return refuse_token(call, error.message);
    if (has_token && !same_subject(client->permissions, token.permissions)) {
        permissions_unref(token.permissions);
        return refuse_token(call, "a new token must have the same \"sub\" as the last");
    }
    reply_ok(call);
    login_with_token(client, token);
}

const struct command token_commands[] = {
    {"weir.auth", run_token_auth, 2,
     COMMAND_NO_AUTH | COMMAND_NOSCRIPT | COMMAND_NO_TRANSACTION | COMMAND_WHILE_SUBSCRIBED,
     CATEGORY_CONNECTION, .syntax = "token",
     .summary = "Limits the connection to what a token allows, until the token expires."},
    {0},
};
