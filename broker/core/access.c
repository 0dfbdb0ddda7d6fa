#include "broker/core/access.h"

const struct denial_counts *access_denials(const struct broker *broker)
{
    return &broker->acl->denials.counts;
}

void access_reset_denials(struct broker *broker)
{
    broker->acl->denials.counts = (struct denial_counts){0};
}

struct user *access_find_user(const struct broker *broker, struct slice name)
{
    struct table_node *node = table_find(&broker->acl->users, name);
    return node ? CONTAINER_OF(node, struct user, node) : NULL;
}

const char *client_user_name(const struct client *client)
{
    const struct user *user = client_principal(client)->user;
    return user ? user_name(user) : DEFAULT_USER;
}

bool client_may_skip_password(const struct client *client)
{
    return !client->is_guarded || !config_takes_tokens(client->broker->config);
}

struct user *client_implicit_user(const struct client *client)
{
    struct user *user = client->broker->acl->default_user;
    return user_is_open(user) && client_may_skip_password(client) ? user : NULL;
}

struct permissions *access_permissions_of(const struct broker *broker, const struct user *user)
{
    return permissions_ref(user ? user_permissions(user) : broker->acl->nothing);
}

void client_log_out(struct client *client)
{
    client->user = client_implicit_user(client);
    /* Each HTTP request brings its own credentials, which count even where none are needed. */
    client->authenticated = client->user && !client->is_guarded;
    permissions_unref(client->permissions);
    client->permissions = access_permissions_of(client->broker, client->user);
}

/* A browser's client pings and unsubscribes by itself, so nobody would think to grant that. */
static struct denial judge(const struct client *client, const struct command_entry *entry,
                           const struct slice *argv, size_t argc)
{
    if (client->is_guarded && (entry->command.flags & COMMAND_HARMLESS))
        return (struct denial){0};
    return permissions_judge(client->permissions, entry, argv, argc);
}

bool client_may_run(const struct client *client, const struct command_entry *entry,
                    const struct slice *argv, size_t argc)
{
    return !client_must_authenticate(client) && !judge(client, entry, argv, argc).kind;
}

static void note(const struct client *client, struct denial denial, enum call_route route)
{
    static const char *const reasons[] = {
        [DENIED_COMMAND] = "command", [DENIED_KEY] = "key", [DENIED_CHANNEL] = "channel"};
    struct denials *denials = &client->broker->acl->denials;
    denials->counts.command += denial.kind == DENIED_COMMAND;
    denials->counts.key += denial.kind == DENIED_KEY;
    denials->counts.channel += denial.kind == DENIED_CHANNEL;
    const char *context = route == ROUTE_TRANSACTION || client->transaction ? "multi" : "toplevel";
    denials_log(denials, client,
                (struct denial_report){
                    .reason = reasons[denial.kind],
                    .context = route == ROUTE_SCRIPT ? "lua" : context,
                    .object = denial.name ? *denial.name : slice_of(denial.entry->full_name),
                    .user_name = slice_of(denial.by->name ? denial.by->name : TOKEN_USER),
                });
}

static void explain(struct denial denial, enum call_route route, struct buffer *refusal)
{
    static const char *const causes[] = {[DENIED_COMMAND] = "execute the command or subcommand",
                                         [DENIED_KEY] = "touch the specified keys",
                                         [DENIED_CHANNEL] =
                                             "access one of the channels used as arguments"};
    if (route == ROUTE_TRANSACTION)
        return buffer_printf(refusal,
                             "NOPERM ACLs rules changed between the moment the transaction was "
                             "accumulated and the EXEC call. This command is no longer allowed for "
                             "the following reason: no permission to %s",
                             causes[denial.kind]);
    buffer_printf(refusal, route == ROUTE_SCRIPT ? "ERR ACL failure in script: " : "NOPERM ");
    denial_explain(denial, refusal);
}

bool call_is_permitted(const struct call *call, enum call_route route, struct buffer *refusal)
{
    struct denial denial = judge(call->client, call->entry, call->argv, call->argc);
    if (!denial.kind)
        return true;
    note(call->client, denial, route);
    explain(denial, route, refusal);
    return false;
}

bool call_check_permitted(struct call *call, enum call_route route)
{
    struct buffer refusal = {0};
    if (call_is_permitted(call, route, &refusal))
        return true;
    reply_error(call, refusal.data);
    buffer_close(&refusal);
    return false;
}
