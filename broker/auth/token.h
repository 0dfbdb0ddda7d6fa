/* JSON Web Tokens: {"sub":...,"exp":...,"weir":{"read":[globs],"write":[globs]}}. */
#pragma once

#include "broker/auth/keyring.h"
#include "broker/core/permissions.h"

enum { TOKEN_MAX_BYTES = 8192 };

#define TOKEN_UNSIGNED "the token is not signed with this server's key and algorithm"

struct token {
    struct permissions *permissions; /* the caller's to release */
    int64_t ends_ms;                 /* Unix time, leeway included */
    uint64_t signer;                 /* its key's fingerprint */
};

/* Checks a token's signature and then its claims. `audience` is "" for none. The error quotes
 * nothing, and says nothing of the claims unless the signature is good. */
bool token_verify(struct keyring *keyring, const char *audience, struct slice text, int64_t now_ms,
                  struct token *token, struct error *error);

/* The token for `claims`, for the caller to free. The keyring must come from a secret. */
char *token_sign(struct keyring *keyring, const json_t *claims);
