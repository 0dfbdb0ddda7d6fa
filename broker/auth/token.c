#include "broker/auth/token.h"

#include <jose/b64.h>
#include <stdlib.h>

#include "store/base/memory.h"
#include "store/ds/glob.h"

enum {
    /* An issuer whose clock is ahead makes tokens that are not valid yet, and that is harmless.
     * Leeway at the other end prolongs access, so it only covers rounding to whole seconds. */
    NOT_BEFORE_LEEWAY_MS = 30000,
    EXPIRY_LEEWAY_MS = 1000,
    SUBJECT_MAX_BYTES = 256,
    GRANTS_MAX = 256,
};

/* Far enough to mean never, and near enough to count in microseconds. */
#define LATEST_SECONDS 1e12

/* | protected | . | payload | . | signature |    as the flattened JSON form, or NULL */
static json_t *split(struct slice text)
{
    const char *end = text.data + text.size;
    const char *first = memchr(text.data, '.', text.size);
    const char *second = first ? memchr(first + 1, '.', (size_t)(end - first - 1)) : NULL;
    if (!second || memchr(text.data, '\0', text.size))
        return NULL;
    return json_pack("{ss%ss%ss%}", "protected", text.data, (size_t)(first - text.data), "payload",
                     first + 1, (size_t)(second - first - 1), "signature", second + 1,
                     (size_t)(end - second - 1));
}

static bool read_time(const json_t *claims, const char *name, int64_t *unix_ms, struct error *error)
{
    const json_t *claim = json_object_get(claims, name);
    if (!json_is_number(claim))
        return error_set(error, "the token needs a number of seconds as \"%s\"", name);
    double seconds = json_number_value(claim);
    *unix_ms = seconds < 0 ? 0 : (int64_t)(MIN_OF(seconds, LATEST_SECONDS) * 1000);
    return true;
}

static bool check_times(const json_t *claims, int64_t now_ms, int64_t *ends_ms, struct error *error)
{
    int64_t begins_ms = 0;
    if (!read_time(claims, "exp", ends_ms, error) ||
        (json_object_get(claims, "nbf") && !read_time(claims, "nbf", &begins_ms, error)))
        return false;
    *ends_ms += EXPIRY_LEEWAY_MS;
    if (now_ms >= *ends_ms)
        return error_set(error, "the token has expired");
    return now_ms >= begins_ms - NOT_BEFORE_LEEWAY_MS ||
           error_set(error, "the token is not valid yet");
}

static bool is_text(const json_t *value, const char *wanted)
{
    return json_is_string(value) && strcmp(json_string_value(value), wanted) == 0;
}

static bool check_audience(const json_t *claims, const char *audience, struct error *error)
{
    const json_t *claim = json_object_get(claims, "aud");
    if (!*audience)
        return !claim || error_set(error, "the token has an \"aud\", and jwt-audience is not set");
    bool is_named = is_text(claim, audience);
    for (size_t i = 0; i < json_array_size(claim); i++)
        is_named |= is_text(json_array_get(claim, i), audience);
    return is_named || error_set(error, "the token's \"aud\" does not name this server");
}

static bool add_grants(struct permissions *permissions, enum right right, const json_t *weir,
                       struct error *error)
{
    const char *name = right == RIGHT_READ ? "read" : "write";
    const json_t *globs = json_object_get(weir, name);
    if (globs && (!json_is_array(globs) || json_array_size(globs) > GRANTS_MAX))
        return error_set(error, "the token's \"%s\" must be an array of at most %d globs", name,
                         GRANTS_MAX);
    for (size_t i = 0; i < json_array_size(globs); i++) {
        const char *glob = json_string_value(json_array_get(globs, i));
        if (!glob || strlen(glob) > GLOB_MAX_BYTES)
            return error_set(error, "the token's \"%s\" must hold strings of at most %d bytes",
                             name, GLOB_MAX_BYTES);
        permissions_grant(permissions, right, slice_of(glob));
    }
    return true;
}

static bool read_permissions(const json_t *claims, struct token *token, struct error *error)
{
    const json_t *subject = json_object_get(claims, "sub"), *weir = json_object_get(claims, "weir");
    if (subject && (!json_is_string(subject) || json_string_length(subject) > SUBJECT_MAX_BYTES))
        return error_set(error, "the token's \"sub\" must be a string of at most %d bytes",
                         SUBJECT_MAX_BYTES);
    if (!json_is_object(weir))
        return error_set(error, "the token needs a \"weir\" object, with \"read\" or \"write\"");
    struct permissions *permissions = permissions_new(json_string_value(subject));
    if (!add_grants(permissions, RIGHT_READ, weir, error) ||
        !add_grants(permissions, RIGHT_WRITE, weir, error)) {
        permissions_unref(permissions);
        return false;
    }
    token->permissions = permissions;
    return true;
}

bool token_verify(struct keyring *keyring, const char *audience, struct slice text, int64_t now_ms,
                  struct token *token, struct error *error)
{
    if (text.size > TOKEN_MAX_BYTES)
        return error_set(error, "the token is longer than the limit of %d bytes", TOKEN_MAX_BYTES);
    json_auto_t *jws = split(text);
    json_auto_t *header = jws ? jose_b64_dec_load(json_object_get(jws, "protected")) : NULL;
    const char *algorithm = json_string_value(json_object_get(header, "alg"));
    if (!algorithm)
        return error_set(error, "the token is not a JWT");
    if (json_object_get(header, "crit"))
        return error_set(error, "the token's header has \"crit\", and no extension is supported");
    if (!keyring_verifies(keyring, jws, algorithm,
                          json_string_value(json_object_get(header, "kid")), &token->signer))
        return error_set(error, TOKEN_UNSIGNED);
    json_auto_t *claims = jose_b64_dec_load(json_object_get(jws, "payload"));
    if (!json_is_object(claims))
        return error_set(error, "the token's claims cannot be read as a JSON object");
    return check_times(claims, now_ms, &token->ends_ms, error) &&
           check_audience(claims, audience, error) && read_permissions(claims, token, error);
}

char *token_sign(struct keyring *keyring, const json_t *claims)
{
    json_auto_t *jws = json_pack("{so}", "payload", jose_b64_enc_dump(claims));
    keyring_sign(keyring, jws);
    json_auto_t *text =
        json_sprintf("%s.%s.%s", json_string_value(json_object_get(jws, "protected")),
                     json_string_value(json_object_get(jws, "payload")),
                     json_string_value(json_object_get(jws, "signature")));
    return memory_text(slice_of(json_string_value(text)));
}
