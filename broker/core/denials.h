/* What has been refused: the counts for INFO, and the entries of ACL LOG. */
#pragma once

#include "broker/core/client.h"

/* For INFO: acl_access_denied_auth, _cmd, _key, _channel and _tls_cert. */
struct denial_counts {
    uint64_t auth, command, key, channel, certificate;
};

/* The two texts are constants. */
struct denial_report {
    const char *reason, *context;
    struct slice object, user_name;
};

/* One for each run of like denials. */
struct denial_entry {
    struct link link;
    const char *reason, *context;
    struct buffer object, user_name;
    struct buffer client_info; /* of the latest */
    uint64_t id, count;
    int64_t created_ms, updated_ms;
};

struct denials {
    struct denial_counts counts;
    struct chain entries; /* the latest first */
    size_t entry_count;
    uint64_t next_id;
};

void denials_log(struct denials *denials, const struct client *client, struct denial_report report);

/* Forgets all but the latest `kept` entries. */
void denials_trim(struct denials *denials, size_t kept);
