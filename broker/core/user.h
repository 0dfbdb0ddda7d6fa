/* A user, and the rules that make one. A user that clients can reach never changes: it is replaced.
 */
#pragma once

#include "broker/core/permissions.h"
#include "store/ds/table.h"

enum { PASSWORD_HASH_DIGITS = 64 };

/* SHA-256 in lower-case hex, as Redis's files hold it. */
struct password_hash {
    char digits[PASSWORD_HASH_DIGITS + 1];
};

struct user {
    bool is_enabled;
    bool takes_any_password;
    bool skips_sanitizing;   /* only shown: weir checks every payload */
    struct buffer passwords; /* of struct password_hash */
    struct permissions *rules;
    struct table_node node;
};

/* What rules are read against. */
struct rule_context {
    const struct command_table *commands;
    bool grants_all_channels; /* to a new selector */
};

/* Disabled, and allowed nothing. */
struct user *user_new(struct slice name, struct rule_context context);
struct user *user_copy(const struct user *user);
void user_free(struct user *user);

static inline const char *user_name(const struct user *user)
{
    return user->rules->name;
}

bool user_check_name(struct slice name, struct error *error);

/* After a failure the user is half changed. The error is ACL SETUSER's, and quotes no password. */
bool user_apply(struct user *user, struct rule_context context, const struct slice *rules,
                size_t count, struct error *error);

/* Makes it the only one. With an empty one, any will do. */
void user_set_password(struct user *user, struct slice password);

/* Whether that is one of the user's own. The time taken says nothing of how close it came. */
bool user_has_password(const struct user *user, struct slice password);

static inline size_t user_password_count(const struct user *user)
{
    return BUFFER_COUNT(&user->passwords, struct password_hash);
}

const struct password_hash *user_password(const struct user *user, size_t index);

/* Whether anyone can log in as this user. */
static inline bool user_is_open(const struct user *user)
{
    return user->is_enabled && user->takes_any_password;
}

/* What its clients get: NULL if it is unrestricted. Takes no reference. */
struct permissions *user_permissions(const struct user *user);

/* Appends "user", its name, and rules that make the same user. */
void user_describe(const struct user *user, bool with_passwords, struct buffer *out);
