/* Which web pages may talk to the gateway. A browser lets any page open a WebSocket to localhost,
 * and says only where the page came from (Origin) and which name it used (Host, which gives away
 * DNS rebinding). */
#pragma once

#include "broker/core/config.h"
#include "store/base/slice.h"

/* Copies of `http-origins`, `http-hosts` and `http-max-request-size`. */
struct access {
    struct words origins, hosts;
    size_t request_max_bytes;
    bool is_encrypted;
};

void access_init(struct access *access, const struct config *config);
void access_close(struct access *access);

/* Each takes a header's value; an empty one, as from a program that is no browser, is allowed. */
bool access_allows_origin(const struct access *access, struct slice origin);
bool access_allows_host(const struct access *access, struct slice host);

/* Whether the request is from no page at all, or from one that this server has served under a name
 * that cannot have been rebound. Only those may run commands. */
bool access_is_own_origin(const struct access *access, struct slice origin, struct slice host);

/* Whether it is an IP address, and so no name that could have been rebound. */
bool host_is_address(struct slice host);
