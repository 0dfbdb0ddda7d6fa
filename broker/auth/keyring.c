#include "broker/auth/keyring.h"

#include <assert.h>
#include <jose/jose.h>
#include <jose/openssl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sodium.h>
#include <stdlib.h>

#include "store/base/buffer.h"
#include "store/base/memory.h"

enum { KEY_FILE_MAX_BYTES = 1024 * 1024, RSA_MIN_BITS = 2048 };

struct keyring {
    jose_cfg_t *jose;
    json_t *keys;               /* JWKs, each with its "alg" */
    struct buffer fingerprints; /* of uint64_t, one for each */
};

/* By default libjose prints its errors, and any client could fill the log with them. */
static void ignore_error(UNUSED void *context, UNUSED const char *file, UNUSED int line,
                         UNUSED uint64_t code, UNUSED const char *format, UNUSED va_list arguments)
{
}

static bool member_is(const json_t *object, const char *name, const char *wanted)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text && strcmp(text, wanted) == 0;
}

static bool absent_or(const json_t *object, const char *name, const char *wanted)
{
    return !json_object_get(object, name) || member_is(object, name, wanted);
}

/* Of the key alone, so that its format and its "kid" may change. */
static uint64_t fingerprint_of(const EVP_PKEY *key)
{
    unsigned char *encoded = NULL, digest[crypto_hash_sha256_BYTES];
    int size = i2d_PUBKEY(key, &encoded);
    assert(size > 0);
    crypto_hash_sha256(digest, encoded, (size_t)size);
    OPENSSL_free(encoded);
    uint64_t fingerprint;
    memcpy(&fingerprint, digest, sizeof fingerprint);
    return fingerprint;
}

static void add_key(struct keyring *keyring, json_t *jwk, uint64_t fingerprint)
{
    json_array_append(keyring->keys, jwk);
    *BUFFER_PUSH(&keyring->fingerprints, uint64_t) = fingerprint;
}

/* A provider's set may also hold keys for other purposes, which are passed over. */
static bool add_public_key(struct keyring *keyring, json_t *jwk, struct error *error)
{
    bool is_rsa = member_is(jwk, "kty", "RSA");
    bool is_p256 = member_is(jwk, "kty", "EC") && member_is(jwk, "crv", "P-256");
    const char *algorithm = is_rsa ? "RS256" : "ES256";
    if (!(is_rsa || is_p256) || !absent_or(jwk, "alg", algorithm) || !absent_or(jwk, "use", "sig"))
        return true;
    if (json_object_get(jwk, "d"))
        return error_set(error, "it holds a private key; give only the public one");
    EVP_PKEY *key = jose_openssl_jwk_to_EVP_PKEY(keyring->jose, jwk);
    if (!key)
        return error_set(error, "a key for %s is malformed", algorithm);
    int bits = EVP_PKEY_get_bits(key);
    uint64_t fingerprint = fingerprint_of(key);
    EVP_PKEY_free(key);
    if (is_rsa && bits < RSA_MIN_BITS)
        return error_set(error, "an RSA key has %d bits, and needs at least %d", bits,
                         RSA_MIN_BITS);
    json_object_set_new(jwk, "alg", json_string(algorithm));
    add_key(keyring, jwk, fingerprint);
    return true;
}

static bool add_key_set(struct keyring *keyring, struct slice text, struct error *error)
{
    json_error_t problem;
    json_auto_t *set = json_loadb(text.data, text.size, 0, &problem);
    if (!set)
        return error_set(error, "it is not PEM, and line %d is not valid JSON", problem.line);
    json_t *keys = json_object_get(set, "keys");
    if (!keys)
        return add_public_key(keyring, set, error);
    for (size_t i = 0; i < json_array_size(keys); i++)
        if (!add_public_key(keyring, json_array_get(keys, i), error))
            return false;
    return true;
}

