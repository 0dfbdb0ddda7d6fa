/* What a client may do, as a user or with a token, and on whose behalf. NULL is unrestricted.
 * Once shared it never changes, but for a token's bound: a client is given another. One thread
 * counts its references. */
#pragma once

#include "broker/core/selector.h"

struct permissions {
    size_t references;
    bool is_token;
    char *name; /* of the user, or the token's subject, which may be NULL */

    struct buffer selectors; /* a user's, of struct selector */

    struct grants names;       /* a token's, for keys and channels alike */
    struct permissions *bound; /* those of the user that presented the token, which also apply */
};

/* A token's, which allow nothing yet. `subject` is copied, and may be NULL. */
struct permissions *permissions_new(const char *subject);

/* Adds one right to the names that match `pattern`, which is at most GLOB_MAX_BYTES long. */
void permissions_grant(struct permissions *token, enum right right, struct slice pattern);

/* Takes a reference to `bound`, which may be NULL. */
void permissions_set_bound(struct permissions *token, struct permissions *bound);

/* A user's, with copies of the selectors of `model`, or with none if that is NULL. */
struct permissions *permissions_for_user(struct slice name, const struct permissions *model);

static inline size_t permissions_selector_count(const struct permissions *permissions)
{
    return BUFFER_COUNT(&permissions->selectors, struct selector);
}

static inline struct selector *permissions_selector(const struct permissions *permissions,
                                                    size_t index)
{
    return (struct selector *)buffer_begin(&permissions->selectors) + index;
}

/* Closes all but the first `kept`. */
void permissions_drop_selectors(struct permissions *permissions, size_t kept);

/* The rest all take NULL. */
struct permissions *permissions_ref(struct permissions *permissions);
void permissions_unref(struct permissions *permissions);

static inline bool permissions_are_token(const struct permissions *permissions)
{
    return permissions && permissions->is_token;
}

/* A token's, or NULL. */
const char *permissions_subject(const struct permissions *permissions);

/* Whether it has all of `rights` to a key, by whatever command. */
bool permissions_allow(const struct permissions *permissions, unsigned rights, struct slice key);

/* Likewise to a channel. */
bool permissions_allow_channel(const struct permissions *permissions, unsigned rights,
                               struct slice channel);

/* Where several selectors refuse a call, the latest kind here is reported. */
enum denial_kind { DENIED_NOTHING, DENIED_COMMAND, DENIED_KEY, DENIED_AUTH, DENIED_CHANNEL };

struct denial {
    enum denial_kind kind;
    const struct permissions *by;
    const struct command_entry *entry;
    const struct slice *name; /* of the key or the channel, among the arguments */
};

/* Judges a call of the right arity by the command table. A pattern is allowed only if every channel
 * that it can match is, so a delivery needs no check of its own. */
struct denial permissions_judge(const struct permissions *permissions,
                                const struct command_entry *entry, const struct slice *argv,
                                size_t argc);

/* Whether the call is allowed together with reading any key at all. */
bool permissions_allow_call_on_any_key(const struct permissions *permissions,
                                       const struct command_entry *entry, const struct slice *argv,
                                       size_t argc);

/* Appends the text of the error, without a code, and a NUL after it. */
void denial_explain(struct denial denial, struct buffer *out);
