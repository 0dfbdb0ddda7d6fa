/* The keys that tokens are signed with. Each is for one algorithm, whatever a token's header says.
 * One thread at a time may use a keyring. */
#pragma once

#include <jansson.h>

#include "broker/core/config.h"

/* From `jwt-secret` or `jwt-key-file`, one of which is set. */
struct keyring *keyring_open(const struct config *config, struct error *error);
void keyring_free(struct keyring *keyring);

/* Whether one of the keys made the signature of `jws`, which is in the flattened JSON form.
 * `algorithm` and `key_id` come from its header, and only narrow the choice; the id may be NULL.
 * Sets `fingerprint`, which is the same for that key in any keyring, and 0 for a secret. */
bool keyring_verifies(struct keyring *keyring, const json_t *jws, const char *algorithm,
                      const char *key_id, uint64_t *fingerprint);

/* Safe while another thread uses the keyring. */
bool keyring_has(const struct keyring *keyring, uint64_t fingerprint);

/* Adds "protected" and "signature" to `jws`. The keyring must come from a secret. */
void keyring_sign(struct keyring *keyring, json_t *jws);