static bool add_pem_keys(struct keyring *keyring, struct slice text, struct error *error)
{
    if (memmem(text.data, text.size, "PRIVATE KEY-----", strlen("PRIVATE KEY-----")))
        return error_set(error, "it holds a private key; give only the public one");
    BIO *input = BIO_new_mem_buf(text.data, (int)text.size);
    bool added = true;
    for (EVP_PKEY *key; added && (key = PEM_read_bio_PUBKEY(input, NULL, NULL, ""));) {
        json_auto_t *jwk = jose_openssl_jwk_from_EVP_PKEY(keyring->jose, key);
        added = add_public_key(keyring, jwk, error);
        EVP_PKEY_free(key);
    }
    BIO_free(input);
    ERR_clear_error();
    return added;
}

static bool add_keys(struct keyring *keyring, struct slice text, struct error *error)
{
    if (text.size > KEY_FILE_MAX_BYTES)
        return error_set(error, "it is larger than %d bytes", KEY_FILE_MAX_BYTES);
    text = slice_without_byte_order_mark(text);
    bool is_pem = memmem(text.data, text.size, "-----BEGIN", strlen("-----BEGIN")) != NULL;
    if (!(is_pem ? add_pem_keys : add_key_set)(keyring, text, error))
        return false;
    return json_array_size(keyring->keys) > 0 ||
           error_set(error, "it holds no public key for RS256 (RSA) or ES256 (P-256)");
}

static bool add_key_file(struct keyring *keyring, const char *path, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return error_from_errno(error, "opening it");
    char *text = memory_alloc(KEY_FILE_MAX_BYTES + 1);
    size_t size = fread(text, 1, KEY_FILE_MAX_BYTES + 1, file);
    bool added = ferror(file) ? error_from_errno(error, "reading it")
                              : add_keys(keyring, (struct slice){text, size}, error);
    free(text);
    fclose(file);
    return added;
}

struct keyring *keyring_open(const struct config *config, struct error *error)
{
    struct keyring *keyring = memory_alloc(sizeof *keyring);
    *keyring = (struct keyring){.jose = jose_cfg(), .keys = json_array()};
    jose_cfg_set_err_func(keyring->jose, ignore_error, NULL);
    if (*config->jwt_secret) {
        json_t *secret = jose_b64_enc(config->jwt_secret, strlen(config->jwt_secret));
        json_auto_t *jwk = json_pack("{ssssso}", "kty", "oct", "alg", "HS256", "k", secret);
        add_key(keyring, jwk, 0);
    } else if (!add_key_file(keyring, config->jwt_key_file, error)) {
        error_wrap(error, "'jwt-key-file' %s", config->jwt_key_file);
        keyring_free(keyring);
        return NULL;
    }
    return keyring;
}

void keyring_free(struct keyring *keyring)
{
    json_decref(keyring->keys);
    buffer_close(&keyring->fingerprints);
    jose_cfg_decref(keyring->jose);
    free(keyring);
}

/* libjose 11 lets some algorithms pass that are not the key's, so that is compared here. */
bool keyring_verifies(struct keyring *keyring, const json_t *jws, const char *algorithm,
                      const char *key_id, uint64_t *fingerprint)
{
    const uint64_t *fingerprints = buffer_begin(&keyring->fingerprints);
    for (size_t i = 0; i < json_array_size(keyring->keys); i++) {
        const json_t *key = json_array_get(keyring->keys, i);
        if (member_is(key, "alg", algorithm) && (!key_id || absent_or(key, "kid", key_id)) &&
            jose_jws_ver(keyring->jose, jws, NULL, key, false)) {
            *fingerprint = fingerprints[i];
            return true;
        }
    }
    return false;
}

bool keyring_has(const struct keyring *keyring, uint64_t fingerprint)
{
    const uint64_t *fingerprints = buffer_begin(&keyring->fingerprints);
    for (size_t i = 0; i < BUFFER_COUNT(&keyring->fingerprints, uint64_t); i++)
        if (fingerprints[i] == fingerprint)
            return true;
    return false;
}

void keyring_sign(struct keyring *keyring, json_t *jws)
{
    json_auto_t *signature = json_pack("{s{ssss}}", "protected", "alg", "HS256", "typ", "JWT");
    bool is_signed = jose_jws_sig(keyring->jose, jws, signature, json_array_get(keyring->keys, 0));
    assert(is_signed);
}
