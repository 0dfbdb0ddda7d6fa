#include "broker/core/unknown_commands.h"

#include <stdlib.h>

#include "broker/core/call.h"
#include "broker/core/secrets.h"
#include "store/check/quote.h"

enum { NAMES_MAX = 128, NAME_MAX_BYTES = 48 };

static void append_lower_case(struct buffer *name, struct slice word)
{
    for (size_t i = 0; i < MIN_OF(word.size, (size_t)NAME_MAX_BYTES); i++)
        *BUFFER_PUSH(name, char) = ascii_lower(word.data[i]);
}

struct logged_name {
    struct table_node node;
};

static void log_once(const struct client *client, struct table *names, struct slice name)
{
    if (table_find(names, name))
        return;
    table_add(names, &TABLE_ENTRY_NEW(struct logged_name, node, name)->node);
    struct buffer quoted = {0};
    quote(&quoted, name, name.size);
    client_log(client, "sent the unknown command %.*s. %s", (int)quoted.end, quoted.data,
               names->count < NAMES_MAX ? "Each name is logged once"
                                        : "No more names will be logged");
    buffer_close(&quoted);
}

void unknown_command_note(const struct call *call)
{
    struct broker *broker = call->broker;
    struct table *names = &broker->unknown_commands.names;
    broker->stats.unknown_commands++;
    /* Someone who has yet to log in may have typed the password alone. */
    if (client_must_authenticate(call->client) || names->count == NAMES_MAX)
        return;
    struct buffer name = {0};
    append_lower_case(&name, name_without_secret(call->argv[0]));
    if (call->argc > 1 && command_find(&broker->commands, call->argv[0])) {
        buffer_append(&name, SLICE("|"));
        append_lower_case(&name, call->argv[1]);
    }
    log_once(call->client, names, buffer_slice(&name));
    buffer_close(&name);
}

static void free_name(struct table_node *node, UNUSED void *context)
{
    free(CONTAINER_OF(node, struct logged_name, node));
}

void unknown_commands_close(struct unknown_commands *unknown)
{
    table_clear(&unknown->names, free_name, NULL);
}
