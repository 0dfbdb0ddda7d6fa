/* The users of a running server. A change is whole or not at all, takes effect on every client at
 * once, and is refused if it would leave a public listener open. */
#pragma once

#include "broker/core/access.h"

/* Call once every command is in the table. */
bool acl_open(struct broker *broker, struct error *error);

/* Also safe if it was never opened. */
void acl_close(struct broker *broker);

/* Creates the user if need be. */
bool acl_set_user(struct broker *broker, struct slice name, const struct slice *rules, size_t count,
                  struct error *error);

/* Not for the default user. Returns whether there was one. */
bool acl_delete_user(struct broker *broker, struct slice name);

/* After CONFIG SET has named `requirepass`, which may be the value that it had: unless that is
 * empty, it becomes the default user's only password. */
void acl_restore_requirepass(struct broker *broker);

/* For `aclfile`. */
bool acl_load(struct broker *broker, struct error *error);
bool acl_save(struct broker *broker, struct error *error);

/* Pushes each `struct user *`, in order of name. */
void acl_list_users(const struct broker *broker, struct buffer *users);

/* Appends the `user` lines of a configuration file; none if there is an ACL file. If `requirepass`
 * is the default user's only password, it is left out, since it may come from a secret file. */
void acl_describe_users(const struct broker *broker, struct buffer *out);
