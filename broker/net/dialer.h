/* What a dial needs of the settings, for whichever thread makes it. */
#pragma once

#include "broker/net/dial.h"

struct credentials {
    char *user, *password; /* both NULL if there is no need to log in */
    SSL_CTX *tls;          /* NULL without tls-replication */
    int64_t keepalive_seconds;
};

/* A copy, for the caller to close. */
struct credentials dialer_credentials(struct dialer *dialer);
void credentials_close(struct credentials *credentials);

/* Whether dialer_new would work. */
bool dialer_check(const struct config *config, struct error *error);
