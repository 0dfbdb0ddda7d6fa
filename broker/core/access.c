#include "broker/core/access.h"

const struct denial_counts *access_denials(const struct broker *broker UNUSED)
{
    static const struct denial_counts none;
    return &none;
}

const char *client_user_name(const struct client *client UNUSED)
{
    return DEFAULT_USER;
}

void client_log_out(struct client *client)
{
    client->authenticated = !*client->broker->config->requirepass && !client->is_guarded;
    permissions_unref(client->permissions);
    client->permissions = NULL;
}

bool client_may_run(const struct client *client, const struct command_entry *entry,
                    const struct slice *argv, size_t argc)
{
    struct buffer refusal = {0};
    bool allowed = !client_must_authenticate(client) &&
                   permissions_allow_call(client->permissions, entry, argv, argc, &refusal);
    buffer_close(&refusal);
    return allowed;
}
