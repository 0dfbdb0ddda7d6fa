#include "broker/script/sha.h"

#include <assert.h>
#include <openssl/sha.h>
#include <sodium.h>

struct sha sha_of(struct slice bytes)
{
    unsigned char digest[SHA_DIGEST_LENGTH];
    bool hashed = SHA1((const unsigned char *)bytes.data, bytes.size, digest) != NULL;
    assert(hashed);
    struct sha sha;
    sodium_bin2hex(sha.digits, sizeof sha.digits, digest, sizeof digest);
    return sha;
}

bool sha_parse(struct slice text, struct sha *sha)
{
    if (text.size != SHA_DIGITS)
        return false;
    for (size_t i = 0; i < SHA_DIGITS; i++)
        sha->digits[i] = ascii_lower(text.data[i]);
    sha->digits[SHA_DIGITS] = '\0';
    return true;
}
