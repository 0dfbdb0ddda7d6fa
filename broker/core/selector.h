/* One set of commands, keys and channels, in Redis's rules. A user has one or more, and may make a
 * call that any one of them allows whole. All zeroes allows nothing. */
#pragma once

#include "broker/core/grants.h"
#include "store/base/error.h"

#define ERR_RULE_SYNTAX "Syntax error"

struct selector {
    struct grants keys, channels;
    bool commands[COMMAND_ENTRIES_MAX]; /* by an entry's index */
    bool began_with_all;                /* +@all came before `command_rules` */
    struct buffer command_rules;        /* those that still matter, each after a space */
    struct buffer first_arguments;      /* likewise: "+select|0" allows only that of a command */
};

/* `copy` must be all zeroes. */
void selector_copy(struct selector *copy, const struct selector *selector);
void selector_close(struct selector *selector);

/* Applies one rule, such as ~jobs:*, &news or +@list. The error does not quote it. */
bool selector_apply(struct selector *selector, const struct command_table *table, struct slice rule,
                    struct error *error);

bool selector_allows_command(const struct selector *selector, const struct command_entry *entry,
                             const struct slice *argv, size_t argc);

bool selector_allows_everything(const struct selector *selector);

/* These append the parts that ACL GETUSER shows. */
void selector_describe_keys(const struct selector *selector, struct buffer *out);
void selector_describe_channels(const struct selector *selector, struct buffer *out);
void selector_describe_commands(const struct selector *selector, struct buffer *out);

/* Appends rules that make the same selector. */
void selector_describe(const struct selector *selector, struct buffer *out);
